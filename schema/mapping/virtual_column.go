package mapping

import (
	"errors"
	"fmt"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/value"
)

// listNeededColumns returns the definitions of the columns that the mapping reads.
func (t *BoundTable) listNeededColumns() []value.Column {
	needed := t.Mapping.ListNeededColumns()
	var columns []value.Column
	for _, column := range t.Version.Table.Columns {
		if schema.ContainsName(needed, column.Name) {
			columns = append(columns, column)
		}
	}
	return columns
}

// checkVirtualColumns rejects the virtual columns for which no stored value can be correct.
func (t *BoundTable) checkVirtualColumns() error {
	var problems []error
	for _, column := range t.listNeededColumns() {
		switch {
		case column.Virtual == nil:
		case column.Virtual.VolatileFunction != "":
			problems = append(problems, fmt.Errorf("%s.%s is a virtual column that uses %s, so its value changes with no event in the binlog; "+
				"map the columns that it is computed from instead", t.FormatName(), column.Name, column.Virtual.VolatileFunction))
		case column.Virtual.UsesTimeZone && !t.Session.IsDefaultZone && schema.ContainsName(t.ScanKey.Columns, column.Name):
			problems = append(problems, fmt.Errorf("%s.%s is a virtual column that depends on the time zone, and the index %s makes it unique in "+
				"the source's default zone, not in mysql.time_zone; remove mysql.time_zone, make the column STORED, or use another key",
				t.FormatName(), column.Name, t.ScanKey.Name))
		}
	}
	return errors.Join(problems...)
}

// ListRereadWarnings describes the virtual columns and the expressions for which rows are read from the source.
func (t *BoundTable) ListRereadWarnings() []string {
	return append(t.listVirtualColumnWarnings(), t.listExpressionWarnings()...)
}

// listVirtualColumnWarnings describes the virtual columns whose values cannot be computed from a row image.
func (t *BoundTable) listVirtualColumnWarnings() []string {
	var warnings []string
	for _, column := range t.listNeededColumns() {
		if !column.DependsOnWriter() || column.IsDerivable() {
			continue
		}
		consequence := "each row that is inserted, or in which it may have changed, is read from the source"
		if t.Mapping.IsKeyColumn(column.Name) {
			consequence = "as it is part of the key, every session that writes the table must use the same settings"
		}
		warnings = append(warnings, fmt.Sprintf("%s.%s is a virtual column that depends on the session's time_zone or lc_time_names: %s; a STORED column avoids that",
			t.Mapping.Pattern, column.Name, consequence))
	}
	return warnings
}
