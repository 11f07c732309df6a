package testbed

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"
)

func TestMySQLSurvivesCrashStallAndFailover(t *testing.T) {
	ForEachSource(t, func(t *testing.T, source Source) {
		t.Parallel()
		primary := NewMySQL(t, source, MySQLOptions{GTID: true, TLS: true})
		primary.MustExec(t, "CREATE DATABASE d", "CREATE TABLE d.t (id INT PRIMARY KEY, v TEXT CHARSET utf8mb4)",
			"INSERT INTO d.t VALUES (1, '🐘'), (2, NULL)")
		primary.Kill()
		require.NoError(t, primary.Start())
		rows := primary.MustQuery(t, "SELECT v FROM d.t ORDER BY id")
		require.Equal(t, []Row{{{String: "🐘", Valid: true}}, {{}}}, rows)

		reader := connectAsDaemon(t, primary)
		require.ErrorContains(t, reader.Exec("DELETE FROM d.t"), "denied")
		requireStalledCommitIsInvisible(t, primary)

		dump, err := primary.BuildClientCommand("mysqldump", "d")
		require.NoError(t, err)
		script, err := dump.CombinedOutput()
		require.NoError(t, err, string(script))
		require.Contains(t, string(script), "INSERT INTO `t`")

		replica := NewMySQL(t, source, MySQLOptions{GTID: true})
		require.NoError(t, replica.StartReplicationFrom(primary))
		require.NoError(t, replica.WaitForCatchUp(primary))
		require.NoError(t, replica.PromoteToPrimary())
		require.Len(t, replica.MustQuery(t, "SELECT id FROM d.t"), 3)
		require.NotEmpty(t, mustGetPosition(t, primary).GTIDs)
		require.Equal(t, mustGetPosition(t, primary).GTIDs, mustGetPosition(t, replica).GTIDs)
	})
}

func mustGetPosition(t *testing.T, m *MySQL) Position {
	t.Helper()
	end, err := m.GetPosition()
	require.NoError(t, err)
	return end
}

func connectAsDaemon(t *testing.T, m *MySQL) *Conn {
	t.Helper()
	authority, err := os.ReadFile(m.GetCAPath())
	require.NoError(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: Host}
	require.True(t, config.RootCAs.AppendCertsFromPEM(authority))
	conn, err := Connect(m.GetAddress(), User, Password, func(c *client.Conn) error {
		if m.HasModernTLS() {
			c.SetTLSConfig(config)
		}
		return nil
	})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func requireStalledCommitIsInvisible(t *testing.T, m *MySQL) {
	t.Helper()
	require.NoError(t, m.StallCommits(time.Hour))
	before := mustGetPosition(t, m)
	writer := m.MustConnect(t)
	committed := make(chan error, 1)
	go func() { committed <- writer.Exec("INSERT INTO d.t VALUES (3, '')") }()
	require.Eventually(t, func() bool { return mustGetPosition(t, m).Offset > before.Offset }, defaultTimeout, 10*time.Millisecond)
	require.Empty(t, m.MustQuery(t, "SELECT id FROM d.t WHERE id = 3"))
	require.NoError(t, m.ReleaseCommits())
	require.NoError(t, <-committed)
}

func TestReplicaReplicatesByPositionWithLowerCaseTableNames(t *testing.T) {
	options := MySQLOptions{Flags: []string{"--lower-case-table-names=1"}}
	primary := NewMySQL(t, MustGetDefaultSource(t), options)
	replica := NewMySQL(t, MustGetDefaultSource(t), options)
	primary.MustExec(t, "CREATE DATABASE Shop")
	require.NoError(t, replica.StartReplicationFrom(primary))
	require.NoError(t, replica.WaitForCatchUp(primary))
	require.NoError(t, replica.Restart())
	replica.MustExec(t, "USE SHOP")
}
