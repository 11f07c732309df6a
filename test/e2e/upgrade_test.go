package e2e

import (
	"cmp"
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tarantool/go-tarantool/v3"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/replicatord/replicatord/test/testbed"
)

// The upgrade tests resume from the state that a released binary stored in Tarantool. That state
// is dumped as text in upgradeDumpDirectory. A test rebuilds the source with the SQL that the
// released binary replicated, restores the dump, and replaces the checkpoint's server-specific
// values. After a change to that SQL or to upgradeConfig, regenerate the dumps with the oldest
// supported Tarantool:
//
//	go test ./test/e2e -run TestUpgrade -dump-upgrade-state=/absolute/path/to/released/replicatord
var releasedBinary = flag.String("dump-upgrade-state", "", "regenerate testdata/upgrade with this released `binary`")

const upgradeDumpDirectory = "testdata/upgrade"

const upgradeConfig = `
mappings:
- {database: shop, table: users, space: users, columns: [id, a, b]}
- {database: shop, table: profiles, space: users, columns: [id, {name: b, as: headline}]}
- {database: shop, table: 'clicks*', space: clicks, columns: [id, a, b]}
- {database: shop, table: orders, space: orders, columns: [id, b, created_at], where: a <> 30}
spaces:
  orders: {indexes: {by_text: {parts: [b]}}}`

var upgradeQueries = map[string]string{
	"users":  "SELECT id, users.a, users.b, profiles.b FROM users LEFT JOIN profiles USING (id)",
	"clicks": buildUnion("SELECT id, a, b FROM #", "clicks_1", "clicks_2"),
	"orders": "SELECT id, b, created_at FROM orders WHERE a <> 30",
}

func TestUpgradeResumesStreaming(t *testing.T) {
	runUpgradeTest(t, func(f *fixture) {
		f.restoreReleasedState("streaming", upgradeHistory{waitForState: f.waitForSync})
		f.requireReleasedStates("ready")
		f.requireAuxiliaryTuples("ReplicationWaiting_", "users")
		f.requireAuxiliaryTuples("ReplicationOwners_", "clicks")

		f.upgradeWithoutScan(func() {})

		// Only the stored key owners tell the daemon that clicks_1 already has this key.
		f.execSQL(buildInsert("clicks_2", 7, 7))
		f.waitUntilStale("clicks", "clicks_1", "clicks_2")
		f.execSQL("DELETE FROM clicks_1 WHERE id = 7")
		f.requireUpgradeSpacesEqual()
	})
}

func TestUpgradeResumesASnapshot(t *testing.T) {
	runUpgradeTest(t, func(f *fixture) {
		f.restoreReleasedState("snapshot", upgradeHistory{
			extraConfig: buildThrottleConfig(6),
			waitForState: func() {
				f.waitUntil("the snapshot to reach the joined table", func() bool {
					return f.getStatus().Spaces["users"].Tuples == 12 && f.evalLua("return box.space.users:get(8).headline") != nil
				})
			},
		})
		f.requireReleasedStates("loading")

		f.upgradeWithoutScan(func() {})
	})
}

func TestUpgradeKeepsPreparedXATransactions(t *testing.T) {
	runUpgradeTest(t, func(f *fixture) {
		committed := f.openConnection()
		rolledBack := f.openConnection()
		prepareTransactions := func() {
			f.requireNoError(committed.Exec("XA START 'a', 'branch', 7",
				"UPDATE users SET b = 'prepared' WHERE id = 10", buildInsert("users", 18, 18), "DELETE FROM profiles WHERE id = 11",
				"DELETE FROM clicks_1 WHERE id = 10", buildInsert("clicks_2", 90, 90), "UPDATE orders SET a = 30 WHERE id = 10",
				"XA END 'a', 'branch', 7", "XA PREPARE 'a', 'branch', 7"))
			f.requireNoError(rolledBack.Exec("XA START 'b'", buildInsert("orders", 91, 91), "XA END 'b'", "XA PREPARE 'b'"))
		}
		f.restoreReleasedState("xa", upgradeHistory{waitForState: f.waitForSync, writeLast: prepareTransactions})
		f.requireReleasedStates("ready")
		require.EqualValues(f.t, 2, f.evalLua("return box.space.ReplicationState:count{0, 'prepared'}"))

		f.upgradeWithoutScan(func() {
			f.requireNoError(rolledBack.Exec("XA ROLLBACK 'b'"))
			f.requireNoError(committed.Exec("XA COMMIT 'a', 'branch', 7"))
		})
	})
}

