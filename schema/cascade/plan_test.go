package cascade

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// newTable returns a table with the integer columns id, which is its key, and up, and the text column code.
func newTable(name string, keys ...ddl.ForeignKey) schema.Table {
	return schema.Table{
		Name: ddl.Name{Database: "db", Table: name},
		Columns: []value.Column{
			{Name: "id", Type: "int"}, {Name: "up", Type: "int"}, {Name: "code", Type: "varchar", Collation: "utf8mb4_uca1400_czech_ai_ci"},
		},
		UniqueKeys:  []schema.UniqueKey{{Name: schema.PrimaryKey, Columns: []string{"id"}}},
		ForeignKeys: keys,
	}
}

func newForeignKey(column, parent, parentColumn string, onDelete, onUpdate ddl.Action) ddl.ForeignKey {
	return ddl.ForeignKey{
		Columns: []string{column}, Parent: ddl.Name{Database: "db", Table: parent}, ParentColumns: []string{parentColumn},
		OnDelete: onDelete, OnUpdate: onUpdate,
	}
}

func newMapping(t *testing.T, table *schema.Table, columns ...string) *mapping.Mapping {
	specs := []mapping.Spec{{Pattern: schema.Pattern{Database: "db", Table: table.Name.Table}}}
	for _, name := range columns {
		specs[0].Columns = append(specs[0].Columns, mapping.Column{Name: name, Type: "integer"})
	}
	layout, err := mapping.NewTupleLayout(specs, []*schema.Table{table}, mapping.SpaceOptions{}, mapping.ExistingFormat{IsManaged: true})
	require.NoError(t, err)
	layout.Fields = layout.InferFieldTypes(nil)
	space, err := mapping.NewSpace("t", layout, specs)
	require.NoError(t, err)
	return space.Mappings[0]
}

func TestPlanChoosesOutcomes(t *testing.T) {
	deleteByUp := newForeignKey("up", "p", "id", ddl.Cascade, ddl.NoAction)
	for name, test := range map[string]struct {
		key        ddl.ForeignKey
		parentKeys []ddl.ForeignKey
		columns    []string
		// expected has OnDelete and OnUpdate of each rule.
		expected               [][2]Outcome
		expectedAuxiliaryCount int
	}{
		"mapped column":   {key: deleteByUp, columns: []string{"id", "up"}, expected: [][2]Outcome{{LookUp, Unaffected}}},
		"unmapped column": {key: deleteByUp, columns: []string{"id"}, expected: [][2]Outcome{{LookUp, Unaffected}}, expectedAuxiliaryCount: 1},
		"rewrite of an unmapped column": {
			key: newForeignKey("up", "p", "id", ddl.SetNull, ddl.Cascade), columns: []string{"id"},
		},
		"collation with unknown contractions": {
			key: newForeignKey("code", "p", "code", ddl.Cascade, ddl.NoAction), columns: []string{"id"}, expected: [][2]Outcome{{Resync, Unaffected}},
		},
		"grandparent": {
			key: deleteByUp, parentKeys: []ddl.ForeignKey{newForeignKey("up", "g", "id", ddl.Cascade, ddl.Cascade)}, columns: []string{"id", "up"},
			expected: [][2]Outcome{{LookUp, Unaffected}, {LookUp, Unaffected}}, expectedAuxiliaryCount: 1,
		},
		"rewrite of a referenced column": {
			key:        newForeignKey("id", "p", "id", ddl.NoAction, ddl.Cascade),
			parentKeys: []ddl.ForeignKey{newForeignKey("id", "g", "id", ddl.NoAction, ddl.Cascade)}, columns: []string{"id"},
			expected: [][2]Outcome{{Unaffected, MoveKey}, {Unaffected, Resync}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			version := schema.TableVersion{Table: newTable("t", test.key), Ancestors: []schema.Table{newTable("p", test.parentKeys...), newTable("g")}}
			tableMapping := newMapping(t, &version.Table, test.columns...)
			plan := NewPlan([]Table{{Mapping: tableMapping, Version: &version}}, "auxiliary_")
			plan.Apply()
			rules, _ := ListPlannedRules(&mapping.BoundTable{Mapping: tableMapping, Version: version})
			var actual [][2]Outcome
			for _, rule := range rules {
				actual = append(actual, [2]Outcome{rule.OnDelete, rule.OnUpdate})
			}
			assert.Equal(t, test.expected, actual)
			assert.Len(t, plan.Auxiliaries, test.expectedAuxiliaryCount)
		})
	}
}
