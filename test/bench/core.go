package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/configs/demo"
	"github.com/replicatord/replicatord/test/testbed"
)

// listCoreWorkloads returns the workloads that define the daemon's documented performance.
func listCoreWorkloads() []workload {
	const statementRows = 1000
	const unmappedPerMapped = 19
	dating := buildDatingDataset()
	unmappedTable := accounts.copyWithName("bench.sessions")
	var unmappedUpdates []string
	for i := range unmappedPerMapped {
		unmappedUpdates = append(unmappedUpdates, unmappedTable.buildUpdate(buildScatteredRowNumber(i+1)))
	}
	return []workload{{
		name: "scattered", description: "one-row updates on scattered keys",
		data: newMappedDataset(accounts), rowCount: 300_000, measuresReader: true,
		backlog: &backlog{
			step: accounts.buildScatteredUpdate(1), stepCount: 500_000, unitsPerStep: 1, unit: "txn",
			measuresReplica: true, goals: []goal{{0.35, rawRead}, {30, replica}},
		},
	}, {
		name: "hot", description: "one-row updates on a hundred keys",
		data: newMappedDataset(accounts), rowCount: hotKeyCount,
		backlog: &backlog{
			step:      accounts.buildUpdate(fmt.Sprintf("(1 + CRC32(step) %% %d)", hotKeyCount)),
			stepCount: 500_000, unitsPerStep: 1, unit: "txn", measuresReplica: true, goals: []goal{{0.40, rawRead}},
		},
	}, {
		// A window slides over the keys, so no two statements that are close in
		// the log touch the same row, and a batch has nothing to coalesce.
		name: "bulk", description: "thousand-row inserts, updates and deletes, in equal parts",
		data: newMappedDataset(accounts), rowCount: 200_000, measuresReader: true,
		backlog: &backlog{
			step: fmt.Sprintf(`SET row_id = step * %[1]d; %[2]s;
				UPDATE %[3]s SET %[4]s WHERE id > row_id + size DIV 2 AND id <= row_id + size DIV 2 + %[1]d;
				DELETE FROM %[3]s WHERE id > row_id AND id <= row_id + %[1]d`,
				statementRows, accounts.buildInsert("size + row_id", statementRows), accounts.name, accounts.setClause),
			stepCount: 300, unitsPerStep: 3 * statementRows, unit: "rows", isOrdered: true, measuresReplica: true, goals: []goal{{4, replica}},
		},
	}, {
		name: "flattened", description: "seven tables in one space, 21 of 120 columns; a transaction updates a row in each",
		data: dating, rowCount: 150_000, measuresReader: true,
		snapshot: &snapshot{goals: []goal{{0.25, rawRead}}, measuresFootprint: true},
		backlog: &backlog{
			step: "SET row_id = " + buildScatteredRowNumber(0) + "; START TRANSACTION; " +
				joinFormatted(dating.tables, "; ", func(t table) string { return t.buildUpdate("row_id") }) + "; COMMIT",
			stepCount: 80_000, unitsPerStep: 1, unit: "txn", rowsPerUnit: len(dating.tables),
			measuresReplica: true, goals: []goal{{15, replica}},
		},
	}, {
		name: "unmapped", description: "one-row updates, 95% of them on an unmapped table",
		data: newUnmappedDataset(accounts, unmappedTable).copyWithTableMapped(accounts), rowCount: 50_000,
		backlog: &backlog{
			step:      strings.Join(append(unmappedUpdates, accounts.buildScatteredUpdate(1)), "; "),
			stepCount: 30_000, unitsPerStep: unmappedPerMapped + 1, unit: "txn", measuresReplica: true, goals: []goal{{0.70, rawRead}},
		},
	}, {
		name: "table", description: "a full scan of one table",
		data: newMappedDataset(accounts), rowCount: 1_000_000, measuresReader: true,
		snapshot: &snapshot{goals: []goal{{0.25, rawRead}}, rescanGoals: []goal{{0.5, "table snapshot"}}, measuresFootprint: true},
	}, {
		name: "latency", description: "one-row updates at 500 a second",
		data: newMappedDataset(accounts), rowCount: 10_000,
		latency: &latency{table: accounts, writeCount: 1000, perSecond: 500, maxRatio: 1.25},
	}}
}

