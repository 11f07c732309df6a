package binlog_test

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/test/testbed"
)

var alterCount = flag.Int("alters", 100, "the number of random ALTERs for each source")

// typeFamily has related types, and the values and attributes to try them with.
type typeFamily struct {
	types, attributes, values []string
}

var (
	charsetAttributes = []string{"", "", "", "", "BINARY", "CHARSET utf8mb4", "CHARSET latin1", "CHARSET utf8", "COLLATE utf8mb4_bin", "CHARSET latin1 BINARY"}
	typeFamilies      = []typeFamily{
		{
			types:      []string{"BOOL", "TINYINT", "SMALLINT(3)", "MEDIUMINT", "INTEGER", "INT", "BIGINT", "BIT(5)", "BIT(64)"},
			attributes: []string{"", "", "UNSIGNED", "SIGNED", "AUTO_INCREMENT UNIQUE"},
			values:     []string{"-99999999999999999999", "99999999999999999999", "0"},
		},
		{
			types:      []string{"DECIMAL", "DEC(5,2)", "NUMERIC(9,2)", "DECIMAL(9,3)", "DECIMAL(12)", "FLOAT", "FLOAT(30)", "DOUBLE PRECISION", "DOUBLE(7,2)"},
			attributes: []string{"", "", "UNSIGNED", "ZEROFILL"},
			values:     []string{"-99999999999.125", "99999999999.125", "1.005"},
		},
		{
			types:      []string{"CHAR", "CHAR(9)", "VARCHAR(9)", "VARCHAR(300)", "VARCHAR(30000)", "TINYTEXT", "TEXT", "TEXT(10)", "LONGTEXT"},
			attributes: charsetAttributes,
			values:     []string{"'é表😀  '", "REPEAT('é', 400)", "''"},
		},
		{
			types:      []string{"BINARY(3)", "BINARY(9)", "VARBINARY(9)", "VARBINARY(300)", "TINYBLOB", "BLOB", "LONGBLOB", "JSON"},
			attributes: []string{""},
			values:     []string{"'1'", "'[1,  2] '"},
		},
		{
			types: []string{
				"ENUM('a','2')", "ENUM('a','2 ','é')", "ENUM('a','2','é','表','1')", "ENUM('a','A')", "ENUM('a','A','b')", "ENUM('2','a')",
				"ENUM('a','2','\\\\''')", "SET('a','2')", "SET('a','2','1','é')", "SET('','a')", "SET('','a','b')",
			},
			attributes: charsetAttributes,
			values:     []string{"0", "1", "2", "3"},
		},
		{
			types:      []string{"DATE", "DATETIME", "DATETIME(0)", "DATETIME(3)", "TIMESTAMP", "TIMESTAMP(3)", "TIME", "TIME(3)", "YEAR"},
			attributes: []string{""},
			values:     []string{"'2031-02-03 04:05:06.789'", "0"},
		},
	}
)

// alterCase is one ALTER of the column c, with the table and its rows before and after it.
type alterCase struct {
	description           string
	before, after         schema.TableVersion
	rowsBefore, rowsAfter []testbed.Row
}

// The source is the oracle for the whole path from a query event to a table version: the status
// variables, the parser, and the rules for which changes keep values.
func TestDerivedTableVersionsMatchTheSource(t *testing.T) {
	testbed.ForEachSource(t, func(t *testing.T, flavor testbed.Source) {
		server := testbed.NewMySQL(t, flavor, testbed.MySQLOptions{})
		server.MustExec(t, "CREATE DATABASE d", "USE d")
		settings := config.MySQL{Host: testbed.Host, Port: server.Port, User: testbed.User, Password: testbed.Password}
		conn, err := source.Dial(t.Context(), settings)
		require.NoError(t, err)
		stream, err := binlog.OpenAtEnd(t.Context(), settings, conn)
		require.NoError(t, err)
		defer stream.Close()

		random := rand.New(rand.NewPCG(1, 2))
		var cases []alterCase
		for len(cases) < *alterCount {
			if testCase, isExecuted := runRandomAlter(t, server, conn, random); isExecuted {
				cases = append(cases, testCase)
			}
		}

		acceptedCount := 0
		for i, alter := range readAlters(t, stream, len(cases)) {
			testCase := &cases[i]
			derived, keepsValues := testCase.before.ApplyAlter(&alter, func(version schema.TableVersion) schema.TableVersion { return version })
			if !keepsValues {
				continue
			}
			acceptedCount++
			assert.Equal(t, testCase.rowsBefore, testCase.rowsAfter, testCase.description)
			assert.True(t, derived.IsConfirmedBy(&testCase.after), "%s\n%+v\n%+v", testCase.description, derived.Table.Columns, testCase.after.Table.Columns)
			assert.Equal(t, testCase.after.Table.DefaultCollation, derived.Table.DefaultCollation, testCase.description)
			assert.False(t, testCase.after.Table.Columns[1].IsNullable && !derived.Table.Columns[1].IsNullable, testCase.description)
		}
		assert.Greater(t, acceptedCount, len(cases)/10)
	})
}

