package torture

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// randomSource generates values for one session. Sessions use disjoint keys, so that an open
// transaction in one rarely blocks another.
type randomSource struct {
	*rand.Rand
	sessionIndex int
}

func (random randomSource) isOneIn(n int) bool { return random.IntN(n) == 0 }

// pickSessionKey returns one of the session's first n keys.
func (random randomSource) pickSessionKey(n int) int {
	return 1 + random.sessionIndex + sessionCount*random.IntN(n)
}

func pickRandom[T any](random randomSource, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

// column generates SQL expressions for a column's value.
type column struct {
	name          string
	generateValue func(randomSource) string
}

// table is a source table that takes random writes.
type table struct {
	name, definition string
	key, columns     []column
}

// keysPerSession keeps the tables small, so writes repeatedly hit the same rows.
const keysPerSession = 16

func newIDColumn(name string, base int) column {
	return column{name, func(random randomSource) string { return strconv.Itoa(base + random.pickSessionKey(keysPerSession)) }}
}

func newNumberColumn(name string) column {
	return column{name, func(random randomSource) string {
		return pickRandom(random, "NULL", "-1", strconv.Itoa(random.IntN(100)), strconv.Itoa(20+random.IntN(50)))
	}}
}

func newChoiceColumn(name string, values ...string) column {
	return column{name, func(random randomSource) string { return pickRandom(random, values...) }}
}

func newTextColumn(name string) column {
	return column{name, func(random randomSource) string {
		return pickRandom(random, "NULL", "''", fmt.Sprintf("'café %d'", random.IntN(1000)), fmt.Sprintf("REPEAT('%d€', 8)", random.IntN(100)))
	}}
}

const textKeyDefinition = "grp INT NOT NULL, name VARCHAR(8) COLLATE utf8mb4_general_ci NOT NULL, PRIMARY KEY (grp, name)"

var (
	// The source's collation treats several of these names as equal, and sorts them differently from Tarantool.
	textKey = []column{
		{"grp", func(random randomSource) string { return strconv.Itoa(random.pickSessionKey(3)) }},
		newChoiceColumn("name", "'a'", "'A'", "'a '", "'B'", "'b'", "'é'", "'E'", "'z'", "'_'", "''"),
	}
	users = table{"app.users", `(id INT PRIMARY KEY, login VARCHAR(20) NOT NULL, city VARCHAR(20), age INT, karma INT,
		settings JSON, bio TEXT, UNIQUE KEY (login))`, []column{newIDColumn("id", 0)}, []column{
		{"login", func(random randomSource) string {
			return fmt.Sprintf("'%s%d'", pickRandom(random, "u", "U"), random.pickSessionKey(100))
		}},
		newChoiceColumn("city", "NULL", "'Oslo'", "'oslo '", "'evora'", "'Évora'", "'Lima'"), newNumberColumn("age"), newNumberColumn("karma"), newTextColumn("bio"),
		{"settings", func(random randomSource) string {
			return pickRandom(random, "NULL", `'{"a": 1}'`, fmt.Sprintf(`'{"lang": "en", "a": {"b": [1, %d, 3]}, "pad": "%060d"}'`, random.IntN(100), 0),
				fmt.Sprintf(`'{"lang": "pt", "a": {"b": [%d]}, "pad": "%060d"}'`, random.IntN(100), 0))
		}},
	}}
	profiles = table{"app.profiles", "(user_id INT PRIMARY KEY, headline VARCHAR(40), score DECIMAL(8,2), visible TINYINT, about TEXT)",
		[]column{newIDColumn("user_id", 0)},
		[]column{newTextColumn("headline"), newChoiceColumn("score", "NULL", "0", "-3.25", "99.5"), newChoiceColumn("visible", "1", "1", "1", "0", "NULL"), newTextColumn("about")}}
	presence = table{"app.presence", `(user_id INT PRIMARY KEY, seen DATETIME(2), mood ENUM('calm','busy','away'))
		PARTITION BY HASH (user_id) PARTITIONS 2`, []column{newIDColumn("user_id", 0)}, []column{
		{"seen", func(random randomSource) string { return fmt.Sprintf("'2031-04-05 06:07:%02d.5'", random.IntN(60)) }},
		newChoiceColumn("mood", "NULL", "'calm'", "'busy'", "'away'"),
	}}
	tags      = table{"app.tags", "(" + textKeyDefinition + ", weight INT)", textKey, []column{newNumberColumn("weight")}}
	tagColors = table{"app.tag_colors", "(" + textKeyDefinition + ", color VARCHAR(40))", textKey, []column{newTextColumn("color")}}
	customers = table{"app.customers", "(id INT PRIMARY KEY, name VARCHAR(40))", []column{newIDColumn("id", 0)}, []column{newTextColumn("name")}}
	orders    = table{"app.orders", `(id INT PRIMARY KEY, customer_id INT, total INT,
		FOREIGN KEY (customer_id) REFERENCES app.customers (id) ON DELETE CASCADE ON UPDATE CASCADE)`,
		[]column{newIDColumn("id", 0)}, []column{newIDColumn("customer_id", 0), newNumberColumn("total")}}
	wallets = table{"app.wallets", `(customer_id INT PRIMARY KEY, balance INT,
		FOREIGN KEY (customer_id) REFERENCES app.customers (id) ON DELETE CASCADE ON UPDATE CASCADE)`,
		[]column{newIDColumn("customer_id", 0)}, []column{newNumberColumn("balance")}}
	counters = table{"app.counters", "(id INT PRIMARY KEY, hits INT) ENGINE=MyISAM", []column{newIDColumn("id", 0)}, []column{newNumberColumn("hits")}}
	notes    = table{"app.notes", "(id INT PRIMARY KEY, revision INT, body MEDIUMTEXT)", []column{newIDColumn("id", 0)}, []column{newNumberColumn("revision"), newTextColumn("body")}}
)

func newClicksTable(name string) table {
	return table{"app." + name, "(id INT PRIMARY KEY, url VARCHAR(40))", []column{newIDColumn("id", 0)}, []column{newTextColumn("url")}}
}

// newAccountsTable gives each shard a disjoint key range.
func newAccountsTable(shard string) table {
	n, _ := strconv.Atoi(strings.TrimPrefix(shard, "shard_"))
	return table{shard + ".accounts", "(id INT PRIMARY KEY, owner VARCHAR(40), balance INT)",
		[]column{newIDColumn("id", 100*n)}, []column{newTextColumn("owner"), newNumberColumn("balance")}}
}

func (t table) buildCreate() string { return "CREATE TABLE " + t.name + " " + t.definition }

func (t table) formatColumnList() string {
	return joinColumns(slices.Concat(t.key, t.columns), ", ", func(c column) string { return c.name })
}

func (t table) generateRow(random randomSource) string {
	return "(" + joinColumns(slices.Concat(t.key, t.columns), ", ", func(c column) string { return c.generateValue(random) }) + ")"
}

// generateInsert returns an INSERT of count rows, with keys of every session.
func (t table) generateInsert(random randomSource, count int) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = t.generateRow(randomSource{random.Rand, i % sessionCount})
	}
	return fmt.Sprintf("INSERT IGNORE INTO %s (%s) VALUES %s", t.name, t.formatColumnList(), strings.Join(rows, ", "))
}

