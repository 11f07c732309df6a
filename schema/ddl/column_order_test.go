package ddl_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/test/testbed"
)

func computeOrder(t *testing.T, columns []string, clauses string) ([]string, bool) {
	changes := ddl.Parse("ALTER TABLE t "+clauses, "d", ddl.Mode{})
	require.Len(t, changes, 1)
	require.Equal(t, ddl.Alter, changes[0].Kind, clauses)
	return ddl.ComputeColumnOrder(columns, changes[0].Clauses)
}

func TestColumnOrderIsUncertainForInapplicableClauses(t *testing.T) {
	for _, clauses := range []string{
		"DROP x", "ADD A int", "ADD x int AFTER y", "MODIFY a int AFTER a", "RENAME COLUMN a TO b",
		"DROP a, DROP b", "DROP a, MODIFY a int", "DROP a, ADD IF NOT EXISTS a int",
	} {
		_, isCertain := computeOrder(t, []string{"a", "b"}, clauses)
		assert.False(t, isCertain, clauses)
	}
}

func generateClauses(random *rand.Rand, isMariaDB bool) string {
	pickRandom := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	forms := []string{"ADD %[2]s int%[3]s", "DROP %[1]s", "MODIFY %[1]s int%[3]s", "CHANGE %[1]s %[2]s int%[3]s", "RENAME COLUMN %[1]s TO %[2]s"}
	if isMariaDB {
		forms = append(forms, "ADD IF NOT EXISTS %[2]s int%[3]s", "DROP IF EXISTS %[2]s", "CHANGE IF EXISTS %[2]s %[1]s int%[3]s")
	}
	clauses := make([]string, 1+random.IntN(4))
	for i := range clauses {
		position := pickRandom("", " FIRST", " AFTER "+pickRandom("a", "b", "c", "d", "x"))
		clauses[i] = fmt.Sprintf(pickRandom(forms...), pickRandom("a", "B", "c", "d"), pickRandom("a", "b", "x", "y", "z"), position)
	}
	return strings.Join(clauses, ", ")
}

func TestParserMatchesTheServer(t *testing.T) {
	testbed.ForEachSource(t, func(t *testing.T, source testbed.Source) {
		server := testbed.NewMySQL(t, source, testbed.MySQLOptions{})
		server.MustExec(t, "CREATE DATABASE d", "CREATE DATABASE e", "USE d")
		t.Run("ComputeColumnOrder", func(t *testing.T) { checkColumnOrder(t, server, source.MariaDB) })
		t.Run("ReadCreateTable", func(t *testing.T) { checkDefinition(t, server, source.MariaDB) })
	})
}

func checkColumnOrder(t *testing.T, server *testbed.MySQL, isMariaDB bool) {
	const create, alterCount = "CREATE TABLE t (a int, b int, c int, d int) ENGINE=MEMORY", 400
	server.MustExec(t, create)
	random := rand.New(rand.NewPCG(1, 0))
	var executedCount, certainCount int
	for range alterCount {
		clauses := generateClauses(random, isMariaDB)
		if server.Exec("ALTER TABLE t "+clauses) != nil {
			continue
		}
		executedCount++
		var expected []string
		for _, row := range server.MustQuery(t, "SHOW COLUMNS FROM t") {
			expected = append(expected, row[0].String)
		}
		if actual, isCertain := computeOrder(t, []string{"a", "b", "c", "d"}, clauses); isCertain {
			certainCount++
			assert.Equal(t, strings.ToLower(strings.Join(expected, " ")), strings.ToLower(strings.Join(actual, " ")), clauses)
		}
		server.MustExec(t, "DROP TABLE t", create)
	}
	assert.Greater(t, executedCount, alterCount/5)
	assert.Greater(t, certainCount, executedCount*2/3)
}

func checkDefinition(t *testing.T, server *testbed.MySQL, isMariaDB bool) {
	readDefinition := func(table string) (ddl.Definition, error) {
		return ddl.ReadCreateTable(server.MustQuery(t, "SHOW CREATE TABLE "+table)[0][1].String, "d")
	}
	server.MustExec(t, "SET sql_mode = ''",
		"CREATE TABLE e.`p)` (x int, `y,` int, PRIMARY KEY (x, `y,`))",
		"CREATE TABLE child (id int PRIMARY KEY, a int COMMENT 'it''s \\\\', b int DEFAULT -1, j JSON, `check` text CHECK (`check` <> ''), "+
			"CONSTRAINT f1 FOREIGN KEY (a, b) REFERENCES e.`p)` (x, `y,`) ON DELETE CASCADE ON UPDATE SET NULL, "+
			"CONSTRAINT f2 FOREIGN KEY (b) REFERENCES child (id) ON DELETE NO ACTION ON UPDATE RESTRICT) CHARSET utf8 COMMENT 'WITH SYSTEM VERSIONING'",
		"CREATE TABLE generated_columns (id int AUTO_INCREMENT KEY, a int, b int, g int AS (a + LENGTH('`b`'))) CHARSET utf8mb4 COLLATE utf8mb4_bin",
		"CREATE TABLE parted (id int) CHARSET sjis PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (5))",
		"CREATE VIEW v AS SELECT 1")
	expected := ddl.Definition{DefaultCollation: "utf8mb3_general_ci", ForeignKeys: []ddl.ForeignKey{
		{Name: "f1", Columns: []string{"a", "b"}, Parent: ddl.Name{Database: "e", Table: "p)"}, ParentColumns: []string{"x", "y,"}, OnDelete: ddl.Cascade, OnUpdate: ddl.SetNull},
		{Name: "f2", Columns: []string{"b"}, Parent: ddl.Name{Database: "d", Table: "child"}, ParentColumns: []string{"id"}},
	}}
	expectedByTable := map[string]ddl.Definition{
		"parted":            {DefaultCollation: "sjis_japanese_ci"},
		"generated_columns": {DefaultCollation: "utf8mb4_bin", AutoIncrementColumn: "id", GeneratedColumnInputs: []string{"a"}},
	}
	if isMariaDB {
		server.MustExec(t, "CREATE TABLE history (id int) CHARSET latin1 WITH SYSTEM VERSIONING")
		expected.JSONColumns = []string{"j"}
		expectedByTable["history"] = ddl.Definition{IsVersioned: true, DefaultCollation: "latin1_swedish_ci"}
	}
	expectedByTable["child"] = expected
	for table, expected := range expectedByTable {
		actual, err := readDefinition(table)
		require.NoError(t, err, table)
		assert.Equal(t, expected, actual, table)
	}
	_, err := readDefinition("v")
	assert.ErrorContains(t, err, "not a view")
}

func FuzzReadCreateTable(f *testing.F) {
	f.Add("CREATE TABLE `t` (`j` text CHECK (json_valid(`j`)), CONSTRAINT `f` FOREIGN KEY (`a`) REFERENCES `p` (`id`) ON DELETE SET NULL) WITH SYSTEM VERSIONING")
	f.Fuzz(func(t *testing.T, text string) {
		definition, err := ddl.ReadCreateTable(text, "d")
		if err != nil {
			require.Zero(t, definition)
		}
		for _, key := range definition.ForeignKeys {
			require.NotEmpty(t, key.Columns)
			require.NotEmpty(t, key.Parent.Database)
		}
	})
}
