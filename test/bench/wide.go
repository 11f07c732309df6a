package main

import "time"

// listWideWorkloads returns workloads that each differ in one way from the standard table on the
// standard server. Those that vary the rows update ten rows per transaction; those that vary the
// binlog or the network update one, which is the slower case for them.
func listWideWorkloads() []workload {
	const rows = 200_000
	snapshotGoals := &snapshot{goals: []goal{{0.25, rawRead}}}
	backlogGoals := []goal{{1.0 / 3, rawRead}}
	// newTenRowWorkload returns a workload whose step is a ten-row update of each table.
	newTenRowWorkload := func(name, description string, data dataset) workload {
		const perStatement = 10
		const changes = 400_000
		perStep := perStatement * len(data.tables)
		return workload{
			name: name, description: description + "; ten-row updates", data: data, rowCount: rows / len(data.tables), snapshot: snapshotGoals,
			backlog: &backlog{
				step:      joinFormatted(data.tables, "; ", func(t table) string { return t.buildScatteredUpdate(perStatement) }),
				stepCount: changes / perStep, unitsPerStep: perStep, unit: "rows", goals: backlogGoals,
			},
		}
	}
	oneRow := &backlog{step: accounts.buildScatteredUpdate(1), stepCount: 250_000, unitsPerStep: 1, unit: "txn", goals: backlogGoals}

	large := accounts.copyWithColumns(column{"body", "MEDIUMTEXT NOT NULL", "REPEAT(MD5(#), 3200)"})
	documents := accounts.copyWithColumns(column{"settings", "JSON NOT NULL", documentExpression})
	longDocuments := accounts.copyWithColumns(column{"settings", "JSON NOT NULL", "JSON_SET(" + documentExpression + ", '$.history', REPEAT('x', 800))"})
	relocated := accounts
	relocated.setClause = "city = CONCAT('City ', step)"
	shards := accounts.makeCopies(16)

	return []workload{
		{
			name: "sysbench", description: "sysbench's oltp_write_only: four row changes in a transaction, all columns mapped",
			data: buildSysbenchDataset(), rowCount: rows, snapshot: snapshotGoals,
			backlog: &backlog{stepCount: 40_000, unitsPerStep: 1, unit: "txn", rowsPerUnit: 4, goals: backlogGoals},
		},
		newTenRowWorkload("text-key", "a VARCHAR key that ignores case",
			newMappedDataset(accounts.copyWithKey(column{"id", "VARCHAR(64) NOT NULL", "CONCAT('Member-', #, '@example.com')"}))),
		newTenRowWorkload("uuid-key", "a random BINARY(16) key",
			newMappedDataset(accounts.copyWithKey(column{"id", "BINARY(16) NOT NULL", "UNHEX(MD5(#))"}))),
		newTenRowWorkload("composite-key", "a key of an integer and a text", newMappedDataset(accounts.copyWithKey(
			column{"tenant", "INT UNSIGNED NOT NULL", "# DIV 1000"}, column{"code", "VARCHAR(16) NOT NULL", "CONCAT('c', # % 1000)"}))),
		newTenRowWorkload("json", "a mapped JSON document of seven values", newMappedDataset(documents)),
		newTenRowWorkload("decimal", "three mapped DECIMAL columns", newMappedDataset(accounts.copyWithColumns(
			column{"price", "DECIMAL(8, 2) NOT NULL", "# % 100000 / 100"}, column{"balance", "DECIMAL(18, 4) NOT NULL", "# * -3.1416"},
			column{"share", "DECIMAL(30, 10) NOT NULL", "# * 123456.0123456789"}))),
		newTenRowWorkload("timestamp", "three mapped TIMESTAMP columns", newMappedDataset(accounts.copyWithColumns(
			column{"joined", "TIMESTAMP NULL", timestampExpression}, column{"paid", "TIMESTAMP(3) NULL", timestampExpression + " + INTERVAL 125000 MICROSECOND"},
			column{"edited", "TIMESTAMP(6) NULL", timestampExpression + " + INTERVAL # MICROSECOND"}))),
		newTenRowWorkload("latin1", "two mapped latin1 columns with accents", newMappedDataset(accounts.copyWithColumns(
			column{"login", "VARCHAR(32) CHARACTER SET latin1 NOT NULL", "CONCAT('Inês Conceição ', #)"},
			column{"city", "VARCHAR(60) CHARACTER SET latin1 NOT NULL", "'São João da Madeira, 12 € à noite'"}))),
		{
			name: "large-rows", description: "rows of 100 KB, mapped in full; one-row updates",
			data: newMappedDataset(large), rowCount: 1500, snapshot: snapshotGoals,
			backlog: &backlog{step: large.buildScatteredUpdate(1), stepCount: 4000, unitsPerStep: 1, unit: "txn", goals: backlogGoals},
		},
		newTenRowWorkload("indexes", "three secondary indexes: one on text, two on fields that change", newMappedDataset(accounts).copyWithConfig(indexConfig)),
		newTenRowWorkload("indexes-unchanged", "the same indexes, and updates of another field", newMappedDataset(relocated).copyWithConfig(indexConfig)),
		newTenRowWorkload("500-tables", "500 tables, each in its own space", newMappedDataset(accounts.makeCopies(500)...)),
		newTenRowWorkload("filter", "a filter that rows enter and leave", newUnmappedDataset(accounts).copyWithMapping(accounts.name, accounts.joinMappedNames(),
			space{"accounts", "SELECT " + accounts.joinMappedNames() + " FROM " + accounts.name + " WHERE " + filterCondition}).copyWithConfig("  where: "+filterCondition)),
		newTenRowWorkload("path", "one value out of a JSON document of 1 KB", newUnmappedDataset(longDocuments).copyWithMapping(accounts.name,
			"id, {name: settings, path: $.lang, as: lang}, city, status, score, seen_at",
			space{"accounts", "SELECT id, settings->>'$.lang', city, status, score, seen_at FROM " + accounts.name},
		).copyWithRawQueries("SELECT id, settings, city, status, score, seen_at FROM "+accounts.name)),
		newTenRowWorkload("wildcard", "16 tables in one wildcard mapping, with the table's name in the key", newUnmappedDataset(shards...).copyWithMapping(accounts.name+"_*",
			"{name: $table, as: shard, key: true}, "+accounts.joinMappedNames(),
			space{"accounts", joinFormatted(shards, " UNION ALL ", func(t table) string {
				return "SELECT SUBSTRING_INDEX('" + t.name + "', '.', -1), " + t.joinMappedNames() + " FROM " + t.name
			})})),
		{
			name: "delay", description: "2 ms added to each round trip to the source; one-row updates",
			delay: 2 * time.Millisecond, data: newMappedDataset(accounts), rowCount: rows, snapshot: snapshotGoals, backlog: oneRow,
		},
		{
			name: "compression", description: "binlog_transaction_compression; one-row updates",
			server: serverKind{hasCompression: true}, data: newMappedDataset(accounts), rowCount: rows / 2,
			backlog: &backlog{step: oneRow.step, stepCount: oneRow.stepCount / 2, unitsPerStep: 1, unit: "txn", goals: backlogGoals},
		},
		{
			name: "gtid", description: "GTIDs on; one-row updates",
			server: serverKind{hasGTID: true}, data: newMappedDataset(accounts), rowCount: rows / 2, backlog: oneRow,
		},
		{
			name: "mariadb", description: "MariaDB as the source; one-row updates",
			server: serverKind{isMariaDB: true}, data: newMappedDataset(accounts), rowCount: rows, snapshot: snapshotGoals, backlog: oneRow,
		},
	}
}

