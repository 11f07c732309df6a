// Package source is a read-only connection to MySQL or MariaDB: the server's identity, the end of
// its binlog, the definitions of its tables, and the visibility of logged transactions.
package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
)

const (
	connectTimeout = 5 * time.Second
	// queryTimeout is the read timeout of a statement, after which the connection is considered broken.
	queryTimeout = 30 * time.Second

	setReadCommitted = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
)

// valueSettings are the session settings that package value expects.
const valueSettings = "time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES'"

const restoreValueSettings = "SET SESSION " + valueSettings

// Conn is one connection. It closes when the context that opened it ends.
type Conn struct {
	*Packets
	Server Server
	// RoundTripTime is the duration of one short statement during Dial.
	RoundTripTime time.Duration

	client *client.Conn
	close  func()
	cells  [][]byte
	// unreadStatements have been sent, and their results have not been read.
	unreadStatements []string
	hasFailed        bool
	// expectedStatements are sent with the next statement of StreamTable.
	expectedStatements []string
	// descriptions is empty except after ShareDescriptions.
	descriptions descriptionCache
	// binlogDoDB and binlogIgnoreDB are the comma-separated databases of those server options.
	binlogDoDB, binlogIgnoreDB string
	globalTimeZone             string

	// ctx and settings are the arguments of Dial.
	ctx      context.Context
	settings config.MySQL

	// hasWatermark is set by the first WaitUntilVisible.
	hasWatermark bool
	// visibleUntil is the last watermark before which all transactions of MySQL were proved to be visible.
	visibleUntil change.Position
	// hasAnonymousTransactions is set if gtid_mode was not ON at the last check of a watermark.
	hasAnonymousTransactions bool
	// groupCommits and xaVisibleUntil record which transactions of MariaDB are known to be visible.
	groupCommits   groupCommitProof
	xaVisibleUntil change.Position
	// hasLeaderCommits is MariaDB's binlog_optimize_thread_scheduling: one thread commits a whole group.
	hasLeaderCommits bool
	// confirmedTables are those that Replica.CheckTable has accepted.
	confirmedTables map[*mapping.BoundTable]bool
	// unlockedUpdateTimes holds, for a MyISAM table, an update time whose writer has unlocked it.
	unlockedUpdateTimes map[ddl.Name]string
}

// Server describes the server of a connection.
type Server struct {
	// Identity distinguishes servers that have had the same address.
	Identity  string
	Version   string
	IsMariaDB bool
	ServerID  uint32
	// IsCaseInsensitive is set when the server ignores case in names of tables and databases.
	IsCaseInsensitive bool
	TimeZone          string
}

// Dial connects and initializes the session: results are in each column's character set, times
// are in UTC, and a SELECT takes no row lock and has a short lock_wait_timeout.
func Dial(ctx context.Context, settings config.MySQL) (*Conn, error) {
	c, err := connect(ctx, settings)
	if err != nil {
		return nil, wrapConnectError(settings, err)
	}
	c.Server.Version = strings.TrimPrefix(c.client.GetServerVersion(), "5.5.5-")
	c.Server.IsMariaDB = strings.Contains(c.Server.Version, "MariaDB")
	if err := c.initializeSession(settings); err != nil {
		c.Close()
		return nil, wrapConnectError(settings, err)
	}
	return c, nil
}

// ErrOtherServer is wrapped by the error of Redial.
var ErrOtherServer = errors.New("reaches a different server than the previous connection")

// Redial opens another connection, and checks that it reaches the same server.
func (s Server) Redial(ctx context.Context, settings config.MySQL) (*Conn, error) {
	c, err := Dial(ctx, settings)
	if err == nil && c.Server != s {
		c.Close()
		return nil, fmt.Errorf("%s %w (%s, was %s), or its settings changed", settings.GetAddress(), ErrOtherServer, c.Server.Identity, s.Identity)
	}
	return c, err
}

