package torture

import (
	"fmt"
	"regexp"
	"strings"
)

// maxMatchedTables limits the tables of a wildcard mapping, and therefore the cost of the oracle.
const maxMatchedTables = 3

func listSchemaChangeSteps() []step {
	return []step{
		{"add or drop an unmapped column", 5, (*runner).toggleColumn},
		{"add or drop an index", 1, (*runner).toggleIndex},
		{"move a column or rebuild a table", 3, (*runner).reorderOrRebuild},
		{"change the values of a mapped column", 5, (*runner).alterMappedColumn},
		{"truncate", 2, (*runner).truncateTable},
		{"swap a table for a changed copy", 3, (*runner).swapTable},
		{"drop and restore a table", 1, (*runner).dropTable},
		{"drop and restore a mapped column", 1, (*runner).dropColumn},
		{"rotate the log tables", 3, (*runner).rotateClicks},
		{"add or remove a shard", 3, (*runner).changeShards},
	}
}

// memberRenamePattern matches a RENAME that adds a table to a wildcard mapping. An online schema
// change, which replaces a table, does not match.
var memberRenamePattern = regexp.MustCompile(`^RENAME TABLE (app\.clicks TO|\w+\.incoming TO)`)

// execDDL executes statements that may change which tables the wildcard mappings match.
func (r *runner) execDDL(statements ...string) {
	session := r.prepareSession(&r.sessions[0], binlogSettings{rowImage: "FULL", isCompressed: r.random.isOneIn(4)})
	for _, statement := range statements {
		r.execStatement(session, statement)
		if strings.Contains(statement, "clicks") || strings.Contains(statement, "shard_") {
			r.refreshMatchedTables()
		}
		affectedSpaces := r.listAffectedSpaces(statement)
		r.recordSourceState(record{cause: statement, addsMember: memberRenamePattern.MatchString(statement)}, affectedSpaces)
	}
}

// pickTableWithoutForeignKey returns a table that is neither parent nor child of a foreign key.
func (r *runner) pickTableWithoutForeignKey() table {
	commonTables := []table{users, profiles, presence, tags, tagColors, counters, notes}
	return pickRandom(r.random, append(commonTables, r.setup.Features.listReplaceableTables()...)...)
}

func (r *runner) toggleColumn() {
	t := pickRandom(r.random, r.pickInnoDBTable(), users, counters)
	name := pickRandom(r.random, "extra", "unmapped")
	change := "ADD COLUMN " + name + pickRandom(r.random, " INT DEFAULT 5", " VARCHAR(300) DEFAULT 'x'", " BLOB") +
		pickRandom(r.random, "", " FIRST", " AFTER "+t.key[0].name)
	if len(r.querySortedColumn(fmt.Sprintf("SHOW COLUMNS FROM %s LIKE '%s'", t.name, name))) > 0 {
		change = "DROP COLUMN `" + name + "`"
	}
	r.execDDL("ALTER /* by a tool */ TABLE "+t.name+" "+change, t.generateWrite(r.random))
}

func (r *runner) toggleIndex() {
	statement := "CREATE INDEX by_city ON app.users (city)"
	if len(r.querySortedColumn("SHOW INDEX FROM app.users WHERE Key_name = 'by_city'")) > 0 {
		statement = "DROP INDEX by_city ON app.users"
	}
	r.execDDL(statement)
}

func (r *runner) reorderOrRebuild() {
	r.execDDL(pickRandom(r.random,
		"ALTER TABLE app.users MODIFY karma INT AFTER id",
		"ALTER TABLE app.users MODIFY age INT FIRST",
		"alter table `app`.`users` modify age bigint after karma",
		"ALTER TABLE app.notes MODIFY revision INT AFTER body",
		"ALTER TABLE app.orders ENGINE=InnoDB",
		"OPTIMIZE TABLE app.tags",
	), users.generateWrite(r.random))
}