const (
	documentExpression = "JSON_OBJECT('lang', ELT(1 + # % 3, 'en', 'pt', 'de'), 'visits', #, 'zoom', 1.25e0, " +
		"'tags', JSON_ARRAY('books', 'travel'), 'mail', JSON_OBJECT('weekly', TRUE, 'quiet', NULL))"
	indexConfig     = "spaces: {accounts: {indexes: {login: {parts: [login]}, score: {parts: [score]}, seen: {parts: [status, seen_at]}}}}"
	filterCondition = "score < 500 AND visits BETWEEN 100 AND 4899"
)

// buildSysbenchDataset has the columns and the index that sysbench's statements expect.
func buildSysbenchDataset() dataset {
	data := newMappedDataset(table{name: "bench.sbtest1", keyWidth: 1, mappedCount: 4, columns: []column{
		{"id", "INT NOT NULL", "#"},
		{"k", "INT NOT NULL", "#"},
		{"c", "CHAR(120) NOT NULL", "LEFT(REPEAT(MD5(#), 4), 119)"},
		{"pad", "CHAR(60) NOT NULL", "LEFT(REPEAT(MD5(#), 2), 59)"},
	}})
	data.schema = append(data.schema, "CREATE INDEX k_1 ON bench.sbtest1 (k)")
	return data
}
