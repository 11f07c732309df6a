package schema_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

var (
	childName       = ddl.Name{Database: "d", Table: "t"}
	parentName      = ddl.Name{Database: "d", Table: "parent"}
	grandparentName = ddl.Name{Database: "d", Table: "grandparent"}
	mappedColumns   = []string{"id", "n", "name", "legacy", "state", "price", "created", "body"}
	laxMode         = ddl.Mode{ClientCharset: "utf8mb4", ConnectionCharset: "utf8mb4"}
	strictMode      = ddl.Mode{ClientCharset: "utf8mb4", ConnectionCharset: "utf8mb4", IsStrict: true}
)

// newVersion returns the version of t, whose column parent_id references parent, which references grandparent.
func newVersion() schema.TableVersion {
	newColumn := func(name, definition, collation string, isNullable bool) value.Column {
		dataType := strings.FieldsFunc(definition, func(c rune) bool { return c == '(' || c == ' ' })[0]
		return value.Column{
			Name: name, Type: dataType, Definition: definition, Charset: ddl.GetCharset(collation), Collation: collation, IsNullable: isNullable,
		}
	}
	newTable := func(name, parent ddl.Name) schema.Table {
		table := schema.Table{
			Name: name, Engine: "InnoDB", IsFromCatalog: true, DefaultCollation: "utf8mb4_general_ci", AutoIncrementColumn: "id",
			Columns:    []value.Column{newColumn("id", "int(11)", "", false), newColumn("parent_id", "int(11)", "", true)},
			UniqueKeys: []schema.UniqueKey{{Name: schema.PrimaryKey, Columns: []string{"id"}}},
		}
		if parent != (ddl.Name{}) {
			table.ForeignKeys = []ddl.ForeignKey{
				{Name: name.Table + "_ibfk_1", Columns: []string{"parent_id"}, Parent: parent, ParentColumns: []string{"id"}, OnDelete: ddl.Cascade},
			}
		}
		return table
	}
	state := newColumn("state", "enum('a','b')", "utf8mb4_general_ci", true)
	state.Labels = []string{"a", "b"}
	table := newTable(childName, parentName)
	table.Columns = append(table.Columns,
		newColumn("n", "smallint(5) unsigned", "", false),
		newColumn("name", "varchar(40)", "utf8mb4_general_ci", true),
		newColumn("legacy", "char(10)", "latin1_swedish_ci", false),
		state,
		newColumn("price", "decimal(8,2)", "", true),
		newColumn("created", "timestamp", "", true),
		newColumn("body", "text", "utf8mb4_bin", true),
		newColumn("unmapped", "int(11)", "", true))
	table.UniqueKeys = append(table.UniqueKeys, schema.UniqueKey{Name: "by_n", Columns: []string{"n"}})
	ancestors := []schema.Table{newTable(parentName, grandparentName), newTable(grandparentName, ddl.Name{})}
	return schema.TableVersion{Table: table, Ancestors: ancestors}.ProjectColumns(mappedColumns)
}

func applyStatement(version schema.TableVersion, sql string, mode ddl.Mode) (altered schema.TableVersion, keepsValues bool) {
	alter := ddl.Parse(sql, "d", mode)[0]
	if alter.Kind != ddl.Alter {
		return schema.TableVersion{}, false
	}
	return version.ApplyAlter(&alter, func(v schema.TableVersion) schema.TableVersion { return v.ProjectColumns(mappedColumns) })
}

func mustApply(t *testing.T, version schema.TableVersion, statements ...string) schema.TableVersion {
	t.Helper()
	for _, sql := range statements {
		var keepsValues bool
		version, keepsValues = applyStatement(version, sql, laxMode)
		require.True(t, keepsValues, sql)
	}
	return version
}

func getColumn(version schema.TableVersion, name string) value.Column {
	return version.Table.Columns[version.Table.FindColumn(name)]
}

