package fanout

import (
	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/schema/mapping"
)

// maxCachedTables bounds the cache of a translator: each change of a table's columns makes a new version.
const maxCachedTables = 20_000

// translator is the change.Translator from one feed to one subscriber. Table ids are stored in
// each target, and differ between targets that have different histories.
type translator struct {
	// spaces is indexed by mapping.Space.Index, and immutable.
	spaces []spaceTranslation
	// tables belongs to the goroutine that forwards the subscriber's sets.
	tables map[*mapping.BoundTable]*mapping.BoundTable
}

type spaceTranslation struct {
	space        *mapping.Space
	recheckCount uint64
	// tableIDs has the tables that the feed had at the merge.
	tableIDs map[uint32]uint32
	// The feed's ids after lastFeedID map to the subscriber's after lastOwnID.
	lastFeedID, lastOwnID uint32
}

// newTranslator returns the translator from the feed of leader, for a subscriber of the equivalent feed
// of follower. previous translates from that one, and is nil if the subscriber was built with it.
func newTranslator(previous *translator, follower, leader schematracker.Summary) *translator {
	t := &translator{tables: map[*mapping.BoundTable]*mapping.BoundTable{}}
	for i := range follower {
		own, other := &follower[i], &leader[i]
		before := spaceTranslation{space: own.Space, recheckCount: own.RecheckCount}
		if previous != nil {
			before = previous.spaces[i]
		}
		after := spaceTranslation{
			space:        before.space,
			recheckCount: before.recheckCount,
			tableIDs:     map[uint32]uint32{},
			lastFeedID:   other.LastTableID,
			lastOwnID:    before.translateNewID(own.LastTableID),
		}
		for j := range other.Tables {
			after.tableIDs[other.Tables[j].ID] = before.translateID(own.Tables[j].ID)
		}
		for j := range other.ShadowTables {
			after.lastOwnID++
			after.tableIDs[other.ShadowTables[j].ID] = after.lastOwnID
		}
		t.spaces = append(t.spaces, after)
	}
	return t
}

func (s *spaceTranslation) translateID(id uint32) uint32 {
	if ownID, isListed := s.tableIDs[id]; isListed {
		return ownID
	}
	return s.translateNewID(id)
}

// translateNewID translates lastFeedID, or a later id.
func (s *spaceTranslation) translateNewID(id uint32) uint32 { return id - s.lastFeedID + s.lastOwnID }

func (t *translator) TranslateSpace(space *mapping.Space) *mapping.Space {
	return t.spaces[space.Index].space
}

func (t *translator) TranslateTableID(space *mapping.Space, id uint32) uint32 {
	return t.spaces[space.Index].translateID(id)
}

func (t *translator) GetRecheckCount(space *mapping.Space) uint64 {
	return t.spaces[space.Index].recheckCount
}

func (t *translator) TranslateTable(table *mapping.BoundTable) *mapping.BoundTable {
	if translated := t.tables[table]; translated != nil {
		return translated
	}
	if len(t.tables) >= maxCachedTables {
		clear(t.tables)
	}
	space := &t.spaces[table.Mapping.Space.Index]
	translated := new(*table)
	translated.Mapping = space.space.Mappings[table.Mapping.Index]
	translated.ID = space.translateID(table.ID)
	t.tables[table] = translated
	return translated
}