func connect(ctx context.Context, settings config.MySQL) (*Conn, error) {
	password, err := settings.ReadPassword()
	if err != nil {
		return nil, err
	}
	network := "tcp"
	if settings.Socket != "" {
		network = "unix"
	}
	socket, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, settings.GetAddress())
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	c := &Conn{ctx: ctx, settings: settings, unlockedUpdateTimes: map[ddl.Name]string{}, close: func() { stop(); _ = socket.Close() }}
	_ = socket.SetDeadline(time.Now().Add(connectTimeout))
	c.client, err = client.ConnectWithDialer(ctx, network, settings.GetAddress(), settings.User, password.GetPlaintext(), "",
		func(context.Context, string, string) (net.Conn, error) { return socket, nil },
		func(conn *client.Conn) error {
			// Results are read by Packets, in the basic format that every version supports.
			conn.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
			conn.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF)
			if err := conn.SetCapability(mysql.CLIENT_MULTI_STATEMENTS); err != nil {
				return err
			}
			conn.SetAttributes(map[string]string{"program_name": "replicatord"})
			conn.BufferSize = 4096
			if settings.TLS == nil {
				return nil
			}
			secure, err := settings.TLS.BuildClientConfig(settings.Host)
			conn.SetTLSConfig(secure)
			return errorclass.MarkPermanent(err)
		})
	if err != nil {
		c.close()
		return nil, err
	}
	c.Packets = newPackets(c.client.Conn.Conn, connectTimeout)
	return c, nil
}

func (c *Conn) initializeSession(settings config.MySQL) error {
	identity := "@@server_uuid"
	noTimeLimit := "max_execution_time = 0"
	leaderCommits := "0"
	if c.Server.IsMariaDB {
		identity = "CONCAT('server_id ', @@server_id)"
		noTimeLimit = "max_statement_time = 0"
		leaderCommits = "@@binlog_optimize_thread_scheduling"
	}
	statements := []string{
		"SET NAMES utf8mb4",
		"SET SESSION character_set_results = NULL, " + valueSettings + ", autocommit = 1, lock_wait_timeout = 2, " +
			"sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_quote_show_create = 1, sql_auto_is_null = 0, " +
			// If the optimizer sorts a chunk after all, it must compare whole keys or fail.
			"max_sort_length = 8388608, wait_timeout = 86400, net_write_timeout = 3600, " + noTimeLimit,
		setReadCommitted,
	}
	optionalStatements := c.listMySQL8Settings()
	if err := c.sendBatch(slices.Concat(statements, optionalStatements)...); err != nil {
		return err
	}
	for _, statement := range statements {
		if _, err := c.Query(statement); err != nil {
			return err
		}
	}
	for _, statement := range optionalStatements {
		_, err := c.Query(statement)
		if err != nil && !IsServerError(err, mysql.ER_UNKNOWN_SYSTEM_VARIABLE, mysql.ER_WRONG_VALUE_FOR_VAR) {
			return err
		}
	}
	startedAt := time.Now()
	row, err := c.QueryRow("SELECT " + identity + ", @@server_id, @@lower_case_table_names, @@global.time_zone, " + leaderCommits)
	if err != nil {
		return err
	}
	c.RoundTripTime = time.Since(startedAt)
	id, _ := strconv.ParseUint(row[1], 10, 32)
	c.Server.Identity = row[0]
	c.Server.ServerID = uint32(id)
	c.Server.IsCaseInsensitive = row[2] != "0"
	c.Server.TimeZone = cmp.Or(settings.TimeZone, row[3])
	c.globalTimeZone = row[3]
	c.hasLeaderCommits = row[4] == "1"
	c.Timeout = queryTimeout
	return nil
}

