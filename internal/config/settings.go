package config

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/replicatord/replicatord/schema"
)

// A retry interval of 0, which the C++ daemon accepts, also selects these defaults.
const (
	defaultConnectRetry = time.Second
	defaultSyncRetry    = 50 * time.Millisecond
)

const defaultMySQLPort = 3306

var defaults = map[string]any{
	"mysql.port":                 defaultMySQLPort,
	"mysql.connect_retry":        defaultConnectRetry,
	"tarantool.port":             defaultTarantoolPort,
	"tarantool.binlog_pos_space": "ReplicationLog",
	"tarantool.connect_retry":    defaultConnectRetry,
	"tarantool.sync_retry":       defaultSyncRetry,
	"log.format":                 "text",
	"log.level":                  "info",
	"scan.max_threads_running":   32,
	"verify.interval":            24 * time.Hour,
	"verify.rows_per_second":     10_000,
}

// settings is the result of Unmarshal: the defaults, the configuration file and the variables, merged.
type settings struct {
	MySQL     mysqlSettings     `key:"mysql"`
	Tarantool tarantoolSettings `key:"tarantool"`
	HTTP      struct {
		Listen string `key:"listen"`
	} `key:"http"`
	Log struct {
		Format logFormat `key:"format"`
		Level  logLevel  `key:"level"`
	} `key:"log"`
	Scan struct {
		MaxThreadsRunning rateLimit       `key:"max_threads_running"`
		RowsPerSecond     rateLimit       `key:"rows_per_second"`
		ConnectionCount   connectionCount `key:"connections"`
	} `key:"scan"`
	Verify   verifySettings    `key:"verify"`
	Mappings []mappingSettings `key:"mappings"`
	Spaces   []spaceSettings   `key:"spaces"`
}

type mysqlSettings struct {
	Name   identifier `key:"name"`
	Host   identifier `key:"host"`
	Port   portNumber `key:"port"`
	Socket string     `key:"socket"`
	User   identifier `key:"user"`
	passwordSettings
	ServerID         serverID    `key:"server_id"`
	TimeZone         string      `key:"time_zone"`
	TLS              tlsSettings `key:"tls"`
	ConnectRetry     seconds     `key:"connect_retry"`
	IgnoreStatements patternList `key:"ignore_statements"`
	ScanHost         string      `key:"scan_host"`
}

type tarantoolSettings struct {
	Host    uriList          `key:"host"`
	Targets []targetSettings `key:"targets"`
	VShard  vshardSettings   `key:"vshard"`
	Port    portNumber       `key:"port"`
	User    identifier       `key:"user"`
	passwordSettings
	PositionSpace spaceReference `key:"binlog_pos_space"`
	PositionKey   uint64         `key:"binlog_pos_key"`
	ConnectRetry  seconds        `key:"connect_retry"`
	SyncRetry     milliseconds   `key:"sync_retry"`
}

