package schematracker

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

// Summary is a copy of a tracker's state between two transactions, with an element for each space.
type Summary []SpaceSummary

// SpaceSummary is one space's part of a Summary.
type SpaceSummary struct {
	Space *mapping.Space
	// Tables are sorted by mapping and name, so two equivalent summaries have them in the same order.
	Tables, ShadowTables []Table
	LastTableID          uint32
	RecheckCount         uint64

	discovery discoveryState
}

// Summarize copies the state. Every effect must have been taken.
func (t *Tracker) Summarize() Summary {
	var summary Summary
	for _, s := range t.spaces {
		space := SpaceSummary{Space: s.Space, LastTableID: s.lastTableID, RecheckCount: s.discovery.recheckCount, discovery: s.discovery}
		for _, table := range s.tables {
			if table.IsShadow {
				space.ShadowTables = append(space.ShadowTables, *table)
			} else {
				space.Tables = append(space.Tables, *table)
			}
		}
		slices.SortFunc(space.Tables, func(a, b Table) int {
			return cmp.Or(cmp.Compare(a.MappingIndex, b.MappingIndex), cmp.Compare(a.Name.Database, b.Name.Database), cmp.Compare(a.Name.Table, b.Name.Table))
		})
		summary = append(summary, space)
	}
	return summary
}

// FindPendingWork says which work in progress has effects that no other tracker would emit, or returns "".
func (s Summary) FindPendingWork() string {
	for i := range s {
		space := &s[i]
		discovery := &space.discovery
		// A discovery that fails on the tables themselves stays pending until an operator acts.
		isBlocked := discovery.schemaError != "" && !discovery.isDue && discovery.running == nil
		if discovery.isPending && !isBlocked {
			return "the tables of space " + space.Space.Name + " are being discovered"
		}
		for j := range space.Tables {
			table := &space.Tables[j]
			if table.Version != nil && (table.isWaitingForPoll() || len(table.Version.NewParents) > 0) {
				return schema.FormatName(table.Name) + " is being checked for changes that the binlog lacks"
			}
		}
	}
	return ""
}

// FindDifference says why the tracker of leader cannot replace that of s, or returns "". Both must be
// at the same position with no pending work, and have spaces with the same encodings.
func (s Summary) FindDifference(leader Summary) string {
	for i := range s {
		own, other := &s[i], &leader[i]
		if own.discovery.isPending != other.discovery.isPending || own.discovery.schemaError != other.discovery.schemaError || len(own.Tables) != len(other.Tables) {
			return "space " + own.Space.Name + " has other tables"
		}
		for j := range own.Tables {
			table := &own.Tables[j]
			if !table.hasSameVersion(&other.Tables[j]) {
				return schema.FormatName(table.Name) + " has another version"
			}
			if table.Version != nil && !table.canAdoptIdentity(&other.Tables[j]) {
				return schema.FormatName(table.Name) + " has another identity"
			}
		}
	}
	return ""
}

func (t *Table) hasSameVersion(other *Table) bool {
	isSameTable := t.MappingIndex == other.MappingIndex && t.Name == other.Name
	hasSameState := t.needsRecheck == other.needsRecheck && t.mismatchCount == other.mismatchCount &&
		(t.Version == nil) == (other.Version == nil) && (t.Bound == nil) == (other.Bound == nil)
	return isSameTable && hasSameState && (t.Bound == nil || t.Bound.Version.IsEquivalent(&other.Bound.Version))
}

// canAdoptIdentity reports whether polls against the identity of other detect the unlogged changes that
// polls against the table's own would, and no earlier ones.
//
// Invariant: an identity is replaced only by an equal one, or after a poll has confirmed it since the other was set.
// Counter-example: a table is reloaded with no binlog event while a target is down. The other targets are
// rescanned, and their identity becomes that of the new table. The target adopts it, and keeps the old rows.
// Test: TestUnloggedChangeIsDetectedBeforeAttaching.
func (t *Table) canAdoptIdentity(other *Table) bool {
	if t.Identity.UnloggedChangeTime != 0 && other.Identity.UnloggedChangeTime == 0 {
		return false
	}
	if reflect.DeepEqual(t.Identity, other.Identity) {
		return true
	}
	return t.monitor.confirmedAt.After(other.monitor.baselineAt) && other.monitor.confirmedAt.After(t.monitor.baselineAt)
}
