// Package config loads the configuration file and the REPLICATORD_* environment variables through
// viper, and reports every error in them with its location and fix.
package config

import (
	"net"
	"strconv"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

// Config is a validated configuration, with defaults applied. A reload compares two with reflect.DeepEqual.
type Config struct {
	Path      string
	MySQL     MySQL
	Tarantool Tarantool
	HTTP      HTTP
	Log       Log
	Scan      Scan
	Verify    Verify
	Mappings  []mapping.Spec
	Spaces    map[string]mapping.SpaceOptions // by mapping.Spec.Space, or by the name of a space that has a query
}

// FormatCommand returns, for a message, the command line that runs subcommand on this configuration file and target.
func (c *Config) FormatCommand(subcommand string, args ...string) string {
	flags := []string{"-c", c.Path}
	if c.Tarantool.TargetName != "" && subcommand != "run" {
		flags = append(flags, "--target", c.Tarantool.TargetName)
	}
	return "`replicatord " + subcommand + " " + shellescape.QuoteCommand(append(flags, args...)) + "`"
}

// MySQL holds the connection settings of the source.
type MySQL struct {
	// Name is the value of the pseudo-column $source, or "".
	Name string

	Host             string
	Port             int
	Socket, User     string
	Password         Secret // empty if PasswordFile is set; log in with ReadPassword
	PasswordFile     string
	ServerID         uint32 // 0 if unset
	TimeZone         string
	TLS              *TLS // nil if disabled
	ConnectRetry     time.Duration
	IgnoreStatements []schema.Pattern
	// ScanHost is "" unless snapshots are read from a replica. It is a host with ScanPort, or the path of a socket.
	ScanHost string
	ScanPort int
}

// GetAddress returns the socket's path, or else host:port.
func (m MySQL) GetAddress() string {
	if m.Socket != "" {
		return m.Socket
	}
	return net.JoinHostPort(m.Host, strconv.Itoa(m.Port))
}

// Tarantool holds the connection settings of the target, and the space and key of the checkpoint.
type Tarantool struct {
	// Endpoints are the members of the only target. It has a TargetName if ListTargets took it from Targets.
	Endpoints  []Endpoint
	TargetName string
	// Targets is nil for `host`.
	Targets                 []Target
	PositionSpace           string // a name or a decimal id
	PositionKey             uint64
	ConnectRetry, SyncRetry time.Duration
	// SourceName is MySQL.Name.
	SourceName string
	// VShard is nil unless the targets are the storages of a vshard cluster.
	VShard *VShard
}

// Target is one entry of tarantool.targets: an instance or a replica set.
type Target struct {
	Name      string
	Endpoints []Endpoint
}

// Endpoint is one member of the target's replica set.
type Endpoint struct {
	Address      string // host:port, or a socket's path starting with / or .
	User         string // "" for guest
	Password     Secret // empty if PasswordFile is set; log in with ReadPassword
	PasswordFile string
}

// HTTP holds the address of /metrics and /health.
type HTTP struct {
	Listen string // "" if disabled
}

// Log holds the logger's settings.
type Log struct {
	Format string // text or json
	Level  string // debug, info, warn or error
}

// Scan holds the rate limits that protect the source.
type Scan struct {
	MaxThreadsRunning int // 0 for no limit
	RowsPerSecond     int // 0 for no limit
	ConnectionCount   int // 0 if unset
}

// GetConnectionCount returns the number of chunks that one target may read concurrently.
func (s Scan) GetConnectionCount() int { return max(1, s.ConnectionCount) }
