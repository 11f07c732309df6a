package rowcodec

import (
	"slices"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/value"
)

// virtualColumn is a selected column whose logged value depends on the writer's session. Its cell
// is computed from its input, or else marked unavailable, so that the row is read from the source.
//
// Counter-example: the source's time zone is +03:00, and a session in UTC inserts 22:00. The row
// image has DATE(created) one day earlier than every reader with the default settings gets.
// Test: TestVirtualColumnsIgnoreWriterSession.
type virtualColumn struct {
	cell       int
	inputCells []int
	// derive is nil if only the source can compute the value.
	derive value.Deriver
	// isKey keeps the logged value where it cannot be computed, since a row cannot be read without its key.
	isKey                     bool
	beforeBuffer, afterBuffer []byte
}

// newVirtualColumns selects the inputs of the columns that depend on the writer's session.
func (d *rowDecoder) newVirtualColumns(metadata []value.ColumnMetadata) ([]virtualColumn, error) {
	table := &d.table.Version.Table
	var columns []virtualColumn
	for _, reader := range appendOperandReaders(slices.Concat(d.keyReaders, d.valueReaders, d.filterReaders)) {
		isListed := slices.ContainsFunc(columns, func(other virtualColumn) bool { return other.cell == reader.cell })
		if reader.cell < 0 || isListed || !table.Columns[reader.Column].DependsOnWriter() {
			continue
		}
		definition := table.Columns[reader.Column]
		column := virtualColumn{cell: reader.cell, isKey: d.table.Mapping.IsKeyColumn(definition.Name)}
		for _, name := range definition.Virtual.Inputs {
			input := table.FindColumn(name)
			if input < 0 {
				return nil, schema.NewMissingColumnError(table, name)
			}
			column.inputCells = append(column.inputCells, d.selectColumn(table, input))
			if definition.IsDerivable() {
				column.derive = d.table.Session.NewDeriver(definition, metadata[input])
			}
		}
		columns = append(columns, column)
	}
	return columns, nil
}

// resolveCells replaces the logged values of the column in the images that action has.
func (v *virtualColumn) resolveCells(action Action, before, after []cell) {
	isBeforeExact := action == Inserted || v.deriveCell(before, &v.beforeBuffer)
	isAfterExact := action == Deleted || v.deriveCell(after, &v.afterBuffer)
	if v.isKey {
		return
	}
	isUpdate := action != Inserted && action != Deleted
	if !isAfterExact && isUpdate && !v.hasChangedInput(before, after) {
		before[v.cell].state = absent
		after[v.cell].state = absent
		return
	}
	if !isBeforeExact {
		before[v.cell].state = unavailable
	}
	if !isAfterExact {
		after[v.cell].state = unavailable
	}
}

// deriveCell computes the column's cell in one image, and reports whether it could.
func (v *virtualColumn) deriveCell(cells []cell, buffer *[]byte) bool {
	if v.derive == nil {
		return false
	}
	input := &cells[v.inputCells[0]]
	logged := &cells[v.cell]
	if logged.state != present || input.state != present {
		// Whether the value is NULL does not depend on the time zone.
		return logged.state == null
	}
	image, ok := v.derive((*buffer)[:0], input.data, logged.data)
	*buffer = image
	if ok {
		logged.data = image
	}
	return ok
}

func (v *virtualColumn) hasChangedInput(before, after []cell) bool {
	return slices.ContainsFunc(v.inputCells, func(input int) bool { return !before[input].isEqual(&after[input]) })
}
