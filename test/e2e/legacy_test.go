package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

const legacyMappingT = "\nmappings:\n- {database: @db, table: t, columns: [id, a, b], space: 600, key_fields: [0]"

// setUpLegacyInstallation writes the configuration file and creates the spaces that the C++ daemon
// requires.
func (f *fixture) setUpLegacyInstallation(keyParts, mappings string) {
	f.t.Helper()
	f.evalLua(`box.schema.space.create('position', {id = 512}):create_index('pk')
		box.schema.space.create('data', {id = 600}):create_index('pk', {type = 'hash', parts = {` + keyParts + `}})`)
	f.requireNoError(f.daemon.WriteConfig(f.expandDatabase(fmt.Sprintf(`
mysql: {host: %s, port: %d, user: %[3]s, password: %[4]s, connect_retry: 1}
tarantool: {host: "%[3]s:%[4]s@%[5]s", binlog_pos_space: 512, binlog_pos_key: 7, connect_retry: 1, sync_retry: 500}`,
		testbed.Host, f.mysql.Port, testbed.User, testbed.Password, f.tarantool.GetAddress()) + mappings)))
}

func TestLegacyConfigKeepsItsLayout(t *testing.T) {
	f := newFixture(t)
	f.execSQL("CREATE TABLE line (cart INT, sku INT, qty INT, PRIMARY KEY (cart, sku))",
		"CREATE TABLE gift (cart INT, sku INT, note BLOB, PRIMARY KEY (cart, sku))",
		"INSERT INTO line VALUES (7, 8, 9)", "INSERT INTO gift VALUES (7, 8, 'hi')")
	f.setUpLegacyInstallation("2, 'unsigned', 3, 'unsigned'", `
mappings:
- {database: @db, table: line, columns: [cart, sku, qty], space: 600, key_fields: [2, 1]}
- {database: @db, table: gift, columns: [cart, sku, note], space: 600, key_fields: [2, 1]}
spaces:
  600: {replace_null: {0: {unsigned: 0}, 4: {string: ""}}}`)
	f.startDaemon()
	f.waitForSync()
	assert.Equal(t, [][]any{{int64(0), int64(8), int64(7), int64(9), "hi"}}, f.tarantool.MustSelectTuples(t, "600"))

	f.execSQL("DELETE FROM gift", "INSERT INTO line VALUES (1, 2, NULL)")
	f.waitForSync()
	f.requireTuples("600", "0|8|7|9|", "0|2|1|<nil>|")
	assert.Regexp(t, `^7\|db-bin\.\d+\|\d+$`, strings.Join(f.selectTargetRows("512"), "\n"))
}

func TestLegacyFlagsPidFileAndLogRotation(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.setUpLegacyInstallation("1, 'unsigned'", legacyMappingT+"}")
	log := filepath.Join(f.daemon.Dir, "own.log")
	pid := filepath.Join(f.daemon.Dir, "own.pid")
	readFile := func(path string) string {
		text, _ := os.ReadFile(path) // A missing file reads as empty.
		return string(text)
	}
	f.requireNoError(os.WriteFile(log, []byte("earlier\n"), 0o600))
	f.requireNoError(f.daemon.Start("-l", log, "-i", pid))
	f.requireEqual("600", selectT)
	assert.Equal(t, fmt.Sprint(f.daemon.GetPID()), strings.TrimSpace(readFile(pid)))
	assert.Regexp(t, `^earlier\n.+`, readFile(log))

	f.requireNoError(os.Rename(log, log+".1"))
	f.daemon.SendSignal(syscall.SIGHUP)
	f.waitUntil("the log to be reopened", func() bool {
		_, err := os.Stat(log)
		return err == nil
	})
	f.execSQL(buildInsert("t", 4, 4))
	f.requireEqual("600", selectT)
	f.stopDaemon()
	assert.NotEmpty(t, readFile(log))
	assert.NoFileExists(t, pid)

	for _, flag := range []string{"-p", "-z"} {
		f.requireNoError(f.daemon.Start(flag))
		assert.Equal(t, 1, f.waitForExit(), flag)
	}
	assertContainsAll(t, f.daemon.ReadLog(), "Usage")
}

