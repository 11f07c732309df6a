package e2e

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	lastHour     = "at > NOW() - INTERVAL 1 HOUR"
	selectClicks = "SELECT id, at, a FROM clicks WHERE "
)

func buildClicksConfig(condition string) string {
	return "\nmappings:\n- {database: @db, table: clicks, space: clicks, columns: [id, at, a], where: \"" + condition + "\"}"
}

// createClicks creates the table clicks with the ids 1 to rowCount. timeSQL computes the time from the id n.
func (f *fixture) createClicks(rowCount int, timeSQL, indexes string) {
	f.t.Helper()
	f.createTable("numbers", rowCount)
	f.execSQL("CREATE TABLE clicks (id INT PRIMARY KEY, at DATETIME(3), a INT"+indexes+") STATS_PERSISTENT = 0",
		"INSERT INTO clicks SELECT n, "+timeSQL+", n FROM (SELECT id n FROM numbers) ids", "ANALYZE TABLE clicks")
}

// setSourceClock stops the clock of the test's connection, and of the daemon's next connections, at a time in UTC.
func (f *fixture) setSourceClock(utc string) {
	f.t.Helper()
	instant, err := time.Parse(time.DateTime, utc)
	f.requireNoError(err)
	statement := fmt.Sprint("SET timestamp = ", instant.Unix())
	f.execSQL(statement, "SET GLOBAL init_connect = '"+statement+"'")
}

func (f *fixture) restartAtTime(utc string) {
	f.t.Helper()
	f.stopDaemon()
	f.setSourceClock(utc)
	f.startDaemon()
}

func (f *fixture) listIndexNames(space string) string {
	f.t.Helper()
	return f.evalLua(`local names = {}
		for _, index in box.space._index:pairs({box.space[...].id}) do table.insert(names, index[3]) end
		return table.concat(names, ' ')`, space).(string)
}

func TestRowsExpireWithNoWrite(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		condition := "a > 1 AND " + lastHour
		f.createClicks(100, "IF(n = 7, NULL, NOW() - INTERVAL n % 2 DAY)", "")
		f.startAndSync(buildClicksConfig(condition))
		f.requireEqualNow("clicks", selectClicks+condition)
		assert.Equal(t, "primary replicatord_window_2", f.listIndexNames("clicks"))
		assert.Contains(t, f.runSubcommand(0, "status", "--json"), "NOW() - INTERVAL 1 HOUR")

		f.execSQL("INSERT INTO clicks VALUES (101, NOW() - INTERVAL 2 HOUR, 5), (102, NULL, 5), (103, 0 + NOW(), 5)",
			"UPDATE clicks SET at = NOW() WHERE id IN (3, 7)",
			"UPDATE clicks SET at = NOW() - INTERVAL 1 DAY WHERE id = 4",
			"UPDATE clicks SET at = NULL WHERE id = 6")
		f.requireEqual("clicks", selectClicks+condition)

		f.execSQL("UPDATE clicks SET at = NOW() - INTERVAL 3598 SECOND WHERE id > 20")
		f.waitForSync()
		f.waitUntilEqual("clicks", selectClicks+condition+" AND id <= 20")
		f.assertScanCount("clicks", 1)
	})
}

func TestTimeWindowWithMinimalImages(t *testing.T) {
	f := newFixture(t)
	f.createClicks(10, "NOW() - INTERVAL n % 2 DAY", "")
	f.startAndSync(buildClicksConfig(lastHour))
	f.execSQL("SET binlog_row_image = MINIMAL",
		"UPDATE clicks SET a = 0 WHERE id IN (1, 2)",
		"UPDATE clicks SET at = NOW() WHERE id = 3",
		"UPDATE clicks SET at = NOW() - INTERVAL 1 DAY WHERE id = 4",
		"UPDATE clicks SET id = id + 100 WHERE id IN (5, 6)")
	f.requireEqual("clicks", selectClicks+lastHour)
	f.assertScanCount("clicks", 1)
}

