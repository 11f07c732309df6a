package main

import (
	"fmt"
	"slices"
	"strings"
)

// cardQuery is the profile card: a lookup chain, a count, a newest row and an array with a lookup and a time window.
const cardQuery = `SELECT u.id, u.login, LOWER(e.email) AS email, c.name AS city, COALESCE(k.name, '?') AS country,
	(SELECT COUNT(*) FROM bench.photos p WHERE p.user_id = u.id AND p.approved) AS photo_count,
	(SELECT p.url FROM bench.photos p WHERE p.user_id = u.id ORDER BY p.created_at DESC, p.id DESC LIMIT 1) AS photo,
	(SELECT JSON_ARRAYAGG(JSON_OBJECT('plan', n.name, 'ends_on', s.ends_on))
		FROM bench.subscriptions s LEFT JOIN bench.plans n ON n.id = s.plan_id WHERE s.user_id = u.id AND s.ends_on > NOW()) AS subscriptions
	FROM bench.users u JOIN bench.emails e ON e.user_id = u.id
	LEFT JOIN bench.cities c ON c.id = u.city_id LEFT JOIN bench.countries k ON k.code = c.country_code
	WHERE u.deleted_at IS NULL`

// totalsQuery has a lookup, and a child table that is counted and summed.
const totalsQuery = `SELECT a.id, a.login, a.score, c.name AS city,
	(SELECT COUNT(*) FROM bench.orders o WHERE o.account_id = a.id) AS order_count,
	(SELECT SUM(o.amount) FROM bench.orders o WHERE o.account_id = a.id) AS amount
	FROM bench.accounts a LEFT JOIN bench.cities c ON c.id = a.city_id`

var lookupTables = []string{
	"CREATE TABLE bench.countries (code CHAR(2) PRIMARY KEY, name VARCHAR(40) NOT NULL)",
	"INSERT INTO bench.countries VALUES ('PT', 'Portugal'), ('CH', 'Switzerland'), ('AR', 'Argentina')",
	"CREATE TABLE bench.cities (id INT PRIMARY KEY, name VARCHAR(60) NOT NULL, country_code CHAR(2))",
	"INSERT INTO bench.cities SELECT n, CONCAT('City ', n), ELT(1 + n % 4, 'PT', 'CH', 'AR') FROM tools.numbers WHERE n <= 1000",
	"CREATE TABLE bench.plans (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL)",
	"INSERT INTO bench.plans VALUES (1, 'basic'), (2, 'plus'), (3, 'premium')",
}

func listQueryWorkloads() []workload {
	const renamedCount = 150_000
	const parentCount = 150_000
	scatteredParent := fmt.Sprintf("1 + CRC32(#) %% %d", parentCount)
	root := newAccountsWithCity("1 + # % 1000")
	orders := newOrders(scatteredParent)
	plainColumns := "SELECT id, login, city, status, score, seen_at"
	computedColumns := ", LOWER(email) AS email, CONCAT(first_name, ' ', last_name) AS name, score * 2 + visits AS points, " +
		"DATE(seen_at) AS seen_on, CRC32(login) AS hash FROM bench.accounts"
	updates := &backlog{step: accounts.buildScatteredUpdate(1), stepCount: 300_000, unitsPerStep: 1, unit: "txn"}
	computedUpdates := new(*updates)
	computedUpdates.goals = []goal{{0.8, "query-plain backlog"}}
	return []workload{{
		name: "query-totals", description: "one-row updates of a root with one lookup, and of a child that is counted and summed",
		data: newQueryDataset(totalsQuery, root, orders), rowCount: parentCount, measuresReader: true,
		backlog: &backlog{
			step: root.buildUpdate(buildScatteredRowNumber(1)) + "; " + orders.buildUpdate(buildScatteredRowNumber(2)), stepCount: 100_000,
			unitsPerStep: 2, unit: "txn", measuresReplica: true, goals: []goal{{10, replica}},
		},
	}, {
		name: "query-rename", description: "the lookup row of every tuple is renamed",
		data: newQueryDataset(totalsQuery, newAccountsWithCity("1"), orders), rowCount: renamedCount, measuresReader: true,
		backlog: &backlog{
			step: "UPDATE bench.cities SET name = 'Renamed' WHERE id = 1", stepCount: 1, unit: "tuples", reachesAllTuples: true,
			goals: []goal{{300_000, perSecond}},
		},
	}, {
		name: "query-children", description: "the children of a parent with 100 and of one with all the others, changed one at a time",
		data: newQueryDataset(totalsQuery, root, newOrders("IF(# <= 100, 1, 2)")), rowCount: 100_100, measureQuery: (*benchmarkRun).measureChildChanges,
	}, {
		name: "query-card", description: "the profile card, with three photos and one subscription for each user",
		data: newCardDataset(), rowCount: 100_000, snapshot: &snapshot{goals: []goal{{1, rawRead}}}, measuresReader: true,
		measureQuery: (*benchmarkRun).measureCard,
	}, {
		name: "query-plain", description: "one-row updates of a query with six plain columns",
		data: newQueryDataset(plainColumns+" FROM bench.accounts", accounts), rowCount: 200_000, backlog: updates,
	}, {
		name: "query-computed", description: "the same with five computed columns, two of which change",
		data: newQueryDataset(plainColumns+computedColumns, accounts), rowCount: 200_000, backlog: computedUpdates,
	}, {
		name: "query-expiry", description: "all rows leave a time window at once",
		data: newQueryDataset("SELECT id, user_id, created_at FROM bench.clicks WHERE created_at > NOW() - INTERVAL 3 HOUR", table{
			name: "bench.clicks", keyWidth: 1, columns: []column{
				{"id", "BIGINT NOT NULL", "#"}, {"user_id", "INT NOT NULL", "# % 5000"}, {"created_at", "DATETIME NOT NULL", "NOW() - INTERVAL # % 3600 SECOND"},
			},
		}),
		rowCount: 1_000_000, measureQuery: (*benchmarkRun).measureExpiry,
	}}
}