// listScaleWorkloads returns workloads that show whether the cost per row grows with the table.
func listScaleWorkloads() []workload {
	return []workload{{
		name: "load-1m", description: "a load of a million rows", server: serverKind{isLarge: true},
		data: newMappedDataset(accounts), rowCount: 1_000_000,
		snapshot: &snapshot{goals: []goal{{0.25, rawRead}}, measuresFootprint: true},
	}, {
		name: "load-10m", description: "a load of ten million rows", server: serverKind{isLarge: true},
		data: newMappedDataset(accounts), rowCount: 10_000_000,
		snapshot: &snapshot{goals: []goal{{0.25, rawRead}, {1, "load-1m snapshot"}}, measuresFootprint: true},
	}}
}

// buildDatingDataset returns the demo's seven tables and their mappings, without its
// secondary index. Columns that are not listed here keep their defaults.
func buildDatingDataset() dataset {
	const dateExpression = "DATE '1970-01-01' + INTERVAL # % 12000 DAY"
	newTable := func(name, key, change string, pairs ...string) table {
		t := table{name: "dating." + name, keyWidth: 1, setClause: change, columns: []column{{name: key, value: "#"}}}
		for pair := range slices.Chunk(pairs, 2) {
			t.columns = append(t.columns, column{name: pair[0], value: pair[1]})
		}
		return t
	}
	mappings, _, _ := strings.Cut(demo.GetMappings(), "\nspaces:")
	var rawQueries []string
	for _, mapping := range regexp.MustCompile(`table: (\w+),.* columns: \[(.*)\]`).FindAllStringSubmatch(mappings, -1) {
		rawQueries = append(rawQueries, "SELECT "+mapping[2]+" FROM dating."+mapping[1])
	}
	return dataset{
		schema: testbed.SplitStatements(demo.Schema), config: mappings, rawQueries: rawQueries, spaces: []space{{"users", demo.Select}},
		tables: []table{
			newTable("users", "id", "birthday = birthday + INTERVAL 1 DAY",
				"login", "CONCAT('user', #)", "email", "CONCAT('user', #, '@example.com')", "first_name", "'Margarida'",
				"last_name", "'Albuquerque'", "gender", "1 + # % 3", "birthday", dateExpression, "status", "1 + # % 4"),
			newTable("profiles", "user_id", "height_cm = height_cm + 1",
				"headline", "CONCAT('Looking for a travel companion, no. ', #)", "height_cm", "150 + # % 50", "interests", "# % 64",
				"about", "'I cook on Sundays, read on trains and walk by the sea.'", "occupation", "'architect'"),
			newTable("locations", "user_id", "latitude = latitude + 0.001",
				"city", "ELT(1 + # % 3, 'Lisboa', 'Évora', 'Porto')", "latitude", "38 + # % 1000 / 1e3",
				"longitude", "-9 + # % 777 / 1e3", "region", "'Alentejo'", "postcode", "'7000-001'"),
			newTable("preferences", "user_id", "age_to = 40 + (age_to + 1) % 50",
				"seeks", "1 + # % 7", "age_from", "18 + # % 20", "age_to", "40 + # % 50"),
			newTable("presence", "user_id", "online = NOT online, last_seen = last_seen + INTERVAL 1 MINUTE",
				"online", "# % 2", "last_seen", timestampExpression, "last_page", "'/search'", "user_agent", "'Mozilla/5.0 (X11; Linux x86_64)'"),
			newTable("counters", "user_id", "likes_received = likes_received + 1",
				"likes_received", "# % 900", "rating", "# % 50 / 1e1", "views_received", "# % 9000"),
			newTable("subscriptions", "user_id", "paid_until = paid_until + INTERVAL 30 DAY",
				"plan", "1 + # % 3", "paid_until", dateExpression, "price", "9.99", "provider", "'card'"),
		},
	}
}
