package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/mapping"
)

const connectionSettings = "mysql: {host: db, user: r}\ntarantool: {host: tt}\n"

func TestQuerySpace(t *testing.T) {
	cfg, err := parseConfig("r.yaml", []byte(connectionSettings+`spaces:
  Users:
    query: |
      SELECT login, age
      FROM app.users
    key: [login]
    fields:
      Age: {type: unsigned, on_null: 0}
  cities: {query: SELECT id FROM app.cities, key: id}
`), true)
	require.NoError(t, err)
	assert.Empty(t, cfg.Mappings)
	assert.Equal(t, map[string]mapping.SpaceOptions{
		"Users": {
			Line: 4, Query: "SELECT login, age\nFROM app.users\n", QueryLine: 6, Key: []string{"login"},
			Fields: []mapping.Column{{Line: 10, As: "Age", Type: "unsigned", OnNull: &mapping.Literal{Value: int64(0), Text: "0"}}},
		},
		"cities": {Line: 11, Query: "SELECT id FROM app.cities", QueryLine: 11, Key: []string{"id"}},
	}, cfg.Spaces)
}

func TestQuerySpaceErrors(t *testing.T) {
	const mappings = "mappings: [{database: d, table: t, space: s, columns: [id]}]\n"
	for text, expected := range map[string]string{
		"":                                   "mappings is missing.*or give a space a query",
		"spaces: {s: {}}":                    "mappings is missing",
		"spaces: {s: {query: x}, t: {}}":     "spaces.t is not the space of any mapping, and has no query",
		"spaces: {s: {qeury: x}}":            `did you mean "query"`,
		"spaces: {s: {query: [x]}}":          "spaces.s.query must be one value",
		"spaces: {s: {query: }}":             "spaces.s.query is empty",
		"spaces: {s: {query: ' '}}":          "spaces.s.query is empty",
		mappings + "spaces: {s: {query: x}}": "spaces.s.query defines a space that mappings also define",
		mappings + "spaces: {s: {key: id}}":  "spaces.s.key needs a query",
		mappings + "spaces: {s: {fields: {id: {type: any}}}}": "spaces.s.fields needs a query",
		"spaces: {s: {query: x, key: [id, ID]}}":              `spaces.s.key\[1\] is repeated`,
		"spaces: {s: {query: x, fields: {a: {type: int}}}}":   "spaces.s.fields.a.type cannot be",
	} {
		_, err := parseConfig("r.yaml", []byte(connectionSettings+text), true)
		require.Error(t, err, text)
		assert.Regexp(t, `^r.yaml:\d+: .*`+expected+".*$", err.Error(), text)
	}
}
