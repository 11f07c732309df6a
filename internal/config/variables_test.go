package config

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema"
)

// setVariables sets each NAME=value of assignments, with variablePrefix before the name.
func setVariables(t *testing.T, assignments string) {
	for assignment := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(assignment, "=")
		t.Setenv(variablePrefix+name, value)
	}
}

func TestVariablesSetKeysThatTheFileLacks(t *testing.T) {
	setVariables(t, `MYSQL_HOST=db MYSQL_PORT=010 MYSQL_USER=Null MYSQL_PASSWORD=0123 MYSQL_SERVER_ID=7 MYSQL_TIME_ZONE=+03:00
		MYSQL_TLS_CA=/ca.pem MYSQL_TLS_SERVER_NAME=name MYSQL_CONNECT_RETRY=2 MYSQL_IGNORE_STATEMENTS=a.b,C.*
		TARANTOOL_HOST=a,b:2 TARANTOOL_PORT=1 TARANTOOL_USER=u TARANTOOL_PASSWORD=~ TARANTOOL_BINLOG_POS_SPACE=Log
		TARANTOOL_BINLOG_POS_KEY=18446744073709551615 TARANTOOL_CONNECT_RETRY=0 TARANTOOL_SYNC_RETRY=5
		HTTP_LISTEN=:9180 LOG_FORMAT=JSON LOG_LEVEL= SCAN_MAX_THREADS_RUNNING=0 SCAN_ROWS_PER_SECOND=1_000
		SOURCES=5.7 MYSQL=x MAPPINGS=x SPACES=x PORT=tcp://10.0.0.1:9180`)
	cfg, err := parseText(formatMapping("columns: [id]"))
	require.NoError(t, err)
	assert.Equal(t, MySQL{
		Host: "db", Port: 10, User: "Null", Password: "0123", ServerID: 7, TimeZone: "+03:00",
		TLS: &TLS{CA: "/ca.pem", ServerName: "name"}, ConnectRetry: 2 * time.Second,
		IgnoreStatements: []schema.Pattern{{Database: "a", Table: "b"}, {Database: "C", Table: "*"}},
	}, cfg.MySQL)
	assert.Equal(t, Tarantool{
		Endpoints:     []Endpoint{{Address: "a:1", User: "u", Password: "~"}, {Address: "b:2", User: "u", Password: "~"}},
		PositionSpace: "Log", PositionKey: 1<<64 - 1, ConnectRetry: time.Second, SyncRetry: 5 * time.Millisecond,
	}, cfg.Tarantool)
	assert.Equal(t, HTTP{Listen: ":9180"}, cfg.HTTP)
	assert.Equal(t, Log{Format: "json", Level: "info"}, cfg.Log)
	assert.Equal(t, Scan{RowsPerSecond: 1000}, cfg.Scan)
}

func TestVariablesOverrideTheFile(t *testing.T) {
	for _, testCase := range []struct{ fileKeys, variables, equivalentKeys string }{
		{"host: a", "MYSQL_HOST=b", "host: b"},
		{"socket: /s", "MYSQL_HOST=b", "host: b"},
		{"host: a", "MYSQL_SOCKET=/s", "host: a, socket: /s"},
		{"host: a, port: 1", "MYSQL_HOST=b:2", "host: b, port: 2"},
		{"host: a, port: 1", "MYSQL_HOST=b", "host: b, port: 1"},
		{"host: 'a:1'", "MYSQL_PORT=2", "host: a, port: 2"},
		{"host: a, password_env: REPLICATORD_UNSET", "MYSQL_PASSWORD=p", "host: a, password: p"},
		{"host: a, password_file: absent", "MYSQL_PASSWORD=p", "host: a, password: p"},
		{"host: a, password: old", "MYSQL_PASSWORD_ENV=REPLICATORD_OTHER OTHER=p", "host: a, password: p"},
		{"host: a, password: p", "MYSQL_PASSWORD=", "host: a, password: p"},
		{"host: a", "MYSQL_TLS=true", "host: a, tls: true"},
		{"host: a, tls: {ca: c}", "MYSQL_TLS=true", "host: a, tls: {ca: c}"},
		{"host: a, tls: {ca: c}", "MYSQL_TLS=false", "host: a"},
		{"host: a, tls: true", "MYSQL_TLS_CA=c", "host: a, tls: {ca: c}"},
		{"host: a, tls: false", "MYSQL_TLS_CA=c", "host: a, tls: {ca: c}"},
	} {
		t.Run(testCase.variables, func(t *testing.T) {
			expected := mustParse(t, "mysql: {user: r, "+testCase.equivalentKeys+"}")
			setVariables(t, testCase.variables)
			assert.Equal(t, expected, mustParse(t, "mysql: {user: r, "+testCase.fileKeys+"}"))
		})
	}
}

func TestPasswordFileVariableOverridesThePassword(t *testing.T) {
	path := writeFile(t, t.TempDir(), "password", "new")
	t.Setenv("REPLICATORD_TARANTOOL_PASSWORD_FILE", path)
	cfg := mustParse(t, "tarantool: {host: tt, user: r, password: old}")
	assert.Equal(t, []Endpoint{{Address: "tt:3301", User: "r", PasswordFile: path}}, cfg.Tarantool.Endpoints)
}

func TestErrorsNameTheVariable(t *testing.T) {
	for variables, expectedPattern := range map[string]string{
		"MYSQL_PORT=70000":                            "MYSQL_PORT: mysql.port must be an integer from 1 to 65535",
		"MYSQL_HOST=r:hunter@db":                      "MYSQL_HOST: mysql.host is not a host name",
		"MYSQL_TLS=maybe":                             "MYSQL_TLS: mysql.tls is not a boolean",
		"MYSQL_TLS_KEY=k":                             "MYSQL_TLS_KEY: mysql.tls.key is set without mysql.tls.cert",
		"MYSQL_IGNORE_STATEMENTS=a.b,c":               `MYSQL_IGNORE_STATEMENTS: mysql.ignore_statements\[1\] does not name a table`,
		"MYSQL_PASSWORD_ENV=hunter":                   "MYSQL_PASSWORD_ENV: mysql.password_env names no variable",
		"MYSQL_PASSWORD=hunter MYSQL_PASSWORD_FILE=f": "MYSQL_PASSWORD_FILE: mysql.password_file contradicts mysql.password",
		"TARANTOOL_HOST=r:hunter@tt:0":                `TARANTOOL_HOST: tarantool.host\[0\] is not an address`,
		"TARANTOOL_PASSWORD=hunter":                   "TARANTOOL_PASSWORD: .*no user",
		"HTTP_LISTEN=9180":                            "HTTP_LISTEN: http.listen is not host:port",
		"LOG_LEVEL=warning":                           `LOG_LEVEL: log.level .*did you mean "warn"`,
	} {
		t.Run(variables, func(t *testing.T) {
			setVariables(t, variables)
			_, err := parseText(buildFile())
			require.Error(t, err)
			assert.Regexp(t, "^REPLICATORD_"+expectedPattern+".*$", err.Error())
			assert.NotContains(t, err.Error(), "hunter")
		})
	}
}

func TestRelativePathInVariableIsRelativeToTheFile(t *testing.T) {
	directory := t.TempDir()
	setVariables(t, "MYSQL_TLS_CA=ca.pem")
	cfg, err := Load(writeFile(t, directory, "f", buildFile()))
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(directory, "ca.pem"), cfg.MySQL.TLS.CA)
}