// runUpgradeTest runs test on MySQL without GTIDs, on MySQL with GTIDs and on MariaDB. The
// database name and the time zone are constant, because the stored state depends on them.
func runUpgradeTest(t *testing.T, test func(*fixture)) {
	forEachSource(t, []string{"5.7", "8.4", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{GTID: source.Name == "8.4", Flags: []string{"--default-time-zone=+05:30"}})
		f.database = "shop"
		f.execSQL("CREATE DATABASE shop CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
		f.useSource(f.mysql)
		f.createTable("users", 12)
		f.createTable("profiles", 0)
		f.createTable("clicks_1", 15)
		f.createTable("clicks_2", 0)
		f.createTable("orders", 30)
		f.execSQL(buildInsert("profiles", 5, 24), buildInsert("clicks_2", 16, 30),
			"ALTER TABLE orders ADD created_at TIMESTAMP(2) NULL DEFAULT '2031-07-01 00:10:00.50'")
		test(f)
	})
}

// upgradeHistory is the part of a test's history that precedes the upgrade.
type upgradeHistory struct {
	// config replaces upgradeConfig, if it is set.
	config string
	// extraConfig is added to upgradeConfig for the released binary.
	extraConfig string
	// waitForState returns when the released binary has reached the state to dump.
	waitForState func()
	// writeLast, if set, writes the last transactions that the released binary reads.
	writeLast func()
}

// restoreReleasedState runs the writes of history on the source, and restores the target from the
// dump of that name. With -dump-upgrade-state it first creates that dump.
func (f *fixture) restoreReleasedState(name string, history upgradeHistory) {
	f.t.Helper()
	path := filepath.Join(upgradeDumpDirectory, name+"-"+f.mysql.Source.Name+".txt")
	isDumping := *releasedBinary != ""
	currentBinary := f.daemon.BinaryPath
	if isDumping {
		f.daemon.BinaryPath = *releasedBinary
		f.startWithConfig(history.extraConfig + cmp.Or(history.config, upgradeConfig))
		history.waitForState()
	}
	f.execSQL("UPDATE users SET b = 'streamed' WHERE id = 2", "DELETE FROM users WHERE id = 6", "UPDATE orders SET b = 'Éva' WHERE id = 2")
	if history.writeLast != nil {
		history.writeLast()
	}
	if isDumping {
		f.waitForStream()
		f.stopDaemon()
		f.daemon.BinaryPath = currentBinary
		f.dumpTarget(path)
		require.False(f.t, f.rewriteCheckpoint(), "rewriteCheckpoint must compute the values that the released binary stored")
		f.resetTarget(testbed.TarantoolOptions{})
	}
	f.restoreTarget(path)
	f.rewriteCheckpoint()
}

// requireReleasedStates calls the released status function, which also leaves its module loaded,
// as it is in a running Tarantool at an upgrade.
func (f *fixture) requireReleasedStates(expectedState string) {
	f.t.Helper()
	f.evalLua("box.func['replicatord.status']:call()")
	for space := range upgradeQueries {
		status := f.getStatus().Spaces[space]
		require.Equal(f.t, expectedState, status.State, "the state of %s in the dump", space)
		require.Equal(f.t, 1, status.Scans, "the scans of %s in the dump", space)
		require.NotNil(f.t, f.evalLua("return box.space[...]:get(1)", space), "tuple 1 of %s in the dump", space)
	}
}

func (f *fixture) requireAuxiliaryTuples(namePrefix, space string) {
	f.t.Helper()
	name := fmt.Sprint(namePrefix, f.evalLua("return box.space[...].id", space))
	require.NotEmpty(f.t, f.tarantool.MustSelectTuples(f.t, name), "the tuples of %s in the dump", name)
}

