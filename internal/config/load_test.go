package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

const legacyFile = `mysql: {host: 127.0.0.1, port: 3306, user: r, password: pw, connect_retry: 5}
tarantool: {host: "r:pw@127.0.0.1:3301", binlog_pos_space: 512,
  binlog_pos_key: 0, connect_retry: 5, sync_retry: 500}
mappings:
- {database: shop, table: line, columns: [cart, sku], space: 600, key_fields: [2, 1]}
- {database: shop, table: gift, columns: [cart, sku], space: , key_fields: [2, 1], delete_call: gone}
spaces:
  600: {replace_null: {0: {unsigned: 0}, 4: {string: ""}, 5: {int: -1}}}
  601: {replace_null: {0: {unsigned: 0}}}
`

func writeFile(t *testing.T, directory, name, text string) string {
	path := filepath.Join(directory, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// buildFile returns a valid configuration of three lines. Each of sections replaces the section of the same name, or is appended.
func buildFile(sections ...string) string {
	lines := []string{"mysql: {host: db, user: r}", "tarantool: {host: tt}", "mappings: [{database: d, table: t, space: s, columns: [id]}]"}
	for _, section := range sections {
		name, _, _ := strings.Cut(section, ":")
		if index, ok := map[string]int{"mysql": 0, "tarantool": 1, "mappings": 2}[name]; ok {
			lines[index] = section
		} else {
			lines = append(lines, section)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func parseText(text string) (*Config, error) { return parseConfig("f", []byte(text), true) }

func mustParse(t *testing.T, sections ...string) *Config {
	t.Helper()
	cfg, err := parseText(buildFile(sections...))
	require.NoError(t, err, sections)
	return cfg
}

func TestLegacyFileInEveryEncoding(t *testing.T) {
	crlfText := strings.ReplaceAll(legacyFile, "\n", "\r\n")
	utf16Text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlfText)
	require.NoError(t, err)
	for _, text := range []string{legacyFile, "\ufeff" + crlfText, utf16Text, "---\n" + legacyFile + "---\n"} {
		cfg, err := Load(writeFile(t, t.TempDir(), "replicatord.cfg", text))
		require.NoError(t, err)
		assert.Equal(t, MySQL{Host: "127.0.0.1", Port: 3306, User: "r", Password: "pw", ConnectRetry: 5 * time.Second}, cfg.MySQL)
		assert.Equal(t, Tarantool{
			Endpoints: []Endpoint{{Address: "127.0.0.1:3301", User: "r", Password: "pw"}}, PositionSpace: "512",
			ConnectRetry: 5 * time.Second, SyncRetry: 500 * time.Millisecond,
		}, cfg.Tarantool)
		line := cfg.Mappings[0].Line + 1
		assert.Equal(t, mapping.Spec{
			Line: line, Pattern: schema.Pattern{Database: "shop", Table: "gift"}, Space: "600", KeyFields: []int{2, 1}, DeleteCall: "gone",
			Columns: []mapping.Column{{Line: line, Name: "cart"}, {Line: line, Name: "sku"}},
		}, cfg.Mappings[1])
		assert.Equal(t, map[string]mapping.SpaceOptions{"600": {
			Line: line + 2, ReplaceNull: map[int]mapping.Literal{0: {Value: int64(0), Text: "0"}, 4: {Value: "", Text: ""}, 5: {Value: int64(-1), Text: "-1"}},
		}}, cfg.Spaces)
	}
}

func TestDefaults(t *testing.T) {
	cfg := mustParse(t)
	assert.Equal(t, "db:3306", cfg.MySQL.GetAddress())
	assert.Nil(t, cfg.MySQL.TLS)
	assert.Equal(t, "ReplicationLog", cfg.Tarantool.PositionSpace)
	assert.Equal(t, Log{"text", "info"}, cfg.Log)
	assert.Equal(t, Scan{MaxThreadsRunning: 32}, cfg.Scan)
	assert.Empty(t, cfg.HTTP.Listen)
}

func TestPasswordsAreParsedAsText(t *testing.T) {
	for _, password := range []string{"0123", "1e3", "0x1F", "1_000", "true", "no", "null", "~", "2024-01-01", "a#b", "a:b", "$HOME", "пароль"} {
		assert.Equal(t, password, mustParse(t, "mysql:\n  host: db\n  user: r\n  password: "+password).MySQL.Password.GetPlaintext())
	}
}

func TestPasswordsFromVariableAndFile(t *testing.T) {
	t.Setenv("REPLICATORD_TEST_PASSWORD", "from env")
	directory := t.TempDir()
	writeFile(t, directory, "pw", "\ufeff from file \r\n")
	cfg, err := Load(writeFile(t, directory, "f", buildFile(
		"mysql: {host: db, user: r, password_env: REPLICATORD_TEST_PASSWORD}", "tarantool: {host: tt, user: r, password_file: pw}")))
	require.NoError(t, err)
	assert.Equal(t, "from env", cfg.MySQL.Password.GetPlaintext())
	password, err := cfg.Tarantool.Endpoints[0].ReadPassword()
	require.NoError(t, err)
	assert.Equal(t, " from file ", password.GetPlaintext())
}

func TestPrintingHidesPasswords(t *testing.T) {
	cfg := mustParse(t, "mysql: {host: db, user: r, password: hunter2}", "tarantool: {host: 'r:hunter2@tt'}")
	encoded, err := json.Marshal(cfg)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %s", cfg, cfg, cfg, encoded), "hunter2")
}

// mistypedPasswords are sections with a misquoted password, which consists of the words hunter and swordfish.
var mistypedPasswords = []string{
	"mysql: {host: db, user: r, password: hunter,swordfish}",
	"mysql: {host: db, user: r, password: hunter,swordfish,hunter}",
	"mysql: {host: db, user: r, password:hunter}",
	"mysql: {host: db, user: r, password:hunter,swordfish}",
	"mysql: {host: db, user: r, password hunter}",
	"mysql: {host: db, user: r, password\u00a0hunter}",
	"mysql: {host: db, user: r, password;hunter}",
	"mysql: {host: db, user: r, pasword: hunter,swordfish}",
	"mysql: {host: db, user: r, password: *hunter}",
	"mysql: {host: db, user: r, password: &hunter }",
	"mysql: {host: db, user: r, password: !hunter }",
	"mysql: {host: db, user: r, password: !hunter!swordfish }",
	"mysql: {host: db, user: r, password: @hunter}",
	"mysql: {host: db, user: r, password: {hunter}}",
	`mysql: {host: db, user: r, password: "\hunter"}`,
	"mysql: {host: db, user: r, password_env: hunter!swordfish}",
	"mysql: {host: db, user: r, password_env: hunter}",
	"mysql: {host: 'r:hunter@db', user: r}",
	"mysql: mysql://r:hunter@db",
	"mysql:\n  host: db\n  user: r\n  password=hunter",
	"tarantool: {host: r:hunter,swordfish@tt}",
	"tarantool: {host: [r:hunter,swordfish@tt]}",
	"tarantool: {host: 'r:hunter@tt:99999'}",
	"tarantool: {host: 'r:hunter'}",
}

func TestNoErrorShowsAPassword(t *testing.T) {
	for _, section := range mistypedPasswords {
		_, err := parseText(buildFile(section))
		if assert.Error(t, err, section) {
			assert.NotRegexp(t, "hunter|swordfish", err.Error(), section)
		}
	}
}

func TestEndpoints(t *testing.T) {
	for settings, expected := range map[string][]Endpoint{
		"host: 3302":                             {{Address: "localhost:3302"}},
		"host: tt, port: 7":                      {{Address: "tt:7"}},
		"host: '[::1]'":                          {{Address: "[::1]:3301"}},
		"host: r@tt":                             {{Address: "tt:3301"}},
		"host: r@tt, password: p":                {{Address: "tt:3301", User: "r", Password: "p"}},
		"host: ['r:p@:,/w@tt:1']":                {{Address: "tt:1", User: "r", Password: "p@:,/w"}},
		"host: 'r:p@unix/:/run/t.sock'":          {{Address: "/run/t.sock", User: "r", Password: "p"}},
		"host: /run/t@1.sock":                    {{Address: "/run/t@1.sock"}},
		"host: 'a:1, r:p@b:2'":                   {{Address: "a:1"}, {Address: "b:2", User: "r", Password: "p"}},
		"host: 'r:p,w@a, q:x,y@b'":               {{Address: "a:3301", User: "r", Password: "p,w"}, {Address: "b:3301", User: "q", Password: "x,y"}},
		"host: [a, 'b:2'], user: r, password: p": {{Address: "a:3301", User: "r", Password: "p"}, {Address: "b:2", User: "r", Password: "p"}},
	} {
		cfg, err := parseText(buildFile("tarantool: {" + settings + "}"))
		if assert.NoError(t, err, settings) {
			assert.Equal(t, expected, cfg.Tarantool.Endpoints, settings)
		}
	}
	for host, expected := range map[string]string{"db:7": "db:7", "::1": "[::1]:3306", "/run/m.sock": "/run/m.sock"} {
		assert.Equal(t, expected, mustParse(t, "mysql: {user: r, host: '"+host+"'}").MySQL.GetAddress())
	}
}

func TestNamesAndValuesKeepTheirText(t *testing.T) {
	cfg := mustParse(t, `mappings:
- &first {database: 007, table: null, space: s, where: false, columns: [no, 1e3, {name: j, path: $.a, as: y, type: String, field: 010}]}
- {<<: *first, table: on}`, "spaces: {s: {indexes: {z: {parts: y}, a: {parts: [no, y], unique: yes, type: hash}}}}")
	assert.Equal(t, schema.Pattern{Database: "007", Table: "null"}, cfg.Mappings[0].Pattern)
	assert.Equal(t, schema.Pattern{Database: "007", Table: "on"}, cfg.Mappings[1].Pattern)
	assert.Equal(t, "false", cfg.Mappings[1].Where)
	assert.Equal(t, []mapping.Column{
		{Line: 4, Name: "no"}, {Line: 4, Name: "1e3"}, {Line: 4, Name: "j", Path: "$.a", As: "y", Type: "string", Field: new(10)},
	}, cfg.Mappings[1].Columns)
	assert.Equal(t, []mapping.Index{
		{Line: 6, Name: "z", Parts: []string{"y"}, Type: "tree"}, {Line: 6, Name: "a", Parts: []string{"no", "y"}, Unique: true, Type: "hash"},
	}, cfg.Spaces["s"].Indexes)

	for text, expected := range map[string]any{
		"-1": int64(-1), "18446744073709551615": uint64(1<<64 - 1), "1.5": 1.5, "true": true,
		"007": "007", "'1'": "1", "''": "", "no": "no", "2024-01-01": "2024-01-01",
	} {
		cfg := mustParse(t, formatMapping("columns: [{name: a, on_null: "+text+"}]"))
		assert.Equal(t, expected, cfg.Mappings[0].Columns[0].OnNull.Value, text)
	}
}

func formatMapping(settings string) string {
	return "mappings: [{database: d, table: t, space: s, " + settings + "}]"
}

const blockMapping = "mappings:\n- database: d\n  table: t\n  space: s\n  columns: [id]\n"

// invalidFiles each give one error, which matches expectedPattern.
var invalidFiles = []struct{ text, expectedPattern string }{
	{"", "1: the configuration file has no settings"},
	{"- a", "1: the configuration file must be a map"},
	{buildFile("mysql:"), "1: mysql is empty"},
	{buildFile("mysql: null"), "1: mysql is empty"},
	{buildFile("mysql: {Host: db, user: r}"), `1: unknown key "Host" in mysql; did you mean "host"`},
	{buildFile("mysql: {host: db, user: r, password: p, password_env: PATH}"), "1: mysql.password_env contradicts mysql.password"},
	{buildFile("spaces:\n  s:\n    indexes:\n      My.Index:\n        parts: a\n        type: tre"), `9: spaces.s.indexes.My.Index.type .*"tree"`},
	{buildFile("spaces: {s: {replace_null: {x: {int: 1}}}}"), "4: spaces.s.replace_null.x must be an integer"},
	{buildFile("spaces: {s: {indexes: {'': {parts: a}}}}"), "4: .*empty key"},
	{buildFile(formatMapping("columns: [a, ~]")), `3: mappings\[0\].columns\[1\] is empty`},
	{buildFile("mysql: {hots: db, user: r}"), `1: unknown key "hots" in mysql; did you mean "host"\?`},
	{buildFile("mysql: {host: db}"), "1: mysql.user is missing"},
	{buildFile("mysql: {host: db, user: r, port: 65536}"), "1: mysql.port .* from 1 to 65535"},
	{buildFile("mysql: {host: 'db:1', user: r, port: 2}"), "1: .*contradicts mysql.port"},
	{buildFile("mysql: {host: db, user: r, connect_retry: soon}"), "1: .*number of seconds"},
	{buildFile("mysql: {host: db, user: r, tls: {cert: c}}"), "1: .*cert is set without mysql.tls.key"},
	{buildFile("mysql: {host: db, user: r, tls: maybe}"), "1: .*true or false"},
	{buildFile("mysql: {host: db, user: r, ignore_statements: [t]}"), "1: .*database.table"},
	{buildFile("mysql:\n  host: db\n  user: r\n  user: q"), "4: .*repeats the one on line 3"},
	{buildFile("mysql:\n  host: db\n\tuser: r"), "3: .*tab"},
	{buildFile("mysql:\n  host:\u00a0db\n  user: r"), "2: .*no-break space"},
	{"```yaml\n" + buildFile() + "```\n", "1: .*Markdown code fence"},
	{buildFile("tarantool: {host: tt, password: p}"), "2: .*no user"},
	{buildFile("tarantool: {host: []}"), "2: .*is empty"},
	{buildFile("tarantool: {host: {a: b}}"), "2: .*must be a list"},
	{buildFile("mappings: []"), "3: mappings is empty"},
	{buildFile("mappings: [{database: d, table: t, columns: [id]}]"), `3: mappings\[0\].space is missing`},
	{buildFile("mappings: [{database: d, table: *_log, space: s, columns: [id]}]"), "3: .*put the value in quotes"},
	{buildFile(formatMapping("columns: ['*']")), "3: .*list the columns"},
	{buildFile(formatMapping("columns: 'a, b'")), "3: .*in brackets"},
	{buildFile(formatMapping("columns: [a, b], key_fields: [0, 0]")), "3: .*repeats field 0"},
	{buildFile(formatMapping("columns: [a], key_fields: [0, 1]")), "3: .*2 fields for 1 columns"},
	{buildFile(formatMapping("columns: [{name: a, type: strnig}]")), `3: .*did you mean "string"`},
	{buildFile(formatMapping("columns: [{name: a, path: x}]")), `3: .*does not start with \$`},
	{buildFile(formatMapping("columns: [{name: a, field: 4000}]")), "3: .*from 0 to 3999"},
	{buildFile(formatMapping("columns: [{name: $tabel, key: true}]")), `3: .*did you mean "\$table"`},
	{buildFile(blockMapping + "  where: ! deleted"), "8: .*quotes"},
	{buildFile(blockMapping + "  where: !deleted"), "8: .*quotes"},
	{buildFile(formatMapping("columns: [é], where: ! deleted")), "3: .*quotes"},
	{buildFile("mysql: {host: db, user: r, password: ! x}"), "1: .*single quotes"},
	{buildFile("mysql: {host: db, user: r, password_env: REPLICATORD_UNSET}"), `1: .*"REPLICATORD_UNSET", which is not set`},
	{buildFile("mysql: {host: db, user: r, password_file: absent}"), "1: .*cannot be read"},
	{buildFile("http: {listen: 9180}"), "4: http.listen is not host:port"},
	{buildFile("log: {level: warning}"), `4: .*did you mean "warn"`},
	{buildFile("spaces: {ss: {}}"), `4: spaces.ss is not the space of any mapping.*did you mean "s"`},
	{buildFile("spaces: {s: {replace_null: {1: {unsigned: -1}}}}"), "4: .*negative only for integer"},
	{buildFile("spaces: {s: {replace_null: {1: {}}}}"), "4: .*needs one type"},
	{buildFile("spaces: {s: {indexes: {i: {parts: [a], type: hash}}}}"), "4: .*add unique: true"},
	{buildFile("---", "log: {}"), "4: a second YAML document"},
	{buildFile("# caf\xe9"), "4: .*not UTF-8"},
	{buildFile("log: &a {<<: *a}"), "4: .*nested over 16 deep"},
	{buildFile("log: " + strings.Repeat("[", 20_000)), `\d+: invalid YAML`},
}

func TestEachErrorHasItsLineAndFix(t *testing.T) {
	for _, testCase := range invalidFiles {
		if _, err := parseText(testCase.text); assert.Error(t, err, testCase.expectedPattern) {
			assert.Regexp(t, "^f:"+testCase.expectedPattern+".*$", err.Error())
		}
	}
}

func TestAllErrorsAreReportedInLineOrder(t *testing.T) {
	_, err := parseText("log: {level: loud}\r\n" + buildFile("tarantool: {}", "colour: red"))
	require.Error(t, err)
	assert.Regexp(t, `^f:1: log.level .*\nf:3: tarantool.host .*\nf:5: unknown key "colour".*$`, err.Error())
}

// FuzzParse checks that a file is either complete or rejected with a line number on every line.
func FuzzParse(f *testing.F) {
	f.Add(legacyFile)
	for _, testCase := range invalidFiles {
		f.Add(testCase.text[:min(len(testCase.text), 500)])
	}
	for _, section := range mistypedPasswords {
		f.Add(buildFile(section))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "password_file") {
			return // it would open whatever path the fuzzer generates
		}
		cfg, err := parseText(text)
		if err != nil {
			require.Regexp(t, `^(f:[1-9]\d*: .+(\n|$))+$`, err.Error())
			return
		}
		require.NotEmpty(t, cfg.MySQL.User)
		require.NotEmpty(t, cfg.MySQL.Host+cfg.MySQL.Socket)
		require.NotEmpty(t, cfg.Tarantool.Endpoints)
		require.Positive(t, len(cfg.Mappings)+len(cfg.Spaces))
		for _, m := range cfg.Mappings {
			require.NotContains(t, []string{m.Database, m.Table, m.Space}, "")
			require.NotEmpty(t, m.Columns)
		}
	})
}

func TestUserChosenNamesKeepTheirCaseAndDots(t *testing.T) {
	cfg := mustParse(t, "mappings: [{database: D, table: T, space: App.Users, columns: [Id]}, {database: d, table: t, space: app.users, columns: id}]",
		"spaces: {App.Users: {indexes: {Dup: {parts: Id}, dup: {parts: Id}}}, app.users: }")
	assert.Equal(t, map[string]mapping.SpaceOptions{
		"App.Users": {Line: 4, Indexes: []mapping.Index{
			{Line: 4, Name: "Dup", Parts: []string{"Id"}, Type: "tree"}, {Line: 4, Name: "dup", Parts: []string{"Id"}, Type: "tree"},
		}},
		"app.users": {Line: 4},
	}, cfg.Spaces)
}

// Fingerprints encode a nil slice and an empty one differently.
func TestEmptyOptionalValuesAreNil(t *testing.T) {
	cfg := mustParse(t, "mysql: {host: db, user: r, ignore_statements: null, tls: ~}",
		formatMapping("columns: [{name: a, field: null, on_null: null}], key_fields: []"),
		"spaces: {s: {replace_null: {}, indexes: {i: {parts: a, collation: ''}}}}")
	assert.Nil(t, cfg.MySQL.IgnoreStatements)
	assert.Nil(t, cfg.MySQL.TLS)
	assert.Nil(t, cfg.Mappings[0].KeyFields)
	assert.Equal(t, []mapping.Column{{Line: 3, Name: "a"}}, cfg.Mappings[0].Columns)
	assert.Nil(t, cfg.Spaces["s"].ReplaceNull)
	assert.Nil(t, cfg.Spaces["s"].Indexes[0].Collation)
}
