package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestCheckPrintsTheLayoutAndCreatesNoSpace(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.createTable("u", 3)
	f.writeConfig(mappingT + joinedMappingU)
	report := f.runSubcommand(0, "check")
	assert.Regexp(t, `0\s+id\s.*integer`, report)
	assert.Regexp(t, `4\s+ub\s.*u\.b.*string`, report)
	assert.Equal(t, true, f.evalLua("return box.space.t == nil"))
}

func TestCheckReportsEveryProblemAtOnce(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.createTable("users", 3)
	f.execSQL("CREATE TABLE keyless (i INT)", "SET GLOBAL binlog_format = MIXED", "REVOKE REPLICATION SLAVE ON *.* FROM "+testbed.User)
	f.evalLua("box.schema.space.create('conflict'):create_index('pk', {parts = {2, 'string'}})")
	f.writeConfig(`
mappings:
- {database: @db, table: usres, space: one, columns: [id]}
- {database: @db, table: users, space: two, columns: [id, exrta]}
- {database: @db, table: keyless, space: three, columns: [i]}
- {database: @db, table: users, space: four, columns: [id], where: a < NOW()}
- {database: @db, table: users, space: conflict, columns: [id, b]}`)
	assertContainsAll(t, f.runSubcommand(1, "check"), "binlog_format", "ROW", "GRANT", "REPLICATION SLAVE", "usres", "users", "exrta", "extra", "keyless", "NOW", "conflict")
}

func TestCheckNamesTheTargetsMissingGrant(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.evalLua("box.schema.user.revoke(..., 'execute', 'universe')", testbed.User)
	f.writeConfig(mappingT)
	assertContainsAll(t, f.runSubcommand(1, "check"), "box.schema.user.grant", "execute")
}

func TestCheckWarnsOfRetentionAndMemory(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, mariaDBSources...), testbed.MySQLOptions{Flags: []string{"--binlog-expire-logs-seconds=600"}})
	f.resetTarget(testbed.TarantoolOptions{Memory: 32 << 20})
	f.execSQL("CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(2000))")
	f.execWithoutBinlog("INSERT INTO t SELECT seq, NULL, REPEAT('x', 2000) FROM seq_1_to_25000", "ANALYZE TABLE t")
	f.writeConfig(mappingT)
	assertContainsAll(t, strings.ToLower(f.daemon.MustRunSubcommand(t, "check").String()), "binlog_expire_logs_seconds", "memtx_memory")
}

func TestInitWritesAWorkingConfig(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.execSQL("CREATE TABLE `no: #1` (`a, b` INT, `null` INT PRIMARY KEY)", "INSERT INTO `no: #1` VALUES (1, 2)")
	f.requireNoError(os.Remove(f.daemon.GetConfigPath()))
	f.daemon.Env = []string{"SOURCE_PASSWORD=" + testbed.Password}
	f.runSubcommand(0, "init", "--host", testbed.Host, "--port", fmt.Sprint(f.mysql.Port), "--user", testbed.User, "--password-env", "SOURCE_PASSWORD",
		"--tarantool", testbed.User+":"+testbed.Password+"@"+f.tarantool.GetAddress(), f.database+".t", f.database+".no: #1")
	f.runSubcommand(0, "check")
	f.startDaemon()
	f.requireEqual("t", "SELECT * FROM t")
	f.requireEqualNow("no: #1", "SELECT * FROM `no: #1`")
}