// callRecorderLua defines callbacks that record their argument, and raise an error while
// `should_fail` is set.
const callRecorderLua = `
	rawset(_G, 'should_fail', false)
	local calls = box.schema.space.create('calls', {id = 700})
	calls:create_index('pk')
	for _, name in ipairs{'on_insert', 'on_update', 'on_delete'} do
		rawset(_G, name, function(row)
			local fields = {}
			for number, value in pairs(row) do table.insert(fields, number .. '=' .. (value == nil and 'nil' or value)) end
			table.sort(fields)
			calls:auto_increment{name .. ' ' .. table.concat(fields, ' ')}
			if should_fail then error('injected error') end
		end)
	end`

func TestLegacyCallbacksRunOncePerRowInOrder(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 1)
	f.createTable("u", 0)
	const calls = ", insert_call: on_insert, update_call: on_update, delete_call: on_delete}"
	f.setUpLegacyInstallation("1, 'unsigned'", legacyMappingT+calls+"\n- {database: @db, table: u, columns: [id, a], space: 600, key_fields: [0]"+calls+
		"\nspaces: {600: {replace_null: {2: {string: none}}}}")
	f.evalLua(callRecorderLua)
	f.startDaemon()
	f.waitForSync()
	f.evalLua("should_fail = true")
	f.execSQL("BEGIN", "UPDATE t SET a = 11", "UPDATE t SET b = NULL", buildInsert("u", 1, 1), "DELETE FROM u", "UPDATE t SET id = 2", "DELETE FROM t", "COMMIT")
	f.waitUntilHalted("injected error")
	f.requireTuples("calls", "1|on_insert 0=1 1=10 2=row 1")

	f.evalLua("should_fail = false")
	f.waitForSync()
	f.requireTuples("calls", "1|on_insert 0=1 1=10 2=row 1",
		"2|on_update 0=1 1=11 2=row 1", "3|on_update 0=1 1=11 2=none",
		"4|on_insert 0=1 3=10", "5|on_update 0=1 3=nil",
		"6|on_delete 0=1 1=11 2=none", "7|on_insert 0=2 1=11 2=none", "8|on_delete 0=2 1=11 2=none")
	f.requireTuples("600")
}

func TestLegacyPositionAndSpacesAreReused(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3000)
	f.setUpLegacyInstallation("1, 'unsigned'", "\n"+buildThrottleConfig(100)+legacyMappingT+"}")
	legacyPosition := f.getBinlogPosition()
	f.evalLua(`box.space.position:insert{7, ...}
		box.atomic(function() for id = 1, 3000 do box.space.data:insert{id, id * 10, 'row ' .. id} end end)`, legacyPosition.File, legacyPosition.Offset)
	removeRateLimit := func() {
		text, err := os.ReadFile(f.daemon.GetConfigPath())
		f.requireNoError(err)
		f.requireNoError(f.daemon.WriteConfig(strings.Replace(string(text), buildThrottleConfig(100), "", 1)))
	}
	f.evalLua("box.space.data:replace{2500, 0, '?'} box.space.data:replace{9999, 0, 'its key changed'}")
	f.execSQL("UPDATE t SET b = 'streamed' WHERE id = 3000")

	f.startDaemon()
	f.waitUntil("the stream", func() bool { return f.evalLua("return box.space.data:get(3000)[3]") == "streamed" })
	assert.Equal(t, "refreshing", f.getStatus().Spaces["600"].State)
	f.stopDaemon()
	removeRateLimit()
	f.startDaemon()
	f.requireEqual("600", selectT)
}

func TestVerifyWorksOnSpacesThatTheLegacyDaemonWrites(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 2)
	f.setUpLegacyInstallation("1, 'unsigned'", legacyMappingT+"}")
	legacyPosition := f.getBinlogPosition()
	f.evalLua("box.space.position:insert{7, ...} box.space.data:insert{1, 10, 'row 1'} box.space.data:insert{2, 20, 'row 2'}", legacyPosition.File, legacyPosition.Offset)
	f.runSubcommand(0, "verify")
	f.evalLua("box.space.data:insert{4711, 0, 'extra'}")
	assertContainsAll(t, f.runSubcommand(1, "verify"), "4711")
	f.requireTuples("512", fmt.Sprintf("7|%s|%d", legacyPosition.File, legacyPosition.Offset))
}
