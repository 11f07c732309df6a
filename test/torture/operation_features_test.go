package torture

import (
	"fmt"
	"strings"
)

func listOperationFeatures() featureList {
	return featureList{
		newJoinedTruncateFeature(), newMemberDropFeature(), newRecreateFeature(), newMetadataAlterFeature(), newShiftJISFeature(), newHeartbeatFeature(),
		newSecondTargetFeature(), newVShardFeature(), newCorruptionFeature(),
		{name: "rotation", operation: (*runner).rotateClicks},
		{name: "rebuild", scenario: (*runner).rebuildSpace},
		{name: "tampering", scenario: (*runner).tamperWithTarget},
	}
}

func newJoinedTruncateFeature() feature {
	articles := newSimpleTable("app.articles")
	locks := table{"app.edit_locks", "(id INT PRIMARY KEY, editor INT)", []column{newIDColumn("id", 0)}, []column{newNumberColumn("editor")}}
	return feature{
		name:   "joined-truncate",
		tables: []table{articles, locks},
		mappings: []string{
			"{database: app, table: articles, space: articles, columns: [id, amount]}",
			"{database: app, table: edit_locks, space: articles, columns: [id, editor]}",
		},
		spaces:     []space{newSpace("articles", "SELECT id, amount, editor FROM app.articles LEFT JOIN app.edit_locks USING (id)")},
		largeTable: &articles,
		operation:  func(r *runner) { r.execDDL("TRUNCATE TABLE "+locks.name, locks.generateInsert(r.random, 10)) },
	}
}

// newMemberDropFeature drops and creates a table of a wildcard mapping that is always empty.
func newMemberDropFeature() feature {
	metrics := newSimpleTable("app.metrics_main")
	empty := newSimpleTable("app.metrics_empty")
	return feature{
		name:            "member-drop",
		tables:          []table{metrics},
		setupStatements: []string{empty.buildCreate()},
		mappings:        []string{`{database: app, table: "metrics_*", space: metrics, columns: [id, amount]}`},
		spaces:          []space{newSpace("metrics", "SELECT id, amount FROM app.metrics_main")},
		largeTable:      &metrics,
		operation: func(r *runner) {
			r.execDDL("DROP TABLE "+empty.name, pickRandom(r.random, empty.buildCreate(), "CREATE TABLE "+empty.name+" LIKE "+metrics.name))
		},
	}
}

// newRecreateFeature drops and creates a table in quick succession, with its columns in either order.
func newRecreateFeature() feature {
	staging := newSimpleTable("app.staging")
	recreateTable := func(r *runner, count int) {
		for range count {
			r.execDDL("DROP TABLE "+staging.name, pickRandom(r.random, staging.buildCreate(), "CREATE TABLE app.staging (amount INT, id INT PRIMARY KEY)"))
		}
		r.execDDL(staging.generateInsert(r.random, 10))
	}
	return feature{
		name:      "recreate",
		tables:    []table{staging},
		mappings:  []string{"{database: app, table: staging, space: staging, columns: [id, amount]}"},
		spaces:    []space{newSpace("staging", "SELECT id, amount FROM app.staging")},
		operation: func(r *runner) { recreateTable(r, 1) },
		scenario: func(r *runner) {
			r.endTransactions()
			recreateTable(r, 10)
		},
	}
}

func newMetadataAlterFeature() feature {
	const definition = `(id INT PRIMARY KEY, title VARCHAR(40), size ENUM('s','m'), brand_id INT,
		CONSTRAINT by_brand FOREIGN KEY (brand_id) REFERENCES app.brands (id) ON DELETE CASCADE)`
	products := table{"app.products", definition, []column{newIDColumn("id", 0)},
		[]column{newTextColumn("title"), newChoiceColumn("size", "NULL", "'s'", "'m'"), newIDColumn("brand_id", 0)}}
	alterations := []func(*runner){(*runner).widenTitle, (*runner).appendSizeLabel, (*runner).toggleConstraints, (*runner).toggleForeignKey}
	return feature{
		name:      "metadata-alter",
		tables:    []table{newSimpleTable("app.brands"), products},
		mappings:  []string{"{database: app, table: products, space: products, columns: [id, title, size, brand_id]}"},
		spaces:    []space{newSpace("products", "SELECT id, title, size, brand_id FROM app.products")},
		operation: func(r *runner) { pickRandom(r.random, alterations...)(r) },
		scenario: func(r *runner) {
			r.requireNoScan("products", func() {
				for _, alter := range alterations {
					alter(r)
				}
			})
		},
	}
}

// queryProductsColumn returns attribute, a column of information_schema.columns, for the column name.
func (r *runner) queryProductsColumn(name, attribute string) string {
	return r.querySortedColumn(fmt.Sprintf(
		"SELECT %s FROM information_schema.columns WHERE table_schema = 'app' AND table_name = 'products' AND column_name = '%s'", attribute, name))[0]
}

// widenTitle crosses 255 bytes on its second call, which changes the size of the length prefix in row images.
func (r *runner) widenTitle() {
	length := r.queryProductsColumn("title", "character_maximum_length + 15")
	r.execDDL(fmt.Sprintf("ALTER TABLE app.products MODIFY title VARCHAR(%[1]s) COMMENT 'up to %[1]s characters'", length),
		fmt.Sprintf("UPDATE app.products SET title = REPEAT('€', %s) ORDER BY id LIMIT 1", length))
}

