package e2e

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// valueSample is a column definition, a literal for it, and the expected field.
type valueSample struct {
	column, literal string
	declaredType    string // the mapping's type, if any
	expected        any
}

// checkSamples writes one row before the snapshot and one after it.
func (f *fixture) checkSamples(settings string, samples []valueSample) {
	f.t.Helper()
	var definitions, literals, columns string
	for i, s := range samples {
		definitions += fmt.Sprintf(", c%d %s", i, s.column)
		literals += ", " + s.literal
		columns += fmt.Sprintf(", {name: c%d, type: %s}", i, s.declaredType)
	}
	f.execSQL("SET sql_mode = ''", "CREATE TABLE v (id INT PRIMARY KEY"+definitions+")", "INSERT INTO v VALUES (1"+literals+")")
	f.startAndSync(settings + "\nmappings: [{database: @db, table: v, space: v, columns: [id" + strings.ReplaceAll(columns, ", type: }", "}") + "]}]")
	f.execSQL("INSERT INTO v VALUES (2" + literals + ")")
	f.waitForSync()

	tuples := f.tarantool.MustSelectTuples(f.t, "v")
	require.Len(f.t, tuples, 2)
	for i, s := range samples {
		assert.Equal(f.t, s.expected, tuples[0][i+1], "%s from the snapshot", s.column)
		assert.Equal(f.t, s.expected, tuples[1][i+1], "%s from the stream", s.column)
	}
	raw, err := f.tarantool.SelectRawTuples("v")
	f.requireNoError(err)
	raw[1][slices.Index(raw[1], 2)] = 1 // The id follows the array's header.
	assert.Equal(f.t, raw[0], raw[1], "the bytes from the snapshot and from the stream")
	f.assertScanCount("v", 1)
}

func TestEdgeCaseValuesAreCorrectFromSnapshotAndStream(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		const enum = `ENUM('x,y','o''k','p\\q','')`
		point := "POINT"
		geometryLiteral := "ST_GeomFromText('POINT(10 20)', 4326)"
		if slices.Contains(mysql8Sources, source.Name) {
			point += " SRID 4326"
		}
		f.checkSamples("", []valueSample{
			{column: "MEDIUMINT UNSIGNED", literal: "9000001", expected: int64(9000001)},
			{column: "BIGINT UNSIGNED", literal: "18446744073709551615", expected: uint64(math.MaxUint64)},
			{column: "MEDIUMINT", literal: "-2", expected: int64(-2)},
			{column: "BIT(64)", literal: "1099511627779", expected: int64(1<<40 + 3)},
			{column: "BIT(64)", literal: "~0", expected: uint64(math.MaxUint64)},
			{column: enum, literal: "1", expected: "x,y"},
			{column: enum, literal: "2", expected: "o'k"},
			{column: enum, literal: "3", expected: `p\q`},
			{column: enum, literal: "4", expected: ""},
			{column: "SET(" + joinRange("'s#'", 1, 64) + ")", literal: "'s1,s64'", expected: "s1,s64"},
			{column: "DECIMAL(24,3)", literal: "98765432109876543210.5", expected: "98765432109876543210.500"},
			{column: "TIME(2)", literal: "'-00:00:00.07'", expected: "-00:00:00.07"},
			{column: "TIME(6)", literal: "'-101:02:03.000400'", expected: "-101:02:03.000400"},
			{column: "DATETIME", literal: "'2031-00-00 04:05:06'", expected: "2031-00-00 04:05:06"},
			{column: "TIMESTAMP NULL", literal: "0", expected: "0000-00-00 00:00:00"},
			{column: "YEAR", literal: "0", expected: int64(0)},
			{column: "JSON", literal: "JSON_OBJECT('p', 2.5, 'd', DATE'2031-04-05')", expected: map[string]any{"p": 2.5, "d": "2031-04-05"}},
			{column: "VARCHAR(4) CHARACTER SET gbk", literal: "x'D6D0'", expected: "中"},
			{column: "VARCHAR(4) CHARACTER SET latin1", literal: "x'80'", expected: "€"},
			{column: point, literal: geometryLiteral, expected: []byte(f.queryValue("SELECT " + geometryLiteral))},
		})
	})
}

