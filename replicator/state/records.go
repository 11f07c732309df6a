// Package state defines the records that the daemon stores in ReplicationState.
// The struct tags are the stored format: a field may be added, but no tag may change.
package state

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/view"
	"github.com/replicatord/replicatord/sink"
)

// Records is all of one daemon's records, decoded.
type Records struct {
	// Spaces is indexed by space id, and Prepared by xid.
	Spaces   map[uint32]*Space
	Prepared map[string]Prepared
	// HasUnloggedCascades is set if the source has ever omitted the rows of a cascade, though it can log them.
	HasUnloggedCascades bool
	CascadePlan         CascadePlan
	// Rebuilds is indexed by the id of the old space.
	Rebuilds map[uint32]sink.Rebuild
}

// Space holds the records of one space.
type Space struct {
	Plan *Plan
	// Resync is nil for a space that is not being replicated.
	Resync *resync.State
	// Tables is in ascending order of ID.
	//
	// Invariant: every session decodes an event for its tables in the same order.
	// Counter-example: a large DELETE cascades to tables 9 and 10, a batch ends between their changes,
	// and the next session, which has table 10 first, skips changes that were never applied.
	// Test: TestStoredTablesAreSortedByID.
	Tables                    []change.TableState
	PendingKeys, RejectedKeys []string
	HasPendingPrefixes        bool
	// TruncationRequests has the ConfigFingerprint of each `resync --allow-truncate` that waits to be accepted, by name.
	TruncationRequests map[string]string
	// Definition is the result of Definition.Encode. Earlier versions stored none.
	Definition []byte
}

// AllowsTruncation reports whether a `resync --allow-truncate` waits to be accepted.
func (s *Space) AllowsTruncation() bool { return len(s.TruncationRequests) > 0 }

// DiscardTruncationRequests removes the requests that were made with another configFingerprint.
func (r *Records) DiscardTruncationRequests(configFingerprint string) {
	for _, space := range r.Spaces {
		maps.DeleteFunc(space.TruncationRequests, func(_, fingerprint string) bool { return fingerprint != configFingerprint })
	}
}

// Plan is a space's tuple layout, with fingerprints of the settings that it was made from.
type Plan struct {
	mapping.TupleLayout
	MappingFingerprint string `msgpack:"Mapping"`
	FilterFingerprint  string `msgpack:"Filter"`
	// Calls lists the writes that a *_call replaces, such as "0.insert" for the first mapping's inserts.
	Calls []string `msgpack:"Calls"`
	// QueryFingerprint covers the settings of a space that a query defines.
	QueryFingerprint string `msgpack:"Query"`
	// Compiled is set for such a space, and for one that is derived. ViewFingerprint is set only for the latter.
	Compiled        *view.Plan `msgpack:"Compiled"`
	ViewFingerprint string     `msgpack:"View"`
	// SpaceName is the reference of the space, whose id Tarantool reuses once it is dropped. Earlier versions stored none.
	SpaceName string `msgpack:"SpaceName,omitempty"`
	// RemovedFields lists the fields that may hold the values of a removed column, until the space has been scanned.
	RemovedFields []int `msgpack:"RemovedFields,omitempty"`
}

// DependsOnCatalog reports whether other table definitions could give space, which has this plan, other spaces or mappings.
func (p *Plan) DependsOnCatalog(space *mapping.Space) bool {
	return p.Compiled != nil || space.Visible != nil || space.MayJoinOnText()
}

// CascadePlan identifies the plan under which the pending prefixes were stored.
type CascadePlan struct {
	Fingerprint string `msgpack:"fingerprint"`
	// SpaceIDs lists the configured spaces that have lookups.
	SpaceIDs []uint32 `msgpack:"spaces"`
}

// Prepared is what the commit of an XA transaction invalidates if its changes are no longer buffered.
type Prepared struct {
	AffectsAllSpaces bool                `msgpack:"Everything"`
	SpaceIDs         []uint32            `msgpack:"Spaces"`
	Keys             map[uint32][]string `msgpack:"Keys"`
}

// FormatTableKey returns the name of the record of the table tableID.
func FormatTableKey(tableID uint32) string { return strconv.FormatUint(uint64(tableID), 10) }

// DecodeRecords decodes the records in stored. It ignores the kinds that only the applier reads.
func DecodeRecords(stored *sink.StoredState) (*Records, error) {
	records := &Records{Spaces: map[uint32]*Space{}, Prepared: map[string]Prepared{}}
	for i := range stored.Records {
		if err := records.add(&stored.Records[i]); err != nil {
			return nil, err
		}
	}
	for _, space := range records.Spaces {
		slices.SortFunc(space.Tables, func(a, b change.TableState) int { return cmp.Compare(a.ID, b.ID) })
	}
	return records, nil
}

func (r *Records) add(record *sink.Record) (err error) {
	space := r.Spaces[record.Space]
	if space == nil {
		space = new(Space)
	}
	switch record.Kind {
	case sink.KindPlan:
		err = record.Decode(&space.Plan)
	case sink.KindResync:
		var stored Resync
		err = record.Decode(&stored)
		space.Resync = stored.decode()
	case sink.KindTable:
		var table change.TableState
		err = record.Decode(&table)
		space.Tables = append(space.Tables, table)
	case sink.KindPendingKey:
		space.PendingKeys = append(space.PendingKeys, record.Name)
	case sink.KindPendingPrefix:
		space.HasPendingPrefixes = true
	case sink.KindCascadePlan:
		return record.Decode(&r.CascadePlan)
	case sink.KindUnloggedCascades:
		r.HasUnloggedCascades = true
		return nil
	case sink.KindRejectedRow:
		space.RejectedKeys = append(space.RejectedKeys, record.Name)
	case sink.KindRequest:
		var request sink.ResyncRequest
		err = record.Decode(&request)
		if request.AllowsTruncation {
			space.TruncationRequests = addEntry(space.TruncationRequests, record.Name, request.ConfigFingerprint)
		}
	case sink.KindDefinition:
		err = record.Decode(&space.Definition)
	case sink.KindRebuild:
		var rebuild sink.Rebuild
		err = record.Decode(&rebuild)
		r.Rebuilds = addEntry(r.Rebuilds, record.Space, rebuild)
		return err
	case sink.KindPrepared:
		var prepared Prepared
		err = record.Decode(&prepared)
		r.Prepared[record.Name] = prepared
		return err
	case sink.KindSpace, sink.KindApplierRequest:
	default:
		return nil
	}
	r.Spaces[record.Space] = space
	return err
}

// addEntry returns entries, which may be nil, with value under key.
func addEntry[Key comparable, Value any](entries map[Key]Value, key Key, value Value) map[Key]Value {
	if entries == nil {
		entries = map[Key]Value{}
	}
	entries[key] = value
	return entries
}
