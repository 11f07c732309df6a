package view

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/query"
	"github.com/replicatord/replicatord/schema/value"
)

// fakeCatalog finds every expression an integer, which is 1 on a row of NULLs if it has IS NULL, and else 0.
type fakeCatalog struct{}

func (fakeCatalog) DescribeExpression(*schema.Table, string) (value.Column, error) {
	return value.Column{Type: "bigint"}, nil
}

func (fakeCatalog) EvaluateOnNullRow(_ *schema.Table, column mapping.Column, _ mapping.Field, _ bool) ([]byte, error) {
	if strings.Contains(column.Expression, "IS NULL") {
		return []byte(packedTrue), nil
	}
	return []byte(packedFalse), nil
}

// compileQuery compiles text over tables that all have the integers id, a and b, the text code and the date at.
func compileQuery(t *testing.T, text string) *Plan {
	statement, err := query.Parse(text)
	require.NoError(t, err)
	tables := map[ddl.Name]*schema.Table{}
	for _, name := range statement.ListTables() {
		tables[name] = &schema.Table{Name: name, UniqueKeys: []schema.UniqueKey{{Columns: []string{"id"}}, {Columns: []string{"code"}}}, Columns: []value.Column{
			{Name: "id", Type: "int"}, {Name: "a", Type: "int"}, {Name: "b", Type: "int"}, {Name: "at", Type: "datetime"},
			{Name: "code", Type: "varchar", Charset: "utf8mb4", Collation: "utf8mb4_general_ci"},
		}}
	}
	q, err := statement.Resolve(tables, query.Options{})
	require.NoError(t, err)
	columns, sources, err := ListColumns(q, mapping.SpaceOptions{})
	require.NoError(t, err)
	layout, err := mapping.NewQueryLayout(mapping.Spec{}, columns, sources, q.Key, mapping.SpaceOptions{}, mapping.ExistingFormat{IsManaged: true})
	require.NoError(t, err)
	plan, err := Compile(q, columns, layout, fakeCatalog{})
	require.NoError(t, err)
	return plan
}

// formatSpaces describes each space by its tables, its number of fields and its number of secondary indexes.
func formatSpaces(plan *Plan) []string {
	var descriptions []string
	for _, space := range plan.Spaces {
		tables := []string{}
		for _, spec := range space.Specs {
			tables = append(tables, spec.Table)
		}
		descriptions = append(descriptions, fmt.Sprint(tables, len(space.Layout.Fields), len(space.LookupFields)))
	}
	return descriptions
}

func TestCompileStoresOnlyWhatItNeeds(t *testing.T) {
	for name, test := range map[string]struct {
		query    string
		expected []string
	}{
		"one table":                   {"SELECT id, a + b AS n FROM d.t WHERE b > 0", []string{"[t] 2 0"}},
		"left join on the key":        {"SELECT t.id, u.a FROM d.t LEFT JOIN d.u ON u.id = t.id AND u.b > 0", []string{"[t u] 2 0"}},
		"window on a selected column": {"SELECT id, at FROM d.t WHERE at > NOW()", []string{"[t] 2 0"}},
		"window on another column":    {"SELECT id FROM d.t WHERE at > NOW()", []string{"[] 1 0", "[t] 2 0"}},
		"inner join on the key":       {"SELECT t.id, u.a FROM d.t JOIN d.u ON u.id = t.id", []string{"[] 2 0", "[t u] 3 0"}},
		"lookup by an integer key":    {"SELECT t.id, u.id AS u_id, u.a FROM d.t LEFT JOIN d.u ON u.id = t.a", []string{"[] 3 0", "[t] 2 1", "[u] 2 0"}},
		"lookup by text":              {"SELECT t.id, u.a FROM d.t LEFT JOIN d.u ON u.code = t.code", []string{"[] 2 0", "[t] 2 1", "[u] 3 1"}},
		"subqueries on one table": {
			`SELECT t.id, (SELECT COUNT(*) FROM d.u WHERE u.a = t.id AND u.b > 0) AS n, (SELECT SUM(u.b) FROM d.u WHERE u.a = t.id) AS s,
			(SELECT MAX(u.at) FROM d.u WHERE u.a = t.id) AS m FROM d.t`, []string{"[] 4 0", "[t] 1 0", "[u] 6 1"},
		},
		"subquery with a lookup": {
			"SELECT t.id, (SELECT SUM(v.b) FROM d.u JOIN d.v ON v.id = u.b WHERE u.a = t.id) AS s FROM d.t",
			[]string{"[] 2 0", "[t] 1 0", "[] 3 1", "[u] 3 1", "[v] 2 0"},
		},
	} {
		assert.Equal(t, test.expected, formatSpaces(compileQuery(t, test.query)), name)
	}
}

func TestConditionOnALeftJoinIsAFilterOnlyIfItRejectsNull(t *testing.T) {
	const from = "SELECT t.id FROM d.t LEFT JOIN d.u ON u.id = t.a WHERE "
	assert.NotEmpty(t, compileQuery(t, from+"u.b > 0").Spaces[2].Specs[0].Where)
	assert.Empty(t, compileQuery(t, from+"u.b IS NULL").Spaces[2].Specs[0].Where)
}

func TestFieldOfSeveralTablesIsNeverUpdatedInPart(t *testing.T) {
	view := compileQuery(t, `SELECT t.id, JSON_ARRAY(t.b, u.b) AS pair, v.b FROM d.t
		LEFT JOIN d.u ON u.id = t.a LEFT JOIN d.v ON v.id = t.b`).Spaces[0].View
	assert.Empty(t, view.RootAssignments)
	assert.Empty(t, view.Links[0].Assignments)
	assert.Len(t, view.Links[1].Assignments, 1)
}

// Another name reloads an input at the upgrade, during which its space is loading.
func TestNamesAreStable(t *testing.T) {
	plan := compileQuery(t, `SELECT t.id, u.a, (SELECT SUM(v.b) FROM d.v WHERE v.a = t.id AND v.b > 0) AS s, (SELECT MAX(v.at) FROM d.v WHERE v.a = t.id) AS m
		FROM d.t LEFT JOIN d.u ON u.code = t.code`)
	names := []string{plan.AssignNames("hidden_", "space")}
	for _, space := range plan.Spaces[1:] {
		names = append(names, space.Name)
	}
	assert.Equal(t, []string{"dfd020ab6a9ba4a0", "hidden_8c1e6d46c65effa01", "hidden_f288867e7382ab741", "hidden_ed5285477f890c201"}, names)
}

func TestEqualInputsHaveDifferentNames(t *testing.T) {
	plan := compileQuery(t, "SELECT t.id, x.a AS p, y.a AS q FROM d.t LEFT JOIN d.u x ON x.id = t.a LEFT JOIN d.u y ON y.id = t.b")
	plan.AssignNames("hidden_", "space")
	assert.NotEqual(t, plan.Spaces[2].Name, plan.Spaces[3].Name)
}