func TestTimestampIsInTheSourcesZone(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{Flags: []string{"--default-time-zone=+05:30"}})
		f.daemon.Env = []string{"TZ=UTC"}
		f.checkSamples("", []valueSample{{column: "TIMESTAMP(2) NULL", literal: "'2031-07-01 00:10:00.50'", expected: "2031-07-01 00:10:00.50"}})
	})
}

func TestConfigCanSetTheTimeZone(t *testing.T) {
	f := newFixture(t)
	f.checkSamples("mysql: {time_zone: '-03:00'}", []valueSample{
		{column: "TIMESTAMP NULL", literal: "FROM_UNIXTIME(86400)", expected: "1970-01-01 21:00:00"},
	})
}

func TestDeclaredTypeDecidesTheEncoding(t *testing.T) {
	f := newFixture(t)
	const uuid = "0123456789abcdef"
	f.checkSamples("", []valueSample{
		{"TINYINT(1)", "1", "boolean", true},
		{"FLOAT", "1.5", "double", 1.5},
		{"VARCHAR(9)", "'text'", "varbinary", []byte("text")},
		{"VARBINARY(9)", "'bytes'", "string", "bytes"},
		{"DECIMAL(6,2)", "-12.34", "decimal", testbed.Ext{Type: 1, Data: []byte{2, 0x01, 0x23, 0x4d}}},
		{"BINARY(16)", "'" + uuid + "'", "uuid", testbed.Ext{Type: 2, Data: []byte(uuid)}},
		{"TIMESTAMP NULL", "FROM_UNIXTIME(1900000000)", "unsigned", int64(1900000000)},
	})
}

func TestExistingFormatDecidesTheEncoding(t *testing.T) {
	f := newFixture(t)
	f.evalLua(`box.schema.space.create('v', {format = {{'id', 'unsigned'}, {'on', 'boolean'}, {'ratio', 'double'}}}):create_index('pk')`)
	f.checkSamples("", []valueSample{{column: "TINYINT(1) NOT NULL", literal: "0", expected: false}, {column: "FLOAT NOT NULL", literal: "2", expected: 2.0}})
}

func TestDatetimeNeedsATarantoolThatHasIt(t *testing.T) {
	f := newFixture(t)
	f.execSQL("CREATE TABLE v (id INT PRIMARY KEY, at TIMESTAMP NULL)", "INSERT INTO v VALUES (1, FROM_UNIXTIME(1900000000))")
	f.startWithConfig("mappings: [{database: @db, table: v, space: v, columns: [id, {name: at, type: datetime}]}]")
	if f.evalLua("return (pcall(require, 'datetime'))") == false {
		assert.NotZero(t, f.waitForExit())
		assertContainsAll(t, f.daemon.ReadLog(), "datetime")
		return
	}
	f.waitForSync()
	assert.EqualValues(t, 1900000000, f.evalLua("return box.space.v:get(1).at.epoch"))
}

func TestUnmappedColumnsAndTablesOfAnyTypeBreakNothing(t *testing.T) {
	forEachSource(t, bothProductSources, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.execSQL(`CREATE TABLE t (g GEOMETRY, j JSON, id INT PRIMARY KEY, d DECIMAL(65,30), s SET('x','y'), a INT,
			c CHAR(200) CHARACTER SET utf32, f BIT(3), l LONGBLOB, b VARCHAR(40))`,
			"CREATE TABLE other (g GEOMETRY, c TEXT /*M!100300 COMPRESSED */)")
		f.startAndSync(mappingT)
		f.execSQL("INSERT INTO other VALUES (POINT(1, 2), REPEAT('z', 999))",
			"INSERT INTO t VALUES (POINT(1, 2), '[1]', 1, 1.5, 'x,y', 7, 'é', 5, REPEAT('z', 70000), 'seven')")
		f.requireEqual("t", selectT)

		getWriteCount := f.countWrites("t")
		f.execSQL("UPDATE t SET l = 'short', d = 2")
		f.waitForSync()
		assert.Zero(t, getWriteCount(), "writes for an update of unmapped columns")
		f.assertScanCount("t", 1)
	})
}