// expectedDefinitions has clauses that keep every value, with the new COLUMN_TYPE of the column that they name.
var expectedDefinitions = map[string]string{
	"MODIFY id BIGINT NOT NULL AUTO_INCREMENT":                         "bigint",
	"MODIFY id INTEGER COMMENT 'key'":                                  "int",
	"MODIFY n MEDIUMINT NOT NULL DEFAULT -1 FIRST":                     "mediumint",
	"MODIFY n INT(10) UNSIGNED ZEROFILL NULL":                          "int(10) unsigned zerofill",
	"CHANGE name NAME VARCHAR(300) DEFAULT _utf8mb4'x' 'y' AFTER id":   "varchar(300)",
	"MODIFY name CHARACTER VARYING(40) CHARSET utf8mb4 UNIQUE KEY":     "varchar(40)",
	"MODIFY name TEXT COLLATE utf8mb4_general_ci CHECK (name <> '')":   "text",
	"MODIFY legacy VARCHAR(10) CHARACTER SET latin1 NOT NULL":          "varchar(10)",
	"MODIFY legacy CHAR(20), DEFAULT CHARSET latin1":                   "char(20)",
	"MODIFY state ENUM('a', 'b  ', 'it''s', 'é') DEFAULT 'a'":          "enum('a','b','it''s','é')",
	"MODIFY price NUMERIC(12, 2) DEFAULT (1 + 1)":                      "decimal(12,2)",
	"MODIFY created TIMESTAMP(0) NULL ON UPDATE CURRENT_TIMESTAMP (0)": "timestamp",
	"MODIFY body MEDIUMTEXT BINARY":                                    "mediumtext",
}

func TestAlterThatKeepsValuesGivesTheNewType(t *testing.T) {
	for clauses, expected := range expectedDefinitions {
		original := newVersion()
		altered := mustApply(t, original, "ALTER TABLE t "+clauses)
		assert.Equal(t, expected, getColumn(altered, strings.Fields(clauses)[1]).Definition, clauses)
		assert.True(t, altered.NeedsConfirmation(), clauses)
		assert.Equal(t, newVersion(), original, "the old version is immutable")
	}
}

var valueChangingClauses = []string{
	"MODIFY id INT UNSIGNED", "MODIFY n SMALLINT NOT NULL", "MODIFY n TINYINT UNSIGNED NOT NULL", "MODIFY n DECIMAL(9,1)",
	"MODIFY n INT NOT NULL AUTO_INCREMENT", "MODIFY n INT AS (id + 1) STORED", "MODIFY n INT FROBNICATE", "MODIFY n SERIAL",
	"MODIFY name VARCHAR(39)", "MODIFY name CHAR(40)", "MODIFY name VARBINARY(200)", "MODIFY name VARCHAR(50) BINARY",
	"MODIFY name VARCHAR(50) NOT NULL", "MODIFY name VARCHAR(20000)", "MODIFY name VARCHAR(50), COLLATE utf8mb4_bin",
	"MODIFY name VARCHAR(50), CHARSET DEFAULT", "MODIFY name TEXT(10)", "CHANGE name other VARCHAR(40)", "RENAME COLUMN name TO other",
	"MODIFY legacy CHAR(20) NOT NULL", "ADD PRIMARY KEY (name)", "DROP name", "DROP parent_id",
	"MODIFY state ENUM('b','a')", "MODIFY state ENUM('a')", "MODIFY state ENUM('a','x','b')", "MODIFY state ENUM('A','b')",
	"MODIFY state SET('a','b')", "MODIFY state ENUM('a','b',x'63')", "MODIFY state VARCHAR(5)",
	"MODIFY price DECIMAL(9,3)", "MODIFY price DECIMAL(7,2)", "MODIFY price DECIMAL(9,2) ZEROFILL",
	"MODIFY created TIMESTAMP", "MODIFY created TIMESTAMP(3) NULL", "MODIFY created DATETIME",
	"MODIFY body TINYTEXT BINARY", "MODIFY body LONGTEXT", "MODIFY body JSON",
}

