package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

var (
	fixedZoneOptions = testbed.MySQLOptions{Flags: []string{"--default-time-zone=+03:00"}}
	// In this zone, the local hour from 02:00 occurs twice on 2030-10-27, from 00:00 UTC and from 01:00 UTC.
	daylightSavingOptions = testbed.MySQLOptions{Env: []string{"TZ=CET-1CEST,M3.5.0,M10.5.0/3"}}
)

// virtualColumns has columns that the daemon computes, and columns that only the source can compute.
const (
	virtualColumns = `created TIMESTAMP NULL, note INT,
		day DATE AS (DATE(created)) VIRTUAL, year SMALLINT AS (YEAR(created)) VIRTUAL, month TINYINT AS (MONTH(created)) VIRTUAL,
		day_number INT AS (DAY(created)) VIRTUAL, hour BIGINT AS (HOUR(created)) VIRTUAL,
		label VARCHAR(30) AS (DATE_FORMAT(created, '%Y-%m-%d %H \'o''clock\'')) VIRTUAL, next_day DATE AS (day + INTERVAL 1 DAY) VIRTUAL,
		local DATETIME AS (FROM_UNIXTIME(id * 3600)) VIRTUAL`
	derivedColumns = "id, created, note, day, year, month, day_number, hour"
	rereadColumns  = "id, note, label, next_day, local"
	virtualConfig  = `
mappings:
- {database: @db, table: v, space: derived, columns: [` + derivedColumns + `]}
- {database: @db, table: v, space: reread, columns: [` + rereadColumns + `]}
- {database: @db, table: v, space: filtered, columns: [id, note], where: "day = '2030-01-01' OR next_day = '2030-07-02'"}`
)

// insertTimes inserts rows into v from firstID on, at times near midnight in the session's time zone.
func (f *fixture) insertTimes(firstID int) {
	f.t.Helper()
	for i, created := range []string{"'2030-01-01 01:00:00'", "'2029-12-31 23:30:00'", "'2030-07-01 00:30:00'", "'2030-06-30 22:30:00'", "NULL"} {
		f.execSQL(fmt.Sprintf("INSERT INTO v (id, created) VALUES (%d, %s)", firstID+i, created))
	}
}

func (f *fixture) requireVirtualSpacesEqual() {
	f.t.Helper()
	f.requireEqual("derived", "SELECT "+derivedColumns+" FROM v")
	f.requireEqual("reread", "SELECT "+rereadColumns+" FROM v")
	f.requireEqual("filtered", "SELECT id, note FROM v WHERE day = '2030-01-01' OR next_day = '2030-07-02'")
}

func TestVirtualColumnsUseSourceTimeZone(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, fixedZoneOptions)
		f.execSQL("CREATE TABLE v (id INT PRIMARY KEY, " + virtualColumns + ", KEY (day))")
		f.insertTimes(10)
		f.startAndSync(virtualConfig)
		f.requireVirtualSpacesEqual()

		f.insertTimes(20)
		f.execSQL("UPDATE v SET note = 1", "UPDATE v SET created = created + INTERVAL 1 HOUR WHERE id > 10", "DELETE FROM v WHERE id = 20")
		f.requireVirtualSpacesEqual()
		f.restartDaemon()
		f.execSQL("SET binlog_row_image = MINIMAL", "UPDATE v SET note = 2", "UPDATE v SET created = created - INTERVAL 1 HOUR")
		f.insertTimes(30)
		f.requireVirtualSpacesEqual()
		f.runSubcommand(0, "verify")
		for _, space := range []string{"derived", "reread", "filtered"} {
			f.assertScanCount(space, 1)
		}
		output := f.runSubcommand(0, "check")
		assert.Contains(t, output, "v.label is a virtual column")
		assert.NotContains(t, output, "v.day is a virtual column")
	})
}

func TestVirtualColumnsIgnoreWriterSession(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, daylightSavingOptions)
		f.execSQL("CREATE TABLE v (id INT PRIMARY KEY, "+virtualColumns+")",
			"CREATE TABLE names (id INT PRIMARY KEY, day DATE, weekday VARCHAR(20) AS (DAYNAME(day)) VIRTUAL)")
		f.insertTimes(10)
		f.startAndSync(virtualConfig + "\n- {database: @db, table: names, space: names, columns: [id, weekday]}")

		f.execSQL("SET time_zone = '-08:00', lc_time_names = 'de_DE'", "INSERT INTO names (id, day) VALUES (1, '2030-01-01')")
		f.insertTimes(20)
		f.execSQL("UPDATE v SET note = 1", "UPDATE v SET created = created - INTERVAL 1 HOUR WHERE id IN (10, 12)", "DELETE FROM v WHERE id = 21",
			"SET time_zone = DEFAULT, lc_time_names = DEFAULT")
		f.execSQL("FLUSH TABLES")
		f.requireVirtualSpacesEqual()
		f.requireEqual("names", "SELECT id, weekday FROM names")
	})
}

func TestVirtualColumnsUseConfiguredTimeZone(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, fastStartingSources...), fixedZoneOptions)
	f.execSQL("CREATE TABLE v (id INT PRIMARY KEY, " + virtualColumns + ", KEY (day))")
	f.insertTimes(10)
	f.startAndSync(`mysql: {time_zone: "-05:00"}` + virtualConfig)
	f.insertTimes(20)
	f.execSQL("ALTER TABLE v DROP KEY day", "SET time_zone = '-05:00'")
	f.requireVirtualSpacesEqual()
}