func (r *runner) appendSizeLabel() {
	label := fmt.Sprintf("'x%d'", r.allocateSerial())
	columnType := strings.TrimSuffix(r.queryProductsColumn("size", "column_type"), ")") + "," + label + ")"
	r.execDDL("ALTER TABLE app.products MODIFY size "+columnType, "UPDATE app.products SET size = "+label+" ORDER BY id DESC LIMIT 1")
}

func (r *runner) hasProductsConstraint(name string) bool {
	return strings.Contains(r.source.MustQuery(r.t, "SHOW CREATE TABLE app.products")[0][1].String, "`"+name+"`")
}

func (r *runner) toggleConstraints() {
	if !r.hasProductsConstraint("by_title") {
		r.execDDL("ALTER TABLE app.products ADD CONSTRAINT by_title UNIQUE (id, title(20)), ADD CONSTRAINT positive_id CHECK (id > 0)")
		return
	}
	r.execDDL("ALTER TABLE app.products DROP INDEX by_title")
	if r.hasProductsConstraint("positive_id") { // MySQL 5.7 ignores CHECK.
		r.execDDL("ALTER TABLE app.products DROP CONSTRAINT positive_id")
	}
}

func (r *runner) toggleForeignKey() {
	if r.hasProductsConstraint("by_brand` FOREIGN KEY (`brand_id") {
		r.execDDL("ALTER TABLE app.products DROP FOREIGN KEY by_brand")
		return
	}
	r.execDDL("UPDATE app.products SET brand_id = NULL WHERE brand_id NOT IN (SELECT id FROM app.brands)",
		"ALTER TABLE app.products ADD CONSTRAINT by_brand FOREIGN KEY (brand_id) REFERENCES app.brands (id) "+
			pickRandom(r.random, "ON DELETE CASCADE", "ON DELETE SET NULL", "ON UPDATE CASCADE"))
}

// newShiftJISFeature moves a column with a statement in which a character's second byte is a backslash.
func newShiftJISFeature() feature {
	const comment = "COMMENT '\x95\x5c'" // 表
	sizes := table{"app.sizes", "(id INT PRIMARY KEY, width INT, height INT)", []column{newIDColumn("id", 0)},
		[]column{newNumberColumn("width"), newNumberColumn("height")}}
	return feature{
		name:     "sjis",
		tables:   []table{sizes},
		mappings: []string{"{database: app, table: sizes, space: sizes, columns: [id, width, height]}"},
		spaces:   []space{newSpace("sizes", "SELECT id, width, height FROM app.sizes")},
		operation: func(r *runner) {
			moved := pickRandom(r.random, "width", "height")
			r.execDDL("SET NAMES sjis",
				fmt.Sprintf("ALTER TABLE app.sizes MODIFY %s INT %s AFTER id, %[2]s", moved, comment),
				"SET NAMES utf8mb4", sizes.generateInsert(r.random, sessionCount), "UPDATE app.sizes SET width = width + 1 ORDER BY id LIMIT 3")
		},
	}
}

// newHeartbeatFeature has the statement-format write of pt-heartbeat.
func newHeartbeatFeature() feature {
	writeHeartbeat := func(r *runner) {
		r.execAndRecord(r.prepareRandomSession(statementBinlogSettings),
			fmt.Sprintf("REPLACE INTO `percona`.`heartbeat` (ts, server_id) VALUES ('%d', '1')", r.allocateSerial()))
	}
	return feature{
		name:            "heartbeat",
		setupStatements: []string{"CREATE DATABASE percona", "CREATE TABLE percona.heartbeat (ts VARCHAR(26) NOT NULL, server_id INT UNSIGNED PRIMARY KEY)"},
		operation:       writeHeartbeat,
		scenario:        func(r *runner) { r.requireNoScan("notes", func() { writeHeartbeat(r) }) },
	}
}

// tamperWithTarget damages what the daemon keeps beside the mapped spaces, and then runs writes that depend on it.
func (r *runner) tamperWithTarget() {
	const truncateAuxiliarySpaces = `for _, tuple in ipairs(box.space._space:select()) do
			if tuple.name:match('^Replication%a+_') then box.space[tuple.id]:truncate() end
		end`
	// The new index reuses the id of the dropped one.
	const replaceCascadeIndex = `local space = box.space.orders
		for _, tuple in ipairs(box.space._index:select(space.id)) do
			if tuple.iid > 0 and space.index[tuple.iid].parts[1].fieldno == 2 then
				space.index[tuple.iid]:drop()
				space:create_index('other_' .. ..., {id = tuple.iid, unique = false, parts = {{3, 'integer', is_nullable = true}}})
			end
		end`
	r.endTransactions()
	r.waitUntilReady()
	tamper := func() {
		r.target.MustEval(r.t, truncateAuxiliarySpaces)
		if !r.setup.ForeignIndex {
			r.target.MustEval(r.t, replaceCascadeIndex, r.allocateSerial())
		}
	}
	if r.random.isOneIn(3) {
		r.runWithDaemonKilled(tamper)
	} else {
		tamper()
	}
	r.execAndRecord(r.prepareDefaultSession(), users.generateInsert(r.random, maxInsertRows), "DELETE FROM app.customers ORDER BY id LIMIT 5")
}