// generateWrite returns a statement that modifies only the session's keys.
func (t table) generateWrite(random randomSource) string {
	generateAssignment := func(c column) string { return c.name + " = " + c.generateValue(random) }
	where := joinColumns(t.key, " AND ", generateAssignment)
	change := generateAssignment(pickRandom(random, t.columns...))
	switch random.IntN(10) {
	case 0, 1:
		return fmt.Sprintf("INSERT INTO %s (%s) VALUES %s ON DUPLICATE KEY UPDATE %s", t.name, t.formatColumnList(), t.generateRow(random), change)
	case 2, 3:
		return fmt.Sprintf("REPLACE INTO %s (%s) VALUES %s", t.name, t.formatColumnList(), t.generateRow(random))
	case 4:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", t.name, where)
	case 5, 6:
		return fmt.Sprintf("UPDATE %s SET %s WHERE %s", t.name, generateAssignment(pickRandom(random, t.key...)), where)
	case 7:
		if t.name == users.name {
			change = "settings = " + pickRandom(random, "JSON_REPLACE(settings, '$.lang', 'de', '$.a.b[1]', 7)",
				"JSON_SET(settings, '$.lang', 'fi')", "JSON_REMOVE(settings, '$.a.b[0]')")
		}
	}
	return fmt.Sprintf("UPDATE %s SET %s WHERE %s", t.name, change, where)
}

func joinColumns(columns []column, separator string, format func(column) string) string {
	texts := make([]string, len(columns))
	for i, c := range columns {
		texts[i] = format(c)
	}
	return strings.Join(texts, separator)
}

const (
	maxInsertRows   = 60
	databaseOptions = " CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci"
)

func (r *runner) createTables() {
	session := r.prepareDefaultSession()
	for _, database := range []string{"app", "shard_1", "shard_2"} {
		r.execStatement(session, "CREATE DATABASE "+database+databaseOptions)
	}
	r.execStatement(session, "CREATE FUNCTION app.negate_number(number INT) RETURNS INT DETERMINISTIC RETURN -number")
	r.lastSerial = 2
	for _, t := range r.setup.listInitialTables() {
		r.execStatement(session, t.buildCreate())
		r.execStatement(session, t.generateInsert(r.random, pickRandom(r.random, maxInsertRows/2, maxInsertRows)))
	}
	for _, f := range r.setup.Features {
		for _, statement := range f.setupStatements {
			r.execStatement(session, statement)
		}
	}
	r.refreshMatchedTables()
	r.recordSourceState(record{cause: "the first rows"}, r.spaces)
}

// listInitialTables returns the tables that exist at the start, each parent before its children.
func (s setup) listInitialTables() []table {
	return append([]table{
		users, profiles, presence, tags, tagColors, customers, orders, wallets, counters, notes,
		newClicksTable("clicks"), newAccountsTable("shard_1"), newAccountsTable("shard_2"),
	}, s.Features.listTables()...)
}

// pickInnoDBTable returns a transactional table.
func (r *runner) pickInnoDBTable() table {
	featureTables := r.setup.Features.listTables()
	if len(featureTables) > 0 && r.random.IntN(5) < 2 {
		return pickRandom(r.random, featureTables...)
	}
	return pickRandom(r.random, users, users, users, profiles, presence, tags, tagColors, customers, orders, wallets, notes,
		newClicksTable(pickRandom(r.random, r.matchedTables.clicks...)), newAccountsTable(pickRandom(r.random, r.matchedTables.shards...)))
}

func (r *runner) refreshMatchedTables() {
	r.matchedTables = matchedTables{
		clicks: r.querySortedColumn("SHOW TABLES FROM app LIKE 'clicks%'"),
		shards: r.querySortedColumn(`SELECT table_schema FROM information_schema.tables WHERE table_schema LIKE 'shard%' AND table_name = 'accounts'`),
	}
}

func (r *runner) querySortedColumn(query string) (names []string) {
	for _, row := range r.source.MustQuery(r.t, query) {
		names = append(names, row[0].String)
	}
	slices.Sort(names)
	return names
}
