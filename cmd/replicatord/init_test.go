package main

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// The compiler does not check the names of fields and methods in the template.
func TestInitTemplateGivesAValidConfiguration(t *testing.T) {
	table := schema.Table{
		Name:       ddl.Name{Database: "App", Table: "no: #1"},
		Columns:    []value.Column{{Name: "0123", Definition: "int"}},
		UniqueKeys: []schema.UniqueKey{{Columns: []string{"0123"}}},
	}
	data := &templateData{
		MySQL:            config.MySQL{Host: "db", Port: 3306, User: "repl"},
		PromptedPassword: "*pass, word",
		Tarantool:        "cache:3301",
		Tables:           []templateTable{{Table: table, Space: "s"}},
	}
	var text bytes.Buffer
	require.NoError(t, initTemplate.Execute(&text, data))
	path := filepath.Join(t.TempDir(), "app.yaml")
	require.NoError(t, createConfigFile(path, text.Bytes()))

	cfg, err := config.Load(path)
	require.NoError(t, err)
	require.Equal(t, "*pass, word", cfg.MySQL.Password.GetPlaintext())
	require.Equal(t, schema.Pattern{Database: "App", Table: "no: #1"}, cfg.Mappings[0].Pattern)
	require.Equal(t, "0123", cfg.Mappings[0].Columns[0].Name)
}

func TestInitTemplateKeepsTheTextOfAQuery(t *testing.T) {
	for text, expected := range map[string]string{
		"\ufeff  SELECT id, -- a: b \r\n\r\n\t'#!' AS x\n---\nFROM a.b\n": "SELECT id, -- a: b \n\n\t'#!' AS x\n---\nFROM a.b\n",
		"SELECT '\x01\u2028\\\r' FROM a.b":                                "SELECT '\x01\u2028\\\r' FROM a.b",
	} {
		data := &templateData{MySQL: config.MySQL{Host: "db", Port: 3306, User: "repl"}, Tarantool: "cache:3301", Query: text, QuerySpace: "no: #1"}
		var output bytes.Buffer
		require.NoError(t, initTemplate.Execute(&output, data))
		path := filepath.Join(t.TempDir(), "app.yaml")
		require.NoError(t, createConfigFile(path, output.Bytes()))

		cfg, err := config.Load(path)
		require.NoError(t, err)
		require.Empty(t, cfg.Mappings)
		require.Equal(t, expected, cfg.Spaces["no: #1"].Query)
	}
}