// MariaDB has no NOT NULL virtual columns, so there none can be part of a key.
func TestVirtualColumnInKey(t *testing.T) {
	forEachSource(t, []string{"5.7", "8.4"}, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, fixedZoneOptions)
		f.execSQL("CREATE TABLE v (id INT PRIMARY KEY, user INT NOT NULL, created TIMESTAMP NULL, day DATE AS (DATE(created)) VIRTUAL NOT NULL, UNIQUE (day, user))",
			"INSERT INTO v (id, user, created) VALUES "+joinRange("(#, # % 2, '2030-01-01 01:00:00' + INTERVAL # DIV 2 DAY)", 1, 12))
		const config = "\nmappings: [{database: @db, table: v, space: v, columns: [day, user, id, created], key_fields: [0, 1]}]"
		const query = "SELECT day, user, id, created FROM v"
		f.startAndSync(buildThrottleConfig(30) + config)
		f.requireEqual("v", query)
		f.execSQL("DELETE FROM v WHERE id = 3", "UPDATE v SET created = '2031-01-01 02:00:00' WHERE id = 4")
		f.requireEqual("v", query)
		f.runSubcommand(0, "verify")

		f.writeConfig(`mysql: {time_zone: "+00:00"}` + config)
		assertContainsAll(t, f.runSubcommand(1, "check"), "v.day is a virtual column", "make the column STORED")
	})
}

// A table with such a virtual column is scanned in the source's zone and sql_mode, in which a
// repeated local time and an invalid date have no literal.
func TestDateKeysStayExactBesideVirtualColumn(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, daylightSavingOptions)
		f.execSQL("SET time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES'",
			"CREATE TABLE v (created TIMESTAMP(3) NOT NULL DEFAULT 0, n INT, label VARCHAR(20) AS (DATE_FORMAT(created, '%d %H')) VIRTUAL, PRIMARY KEY (created, n))",
			"INSERT INTO v (created, n) VALUES (0, 1), (0, 2), "+joinRange("('2030-10-26 23:00:00.125' + INTERVAL # DIV 2 * 30 MINUTE, # % 2)", 0, 15),
			"CREATE TABLE d (day DATE PRIMARY KEY, created TIMESTAMP NULL DEFAULT '2030-01-01 23:30:00', hour INT AS (HOUR(created) + 0) VIRTUAL)",
			"INSERT INTO d (day) VALUES (0), ('2030-00-00'), ('2030-02-00'), ('2030-02-28'), ('2030-02-30'), ('2030-02-31'), ('2030-03-01')")
		f.startAndSync(buildThrottleConfig(39) + `
mappings:
- {database: @db, table: v, space: v, columns: [created, n, label], where: "created = 0 OR created > '2030-10-27 01:15:00' AND created NOT IN ('2030-10-27 03:00:00.125')"}
- {database: @db, table: d, space: d, columns: [day, hour], where: "day <> '2030-02-28' OR day = '0000-00-00'"}`)
		requireSpacesEqual := func() {
			f.requireEqual("v", "SELECT created, n, DATE_FORMAT(IF(created, CONVERT_TZ(created, '+00:00', 'SYSTEM'), created), '%d %H') FROM v "+
				"WHERE created = 0 OR created > '2030-10-26 23:15:00' AND created <> '2030-10-27 02:00:00.125'")
			f.requireEqual("d", "SELECT day, 0 FROM d WHERE day <> '2030-02-28'")
		}
		requireSpacesEqual()

		// Each of these rows is read by its key.
		f.execSQL("UPDATE v SET n = n + 10", "UPDATE d SET created = created + INTERVAL 1 MINUTE")
		requireSpacesEqual()
		f.runSubcommand(0, "verify")
	})
}

func TestVirtualColumnsUseSourceDefaults(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{Flags: []string{"--div-precision-increment=1", "--lc-time-names=de_DE"}})
		f.execSQL("CREATE TABLE v (id INT PRIMARY KEY, text VARCHAR(20))",
			"INSERT INTO v VALUES (1, '2030-02-31'), (2, '2030-00-00'), (3, '2030-03-01')",
			"ALTER TABLE v ADD day DATE AS (CAST(text AS DATE)) VIRTUAL",
			"ALTER TABLE v ADD month VARCHAR(20) AS (MONTHNAME(day)) VIRTUAL, ADD third VARCHAR(20) AS (id / 3) VIRTUAL", "FLUSH TABLES")
		f.startAndSync("mappings: [{database: @db, table: v, space: v, columns: [id, day, month, third]}]")
		f.execSQL("INSERT INTO v (id, text) VALUES (4, '2030-05-01')")
		f.requireEqual("v", "SELECT id, day, month, third FROM v")
	})
}

func TestVolatileVirtualColumnIsRejected(t *testing.T) {
	f := newSharedFixture(t, pickSource(t, "mariadb"))
	f.execSQL(`CREATE TABLE v (id INT PRIMARY KEY, born DATE, age INT AS (TIMESTAMPDIFF(YEAR, born, CURDATE())) VIRTUAL,
		is_adult BOOL AS (age >= 18) VIRTUAL, scaled INT AS (id * @scale) VIRTUAL, user INT AS (id + 1) VIRTUAL)`)
	const config = "mappings: [{database: @db, table: v, space: v, columns: [id, #]}]"
	for column, function := range map[string]string{"age": "CURDATE()", "is_adult": "CURDATE()", "scaled": "a variable"} {
		f.writeConfig(strings.Replace(config, "#", column, 1))
		assertContainsAll(t, f.runSubcommand(1, "check"), "v."+column+" is a virtual column", function)
	}
	f.writeConfig(strings.Replace(config, "#", "user", 1))
	f.runSubcommand(0, "check")
}