func TestTimeWindowOnFlattenedSpace(t *testing.T) {
	f := newFixture(t)
	f.createClicks(300, "NOW() - INTERVAL 300 - n HOUR + INTERVAL 30 MINUTE", ", KEY (at)")
	f.startAndSync(buildClicksConfig(lastHour) + "\n- {database: @db, table: numbers, space: clicks, columns: [id, b]}")
	query := "SELECT id, at, clicks.a, b FROM clicks LEFT JOIN numbers USING (id) WHERE " + lastHour
	f.requireEqualNow("clicks", query)
	f.execSQL("UPDATE clicks SET at = NOW() - INTERVAL 3599 SECOND WHERE id = 300")
	f.waitUntilEqual("clicks", query+" AND id < 300")
	f.execSQL("UPDATE clicks SET at = NOW() WHERE id IN (1, 300)")
	f.requireEqual("clicks", query)
	f.runSubcommand(0, "verify")
}

// windowCase is a space with the columns id and at of a table whose rows are 15 minutes apart.
type windowCase struct{ columnType, fieldType, condition string }

var windowCases = []windowCase{
	{"DATETIME", "", "at >= NOW() - INTERVAL 3 HOUR"},
	{"DATETIME(6)", "", "at > UTC_TIMESTAMP()"},
	{"DATETIME", "", "(at IS NULL OR at > CURDATE())"},
	{"DATETIME", "", "at + INTERVAL 1 DAY > NOW() AND at >= CURDATE()"},
	{"DATE", "", "at >= NOW() - INTERVAL 1 DAY"},
	{"DATE", "", "at > CURDATE() - INTERVAL 1 DAY"},
	{"TIMESTAMP", "", "at > NOW() - INTERVAL 3 HOUR"},
	{"TIMESTAMP", "", "id % 2 = 0 AND at > NOW() + INTERVAL 20 HOUR"},
	{"TIMESTAMP", "unsigned", "at > NOW() - INTERVAL 3 HOUR"},
	{"TIMESTAMP", "unsigned", "at >= NOW() - INTERVAL 100 YEAR"},
	{"INT UNSIGNED", "", "at > UNIX_TIMESTAMP() - 3600"},
	{"BIGINT", "", "at >= (UNIX_TIMESTAMP() * 1000 - 500) / 1000"},
	{"DOUBLE", "", "at > UNIX_TIMESTAMP(NOW() - INTERVAL 1 HOUR)"},
	{"DECIMAL(16,3)", "decimal", "at > UNIX_TIMESTAMP()"},
}

func TestTimeWindowsFollowTheSourceClock(t *testing.T) {
	forEachSource(t, fastStartingSources, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{Env: []string{"TZ=CET-1CEST,M3.5.0,M10.5.0/3"}})
		// The clocks skip from 02:00 to 03:00 at 01:00 UTC.
		f.setSourceClock("2031-03-30 00:00:00")
		f.createTable("numbers", 400)
		config := "\nmappings:"
		for i, c := range windowCases {
			timeSQL := "UNIX_TIMESTAMP() + (id - 200) * 900"
			if !strings.Contains(c.condition, "UNIX") {
				timeSQL = "FROM_UNIXTIME(" + timeSQL + ")"
			}
			f.execSQL(fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY, at %s NULL, KEY (at))", i, c.columnType),
				fmt.Sprintf("INSERT IGNORE INTO t%d SELECT id, IF(id = 1, NULL, IF(id = 2, 0, %s)) FROM numbers", i, timeSQL))
			column := "at"
			if c.fieldType != "" {
				column = "{name: at, type: " + c.fieldType + "}"
			}
			config += fmt.Sprintf("\n- {database: @db, table: t%d, space: t%[1]d, columns: [id, %s], where: \"%s\"}", i, column, c.condition)
		}
		requireWindows := func() {
			for i, c := range windowCases {
				expectedIDs := f.queryValue(fmt.Sprintf("SELECT CONCAT_WS(' ', COUNT(*), SUM(id)) FROM t%d IGNORE INDEX (at) WHERE %s", i, c.condition))
				f.waitUntil(fmt.Sprintf("%v to have the ids %s", c, expectedIDs), func() bool {
					return expectedIDs == f.evalLua(`local space, sum = box.space[...], 0
						for _, tuple in space:pairs() do sum = sum + tuple[1] end
						return space:len() .. ' ' .. sum`, fmt.Sprint("t", i))
				})
			}
			f.waitForSync()
			f.runSubcommand(0, "verify")
		}
		f.startAndSync(config)
		requireWindows()
		for _, utc := range []string{"2031-03-30 03:30:00", "2031-03-30 22:00:00"} {
			f.restartAtTime(utc)
			requireWindows()
		}
		f.assertScanCount("t0", 1)

		f.restartAtTime("2031-03-29 12:07:00")
		requireWindows()
		f.assertScanCount("t0", 2)
	})
}

