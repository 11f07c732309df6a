package pipeline

import (
	"cmp"
	"maps"
	"slices"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

// tableList holds a space's source tables by id, as they are at the pipeline's position.
type tableList map[uint32]table

type table struct {
	change.TableState
	// bound is the table's last known version, or nil. It is current once discovery has completed.
	bound *mapping.BoundTable
}

// listIDs returns the ids of the tables that have rows in the space, in ascending order.
func (l tableList) listIDs() []uint32 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l)), func(id uint32) bool { return l[id].IsShadow })
}

// listBound returns the tables that can be read, in the order of their mappings.
func (l tableList) listBound() []*mapping.BoundTable {
	var tables []*mapping.BoundTable
	for _, id := range l.listIDs() {
		if bound := l[id].bound; bound != nil {
			tables = append(tables, bound)
		}
	}
	slices.SortStableFunc(tables, func(a, b *mapping.BoundTable) int { return cmp.Compare(a.Mapping.Index, b.Mapping.Index) })
	return tables
}