func newAccountsWithCity(cityID string) table {
	t := accounts
	t.columns = append(slices.Clone(t.columns), column{"city_id", "INT", cityID})
	return t
}

func newOrders(accountID string) table {
	return table{name: "bench.orders", keyWidth: 1, setClause: "amount = (amount + 37) % 1000", columns: []column{
		{"id", "INT NOT NULL", "#"}, {"account_id", "INT NOT NULL, KEY (account_id)", accountID}, {"amount", "INT NOT NULL", "# % 1000"},
		{"note", "VARCHAR(100) NOT NULL", "'delivered to the door'"}, {"created_at", "DATETIME NOT NULL", timestampExpression},
	}}
}

// newQueryDataset returns tables and the lookup tables, with one space that query defines.
func newQueryDataset(query string, tables ...table) dataset {
	d := newUnmappedDataset(tables...)
	d.schema = append(d.schema, lookupTables...)
	// With the statistics of empty tables, the source would scan a table for each subquery.
	names := joinFormatted(tables, ", ", func(t table) string { return t.name })
	d.finalStatements = []string{"ANALYZE TABLE bench.countries, bench.cities, bench.plans, " + names}
	d.config = fmt.Sprintf("spaces:\n  %s:\n    query: %q\n", querySpace, strings.Join(strings.Fields(query), " "))
	// If most orders have one account, the source would otherwise scan the table for each account.
	d.spaces = []space{{querySpace, strings.ReplaceAll(query, "bench.orders o", "bench.orders o FORCE INDEX (account_id)")}}
	return d
}

const querySpace = "view"

func newCardDataset() dataset {
	const photosPerUser = 3
	photos := table{name: "bench.photos", keyWidth: 1, columns: []column{
		{"id", "INT NOT NULL", ""}, {"user_id", "INT NOT NULL, KEY (user_id)", "#"}, {"approved", "BOOL NOT NULL", "# % 5 > 0"},
		{"url", "VARCHAR(120) NOT NULL", "CONCAT('https://example.com/photos/', MD5(#), '.jpg')"}, {"created_at", "DATETIME NOT NULL", timestampExpression},
	}}
	users := newAccountsWithCity("1 + # % 1000").copyWithName("bench.users")
	users.columns = append(users.columns, column{"deleted_at", "DATETIME", "IF(# % 50, NULL, '2024-01-01')"})
	d := newQueryDataset(cardQuery, users, photos,
		table{name: "bench.emails", keyWidth: 1, columns: []column{{"user_id", "INT NOT NULL", "#"}, {"email", "VARCHAR(120) NOT NULL", "CONCAT('User', #, '@Example.com')"}}},
		table{name: "bench.subscriptions", keyWidth: 1, columns: []column{
			{"id", "INT NOT NULL", "#"}, {"user_id", "INT NOT NULL, KEY (user_id)", "1 + # DIV 2"}, {"plan_id", "INT", "1 + # % 3"},
			{"ends_on", "DATE NOT NULL", "IF(# % 3, DATE '2999-01-01', DATE '2001-01-01') + INTERVAL # % 300 DAY"},
		}})
	d.tables = slices.DeleteFunc(d.tables, func(t table) bool { return t.name == photos.name })
	for i := range photosPerUser {
		// A user's photos are far apart in the key, as when they are added over time.
		d.tables = append(d.tables, photos.copyWithKey(column{"id", "INT NOT NULL", fmt.Sprintf("# + %d", i*100_000_000)}))
	}
	return d
}