// upgradeWithoutScan starts the current build, runs afterStart, and checks that every space equals
// the source and that no scan was started or restarted, also after a restart of both processes.
func (f *fixture) upgradeWithoutScan(afterStart func()) {
	f.t.Helper()
	// These writes are logged while no daemon runs. Users 6 and 20 have unmatched joined rows.
	f.execSQL(buildInsert("users", 6, 6), buildInsert("users", 20, 20), "UPDATE profiles SET b = 'changed' WHERE id IN (5, 21)",
		"BEGIN", "INSERT INTO clicks_2 SELECT * FROM clicks_1 WHERE id = 4", "DELETE FROM clicks_1 WHERE id = 4", "COMMIT",
		"UPDATE orders SET a = 70 - a WHERE id IN (3, 4)", "UPDATE orders SET created_at = '2032-01-02 03:04:05.06' WHERE id = 5")

	// A scan that restarts from its first key has the same count, but would copy these unlogged values.
	setFirstRows := func(value string) {
		for _, table := range []string{"users", "clicks_1", "orders"} {
			f.execWithoutBinlog("UPDATE " + table + " SET b = '" + value + "' WHERE id = 1")
		}
	}
	setFirstRows("scanned again")
	f.startAndSync(upgradeConfig)
	setFirstRows("row 1")
	f.requireUpgradeSpacesEqual()

	afterStart()
	f.execSQL(buildInsert("users", 21, 21), "INSERT INTO orders (id, a, b) VALUES (31, 0, 'eva')")
	f.requireUpgradeSpacesEqual()
	assert.EqualValues(f.t, 2, f.evalLua("return box.space.orders.index.by_text:count('EVA')"))

	// With no daemon after a restart, only the stored functions can read the upgraded state.
	f.stopDaemon()
	f.requireNoError(f.tarantool.Restart())
	assert.Equal(f.t, "ready", f.evalLua("return box.func['replicatord.status']:call().spaces.users.state"))
	f.execSQL(buildInsert("users", 22, 22))
	f.startDaemon()
	f.requireUpgradeSpacesEqual()
	for space := range upgradeQueries {
		f.assertScanCount(space, 1)
	}
}

func (f *fixture) requireUpgradeSpacesEqual() {
	f.t.Helper()
	f.waitForSync()
	for space, query := range upgradeQueries {
		f.requireEqualNow(space, query)
	}
}

// A dump has one line of JSON for each space, followed by one line for each of its tuples: the
// msgpack as a quoted Go string. The stored functions are the same in all dumps, and have their
// own files.
const (
	describeSpacesLua = `
		local descriptions = {}
		for _, row in box.space._space:pairs(box.schema.SYSTEM_ID_MAX, {iterator = 'GT'}) do
			local space = box.space[row.id]
			local indexes = {}
			for _, index_row in box.space._index:pairs(space.id) do
				local index = space.index[index_row.iid]
				local parts = {}
				for i, part in ipairs(index.parts) do
					parts[i] = {field = part.fieldno, type = part.type, is_nullable = part.is_nullable, collation = part.collation}
				end
				table.insert(indexes, {name = index.name, options = {id = index.id, type = index.type, unique = index.unique, parts = parts}})
			end
			local description = {name = space.name, options = {id = space.id, format = space:format()}, indexes = indexes}
			table.insert(descriptions, {space.name, require('json').encode(description)})
		end
		return unpack(descriptions)`

	createSpaceLua = `
		local text, owner = ...
		local description = require('json').decode(text)
		return box.session.su(owner, function()
			local space = box.schema.space.create(description.name, description.options)
			for _, index in ipairs(description.indexes) do
				space:create_index(index.name, index.options)
			end
			-- Older versions allocate ids from this counter, which an explicit id does not advance.
			box.space._schema:update('max_id', {{'=', 2, space.id}})
			return space.id
		end)`

	createFunctionLua = `
		local name, body, owner = ...
		box.session.su(owner, function()
			box.schema.func.create(name, {body = body})
			box.schema.role.grant('public', 'execute', 'function', name)
		end)`
)

var storedFunctionNames = []string{"replicatord.status", "replicatord.wait"}

func getFunctionDumpPath(name string) string { return filepath.Join(upgradeDumpDirectory, name+".txt") }

func (f *fixture) dumpTarget(path string) {
	f.t.Helper()
	var dump strings.Builder
	for _, result := range f.tarantool.MustEval(f.t, describeSpacesLua) {
		nameAndDescription := result.([]any)
		fmt.Fprintln(&dump, nameAndDescription[1])
		tuples, err := f.tarantool.SelectRawTuples(nameAndDescription[0].(string))
		f.requireNoError(err)
		for _, tuple := range tuples {
			fmt.Fprintf(&dump, "%+q\n", tuple)
		}
	}
	f.replaceFile(path, dump.String())
	for _, name := range storedFunctionNames {
		f.replaceFile(getFunctionDumpPath(name), f.evalLua("return box.func[...].body", name).(string))
	}
}

