package e2e

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// Each case invalidates a small table several times during the snapshot of a large one.
func TestRecurringInvalidationDoesNotRestartTheSnapshot(t *testing.T) {
	t.Parallel()
	const rowCount = 6000
	for name, test := range map[string]struct {
		config, query string
		statements    []string
	}{
		"TRUNCATE of a joined table": {
			config: mappingT + joinedMappingU, query: selectJoined,
			statements: []string{"TRUNCATE u", buildInsert("u", 1, 10)},
		},
		"replacement of a joined table": {
			config: mappingT + joinedMappingU, query: selectJoined,
			statements: []string{
				"CREATE TABLE next LIKE u", buildInsert("next", 1, 10), "RENAME TABLE u TO previous, next TO u", "DROP TABLE previous",
			},
		},
		"DROP of an empty table of a wildcard": {
			config: "\nmappings: [{database: @db, table: 't*', space: t, columns: [id, a, b]}]", query: selectT,
			statements: []string{"CREATE TABLE t_empty LIKE t", "DROP TABLE t_empty"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.createTable("t", rowCount)
			f.createTable("u", 10)
			endpoint := f.reserveHTTPEndpoint()
			f.startWithConfig(buildThrottleConfig(rowCount/4) + endpoint.buildConfig() + test.config)
			f.runUnderLoad(func(*rand.Rand) []string {
				time.Sleep(time.Second)
				return test.statements
			}, func() {
				f.waitUntil("t to be servable", func() bool {
					return slices.Contains([]string{"ready", "refreshing"}, f.getStatus().Spaces["t"].State)
				})
			})
			f.requireEqual("t", test.query)
			assert.Less(t, endpoint.getMetric("replicatord_scanned_rows_total"), 1.5*rowCount)
		})
	}
}

func TestRotationByTableNameNeverServesASpaceWithMissingRows(t *testing.T) {
	f := newFixture(t)
	const rowCount = 2000
	f.createTable("clicks", rowCount)
	f.startAndSync(buildThrottleConfig(rowCount/2) +
		"\nmappings: [{database: @db, table: 'clicks*', space: clicks, columns: [{name: $table, as: part, key: true}, id, a]}]")
	// The check runs between all transactions, because the daemon's batches do not yield.
	f.evalLua(`local row_count = ...
		incomplete_states, check_count = {}, 0
		require('fiber').create(function()
			while true do
				local state = box.func['replicatord.status']:call().spaces.clicks.state
				local ids = {}
				for _, tuple in box.space.clicks:pairs() do ids[tuple[2]] = true end
				if #ids < row_count and (state == 'ready' or state == 'refreshing') then table.insert(incomplete_states, state) end
				check_count = check_count + 1
				require('fiber').sleep(0.01)
			end
		end)`, rowCount)
	f.execSQL("CREATE TABLE clicks_new LIKE clicks", "RENAME TABLE clicks TO clicks_0101, clicks_new TO clicks")
	f.requireEqual("clicks", "SELECT 'clicks_0101', id, a FROM clicks_0101")
	assert.Equal(t, true, f.evalLua("return check_count > 10"))
	assert.Empty(t, f.evalLua("return table.concat(incomplete_states, ' ')"))
}

func TestRemovalOfACallResyncsTheSpace(t *testing.T) {
	t.Parallel()
	for name, applyConfig := range map[string]func(*fixture){
		"by a reload": func(f *fixture) { f.reloadConfig(mappingT) },
		"by a restart": func(f *fixture) {
			f.writeConfig(mappingT)
			f.restartDaemon()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.createTable("t", 50)
			f.createSpaceT("{}")
			f.evalLua("box.schema.func.create('store', {body = 'function() end'})")
			f.startAndSync(callMappingT)
			f.requireTuples("t")
			applyConfig(f)
			f.waitUntilEqual("t", selectT)
		})
	}
}

func TestStreamContinuesWhenAFilterChangesOnABusySource(t *testing.T) {
	f := newFastIsolatedFixture(t)
	const config = "\nmappings:\n- {database: @db, table: t, space: t, columns: [id, a, b], where: 'id > #'}"
	f.createTable("t", 20)
	f.startAndSync(substituteNumber(config, 10))
	for range 3 {
		conn := f.openConnection()
		// The statement ends with an error when the server stops.
		go func() { _ = conn.Exec("DO SLEEP(600)") }()
	}
	f.reloadConfig("scan: {max_threads_running: 1}" + substituteNumber(config, 5))
	f.waitUntil("the resync to wait for the source", func() bool {
		space := f.getStatus().Spaces["t"]
		return space.State != "ready" && space.Reason != ""
	})
	f.execSQL("UPDATE t SET b = 'streamed' WHERE id = 20")
	f.waitUntil("the update to be applied", func() bool { return f.evalLua("return box.space.t:get(20)[3]") == "streamed" })
	assert.NotEqual(t, "ready", f.getStatus().Spaces["t"].State, "the resync did not wait")
}

func TestStateStaysHaltedWhileMemtxIsFull(t *testing.T) {
	f := newFixture(t)
	f.resetTarget(testbed.TarantoolOptions{NoWAL: true, Memory: 64 << 20})
	f.createTable("t", 3)
	f.execSQL("ALTER TABLE t MODIFY b MEDIUMTEXT")
	endpoint := f.reserveHTTPEndpoint()
	f.startAndSync(endpoint.buildConfig() + mappingT)
	f.evalLua(fillMemtxLua)
	f.execSQL("UPDATE t SET b = REPEAT('y', 500000)")
	f.waitUntilHalted("memtx")
	// The period covers several retries.
	for deadline := time.Now().Add(6 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		require.Equal(t, "halted", f.getStatus().State)
		_, metrics := endpoint.getPath("/metrics")
		require.Contains(t, metrics, `replicatord_state{state="halted"} 1`)
	}
	f.evalLua("box.cfg{memtx_memory = 256 * 1024 * 1024}")
	f.requireEqual("t", selectT)
}

func TestUnrelatedDDLDoesNotRepeatTableDescriptions(t *testing.T) {
	f := newFastIsolatedFixture(t)
	const tableCount = 200
	for n := range tableCount {
		f.execSQL(substituteNumber("CREATE TABLE part#"+columnsOfT+" ENGINE=MyISAM", n))
	}
	f.runUnderLoad(func(*rand.Rand) []string {
		time.Sleep(50 * time.Millisecond)
		return []string{"CREATE DATABASE unrelated", "DROP DATABASE unrelated"}
	}, func() {
		f.startAndSync("mappings: [{database: @db, table: 'part*', space: parts, columns: [{name: $table, as: part, key: true}, id, a]}]")
	})
	statementCount, err := strconv.Atoi(f.mysql.MustQuery(t, "SHOW GLOBAL STATUS LIKE 'Com_show_create_table'")[0][1].String)
	f.requireNoError(err)
	assert.GreaterOrEqual(t, statementCount, tableCount)
	assert.Less(t, statementCount, tableCount*3/2)
}