func runRandomAlter(t *testing.T, server *testbed.MySQL, conn *source.Conn, random *rand.Rand) (testCase alterCase, isExecuted bool) {
	pickRandom := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	family := typeFamilies[random.IntN(len(typeFamilies))]
	oldType := pickRandom(family.types...)
	oldAttribute := pickRandom(family.attributes...)
	create := fmt.Sprintf("CREATE TABLE t (id INT PRIMARY KEY, c %s %s %s) CHARSET %s",
		oldType, oldAttribute, pickRandom("", "NULL", "NOT NULL"), pickRandom("utf8mb4", "latin1", "utf8mb4 COLLATE utf8mb4_bin"))
	alter := fmt.Sprintf("ALTER TABLE t MODIFY c %s %s %s%s",
		pickRandom(oldType, pickRandom(family.types...), pickRandom(family.types...)), pickRandom(oldAttribute, pickRandom(family.attributes...)),
		pickRandom("", "", "NULL", "NOT NULL"), pickRandom("", "", ", ALGORITHM = COPY", ", ALGORITHM = COPY", ", CHARSET latin1", ", COLLATE utf8mb4_bin"))
	setMode := "SET sql_mode = " + pickRandom("''", "'STRICT_TRANS_TABLES'", "'STRICT_ALL_TABLES'", "'PAD_CHAR_TO_FULL_LENGTH'")

	server.MustExec(t, "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'", "DROP TABLE IF EXISTS t")
	if server.Exec(create) != nil {
		return testCase, false
	}
	for id, value := range append([]string{"NULL"}, family.values...) {
		// A value that the type rejects is omitted.
		_ = server.Exec(fmt.Sprintf("INSERT IGNORE INTO t VALUES (%d, %s)", id, value))
	}
	testCase.description = strings.Join([]string{create, setMode, alter}, "; ")
	testCase.before, testCase.rowsBefore = readTable(t, server, conn)
	if server.Exec(setMode, alter) != nil {
		return testCase, false
	}
	server.MustExec(t, "SET sql_mode = ''")
	testCase.after, testCase.rowsAfter = readTable(t, server, conn)
	return testCase, true
}

func readTable(t *testing.T, server *testbed.MySQL, conn *source.Conn) (schema.TableVersion, []testbed.Row) {
	version, err := conn.ReadTableVersion(ddl.Name{Database: "d", Table: "t"})
	require.NoError(t, err)
	column := &version.Table.Columns[1]
	expression := "c"
	switch column.Type {
	case "bit":
		expression = "c + 0"
	case "enum", "set":
		require.NoError(t, conn.Server.NewMetadata().LoadMetadata(conn.Query, "d.t", column))
	}
	return version, server.MustQuery(t, "SELECT id, "+expression+" FROM t ORDER BY id")
}

// readAlters returns the first count ALTERs of stream.
func readAlters(t *testing.T, stream *binlog.Stream, count int) []ddl.SchemaChange {
	var alters []ddl.SchemaChange
	err := stream.Run(func(events []binlog.Event) error {
		for _, event := range events {
			if event.Kind == binlog.Statement && strings.HasPrefix(event.Text, "ALTER") {
				alters = append(alters, ddl.Parse(event.Text, event.Query.Database, event.Query.Mode)...)
			}
		}
		if len(alters) == count {
			return io.EOF
		}
		return nil
	})
	require.ErrorIs(t, err, io.EOF)
	return alters
}
