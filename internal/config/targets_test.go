package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parseTargets(section string) (*Config, error) {
	const others = "\nmysql: {host: db, user: repl}\nmappings: [{database: app, table: t, space: t, columns: [id]}]"
	return parseConfig("app.yaml", []byte("tarantool:\n  user: repl\n  "+section+others), true)
}

func TestTargets(t *testing.T) {
	cfg, err := parseTargets(`targets: {Cache1: "a:1", cache2: [b, "other:secret@c:3"]}`)
	require.NoError(t, err)
	targets := cfg.ListTargets()
	require.Len(t, targets, 2)
	assert.Equal(t, []Endpoint{{Address: "b:3301", User: "repl"}, {Address: "c:3", User: "other", Password: "secret"}}, targets[1].Tarantool.Endpoints)
	assert.Equal(t, "`replicatord resync -c app.yaml --target Cache1 t`", targets[0].FormatCommand("resync", "t"))

	selected, err := cfg.SelectTargets([]string{"cache2"})
	require.NoError(t, err)
	assert.Equal(t, targets[1:], selected.ListTargets())
	_, err = cfg.SelectTargets([]string{"cache3"})
	require.ErrorContains(t, err, `app.yaml has no target "cache3"`)
}

func TestInvalidTargets(t *testing.T) {
	for section, expected := range map[string]string{
		"host: a\n  targets: {b: b}":            "app.yaml:3: tarantool.host contradicts tarantool.targets",
		"targets: {}":                           "tarantool.targets must have 1 to 256 entries",
		"targets: [a, b]":                       "tarantool.targets must be a map",
		"targets: {a: }":                        "has no address",
		"targets: {a: []}":                      "has no address",
		"targets: {a: {host: b}}":               `write name: "host:port"`,
		"targets: {'a b': c}":                   "a name in tarantool.targets is invalid",
		"targets: {a: 'b:x'}":                   "tarantool.targets.a[0] is not an address",
		"targets: {a: b, a: c}":                 "repeats the one on line 3",
		"targets: {a: u:x,secret,secret2@b:12}": "has no address",
	} {
		_, err := parseTargets(section)
		require.ErrorContains(t, err, expected, section)
		assert.NotContains(t, err.Error(), "secret")
		assert.NotContains(t, err.Error(), "=", section)
	}
}

func TestAddedTargetLeavesTheOthersEqual(t *testing.T) {
	before, err := parseTargets("targets:\n    a: a")
	require.NoError(t, err)
	after, err := parseTargets("targets:\n    a: a\n    b: b")
	require.NoError(t, err)
	targets := after.ListTargets()
	assert.True(t, before.ListTargets()[0].IsEqualIgnoringLines(targets[0]))
	assert.False(t, targets[0].IsEqualIgnoringLines(targets[1]))
	after.Mappings[0].Columns[0].As = "key"
	assert.False(t, before.ListTargets()[0].IsEqualIgnoringLines(targets[0]))
}