// buildConfig reports missing keys and contradictions to r. The result is valid only if r has no error.
func (s settings) buildConfig(r *report, needsSourcePassword bool) *Config {
	r.requireValue("mysql", "mysql: {host: 127.0.0.1, user: repl, password: ...}")
	r.requireValue("tarantool", `tarantool: {host: "127.0.0.1:3301"}`)
	if s.HTTP.Listen != "" && !isListenAddress(s.HTTP.Listen) {
		r.addError("http.listen", `is not host:port; write it as in "127.0.0.1:9180", or ":9180" for every interface`)
	}
	cfg := &Config{
		Path:  r.configPath,
		MySQL: s.MySQL.buildMySQL(r),
		Tarantool: Tarantool{
			PositionSpace: string(s.Tarantool.PositionSpace),
			PositionKey:   s.Tarantool.PositionKey,
			ConnectRetry:  cmp.Or(time.Duration(s.Tarantool.ConnectRetry), defaultConnectRetry),
			SyncRetry:     cmp.Or(time.Duration(s.Tarantool.SyncRetry), defaultSyncRetry),
		},
		HTTP:     HTTP(s.HTTP),
		Log:      Log{Format: string(s.Log.Format), Level: string(s.Log.Level)},
		Scan:     Scan{MaxThreadsRunning: int(s.Scan.MaxThreadsRunning), RowsPerSecond: int(s.Scan.RowsPerSecond)},
		Verify:   Verify{Interval: time.Duration(s.Verify.Interval), RowsPerSecond: int(s.Verify.RowsPerSecond)},
		Mappings: buildMappings(r, s.Mappings),
	}
	cfg.Scan.ConnectionCount = int(s.Scan.ConnectionCount)
	cfg.Tarantool.Endpoints, cfg.Tarantool.Targets = s.Tarantool.buildTargets(r)
	cfg.Spaces = buildSpaces(r, s.Spaces, cfg.Mappings)
	cfg.assignSourceName(r)
	cfg.Tarantool.VShard = s.Tarantool.VShard.buildVShard(r)
	addSharding(r, cfg, s.Spaces)
	if !slices.ContainsFunc(s.Spaces, spaceSettings.hasQuery) && !r.hasErrorBelow("spaces") {
		r.requireValue("mappings", "mappings: [{database: app, table: users, space: users, columns: [id, login]}], "+
			"or give a space a query, as in spaces: {users: {query: 'SELECT id, login FROM app.users'}}")
	}
	if needsSourcePassword {
		cfg.MySQL.Password, cfg.MySQL.PasswordFile = s.MySQL.resolvePassword(r, selectPasswordPath(r, "mysql"))
	}
	return cfg
}

func (s mysqlSettings) buildMySQL(r *report) MySQL {
	r.requireValue("mysql.user", "user: repl")
	m := MySQL{
		Name:         string(s.Name),
		User:         string(s.User),
		ServerID:     uint32(s.ServerID),
		TimeZone:     s.TimeZone,
		TLS:          s.TLS.buildTLS(r),
		ConnectRetry: cmp.Or(time.Duration(s.ConnectRetry), defaultConnectRetry),
	}
	m.Host, m.Port, m.Socket = s.resolveAddress(r)
	m.ScanHost, m.ScanPort = s.resolveScanHost(r, m.Port)
	for i, pattern := range s.IgnoreStatements {
		database, table, _ := strings.Cut(pattern, ".")
		if database == "" || table == "" {
			r.addError(appendPathIndex("mysql.ignore_statements", i), `does not name a table; write "database.table", where * matches any characters`)
		}
		m.IgnoreStatements = append(m.IgnoreStatements, schema.Pattern{Database: database, Table: table})
	}
	return m
}

// resolveAddress combines host, port and socket. Where they disagree, a variable overrides the configuration file.
func (s mysqlSettings) resolveAddress(r *report) (host string, port int, socket string) {
	port = cmp.Or(int(s.Port), defaultMySQLPort) // s.Port is 0 if it was rejected
	if !r.hasVariablePrecedence("mysql.host", "mysql.socket") {
		socket = s.Socket
	}
	if socket == "" {
		r.requireValue("mysql.host", "host: 127.0.0.1")
	} else if !isSocket(socket) {
		socket = "./" + socket
	}
	if s.Host == "" || isSocket(string(s.Host)) {
		return "", port, cmp.Or(socket, string(s.Host))
	}
	host, hostPort, isValid := SplitHost(string(s.Host), port)
	switch {
	case !isValid:
		r.addError("mysql.host", "is not a host name or address; write only the host, and use the keys port, user and password")
	case !r.isSet("mysql.port") || r.hasVariablePrecedence("mysql.host", "mysql.port"):
		port = hostPort
	case hostPort != port && !r.hasVariablePrecedence("mysql.port", "mysql.host"):
		r.addError("mysql.host", "has a port that contradicts mysql.port; keep only one of them")
	}
	return host, port, socket
}

func isListenAddress(address string) bool {
	_, portText, err := net.SplitHostPort(address)
	_, isPort := parsePort(portText)
	return err == nil && (isPort || portText == "0")
}