// replaceFile is atomic, because parallel tests read and write the files of the stored functions.
func (f *fixture) replaceFile(path, text string) {
	f.t.Helper()
	temporaryPath := fmt.Sprint(path, ".", f.mysql.Port)
	f.requireNoError(os.WriteFile(temporaryPath, []byte(text), 0o600))
	f.requireNoError(os.Rename(temporaryPath, path))
}

func (f *fixture) restoreTarget(path string) {
	f.t.Helper()
	dump, err := os.ReadFile(path)
	f.requireNoError(err)
	conn, err := f.tarantool.Connect(testbed.User, testbed.Password)
	f.requireNoError(err)
	defer conn.Close()
	var spaceID int64
	for line := range strings.Lines(string(dump)) {
		if strings.HasPrefix(line, "{") {
			spaceID = f.evalLua(createSpaceLua, line, testbed.User).(int64)
			continue
		}
		tuple, err := strconv.Unquote(strings.TrimSpace(line))
		f.requireNoError(err)
		_, err = conn.Do(tarantool.NewInsertRequest(uint32(spaceID)).Tuple(msgpack.RawMessage(tuple))).GetResponse()
		f.requireNoError(err)
	}
	for _, name := range storedFunctionNames {
		body, err := os.ReadFile(getFunctionDumpPath(name))
		f.requireNoError(err)
		f.evalLua(createFunctionLua, name, string(body), testbed.User)
	}
}

// rewriteCheckpoint replaces the server-specific values of the released checkpoint with those for
// the end of the source's binlog, and reports whether any of them changed.
func (f *fixture) rewriteCheckpoint() bool {
	f.t.Helper()
	const rewriteLua = `
		local file, offset, gtids, server, identity = ...
		local json = require('json')
		local key = {0, 'position', 0, ''}
		local position = box.space.ReplicationState:get(key)[5]
		local resume = json.decode(position.resume)
		local is_changed = false
		local function replace_values(target, values)
			for name, value in pairs(values) do
				is_changed = is_changed or (target[name] or '') ~= value
				target[name] = target[name] and value
			end
		end
		replace_values(position, {file = file, position = offset, gtid = gtids, server = server})
		replace_values(resume, {File = file, Offset = offset, GTIDs = gtids, Server = server})
		replace_values(resume.Proof, identity)
		-- The GTID set is exact from this position on, so it must not exceed the checkpoint.
		resume.GTIDsFrom = {File = file, Offset = math.min(resume.GTIDsFrom.Offset, offset)}
		position.resume = json.encode(resume)
		box.space.ReplicationState:update(key, {{'=', 5, position}})
		box.space.ReplicationLog:update(0, {{'=', 2, file}, {'=', 3, offset}})
		return is_changed`
	end := f.getBinlogPosition()
	serverQuery := "SELECT @@server_uuid"
	if f.mysql.Source.MariaDB {
		serverQuery = "SELECT CONCAT('server_id ', @@server_id)"
	}
	return f.evalLua(rewriteLua, end.File, end.Offset, end.GTIDs, f.queryValue(serverQuery), f.readLogIdentity(end)).(bool)
}

// readLogIdentity returns, under their stored names, the creation time of the binlog file and the
// offset and checksum of the event that ends at end.
func (f *fixture) readLogIdentity(end testbed.Position) map[string]uint32 {
	f.t.Helper()
	const (
		firstEventOffset = 4
		sizeFieldOffset  = 9
		checksumSize     = 4
	)
	binlog, err := os.ReadFile(filepath.Join(f.mysql.GetDataDirectory(), end.File))
	f.requireNoError(err)
	readUint32 := func(offset uint32) uint32 { return binary.LittleEndian.Uint32(binlog[offset:]) }
	endOffset := uint32(end.Offset)
	var lastEventOffset uint32
	for offset := uint32(firstEventOffset); offset < endOffset; offset += readUint32(offset + sizeFieldOffset) {
		lastEventOffset = offset
	}
	return map[string]uint32{
		"FileCreated": readUint32(firstEventOffset),
		"Anchor":      lastEventOffset,
		"Print":       readUint32(endOffset - checksumSize),
	}
}