func TestExpiryDoesNotTripTheDeletionGuard(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.setSourceClock("2031-06-01 00:00:00")
	f.createClicks(2000, "IF(n <= 300, NULL, NOW() + INTERVAL n - 1000 HOUR)", "")
	f.startAndSync("\nmappings:\n- {database: @db, table: clicks, space: clicks, columns: [id]}")

	// The window is added together with its field, and then shortened.
	for _, condition := range []string{"at > NOW() - INTERVAL 20 DAY", lastHour} {
		f.reloadConfig(buildClicksConfig(condition))
		f.requireEqual("clicks", selectClicks+condition)
	}

	f.stopDaemon()
	f.setSourceClock("2031-07-01 00:00:00")
	f.execSQL("DELETE FROM clicks WHERE NOT " + lastHour)
	f.purgeBinlogs()
	f.startDaemon()
	f.waitForLog("cannot resume from the checkpoint")
	f.requireEqual("clicks", selectClicks+lastHour)

	f.stopDaemon()
	f.execSQL("DELETE FROM clicks")
	f.purgeBinlogs()
	f.startDaemon()
	f.waitUntilStale("clicks", "would delete 281 of its 281 tuples")
}

func TestGuardProtectsUnrelatedTuplesFromExpiry(t *testing.T) {
	f := newFixture(t)
	f.createClicks(1, "NOW()", "")
	f.evalLua(`local space = box.schema.space.create('clicks')
		space:create_index('primary')
		space:create_index('by_text', {parts = {2, 'string'}, unique = false})
		for id = 101, 200 do space:insert({id, '0 is not a date', 0}) end`)
	f.startWithConfig(buildClicksConfig(lastHour))
	f.waitUntilStale("clicks", "would delete 100 of its 100 tuples")
	assert.Equal(t, 100, f.getStatus().Spaces["clicks"].Tuples)
	f.runSubcommand(0, "resync", "--force", "clicks")
	f.requireEqual("clicks", selectClicks+lastHour)
	assert.Equal(t, "primary by_text", f.listIndexNames("clicks"))
}

