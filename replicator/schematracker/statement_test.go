package schematracker

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/test/schematest"
)

// catalogOffset is the end of the binlog when a fakeCatalog answers.
const catalogOffset = 100

// fakeCatalog takes the type of a table from its name. Only the function f is stored.
type fakeCatalog struct {
	triggerFreeRange *TriggerFreeRange
	err              error
	queryCount       int
}

func (c *fakeCatalog) GetTableType(name ddl.Name) (ddl.TableType, change.Position, error) {
	c.queryCount++
	tableType := ddl.BaseTable
	if strings.Contains(name.Table, "view") {
		tableType = ddl.IndirectTable
	} else if strings.Contains(name.Table, "secret") {
		tableType = ddl.InvisibleTable
	}
	return tableType, change.Position{Offset: catalogOffset}, c.err
}

func (c *fakeCatalog) IsBuiltIn(call ddl.Call) (bool, error) {
	c.queryCount++
	return call.Name != "f", c.err
}

func (c *fakeCatalog) GetTriggerFreeRange() (*TriggerFreeRange, error) {
	c.queryCount++
	return c.triggerFreeRange, c.err
}

// newStatementFixture tracks t and u in one space, and ignores statements on log*.
func newStatementFixture(t *testing.T) *trackerFixture {
	f := newTrackerFixture(t, joinedSpecs)
	f.options.Config.MySQL.IgnoreStatements = []schema.Pattern{{Database: schematest.Database, Table: "log*"}}
	return f
}

func TestStatementInvalidatesOnlyWhatItCanReach(t *testing.T) {
	const all = "all orphans:t orphans:u copy:1 copy:2"
	mappedDatabase := []string{schematest.Database}
	for _, testCase := range []struct {
		sql           string
		databases     []string
		isTriggerFree bool
		expected      string
	}{
		{sql: "UPDATE percona.heartbeat SET ts = f()", databases: []string{"percona"}},
		{sql: "UPDATE percona.heartbeat SET ts = 1", databases: append([]string{"percona"}, mappedDatabase...), expected: all},
		{sql: "UPDATE percona.heartbeat SET ts = 1", expected: all},
		{sql: "UPDATE percona.heartbeat SET ts = 1", isTriggerFree: true},
		{sql: "UPDATE heartbeat SET ts = 1", databases: mappedDatabase, expected: all},
		{sql: "UPDATE u SET b = 1", isTriggerFree: true, expected: "orphans:u copy:2"},
		{sql: "UPDATE secret SET b = 1", isTriggerFree: true, expected: all},
		{sql: "INSERT INTO mysql.rds_heartbeat2 VALUES (1, NOW())"},
		{sql: "INSERT INTO log SELECT MAX(a) FROM t JOIN unmapped", databases: mappedDatabase},
		{sql: "INSERT INTO log_secret VALUES (1)"},
		{sql: "INSERT INTO log VALUES (f())", expected: all},
		{sql: "INSERT INTO log VALUES (e.g())", expected: all},
		{sql: "INSERT INTO log SELECT * FROM a_view", expected: all},
		{sql: "INSERT INTO log SELECT * FROM secret", expected: all},
		{sql: "INSERT INTO log_view VALUES (1)", expected: all},
		{sql: "SELECT e.g()", databases: []string{"e"}},
		{sql: "SELECT e.g()", expected: all},
		{sql: "CREATE TABLE x SELECT MAX(a) FROM t"},
		{sql: "CREATE TABLE x SELECT f()", expected: all},
	} {
		f := newStatementFixture(t)
		f.query.AccessedDatabases = testCase.databases
		if testCase.isTriggerFree {
			f.catalog.triggerFreeRange = new(TriggerFreeRange)
		}
		f.applySQL(testCase.sql)
		assert.Equal(t, testCase.expected, f.takeScans(), "%+v", testCase)
	}
}

func TestTriggerFreeRangeCoversOnlyItsOwnStatements(t *testing.T) {
	const heartbeat = "UPDATE heartbeat SET ts = 1"
	f := newStatementFixture(t)
	f.catalog.triggerFreeRange = &TriggerFreeRange{StartTime: 50, End: change.Position{Offset: catalogOffset}}
	f.query.Time = 49
	f.applySQL(heartbeat)
	require.NotEmpty(t, f.takeScans(), "the statement precedes the counter's start")

	f.catalog.triggerFreeRange = nil
	f.query.Time = 50
	f.applySQL(heartbeat)
	require.Empty(t, f.takeScans())

	f.position.Offset = catalogOffset
	f.applySQL(heartbeat)
	require.NotEmpty(t, f.takeScans(), "a trigger has run since")
}

func TestCatalogAnswersAreCachedUntilDDL(t *testing.T) {
	const insert = "INSERT INTO log SET a = NOW()"
	f := newStatementFixture(t)
	f.applySQL(insert, insert)
	require.Equal(t, 2, f.catalog.queryCount)
	f.applySQL("CREATE VIEW v AS SELECT 1", insert, insert)
	require.Equal(t, 3, f.catalog.queryCount)

	f.catalog.err = errors.New("the connection is lost")
	require.ErrorIs(t, f.AddStatement(new(Statements), "INSERT INTO log SET a = PI()", &f.query, f.position), f.catalog.err)
}

func TestViewThatTheCatalogNoLongerHasCausesAResync(t *testing.T) {
	for offset, isResyncExpected := range map[uint64]bool{catalogOffset - 1: true, catalogOffset: false} {
		for _, sql := range []string{"DROP VIEW x", "RENAME TABLE x TO y"} {
			f := newStatementFixture(t)
			f.applySQL("INSERT INTO log SELECT * FROM x", "CREATE TABLE IF NOT EXISTS log (a INT)")
			require.Empty(t, f.takeScans())
			f.position.Offset = offset
			f.applySQL(sql)
			assert.Equal(t, isResyncExpected, f.takeScans() != "", "%s at %d", sql, offset)
		}
	}
}

func TestWritesOfAPreparedTransactionAreTakenAsSpaces(t *testing.T) {
	f := newStatementFixture(t)
	var statements Statements
	require.NoError(t, f.AddStatement(&statements, "INSERT INTO log VALUES (1)", &f.query, f.position))
	require.Empty(t, f.TakeWrites(&statements))
	require.NoError(t, f.AddStatement(&statements, "DELETE FROM u", &f.query, f.position))
	require.Equal(t, []*mapping.Space{f.space}, f.TakeWrites(&statements))
	require.True(t, statements.IsEmpty())
}

func TestTruncatedStatementIsBoundedOnlyByItsDatabases(t *testing.T) {
	f := newStatementFixture(t)
	f.query.IsTruncated = true
	f.query.AccessedDatabases = []string{"other"}
	f.applySQL("INSERT INTO other.big VALUES (1), ('tex")
	require.Empty(t, f.takeScans())

	f.query.AccessedDatabases = nil
	f.applySQL("INSERT INTO log VALUES (1), (2")
	require.NotEmpty(t, f.takeScans())

	f.applySQL("ALTER TABLE other.big COMMENT 'text'")
	require.Contains(t, f.takeScans(), "discover")
}
