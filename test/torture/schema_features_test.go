package torture

import (
	"fmt"
	"strconv"
)

func listSchemaFeatures() featureList {
	return featureList{newPrefixKeyFeature(), newDescendingKeyFeature(), newVirtualColumnFeature(), newMyISAMFeature(), newHashKeyFeature()}
}

// newPrefixKeyFeature has keys whose common prefix is longer than max_sort_length.
func newPrefixKeyFeature() feature {
	url := column{"url", func(random randomSource) string {
		return fmt.Sprintf("CONCAT(REPEAT('x', 600), '%s%d')", pickRandom(random, "a", "A"), random.pickSessionKey(keysPerSession))
	}}
	const definition = `(id INT AUTO_INCREMENT PRIMARY KEY, url VARCHAR(2048) COLLATE utf8mb4_unicode_ci NOT NULL,
		hits INT, UNIQUE KEY (url(700)))`
	return feature{
		name:     "prefix-key",
		tables:   []table{{"app.pages", definition, []column{url}, []column{newNumberColumn("hits")}}},
		mappings: []string{"{database: app, table: pages, space: pages, columns: [url, hits], key_fields: [0]}"},
		spaces:   []space{newSpace("pages", "SELECT url, hits FROM app.pages")},
		scenario: func(r *runner) { r.resyncInChunks("pages") },
	}
}

func newDescendingKeyFeature() feature {
	key := []column{
		{"seq", func(random randomSource) string { return strconv.Itoa(random.pickSessionKey(5)) }},
		newChoiceColumn("name", "'a'", "'B'", "'é'"),
	}
	const definition = "(name VARCHAR(8) NOT NULL, seq INT NOT NULL, amount INT, PRIMARY KEY (name, seq DESC))"
	return feature{
		name:     "descending-key",
		tables:   []table{{"app.versions", definition, key, []column{newNumberColumn("amount")}}},
		mappings: []string{"{database: app, table: versions, space: versions, columns: [name, seq, amount]}"},
		spaces:   []space{{name: "versions", keyWidth: 2, buildQuery: newConstantQuery("SELECT name, seq, amount FROM app.versions")}},
		scenario: func(r *runner) { r.resyncInChunks("versions") },
	}
}

// newVirtualColumnFeature has a column that the daemon computes (day), and one that it reads from the source (label).
func newVirtualColumnFeature() feature {
	const definition = `(id INT PRIMARY KEY, created TIMESTAMP NULL, duration INT, day DATE AS (DATE(created)) VIRTUAL,
		label VARCHAR(20) AS (DATE_FORMAT(created, '%d %H')) VIRTUAL)`
	created := newChoiceColumn("created", "NULL", "'2030-01-01 01:00:00'", "'2030-01-01 23:30:00'", "'2030-01-02 01:00:00'", "'2030-01-02 12:00:00'")
	return feature{
		name:     "virtual-columns",
		timeZone: "+03:00",
		tables:   []table{{"app.visits", definition, []column{newIDColumn("id", 0)}, []column{created, newNumberColumn("duration")}}},
		mappings: []string{
			`{database: app, table: visits, space: visit_days, columns: [id, created, day], where: "day = '2030-01-02' OR duration > 40"}`,
			"{database: app, table: visits, space: visit_labels, columns: [id, label, duration]}",
		},
		spaces: []space{
			newSpace("visit_days", "SELECT id, created, day FROM app.visits WHERE day = '2030-01-02' OR duration > 40"),
			newSpace("visit_labels", "SELECT id, label, duration FROM app.visits"),
		},
	}
}

// newMyISAMFeature has an append-only table, since only a table with no deleted row takes concurrent inserts.
func newMyISAMFeature() feature {
	return feature{
		name:            "myisam",
		setupStatements: []string{"CREATE TABLE app.audit (id INT PRIMARY KEY, actor INT) ENGINE=MyISAM"},
		mappings:        []string{"{database: app, table: audit, space: audit, columns: [id, actor]}"},
		spaces:          []space{newSpace("audit", "SELECT id, actor FROM app.audit")},
		operation: func(r *runner) {
			r.execAndRecord(r.prepareRandomSession(r.pickBinlogSettings()), r.generateAuditInsert())
		},
		scenario: (*runner).loadDuringConcurrentInsert,
	}
}

func (r *runner) generateAuditInsert() string {
	return fmt.Sprintf("INSERT INTO app.audit (id, actor) VALUES (%d, %d)", r.allocateSerial(), r.random.IntN(100))
}

// loadDuringConcurrentInsert detects a scan that misses a MyISAM row which is logged, but invisible
// until its table is unlocked.
func (r *runner) loadDuringConcurrentInsert() {
	reloadSpaces := func(loggedPosition position) {
		r.restartTargetEmpty()
		r.waitForSample(raceTimeout, func(s sample) bool { return s.position.compareTo(loggedPosition) >= 0 })
		r.waitForSample(prematureReadyTimeout, func(s sample) bool { return s.spaces["audit"].state == ready })
	}
	r.endTransactions()
	insert := r.generateAuditInsert()
	if r.setup.Source.MariaDB {
		session := r.prepareDefaultSession()
		r.execStatement(session, "LOCK TABLES app.audit WRITE CONCURRENT")
		r.execStatement(session, insert)
		reloadSpaces(r.getBinlogEnd())
		r.execStatement(session, "UNLOCK TABLES")
		r.recordSourceState(record{cause: insert}, r.spaces)
	} else {
		r.runWithCommitStalled(change{defaultBinlogSettings, insert}, reloadSpaces)
	}
	r.waitUntilReady()
}

func newHashKeyFeature() feature {
	return feature{
		name:     "hash-key",
		tables:   []table{newSimpleTable("app.tokens")},
		mappings: []string{"{database: app, table: tokens, space: tokens, columns: [id, amount]}"},
		spaces:   []space{newSpace("tokens", "SELECT id, amount FROM app.tokens")},
		targetInit: `box.schema.space.create('tokens', {if_not_exists = true})
			:create_index('primary', {type = 'hash', parts = {1, 'integer'}, if_not_exists = true})`,
		scenario: func(r *runner) { r.resyncInChunks("tokens") },
	}
}

// newSimpleTable returns a table with the columns id and amount.
func newSimpleTable(name string) table {
	return table{name, "(id INT PRIMARY KEY, amount INT)", []column{newIDColumn("id", 0)}, []column{newNumberColumn("amount")}}
}