func TestAlterThatMayChangeValuesIsRejected(t *testing.T) {
	for _, clauses := range valueChangingClauses {
		_, keepsValues := applyStatement(newVersion(), "ALTER TABLE t "+clauses, laxMode)
		assert.False(t, keepsValues, clauses)
	}
}

func TestAlterDependsOnTheSessionsMode(t *testing.T) {
	for _, testCase := range []struct {
		clauses  string
		mode     ddl.Mode
		expected bool
	}{
		{"MODIFY name VARCHAR(40) NOT NULL", strictMode, true},
		{"MODIFY created TIMESTAMP NOT NULL", strictMode, false},
		{"MODIFY name VARCHAR(50)", ddl.Mode{HasNonstandardTypes: true}, false},
		{"MODIFY name VARCHAR(50) CHARSET utf8mb4", ddl.Mode{DefaultCollations: map[string]string{"utf8mb4": "utf8mb4_0900_ai_ci"}}, false},
		{"MODIFY state ENUM('a','b','é')", ddl.Mode{ClientCharset: "utf8mb4", ConnectionCharset: "latin1"}, true},
		{"MODIFY state ENUM('a','b','表')", ddl.Mode{ClientCharset: "utf8mb4", ConnectionCharset: "latin1"}, false},
		{"MODIFY state ENUM('a','b','é')", ddl.Mode{ClientCharset: "binary", ConnectionCharset: "binary"}, false},
	} {
		_, keepsValues := applyStatement(newVersion(), "ALTER TABLE t "+testCase.clauses, testCase.mode)
		assert.Equal(t, testCase.expected, keepsValues, "%s in %+v", testCase.clauses, testCase.mode)
	}
}

func TestDefaultCollationCarriesOverToLaterAlters(t *testing.T) {
	version := mustApply(t, newVersion(), "ALTER TABLE t CHARSET latin1", "ALTER TABLE t MODIFY legacy CHAR(20)")
	_, keepsValues := applyStatement(version, "ALTER TABLE t MODIFY name VARCHAR(50)", laxMode)
	assert.False(t, keepsValues)
}

func TestNullableColumnEndsItsUniqueKeys(t *testing.T) {
	version := mustApply(t, newVersion(), "ALTER TABLE t MODIFY id BIGINT, RENAME INDEX by_n TO renamed")
	assert.False(t, getColumn(version, "id").IsNullable)
	assert.Equal(t, "renamed", version.Table.UniqueKeys[1].Name)
	assert.Len(t, mustApply(t, version, "ALTER TABLE t MODIFY n INT").Table.UniqueKeys, 1)
	assert.Len(t, mustApply(t, version, "ALTER TABLE t DROP CONSTRAINT renamed").Table.UniqueKeys, 1)
}

func TestOnlyInputsOfAGeneratedColumnAffectIt(t *testing.T) {
	version := newVersion()
	version.Table.Columns[version.Table.FindColumn("price")].IsGenerated = true
	const modifyUnmapped = "ALTER TABLE t MODIFY unmapped TINYINT"
	for _, inputs := range [][]string{nil, {"unmapped"}} {
		version.Table.GeneratedColumnInputs = inputs
		_, keepsValues := applyStatement(version, modifyUnmapped, laxMode)
		assert.False(t, keepsValues, inputs)
	}
	version.Table.GeneratedColumnInputs = []string{"n"}
	mustApply(t, version, modifyUnmapped, "ALTER TABLE t MODIFY n INT UNSIGNED NOT NULL")
	_, keepsValues := applyStatement(version, "ALTER TABLE t MODIFY n INT NOT NULL", laxMode)
	assert.False(t, keepsValues)
}

func TestDroppedForeignKeyReleasesItsAncestorsAndColumns(t *testing.T) {
	version := mustApply(t, newVersion(), "ALTER TABLE parent DROP FOREIGN KEY parent_ibfk_1")
	assert.True(t, version.ContainsTable(parentName))
	assert.False(t, version.ContainsTable(grandparentName))

	version = mustApply(t, newVersion(), "ALTER TABLE t DROP parent_id, DROP CONSTRAINT T_ibfk_1")
	assert.Empty(t, version.Table.ForeignKeys)
	assert.Empty(t, version.Ancestors)
}

