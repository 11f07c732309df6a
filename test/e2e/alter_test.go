package e2e

import (
	"testing"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	mappingWithC = "\nmappings: [{database: @db, table: t, space: t, columns: [id, a, b, c]}]"
	selectWithC  = "SELECT id, a, b, c FROM t"
	addCascade   = "ALTER TABLE t ADD CONSTRAINT to_parent FOREIGN KEY (extra) REFERENCES parent (id) ON DELETE CASCADE"
)

// createAncestors makes the rows 1 to 20 of t children of parent, with no foreign key yet.
var createAncestors = listStrings(
	"CREATE TABLE grandparent (id INT PRIMARY KEY)", "INSERT INTO grandparent VALUES (1), (2)",
	"CREATE TABLE parent (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES grandparent (id) ON DELETE CASCADE)",
	"INSERT INTO parent VALUES (1, 1), (2, 2)", "UPDATE t SET extra = 1 + id % 2 WHERE id <= 20")

// In the stopped mode of each scenario, the daemon reads every ALTER after the last one has run.
func TestAltersInTheBacklogCauseNoScan(t *testing.T) {
	scenarios := []scenario{
		{name: "a VARCHAR is widened across the length prefix", runsOnEverySource: true, action: listStrings(
			"ALTER TABLE t MODIFY b VARCHAR(60)", "UPDATE t SET b = REPEAT('é', 60) WHERE id = 1",
			"ALTER TABLE t MODIFY b VARCHAR(400)", "UPDATE t SET b = REPEAT('é', 400) WHERE id = 2",
			"ALTER TABLE t MODIFY b TEXT", "UPDATE t SET b = REPEAT('x', 500) WHERE id = 3",
			"ALTER TABLE t MODIFY b MEDIUMTEXT", "UPDATE t SET b = REPEAT('x', 70000) WHERE id = 4")},
		{name: "ENUM labels are appended", runsOnEverySource: true, config: mappingWithC, query: selectWithC,
			setup: listStrings("ALTER TABLE t ADD c ENUM('new', 'it''s') NOT NULL"), action: listStrings(
				"ALTER TABLE t MODIFY c ENUM('new', 'it''s', 'été ') NOT NULL", "UPDATE t SET c = 3 WHERE id = 1",
				"ALTER TABLE t MODIFY c ENUM('new', 'it''s', 'été', "+joinRange("'label #'", 4, 300)+") NOT NULL", "UPDATE t SET c = 299 WHERE id = 2")},
		{name: "SET labels are appended", config: mappingWithC, query: selectWithC,
			setup: listStrings("ALTER TABLE t ADD c SET('s1', 's2') DEFAULT 's2'"), action: listStrings(
				"ALTER TABLE t MODIFY c SET("+joinRange("'s#'", 1, 20)+")", "UPDATE t SET c = 's1,s20' WHERE id = 1")},
		{name: "a comment and a default change", action: listStrings(
			"ALTER TABLE t MODIFY a INT DEFAULT 5 COMMENT 'count'", "ALTER TABLE t ALTER b SET DEFAULT 'none'", "INSERT INTO t (id) VALUES (500)",
			"ALTER TABLE t CHANGE b b VARCHAR(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT NULL COMMENT 'text'")},
		{name: "the key becomes a BIGINT", runsOnEverySource: true,
			setup: listStrings("ALTER TABLE t MODIFY id INT AUTO_INCREMENT", "UPDATE t SET id = 0 WHERE id = 1"), action: listStrings(
				"ALTER TABLE t MODIFY id BIGINT NOT NULL AUTO_INCREMENT, MODIFY a BIGINT", "INSERT INTO t (id, a) VALUES (1 << 40, -9000000000)")},
		{name: "an unsigned column becomes signed", setup: listStrings("ALTER TABLE t MODIFY a INT UNSIGNED"), action: listStrings(
			"ALTER TABLE t MODIFY a BIGINT", "UPDATE t SET a = 1 << 40 WHERE id = 1")},
		{name: "a column becomes nullable", setup: listStrings("ALTER TABLE t MODIFY a INT NOT NULL"), action: listStrings(
			"ALTER TABLE t MODIFY a INT", "UPDATE t SET a = NULL WHERE id = 1")},
		{name: "mapped columns move", config: "\nmappings: [{database: @db, table: t, space: t, columns: [id, a, extra]}]", query: "SELECT id, a, extra FROM t",
			action: listStrings("ALTER TABLE t MODIFY extra INT AFTER id", "UPDATE t SET extra = 7 WHERE id = 1",
				"ALTER TABLE t MODIFY a INT FIRST", "UPDATE t SET extra = 8 WHERE id = 2")},
		{name: "the default character set changes", setup: listStrings("ALTER TABLE t MODIFY b VARCHAR(40) CHARACTER SET latin1"), action: listStrings(
			"ALTER TABLE t CHARACTER SET latin1", "ALTER TABLE t MODIFY b VARCHAR(50)", "UPDATE t SET b = 'é' WHERE id = 1", "ALTER TABLE t CHARACTER SET utf8mb4")},
		{name: "a table with a generated column", config: mappingWithC, query: selectWithC, setup: listStrings("ALTER TABLE t ADD c INT AS (a + 1) STORED"),
			action: listStrings("ALTER TABLE t MODIFY extra BIGINT, MODIFY b VARCHAR(99)", "UPDATE t SET a = 1 WHERE id = 1")},
		{name: "constraints", sourceNames: append([]string{"mariadb"}, mysql8Sources...), setup: createAncestors, action: listStrings(
			"ALTER TABLE t ADD CONSTRAINT positive CHECK (id > 0), ADD CONSTRAINT by_b UNIQUE (b)", "UPDATE t SET a = 1 WHERE id = 1",
			"ALTER TABLE t ADD CONSTRAINT to_parent FOREIGN KEY (extra) REFERENCES parent (id)", "UPDATE parent SET up = 1",
			"ALTER TABLE t DROP CONSTRAINT positive", "ALTER TABLE t DROP CONSTRAINT by_b", "ALTER TABLE t DROP CONSTRAINT to_parent")},
		{name: "long unique indexes", sourceNames: mariaDBSources, setup: listStrings("ALTER TABLE t ADD big TEXT, ADD UNIQUE by_b (b)"), action: listStrings(
			"ALTER TABLE t ADD UNIQUE by_big (big)", "UPDATE t SET a = 1, big = 'x' WHERE id = 1",
			"ALTER TABLE t MODIFY b VARCHAR(2000)", "UPDATE t SET a = 2 WHERE id = 2", "DROP INDEX by_big ON t", "UPDATE t SET a = 3 WHERE id = 3")},
		{name: "a cascading foreign key is added", runsOnEverySource: true, setup: createAncestors, action: listStrings(
			addCascade, "INSERT INTO parent VALUES (3, 1)", "ALTER TABLE parent ADD note TEXT", "UPDATE t SET extra = 3 WHERE id = 30")},
		{name: "a cascading foreign key is added and dropped", setup: createAncestors, action: listStrings(
			addCascade, "UPDATE t SET a = 1 WHERE id = 1", "ALTER TABLE t DROP FOREIGN KEY to_parent")},
		{name: "a cascading foreign key is dropped with its column and its parent", runsOnEverySource: true,
			setup: append(createAncestors, addCascade), action: listStrings(
				"ALTER TABLE t DROP FOREIGN KEY to_parent", "DELETE FROM grandparent", "ALTER TABLE t DROP extra", "DROP TABLE parent")},
	}
	for i := range scenarios {
		scenarios[i].expectsNoScan = true
	}
	runScenarios(t, scenarios)
}