func TestScanReadsOnlyTheTimeWindow(t *testing.T) {
	forEachSource(t, []string{"5.7", "9.6", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{})
		const rowCount = 30_000
		// Every 30th row is inside the window, in an order unlike that of the key.
		f.createClicks(rowCount, "NOW() - INTERVAL n % 30 DAY - INTERVAL n % 7 SECOND", ", KEY (at)")
		f.execSQL("CREATE TABLE ordered (id INT PRIMARY KEY, at DATETIME, a INT, KEY (at, a))",
			"INSERT INTO ordered SELECT id, NOW() - INTERVAL (30000 - id) DIV 1000 DAY, id FROM numbers", "ANALYZE TABLE ordered")
		countReads := func() (readCount int) {
			for _, row := range f.mysql.MustQuery(t, "SHOW GLOBAL STATUS WHERE Variable_name IN ('Handler_read_next', 'Handler_read_prev')") {
				count, err := strconv.Atoi(row[1].String)
				require.NoError(t, err)
				readCount += count
			}
			return readCount
		}
		initialCount := countReads()
		f.startAndSync(buildClicksConfig(lastHour) + "\n- {database: @db, table: ordered, space: ordered, columns: [id, at, a], where: " + lastHour + "}")
		assert.Less(t, countReads()-initialCount, rowCount/3)
		f.requireEqualNow("clicks", selectClicks+lastHour)
		f.requireEqualNow("ordered", "SELECT id, at, a FROM ordered WHERE "+lastHour)
	})
}

func TestTimeWindowScanUnderLoad(t *testing.T) {
	f := newFixture(t)
	const rowCount = 20_000
	f.createClicks(rowCount, "NOW() - INTERVAL n % 10 DAY - INTERVAL n % 97 SECOND", ", KEY (at)")
	moveRows := func(random *rand.Rand) []string {
		return []string{"SET binlog_row_image = " + pickRandom(random, "FULL", "MINIMAL"), substituteNumber(pickRandom(random,
			"UPDATE clicks SET at = NOW() - INTERVAL 10 MINUTE WHERE id BETWEEN # AND # + 9",
			"UPDATE clicks SET at = NOW() + INTERVAL 1 MINUTE WHERE id = #",
			"UPDATE clicks SET at = NOW() - INTERVAL 1 DAY WHERE id BETWEEN # AND # + 9",
			"UPDATE clicks SET a = a + 1 WHERE id BETWEEN # AND # + 9",
		), 1+random.IntN(rowCount))}
	}
	f.runUnderLoad(moveRows, func() {
		f.startWithConfig(buildThrottleConfig(200) + buildClicksConfig(lastHour))
		f.waitForPartialLoad("clicks")
		f.daemon.Kill()
		f.startWithConfig(buildThrottleConfig(5000) + buildClicksConfig(lastHour))
		f.waitUntil("the load to end", func() bool { return f.getStatus().Spaces["clicks"].State != "loading" })
	})
	f.requireEqual("clicks", selectClicks+lastHour)
	f.assertScanCount("clicks", 1)
}

func TestScanSurvivesRemovalOfTimeIndex(t *testing.T) {
	f := newFixture(t)
	f.createClicks(3000, "NOW() - INTERVAL n % 5 DAY", ", KEY (at)")
	f.startWithConfig(buildThrottleConfig(200) + buildClicksConfig(lastHour))
	f.waitForPartialLoad("clicks")
	f.stopDaemon()
	f.execSQL("ALTER TABLE clicks DROP INDEX at")
	f.startAndSync(buildClicksConfig(lastHour))
	f.requireEqualNow("clicks", selectClicks+lastHour)
}

func TestVerifyAtTheBoundaryOfTimeWindow(t *testing.T) {
	f := newFixture(t)
	condition := "at > NOW(3) - INTERVAL 1 HOUR"
	// A row expires each millisecond.
	f.createClicks(20_000, "NOW(3) - INTERVAL 1 HOUR + INTERVAL n * 1000 MICROSECOND + INTERVAL n DIV 19990 HOUR", ", KEY (at)")
	f.startAndSync(buildClicksConfig(condition))
	for range 3 {
		f.runSubcommand(0, "verify")
	}
	f.stopDaemon()
	f.runSubcommand(0, "verify")
	f.evalLua("box.space.clicks:delete(20000)")
	assertContainsAll(t, f.runSubcommand(1, "verify"), "id=20000")
}