func TestForeignKeyWithUnknownNameIsKept(t *testing.T) {
	renamed := newVersion().RenameAs(ddl.Name{Database: "d", Table: "u"})
	assert.True(t, renamed.NeedsConfirmation())
	assert.Len(t, mustApply(t, renamed, "ALTER TABLE u DROP FOREIGN KEY t_ibfk_1").Ancestors, 2)
}

func TestOnlyCascadingForeignKeysAddParents(t *testing.T) {
	version := mustApply(t, newVersion(),
		"ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES restricted (id)",
		"ALTER TABLE parent ADD FOREIGN KEY (id) REFERENCES e.cascading (id) ON UPDATE CASCADE",
		"ALTER TABLE t COMMENT 'later'")
	assert.Equal(t, []ddl.Name{{Database: "e", Table: "cascading"}}, version.NewParents)
}

func TestConfirmation(t *testing.T) {
	derived := mustApply(t, newVersion(), "ALTER TABLE t MODIFY n INT NOT NULL", "ALTER TABLE t DROP FOREIGN KEY t_ibfk_1")
	current := newVersion()
	column := &current.Table.Columns[current.Table.FindColumn("n")]
	column.Type = "int"
	column.Definition = "int(11)"
	assert.False(t, derived.IsConfirmedBy(&current), "the foreign key is unexpected")

	derived = mustApply(t, derived, "ALTER TABLE t ADD FOREIGN KEY (parent_id) REFERENCES parent (id) ON DELETE CASCADE")
	assert.True(t, derived.IsConfirmedBy(&current))

	column.Definition = "int(10) unsigned"
	assert.False(t, derived.IsConfirmedBy(&current), "the type differs")
}

func TestHiddenColumnCountIsUnknownAfterAlterOnMariaDB(t *testing.T) {
	const longType, longLongType = 3, 8
	version := newVersion()
	columns := make([]value.ColumnMetadata, len(version.Table.Columns))
	withHash := append(slices.Clone(columns), value.ColumnMetadata{Type: longLongType})
	assert.False(t, version.Table.MatchesColumnCount(withHash))

	version, _ = applyStatement(version, "CREATE UNIQUE INDEX by_body ON t (body)", ddl.Mode{IsMariaDB: true})
	assert.True(t, version.Table.MatchesColumnCount(columns))
	assert.True(t, version.Table.MatchesColumnCount(withHash))
	assert.False(t, version.Table.MatchesColumnCount(columns[1:]))
	assert.False(t, version.Table.MatchesColumnCount(append(columns, value.ColumnMetadata{Type: longType})))
}

// FuzzApplyAlter checks that an accepted ALTER leaves every mapped column with its collation and
// its old labels, and does not modify the old version.
func FuzzApplyAlter(f *testing.F) {
	for clauses := range expectedDefinitions {
		f.Add(clauses, false, false)
	}
	for _, clauses := range valueChangingClauses {
		f.Add(clauses, true, true)
	}
	f.Fuzz(func(t *testing.T, clauses string, isStrict, isMariaDB bool) {
		mode := laxMode
		mode.IsStrict = isStrict
		mode.IsMariaDB = isMariaDB
		original := newVersion()
		altered, keepsValues := applyStatement(original, "ALTER TABLE t "+clauses, mode)
		require.Equal(t, newVersion(), original)
		if !keepsValues {
			return
		}
		for _, name := range mappedColumns {
			oldColumn := getColumn(original, name)
			newColumn := getColumn(altered, name)
			require.NotEmpty(t, newColumn.Type)
			require.Equal(t, oldColumn.Collation, newColumn.Collation)
			require.Equal(t, oldColumn.Labels, newColumn.Labels[:len(oldColumn.Labels)])
		}
	})
}
