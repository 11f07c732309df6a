package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const mappingAges = "\nmappings:\n- {database: @db, table: 'people*', space: people, columns: [id, age]}"

// requireFieldTypes checks the type of each field in the format of space.
func (f *fixture) requireFieldTypes(space string, expected ...any) {
	f.t.Helper()
	const listTypesLua = "return require('fun').map(function(field) return field.type end, box.space[...]:format()):totable()"
	require.Equal(f.t, expected, f.evalLua(listTypesLua, space))
}

func (f *fixture) replicateAges(config string) {
	f.t.Helper()
	f.execSQL("CREATE TABLE people (id INT PRIMARY KEY, age SMALLINT, name TEXT)", "INSERT INTO people VALUES (1, 30, 'a')")
	f.startAndSync(config)
}

func TestFieldKeepsItsType(t *testing.T) {
	f := newFixture(t)
	const config = "mappings: [{database: @db, table: people, space: people, columns: [id, age]}]"
	f.replicateAges(config)
	requireStaleWithOldValue := func() {
		f.waitUntilStale("people", "people.age", "the type integer", "decimal(4,1)", "replicatord rebuild")
		f.requireFieldTypes("people", "integer", "integer")
		assert.Equal(t, [][]any{{int64(1), int64(30)}}, f.tarantool.MustSelectTuples(t, "people"))
	}
	f.execSQL("ALTER TABLE people MODIFY age DECIMAL(4,1)", "UPDATE people SET age = 30.5")
	requireStaleWithOldValue()
	f.restartDaemon()
	f.execSQL("UPDATE people SET name = 'b'")
	f.waitForStream()
	requireStaleWithOldValue()
	f.runSubcommand(1, "resync", "people")
	requireStaleWithOldValue()
	assert.Contains(t, f.runSubcommand(1, "check"), "replicatord rebuild")

	f.runSubcommand(0, "rebuild", "--yes", "people")
	f.requireFieldTypes("people", "integer", "string")
	f.execSQL("INSERT INTO people VALUES (2, 1.5, 'c')")
	f.requireEqual("people", "SELECT id, age FROM people")
}

func TestFieldTypeIsAcceptedWithNoDaemonRunning(t *testing.T) {
	f := newFixture(t)
	f.replicateAges(mappingAges)
	f.stopDaemon()
	f.execSQL("ALTER TABLE people MODIFY id VARCHAR(9), MODIFY age DOUBLE")
	f.runSubcommand(0, "resync", "--allow-truncate", "people")
	f.requireFieldTypes("people", "string", "double")
	f.requireEqualNow("people", "SELECT id, age FROM people")
}

func TestRestoredColumnTypeMakesSpaceReady(t *testing.T) {
	f := newFixture(t)
	f.replicateAges(mappingAges)
	f.execSQL("ALTER TABLE people MODIFY age VARCHAR(9)")
	f.waitUntilStale("people", "the type integer")
	f.execSQL("UPDATE people SET age = 31", "ALTER TABLE people MODIFY age INT")
	f.waitUntilEqual("people", "SELECT id, age FROM people")
}

func TestValuesAreConvertedToFieldType(t *testing.T) {
	f := newFixture(t)
	f.execSQL("CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, age SMALLINT, ratio DOUBLE, doc TEXT, data BLOB, count INT UNSIGNED, extra INT)",
		"INSERT INTO t VALUES ('1', 30, 2, '[]', 'x', 5, 7)")
	f.startAndSync("mappings: [{database: @db, table: t, space: t, columns: [id, age, ratio, doc, data, count]}]")
	expectedTypes := []any{"string", "integer", "double", "string", "varbinary", "unsigned"}
	expectedTuples := [][]any{{"1", int64(30), 2.0, "[]", []byte("x"), int64(5)}, {"2", int64(31), 3.0, "[1]", []byte("y"), int64(6)}}
	requireUnchangedTypes := func() {
		f.waitForSync()
		f.requireFieldTypes("t", expectedTypes...)
		assert.Equal(t, expectedTuples, f.tarantool.MustSelectTuples(t, "t"))
	}
	f.execSQL("ALTER TABLE t MODIFY id INT, MODIFY age DECIMAL(4,0), MODIFY ratio INT, MODIFY doc JSON, MODIFY data TEXT, MODIFY count INT")
	f.waitForSync()
	f.execSQL("INSERT INTO t VALUES (2, 31, 3, '[1]', 'y', 6, 7)")
	requireUnchangedTypes()
	f.restartDaemon()
	f.runSubcommand(0, "resync", "--allow-truncate", "t")
	requireUnchangedTypes()

	f.execSQL("UPDATE t SET count = -1 WHERE id = 2")
	f.waitUntilStale("t", "negative")
	f.execSQL("UPDATE t SET count = 6 WHERE id = 2")

	f.stopDaemon()
	f.startWithConfig("mappings: [{database: @db, table: t, space: t, columns: [id, age, ratio, doc, data, count, extra]}]")
	expectedTypes = append(expectedTypes, "integer")
	for i := range expectedTuples {
		expectedTuples[i] = append(expectedTuples[i], int64(7))
	}
	f.waitUntilEqual("t", "SELECT * FROM t")
	requireUnchangedTypes()
	f.runSubcommand(0, "verify")
}

func TestNewWildcardTableKeepsFieldType(t *testing.T) {
	f := newFixture(t)
	f.replicateAges(mappingAges)
	f.execSQL("CREATE TABLE people_2 (id INT PRIMARY KEY, age DECIMAL(4,0))", "INSERT INTO people_2 VALUES (2, 40)")
	f.waitForSync()
	assert.Equal(t, [][]any{{int64(1), int64(30)}, {int64(2), int64(40)}}, f.tarantool.MustSelectTuples(t, "people"))

	f.execSQL("CREATE TABLE people_3 (id INT PRIMARY KEY, age VARCHAR(9))", "INSERT INTO people_3 VALUES (3, 'old')")
	f.waitUntilStale("people", "people_3.age", "replicatord rebuild")
	f.requireFieldTypes("people", "integer", "integer")
	f.runSubcommand(0, "rebuild", "--yes", "people")
	f.requireEqual("people", buildUnion("SELECT id, age FROM #", "people", "people_2", "people_3"))
}

// A space that the application created with no format has readers too.
func TestFieldOfUnformattedSpaceKeepsItsType(t *testing.T) {
	f := newFixture(t)
	f.evalLua("box.schema.space.create('people'):create_index('primary') return nil")
	f.replicateAges(mappingAges)
	f.execSQL("ALTER TABLE people MODIFY age DECIMAL(4,1)")
	f.waitUntilStale("people", "the type integer")
}

func TestNullReplacementCannotChangeFieldType(t *testing.T) {
	f := newFixture(t)
	f.replicateAges(mappingAges)
	f.writeConfig("mappings: [{database: @db, table: 'people*', space: people, columns: [id, {name: age, on_null: unknown}]}]")
	assertContainsAll(t, f.runSubcommand(1, "check"), "would change from integer to any", "replicatord rebuild")
}