func (r *runner) alterMappedColumn() {
	statements := []string{
		fmt.Sprintf("ALTER TABLE app.users DROP karma, ADD karma INT DEFAULT %d", r.random.IntN(100)),
		"ALTER TABLE app.users CHANGE age karma INT, CHANGE karma age INT",
		fmt.Sprintf("ALTER TABLE app.users MODIFY city VARCHAR(20) COLLATE %s", pickRandom(r.random, "utf8mb4_bin", "utf8mb4_general_ci")),
		fmt.Sprintf("ALTER TABLE app.profiles MODIFY score DECIMAL(9,%d)", 2+r.random.IntN(3)),
		"ALTER TABLE app.profiles MODIFY headline VARCHAR(40) CHARACTER SET " + pickRandom(r.random, "latin1", "utf8mb4"),
		"ALTER TABLE app.presence MODIFY mood " + pickRandom(r.random, "ENUM('away','calm','busy')", "ENUM('busy','new','away','calm')"),
		fmt.Sprintf("ALTER TABLE app.presence MODIFY seen DATETIME(%d)", 1+r.random.IntN(6)),
		"ALTER TABLE app.presence TRUNCATE PARTITION p1",
	}
	r.execDDL(pickRandom(r.random, append(statements, r.setup.Features.listColumnAlterations()...)...))
}

func (r *runner) truncateTable() {
	t := pickRandom(r.random, r.pickTableWithoutForeignKey(), orders, newClicksTable("clicks"), newAccountsTable(r.matchedTables.shards[0]))
	r.execDDL("TRUNCATE TABLE " + t.name)
	r.sleepRandomly(50)
	r.execDDL(t.generateInsert(r.random, maxInsertRows))
}

// swapTable executes the statements of an online schema change, except that the copy has different
// rows.
func (r *runner) swapTable() {
	t := pickRandom(r.random, r.pickTableWithoutForeignKey(), newAccountsTable(r.matchedTables.shards[0]))
	shadow := strings.Replace(t.name, ".", "._", 1)
	r.execDDL(
		fmt.Sprintf("CREATE TABLE %s_new LIKE %s", shadow, t.name),
		fmt.Sprintf("INSERT INTO %s_new SELECT * FROM %s WHERE CRC32(%s) %% 5 <> %d", shadow, t.name, t.key[0].name, r.random.IntN(6)),
		t.generateWrite(r.random),
		fmt.Sprintf("RENAME TABLE %[1]s TO %[2]s_old, %[2]s_new TO %[1]s", t.name, shadow),
		t.generateWrite(r.random),
		fmt.Sprintf("DROP TABLE %s_old", shadow),
	)
}

func (r *runner) dropTable() {
	t := r.pickTableWithoutForeignKey()
	r.execDDL("DROP TABLE " + t.name)
	r.sleepRandomly(100)
	r.execDDL(t.buildCreate(), t.generateInsert(r.random, maxInsertRows))
}

func (r *runner) dropColumn() {
	r.execDDL("ALTER TABLE app.tags DROP weight", "DELETE FROM app.tags WHERE name = 'z'")
	r.sleepRandomly(100)
	r.execDDL("ALTER TABLE app.tags ADD weight INT DEFAULT 3 FIRST")
}

func (r *runner) rotateClicks() {
	if old := r.matchedTables.clicks; len(old) >= maxMatchedTables {
		r.execDDL(pickRandom(r.random, "DROP TABLE app."+old[1], fmt.Sprintf("RENAME TABLE app.%[1]s TO app.archived_%[1]s", old[1])))
	}
	next := pickRandom(r.random, "incoming", "clicks_new") // The wildcard matches only the second name.
	r.execDDL("CREATE TABLE app." + next + " LIKE app.clicks")
	if r.random.isOneIn(2) {
		r.execDDL(newClicksTable(next).generateInsert(r.random, 10))
	}
	r.execDDL(fmt.Sprintf("RENAME TABLE app.clicks TO app.clicks_%d, app.%s TO app.clicks", r.allocateSerial(), next), newClicksTable("clicks").generateInsert(r.random, 10))
}

func (r *runner) changeShards() {
	shards := r.matchedTables.shards
	old := pickRandom(r.random, shards...)
	added := fmt.Sprintf("shard_%d", r.allocateSerial())
	if len(shards) >= maxMatchedTables {
		r.execDDL(pickRandom(r.random, "DROP DATABASE "+old, "DROP TABLE "+old+".accounts"))
		return
	}
	t := newAccountsTable(added)
	r.execDDL("CREATE DATABASE " + added + databaseOptions)
	if r.random.isOneIn(2) {
		r.execDDL(t.buildCreate(), t.generateInsert(r.random, 20))
		return
	}
	t.name = added + ".incoming"
	r.execDDL(t.buildCreate(), t.generateInsert(r.random, 20), fmt.Sprintf("RENAME TABLE %s TO %s.accounts", t.name, added))
}
