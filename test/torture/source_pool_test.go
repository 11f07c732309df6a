package torture

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// sourcePool reuses source servers across seeds, because a start takes seconds of CPU time.
// A server belongs to one seed at a time.
type sourcePool struct {
	mu          sync.Mutex
	idleServers []*testbed.MySQL
}

func newSourcePool(t *testing.T) *sourcePool {
	p := new(sourcePool)
	t.Cleanup(func() {
		for _, server := range p.idleServers {
			assert.NoError(t, server.Close())
		}
	})
	return p
}

// formatServerKey returns a text that is equal for interchangeable servers.
func formatServerKey(source testbed.Source, hasGTIDs bool) string {
	return fmt.Sprintf("%s/%t", source.Name, hasGTIDs && !source.MariaDB)
}

// acquireServer returns a server for s with no database and an empty binlog. It returns to the
// pool at the end of t, unless t has failed.
func (p *sourcePool) acquireServer(t *testing.T, s setup) *testbed.MySQL {
	server := p.takeIdleServer(t, formatServerKey(s.Source, s.GTID))
	if server == nil {
		var err error
		server, err = testbed.StartMySQL(s.Source, testbed.MySQLOptions{GTID: s.GTID})
		require.NoError(t, err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			assert.NoError(t, server.Close())
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idleServers = append(p.idleServers, server)
	})
	resetServer(t, server)
	applyServerSettings(t, server, s)
	return server
}

// takeIdleServer removes a server with key from the pool. If there is none, it returns nil and
// closes another, which bounds the number of servers by the number of concurrent seeds.
func (p *sourcePool) takeIdleServer(t *testing.T, key string) *testbed.MySQL {
	p.mu.Lock()
	defer p.mu.Unlock()
	index := slices.IndexFunc(p.idleServers, func(server *testbed.MySQL) bool {
		return formatServerKey(server.Source, server.Options.GTID) == key
	})
	if index >= 0 {
		server := p.idleServers[index]
		p.idleServers = slices.Delete(p.idleServers, index, index+1)
		return server
	}
	if len(p.idleServers) > 0 {
		assert.NoError(t, p.idleServers[0].Close())
		p.idleServers = p.idleServers[1:]
	}
	return nil
}

// resetServer removes the connections, databases and binlogs of the previous seed.
func resetServer(t *testing.T, server *testbed.MySQL) {
	for _, row := range server.MustQuery(t, "SELECT id FROM information_schema.processlist WHERE user = '"+testbed.User+"'") {
		_ = server.Exec("KILL " + row[0].String) // The connection may have ended meanwhile.
	}
	const listDatabases = `SELECT schema_name FROM information_schema.schemata
		WHERE schema_name NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')`
	for _, row := range server.MustQuery(t, listDatabases) {
		server.MustExec(t, "DROP DATABASE "+row[0].String)
	}
	if slices.Contains([]string{"5.7", "8.0", "mariadb"}, server.Source.Name) {
		server.MustExec(t, "RESET MASTER")
	} else {
		server.MustExec(t, "RESET BINARY LOGS AND GTIDS")
	}
}

// applyServerSettings sets the global variables of s, now and for restarts.
func applyServerSettings(t *testing.T, server *testbed.MySQL, s setup) {
	settings := []string{"sync_binlog=0", "innodb_flush_log_at_trx_commit=2"}
	if s.Durable {
		settings = []string{"sync_binlog=1", "innodb_flush_log_at_trx_commit=1"}
	}
	// The oracle of an array must not be truncated.
	const concatLimit = "group_concat_max_len=65536"
	settings = append(settings, concatLimit)
	server.MustExec(t, "SET SESSION "+concatLimit)
	timeZone := s.Features.getTimeZone()
	server.MustExec(t, "SET GLOBAL "+strings.Join(settings, ", GLOBAL "), fmt.Sprintf("SET GLOBAL time_zone = '%[1]s', SESSION time_zone = '%[1]s'", timeZone))
	server.Options.Flags = []string{"--default-time-zone=" + timeZone}
	for _, setting := range settings {
		server.Options.Flags = append(server.Options.Flags, "--"+setting)
	}
}
