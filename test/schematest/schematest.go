// Package schematest builds tables and spaces for unit tests that need no server.
// Every table is in the database "app", and every column is a TINYINT.
package schematest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// Database is the database of all tables.
const Database = "app"

// Metadata describes a MySQL source in UTC.
var Metadata = value.NewServerMetadata(false, "+00:00")

// NewVersion returns an InnoDB table whose primary key is the first of columns.
func NewVersion(name string, columns ...string) schema.TableVersion {
	table := schema.Table{
		Name:          ddl.Name{Database: Database, Table: name},
		Engine:        "InnoDB",
		IsFromCatalog: true,
		UniqueKeys:    []schema.UniqueKey{{Name: schema.PrimaryKey, Columns: columns[:1], Order: schema.SortedIndex, Parts: make([]schema.IndexPart, 1)}},
	}
	for _, column := range columns {
		table.Columns = append(table.Columns, value.Column{Name: column, Type: "tinyint", Definition: "tinyint"})
	}
	return schema.TableVersion{Table: table}
}

// NewSpec maps columns of the tables that match pattern to the space "s". $table becomes part of the key.
func NewSpec(pattern string, columns ...string) mapping.Spec {
	spec := mapping.Spec{Pattern: schema.Pattern{Database: Database, Table: pattern}, Space: "s"}
	for _, column := range columns {
		spec.Columns = append(spec.Columns, mapping.Column{Name: column, Key: column == mapping.TableNameColumn})
	}
	return spec
}

// NewSpace plans the space "s" for tables that have exactly the columns of specs.
func NewSpace(tb testing.TB, specs ...mapping.Spec) *mapping.Space {
	tb.Helper()
	var tables []*schema.Table
	for _, spec := range specs {
		var columns []string
		for _, column := range spec.Columns {
			if !strings.HasPrefix(column.Name, "$") {
				columns = append(columns, column.Name)
			}
		}
		tables = append(tables, new(NewVersion(spec.Table, columns...).Table))
	}
	layout, err := mapping.NewTupleLayout(specs, tables, mapping.SpaceOptions{}, mapping.ExistingFormat{IsManaged: true})
	require.NoError(tb, err)
	space, err := mapping.NewSpace("s", layout, specs)
	require.NoError(tb, err)
	return space
}

// BindTable binds version to tableMapping, as discovery does.
func BindTable(tb testing.TB, tableMapping *mapping.Mapping, id uint32, version schema.TableVersion) *mapping.BoundTable {
	tb.Helper()
	bound, err := tableMapping.BindTable(id, tableMapping.ProjectColumns(version), Metadata)
	require.NoError(tb, err)
	return bound
}
