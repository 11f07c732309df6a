package source_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/test/testbed"
)

// describedTable is the result of ReadTableVersion, and of the error only the message.
type describedTable struct {
	version schema.TableVersion
	message string
}

// describeTables also returns the number of statements that it took.
func describeTables(t *testing.T, conn *source.Conn, names []ddl.Name) (tables []describedTable, statementCount uint64) {
	before, err := conn.GetStatusVariable("Questions")
	require.NoError(t, err)
	for _, name := range names {
		version, err := conn.ReadTableVersion(name)
		tables = append(tables, describedTable{version: version, message: fmt.Sprint(err)})
	}
	after, err := conn.GetStatusVariable("Questions")
	require.NoError(t, err)
	return tables, after - before
}

func TestSharedDescriptionsEqualSeparateOnes(t *testing.T) {
	testbed.ForEachSource(t, func(t *testing.T, flavor testbed.Source) {
		const childCount = 12
		server := testbed.NewMySQL(t, flavor, testbed.MySQLOptions{})
		server.MustExec(t, "CREATE DATABASE d", "CREATE DATABASE other",
			"CREATE TABLE other.parent (id INT PRIMARY KEY)",
			"CREATE TABLE d.CHILD0 (code CHAR(2) NOT NULL, part INT NOT NULL, PRIMARY KEY (part, code)) ENGINE=MyISAM",
			"CREATE TABLE other.child0 (id BIGINT, UNIQUE (id))",
			"CREATE VIEW d.report AS SELECT 1 AS id")
		names := []ddl.Name{{Database: "d", Table: "CHILD0"}, {Database: "d", Table: "report"}, {Database: "other", Table: "child0"}, {Database: "d", Table: "missing"}}
		for n := range childCount {
			server.MustExec(t, fmt.Sprintf("CREATE TABLE d.child%[1]d (id INT PRIMARY KEY, name%[1]d VARCHAR(20) NOT NULL, parent_id INT, "+
				"UNIQUE (name%[1]d(9)), FOREIGN KEY (parent_id) REFERENCES other.parent (id) ON DELETE CASCADE)", n))
			names = append(names, ddl.Name{Database: "d", Table: fmt.Sprint("child", n)})
		}
		conn, err := source.Dial(t.Context(), config.MySQL{Host: testbed.Host, Port: server.Port, User: testbed.User, Password: testbed.Password})
		require.NoError(t, err)
		expected, separateCount := describeTables(t, conn, names)

		stopSharing := conn.ShareDescriptions()
		conn.ExpectTables(names)
		actual, sharedCount := describeTables(t, conn, names)
		require.Equal(t, expected, actual)
		require.Less(t, 3*sharedCount, separateCount)

		stopSharing()
		server.MustExec(t, "ALTER TABLE other.parent ADD added INT")
		version, err := conn.ReadTableVersion(names[len(names)-1])
		require.NoError(t, err)
		require.Len(t, version.Ancestors[0].Columns, 2)
	})
}
