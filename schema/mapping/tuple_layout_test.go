package mapping

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// newSpec takes columns as in "id name:string note@4", with a type and a field number.
func newSpec(table, columns string, keyFields ...int) Spec {
	m := Spec{Pattern: schema.Pattern{Database: "shop", Table: table}, Space: "600", KeyFields: keyFields}
	for word := range strings.FieldsSeq(columns) {
		var column Column
		word, field, hasField := strings.Cut(word, "@")
		if number, _ := strconv.Atoi(field); hasField {
			column.Field = &number
		}
		column.Name, column.Type, _ = strings.Cut(word, ":")
		m.Columns = append(m.Columns, column)
	}
	return m
}

// buildLayout gives each mapping a table with just its columns, and id as the primary key.
func buildLayout(options SpaceOptions, target ExistingFormat, mappings ...Spec) (TupleLayout, error) {
	var tables []*schema.Table
	for _, m := range mappings {
		table := &schema.Table{Name: ddl.Name(m.Pattern), UniqueKeys: []schema.UniqueKey{{Name: schema.PrimaryKey, Columns: []string{"id"}}}}
		for _, column := range m.Columns {
			table.Columns = append(table.Columns, value.Column{Name: column.Name})
		}
		tables = append(tables, table)
	}
	return NewTupleLayout(mappings, tables, options, target)
}

func TestLegacyConfigLayout(t *testing.T) {
	mappings := []Spec{newSpec("line", "cart sku qty", 2, 1), newSpec("gift", "cart sku note", 2, 1)}
	layout, err := buildLayout(SpaceOptions{ReplaceNull: map[int]Literal{0: {Value: int64(0)}, 4: {Value: ""}}}, ExistingFormat{}, mappings...)
	require.NoError(t, err)
	require.Equal(t, [][]int{{2, 1, 3}, {2, 1, 4}}, layout.FieldIndexes)
	require.Equal(t, []int{1, 2}, layout.Key)
}

// The C++ daemon keeps one counter for a space. Each mapping raises it to its
// largest key field, and each other column then takes the next number.
func TestKeyFieldsMatchLegacyLayout(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		key := random.Perm(6)[:1+random.IntN(3)]
		counter := 0
		var mappings []Spec
		var expected [][]int
		for table := range 1 + random.IntN(3) {
			random.Shuffle(len(key), func(i, j int) { key[i], key[j] = key[j], key[i] })
			fields := slices.Clone(key)
			counter = max(counter, slices.Max(key))
			for range random.IntN(4) {
				counter++
				fields = append(fields, counter)
			}
			expected = append(expected, fields)
			mappings = append(mappings, newSpec(strconv.Itoa(table), "a b c d e f "[:2*len(fields)], fields[:len(key)]...))
		}
		layout, err := buildLayout(SpaceOptions{}, ExistingFormat{}, mappings...)
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, expected, layout.FieldIndexes, "seed %d", seed)
		require.Equal(t, slices.Sorted(slices.Values(key)), layout.Key, "seed %d", seed)
		require.Len(t, layout.Fields, counter+1, "seed %d", seed)
	}
}

func TestNewTupleLayoutErrors(t *testing.T) {
	for expected, mappings := range map[string][]Spec{
		"which shop.t.a already has":    {newSpec("t", "id a@1 b@1")},
		"past the limit of 4000":        {newSpec("t", "id a@4000")},
		"column id is part of the key":  {newSpec("t", "a b")},
		"give both the same key fields": {newSpec("t", "id a", 0), newSpec("u", "id b", 3)},
		"name the columns to join on":   {newSpec("t", "id a"), newSpec("u", "id b", 0, 1)},
	} {
		_, err := buildLayout(SpaceOptions{}, ExistingFormat{}, mappings...)
		require.ErrorContains(t, err, expected)
	}
	_, err := buildLayout(SpaceOptions{}, ExistingFormat{Key: []int{1}}, newSpec("t", "id a"))
	require.ErrorContains(t, err, "the primary index of space 600 is on fields [1]")
}

func TestCheckCompatibility(t *testing.T) {
	buildTypedLayout := func(m Spec) *TupleLayout {
		layout, err := buildLayout(SpaceOptions{}, ExistingFormat{}, m)
		require.NoError(t, err)
		layout.Fields = layout.InferFieldTypes(nil)
		return &layout
	}
	stored := buildTypedLayout(newSpec("t", "id a b@3"))
	for _, columns := range []string{"id a b@3", "id A b@3", "id a b@3 c@4", "id a c b", "b@3 id a", "id a", "id b@3"} {
		require.NoError(t, buildTypedLayout(newSpec("t", columns)).CheckCompatibility(stored), columns)
	}
	require.NoError(t, buildTypedLayout(newSpec("renamed", "id a b@3")).CheckCompatibility(stored))
	for columns, expected := range map[string]string{
		"id a b":          "shop.t.b would move from field 3 to 2; `field: 3` keeps its number",
		"id c a b":        "shop.t.c would take field 1 from shop.t.a; append it instead, with `field: 4`",
		"id a:string b@3": "field 1 (shop.t.a) would change from any to string",
		"a id b@3":        "the key would move from fields [0] to [1]",
	} {
		require.ErrorContains(t, buildTypedLayout(newSpec("t", columns)).CheckCompatibility(stored), expected)
	}
}