func TestDroppedWindowIndexIsRebuilt(t *testing.T) {
	f := newFixture(t)
	f.createClicks(2000, "NOW()", "")
	f.startAndSync(buildClicksConfig(lastHour))
	f.evalLua("box.space.clicks.index.replicatord_window_2:drop()")
	f.execSQL("UPDATE clicks SET at = NOW() - INTERVAL 3598 SECOND WHERE id > 1")
	f.waitUntilEqual("clicks", selectClicks+"id = 1")
	f.waitUntil("the index", func() bool { return f.listIndexNames("clicks") == "primary replicatord_window_2" })
}

func TestCheckRefusesUnsupportedTimeWindows(t *testing.T) {
	f := newFixture(t)
	f.createClicks(1, "NOW()", "")
	for config, expectedMessage := range map[string]string{
		buildClicksConfig("at < NOW()"):                                           "rows would appear as time passes",
		buildClicksConfig("a > NOW()"):                                            "`a` (int",
		buildClicksConfig("at > UNIX_TIMESTAMP()"):                                "compare a date with NOW()",
		buildClicksConfig("at > NOW() + INTERVAL 99999 YEAR"):                     "use a shorter interval",
		strings.Replace(buildClicksConfig(lastHour), "}", ", delete_call: f}", 1): "*_call",
	} {
		f.writeConfig(config)
		assertContainsAll(t, f.runSubcommand(1, "check"), expectedMessage)
	}
}

func TestExpiryOnOtherKindsOfSpace(t *testing.T) {
	const createSpace = "box.schema.space.create('clicks', {engine = '%s'}):create_index('primary', {type = '%s', parts = {1, 'integer'}})"
	for name, testCase := range map[string]struct{ setUpLua, table, column string }{
		"vinyl":         {setUpLua: fmt.Sprintf(createSpace, "vinyl", "tree"), table: "clicks", column: "at"},
		"hash":          {setUpLua: fmt.Sprintf(createSpace, "memtx", "hash"), table: "clicks", column: "at"},
		"wildcard":      {table: "'click*'", column: "at"},
		"datetime type": {table: "clicks", column: "{name: at, type: datetime}"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if f.evalLua("return (pcall(require, 'datetime'))") == false {
				testCase.column = "at"
			}
			f.evalLua(testCase.setUpLua)
			f.createClicks(1500, "NOW()", "")
			f.startAndSync(fmt.Sprintf("mappings: [{database: @db, table: %s, space: clicks, columns: [id, %s], where: %s}]",
				testCase.table, testCase.column, lastHour))
			f.execSQL("UPDATE clicks SET at = NOW(3) - INTERVAL 3598 SECOND WHERE id > 1")
			f.waitUntil("all rows but one to expire", func() bool {
				return f.evalLua(`local owners = box.space['ReplicationOwners_' .. box.space.clicks.id]
					return box.space.clicks:count() == 1 and (owners == nil or owners:len() == 1)`) == true
			})
			f.runSubcommand(0, "verify")
			f.assertScanCount("clicks", 1)
		})
	}
}

func TestWindowColumnInTheKey(t *testing.T) {
	f := newFixture(t)
	f.execSQL("CREATE TABLE clicks (at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP, id INT, a INT, PRIMARY KEY (at, id))",
		"INSERT INTO clicks VALUES "+joinRange("(NOW() - INTERVAL # DAY, #, 0)", 0, 300))
	f.startAndSync("mappings: [{database: @db, table: clicks, space: clicks, columns: [at, id], where: " + lastHour + "}]")
	assert.Equal(t, "primary", f.listIndexNames("clicks"))
	f.execSQL("INSERT INTO clicks VALUES (NOW() - INTERVAL 3598 SECOND, 1, 0), (NOW() - INTERVAL 1 DAY, 0, 0)")
	f.waitForSync()
	f.waitUntil("one tuple to remain", func() bool { return f.getStatus().Spaces["clicks"].Tuples == 1 })
	f.runSubcommand(0, "verify")
}
