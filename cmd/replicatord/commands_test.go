package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/test/testbed"
)

// fixture is a table of three rows, and a daemon for it that is not started.
type fixture struct {
	*testbed.Daemon
	t      *testing.T
	source *testbed.MySQL
	target *testbed.Tarantool
}

func (f fixture) requireOutput(expectedCode int, expectedText, subcommand string, args ...string) {
	f.t.Helper()
	result := f.MustRunSubcommand(f.t, subcommand, args...)
	require.Equal(f.t, expectedCode, result.ExitCode, "%s", result)
	require.Contains(f.t, result.Stdout+result.Stderr, expectedText)
}

func TestSubcommands(t *testing.T) {
	source := testbed.NewMySQL(t, testbed.MustGetDefaultSource(t), testbed.MySQLOptions{})
	for name, test := range map[string]func(fixture){"init": checkInit, "repoint": checkRepoint, "repair": checkDirectRepair} {
		t.Run(name, func(t *testing.T) {
			source.MustExec(t, "DROP DATABASE IF EXISTS app", "CREATE DATABASE app", "CREATE TABLE app.t (id INT PRIMARY KEY, v INT)", "INSERT INTO app.t (id) VALUES (1), (2), (3)")
			target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
			test(fixture{testbed.NewDaemon(t, source, target, "mappings: [{database: app, table: t, space: t, columns: [id, v]}]"), t, source, target})
		})
	}
}

func checkInit(f fixture) {
	f.source.MustExec(f.t, "CREATE TABLE app.keyless (a INT)")
	require.NoError(f.t, os.Remove(f.GetConfigPath()))
	f.Env = []string{"SECRET=" + testbed.Password}
	f.t.Setenv("SECRET", testbed.Password)
	flags := []string{
		"--host", f.source.GetAddress(), "--user", testbed.User, "--password-env", "SECRET",
		"--tarantool", f.target.GetAddress(), "--tarantool-user", testbed.User, "--tarantool-password-env", "SECRET",
	}
	f.requireOutput(1, "name the tables", "init", flags...)
	f.requireOutput(1, "app.keyless has no primary key", "init", append(flags, "app.t", "app.keyless")...)
	f.requireOutput(1, "no matching table has", "init", append(flags, "app.k*")...)
	f.requireOutput(0, "skipped: app.keyless", "init", append(flags, "app.*")...)
	f.requireOutput(0, "app.t.id", "check")
	cfg, err := config.Load(f.GetConfigPath())
	require.NoError(f.t, err)
	require.Len(f.t, cfg.Mappings, 1)
}

func TestInitMakesPathsAbsolute(t *testing.T) {
	d := templateData{MySQL: config.MySQL{Host: "db", Port: 3306, Socket: "mysql.sock"}, CA: "ca.pem"}
	require.NoError(t, d.normalizeAddress())
	workingDirectory, err := os.Getwd()
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(workingDirectory, "mysql.sock"), filepath.Join(workingDirectory, "ca.pem")}, []string{d.Socket, d.CA})
}

func checkRepoint(f fixture) {
	require.NoError(f.t, f.Start())
	f.MustWaitForSync(f.t)
	require.NoError(f.t, f.Stop())
	f.source.MustExec(f.t, "INSERT INTO app.t (id) VALUES (4)", "FLUSH BINARY LOGS", "INSERT INTO app.t (id) VALUES (5)")
	end, err := f.source.GetPosition()
	require.NoError(f.t, err)
	f.requireOutput(1, "give either", "repoint", "--gtid", "")
	f.requireOutput(1, "give either", "repoint", "--file", end.File)
	f.requireOutput(1, `no binlog "other.000001"`, "repoint", "--file", "other.000001", "--position", "4")
	f.requireOutput(1, fmt.Sprintf("has the offsets 4 to %d", end.Offset), "repoint", "--file", end.File, "--position", "999999")
	f.requireOutput(1, "the position is unchanged", "repoint", "--file", end.File, "--position", fmt.Sprint(end.Offset-1))
	f.requireOutput(0, "the position is now "+end.File, "repoint", "--file", end.File, "--position", "4")
	require.NoError(f.t, f.Start())
	f.requireOutput(0, "", "wait")
	f.requireOutput(1, "differ: 1 (5 rows read)\n  id=4: missing", "verify")
}

// checkDirectRepair needs more than one round, since a round repairs 10,000 keys.
func checkDirectRepair(f fixture) {
	f.target.MustEval(f.t, "box.schema.space.create('t'):create_index('primary') box.space.t:insert{1, 7}")
	for rows := 3; rows < 10_000; rows *= 2 {
		f.source.MustExec(f.t, fmt.Sprintf("INSERT INTO app.t (id) SELECT id + %d FROM app.t", rows))
	}
	f.requireOutput(0, "left to repair: 2,288\nspace t: equal (12,288 rows read)", "verify", "--repair")

	f.target.MustEval(f.t, "box.space.t:replace{1, 7} box.space.t:before_replace(function(old) return old end)")
	f.requireOutput(1, "these are not repaired", "verify", "--repair")
}