// listMySQL8Settings returns the statements that set the session variables which some releases of MySQL lack.
func (c *Conn) listMySQL8Settings() []string {
	if c.Server.IsMariaDB {
		return nil
	}
	return []string{
		// Otherwise a query of information_schema stores statistics, and later returns outdated ones.
		"SET SESSION information_schema_stats_expiry = 0",
		"SET SESSION optimizer_switch = 'use_invisible_indexes=on'",
		// A generated primary key is in every row image, so it must be in the description too.
		"SET SESSION show_gipk_in_create_table_and_information_schema = ON",
	}
}

// FormatVersion returns the product name and the version number.
func (s Server) FormatVersion() string {
	number, _, _ := strings.Cut(s.Version, "-")
	if s.IsMariaDB {
		return "MariaDB " + number
	}
	return "MySQL " + number
}

// Close closes the connection. c may be nil.
func (c *Conn) Close() {
	if c == nil {
		return
	}
	c.hasFailed = true
	// COM_QUIT keeps "Aborted connection" out of the server's log.
	c.Timeout = 100 * time.Millisecond
	_ = c.Send(mysql.COM_QUIT, nil)
	c.close()
}

// HasFailed reports whether the connection is closed, or a statement has failed with anything but an error packet.
func (c *Conn) HasFailed() bool { return c.hasFailed }

// Send starts a command.
func (c *Conn) Send(command byte, body []byte) error {
	c.client.ResetSequence()
	_ = c.client.SetWriteDeadline(time.Now().Add(c.Timeout))
	return c.client.WritePacket(append([]byte{0, 0, 0, 0, command}, body...))
}

// ParseServerError decodes an error packet. It copies packet, because go-mysql's error aliases it and
// the read buffer is reused.
func (c *Conn) ParseServerError(packet []byte) error {
	return c.client.HandleErrorPacket(bytes.Clone(packet))
}

// IsServerError reports whether err is an error packet with one of codes, or with any code if codes
// is empty. The connection is then still usable.
func IsServerError(err error, codes ...uint16) bool {
	serverErr, ok := errors.AsType[*mysql.MyError](err)
	return ok && (len(codes) == 0 || slices.Contains(codes, serverErr.Code))
}

func wrapConnectError(settings config.MySQL, err error) error {
	const secureTransportRequired = 3159
	if serverErr, ok := errors.AsType[*mysql.MyError](err); ok {
		err = serverErr
	}
	var hint string
	switch text := err.Error(); {
	case IsServerError(err, secureTransportRequired):
		hint = "set mysql.tls"
	case IsServerError(err, mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_HOST_NOT_PRIVILEGED):
		hint = "check mysql.user and mysql.password, that the account may connect from this host, and whether it needs mysql.tls"
	case strings.Contains(text, "x509:"):
		hint = "set mysql.tls.ca to the authority that signed the server's certificate, and mysql.tls.server_name to a name in it"
	case strings.Contains(text, "does not support TLS"):
		hint = "give the server a certificate, or remove mysql.tls"
	case strings.Contains(text, "tls: handshake failure"), strings.Contains(text, "tls: insufficient security"), strings.Contains(text, "protocol version"):
		hint = "the server shares no TLS version or cipher suite with replicatord; enable TLSv1.2 or later in its tls_version, " +
			"and a suite such as ECDHE-RSA-AES128-GCM-SHA256 or AES128-GCM-SHA256 in its ssl_cipher"
	case settings.TLS != nil && strings.Contains(text, "writeAuthHandshake") && strings.Contains(text, "EOF"):
		// A server that is shutting down does the same, so the error is transient.
		return fmt.Errorf("connect to MySQL at %s: %w; the server closed the connection during the TLS handshake, "+
			"as builds of MySQL 5.7 with yaSSL do; use a build that has TLSv1.2 in its tls_version", settings.GetAddress(), err)
	default:
		return fmt.Errorf("connect to MySQL at %s: %w", settings.GetAddress(), err)
	}
	return errorclass.MarkPermanent(fmt.Errorf("connect to MySQL at %s: %w; %s", settings.GetAddress(), err, hint))
}
