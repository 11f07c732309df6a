package rowcodec

import (
	"fmt"

	"github.com/replicatord/replicatord/schema/mapping"
)

// NewRangeEndBuilder returns a builder that selects only the keys of the rows of table after a cursor. It
// returns nil unless an index of the table finds both ends of a range.
func NewRangeEndBuilder(table *mapping.BoundTable, after Cursor) *RangeBuilder {
	b := newRangeBuilder(NewSelectBuilder(table, true), after)
	if b.after == nil || !b.IsSorted() || !CanShareRanges(table, table, after) {
		return nil
	}
	return b
}

// BuildRangeEndQuery returns the SELECT for the last row of a range of rowCount rows.
func (b *RangeBuilder) BuildRangeEndQuery(rowCount int) (string, error) {
	statement, err := b.BuildRangeQuery(nil, 1)
	return fmt.Sprintf("%s OFFSET %d", statement, rowCount-1), err
}
