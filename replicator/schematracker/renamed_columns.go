package schematracker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
)

// recordRenames notes the columns that alter renames, for explainMissingColumn.
func (t *Table) recordRenames(alter *ddl.SchemaChange) {
	// The ALTER has removed a shadow table from its space.
	if t.IsShadow {
		return
	}
	for _, clause := range alter.Clauses {
		if alter.Table == t.Name && clause.Kind == ddl.ChangeColumn && !strings.EqualFold(clause.Name, clause.NewName) {
			t.Renames = append(slices.Clip(t.Renames), change.ColumnRename{OldName: clause.Name, NewName: clause.NewName})
			t.space.emitUpdate(t)
		}
	}
}

// explainMissingColumn adds the fix to err, if that is for a column that was renamed.
func (t *Table) explainMissingColumn(err error) error {
	missing, isMissing := errors.AsType[*schema.MissingColumnError](err)
	if !isMissing {
		return err
	}
	newName := missing.Column
	for _, rename := range t.Renames {
		if strings.EqualFold(rename.OldName, newName) {
			newName = rename.NewName
		}
	}
	if newName == missing.Column {
		return err
	}
	tableMapping := t.space.Mappings[t.MappingIndex]
	fix := "use that name"
	// Only a mapping that the configuration file has sets the Line of its columns.
	index := slices.IndexFunc(tableMapping.Columns, func(column mapping.Column) bool {
		return column.Line > 0 && strings.EqualFold(column.Name, missing.Column)
	})
	switch {
	case index >= 0 && t.space.Visible == nil:
		fix = fmt.Sprintf("write `{name: %s, as: %s}`", newName, t.space.Fields[t.space.FieldIndexes[t.MappingIndex][index]].Name)
	case index >= 0:
		fix = fmt.Sprintf("write `{name: %s, as: %s}`", newName, missing.Column)
	case tableMapping.Columns[0].Line == 0:
		fix = fmt.Sprintf("use that name, and `%s AS %s` for a field,", newName, missing.Column)
	}
	return fmt.Errorf("table %s has no column %q, because it was renamed to %q; %s in the configuration file, and reload it",
		schema.FormatName(t.Name), missing.Column, newName, fix)
}