func TestAltersThatChangeValuesCauseAResync(t *testing.T) {
	runScenarios(t, []scenario{
		{name: "a MODIFY takes the table's default character set", runsOnEverySource: true,
			setup:  listStrings("UPDATE t SET b = '表' WHERE id < 9", "ALTER TABLE t CHARACTER SET latin1"),
			action: listStrings("SET sql_mode = ''", "ALTER TABLE t MODIFY b VARCHAR(160)", "ALTER TABLE t CHARACTER SET utf8mb4")},
		{name: "NULL is replaced", setup: listStrings("UPDATE t SET a = NULL WHERE id < 9"),
			action: listStrings("SET sql_mode = ''", "ALTER TABLE t MODIFY a INT NOT NULL")},
		{name: "AUTO_INCREMENT renumbers zero", setup: listStrings("UPDATE t SET id = 0 WHERE id = 1"),
			action: listStrings("ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT")},
		{name: "a label is removed", config: mappingWithC, query: selectWithC, setup: listStrings("ALTER TABLE t ADD c ENUM('x', 'y') DEFAULT 'y'"),
			action: listStrings("SET sql_mode = ''", "ALTER TABLE t MODIFY c ENUM('x', 'z', 'w')")},
		{name: "an input of a generated column is truncated", config: mappingWithC, query: selectWithC,
			setup:  listStrings("UPDATE t SET extra = 1000", "ALTER TABLE t ADD c INT AS (extra + 1) STORED"),
			action: listStrings("SET sql_mode = ''", "ALTER TABLE t MODIFY extra TINYINT")},
		{name: "a table copy recomputes a stored column", runsOnEverySource: true, config: mappingWithC, query: selectWithC,
			setup: listStrings("SET time_zone = '+00:00'", "ALTER TABLE t ADD created TIMESTAMP NULL DEFAULT '2031-01-01 20:00:00'",
				"ALTER TABLE t ADD c DATE AS (DATE(created)) STORED"),
			action: listStrings("SET time_zone = '+10:00'", "ALTER TABLE t ADD x INT, ALGORITHM = COPY")},
		{name: "a new parent is deleted", setup: createAncestors, runsWithKill: true,
			action: listStrings(addCascade, "DELETE FROM parent WHERE id = 1")},
		{name: "a new grandparent is deleted", runsOnEverySource: true, setup: createAncestors,
			action: listStrings(addCascade, "DELETE FROM grandparent WHERE id = 1")},
		{name: "a new grandparent is deleted before the foreign key is dropped", setup: createAncestors,
			action: listStrings(addCascade, "DELETE FROM grandparent WHERE id = 1", "ALTER TABLE t DROP FOREIGN KEY to_parent")},
		{name: "a new grandparent is deleted before it is detached", setup: createAncestors,
			action: listStrings(addCascade, "DELETE FROM grandparent WHERE id = 1", "ALTER TABLE parent DROP FOREIGN KEY parent_ibfk_1")},
	})
}

func TestAddedForeignKeyCascadesAfterDiscovery(t *testing.T) {
	forEachSource(t, bothProductSources, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.createTable("t", 200)
		f.execSQL(createAncestors...)
		f.startAndSync(mappingT)
		f.execSQL(addCascade)
		f.waitForSync()
		f.assertScanCount("t", 1)

		f.execSQL("DELETE FROM grandparent WHERE id = 1")
		f.requireEqual("t", selectT)
		f.restartDaemon()
		f.execSQL("DELETE FROM parent WHERE id = 2")
		f.requireEqual("t", selectT)
	})
}
