package torture

import (
	"fmt"
	"strconv"
	"time"
)

// listQueryFeatures returns spaces that a SELECT defines. Each also reads one of the common tables,
// so that their schema changes, cascades and races apply to it.
func listQueryFeatures() featureList {
	return featureList{newLookupFeature(), newConditionFeature(), newAggregateFeature(), newArrayFeature(), newExpressionFeature()}
}

// newQuerySpace returns a space whose configuration and oracle are both query.
func newQuerySpace(name, query string) space {
	s := newSpace(name, query)
	s.configuredQuery = query
	return s
}

// newConditionalQuerySpace is newQuerySpace for a query in which other tables decide whether a root row has a tuple.
func newConditionalQuerySpace(name, query string) space {
	s := newQuerySpace(name, query)
	s.mayLackRowsWhileRefreshing = true
	return s
}

// newTownColumn generates the values of app.users.city, with other cases and accents. Each session has its own towns.
func newTownColumn(name string) column {
	namesBySession := [sessionCount][]string{{"'Oslo'", "'OSLO '", "'Bergen'"}, {"'Évora'", "'evora'", "'Faro'"}, {"'Lima'", "'lima'", "'Cusco'"}}
	return column{name, func(random randomSource) string {
		return pickRandom(random, namesBySession[random.sessionIndex]...)
	}}
}

func newRegionColumn(name string) column {
	return column{name, func(random randomSource) string {
		return fmt.Sprintf(pickRandom(random, "'e%d'", "'E%d'", "'é%d'", "'e%d '"), random.pickSessionKey(2))
	}}
}

var (
	regions = table{"app.regions", "(code VARCHAR(8) PRIMARY KEY, title VARCHAR(40))", []column{newRegionColumn("code")}, []column{newTextColumn("title")}}
	towns   = table{"app.towns", "(name VARCHAR(20) PRIMARY KEY, region_code VARCHAR(8), population INT)",
		[]column{newTownColumn("name")}, []column{newRegionColumn("region_code"), newNumberColumn("population")}}
	shops = table{"app.shops", "(id INT PRIMARY KEY, town VARCHAR(20))", []column{newIDColumn("id", 0)}, []column{newTownColumn("town")}}
)

// newLookupFeature has many-to-one chains on case-insensitive text, and a self-join.
func newLookupFeature() feature {
	return feature{
		name:              "query-lookups",
		tables:            []table{regions, towns, shops},
		replaceableTables: []table{regions, towns, shops},
		columnAlterations: []string{
			"ALTER TABLE app.shops MODIFY town VARCHAR(20) COLLATE utf8mb4_bin",
			"ALTER TABLE app.shops MODIFY town VARCHAR(20) COLLATE utf8mb4_general_ci",
			"ALTER TABLE app.towns DROP population, ADD population BIGINT DEFAULT 7",
		},
		spaces: []space{
			newQuerySpace("residents", `
				SELECT u.id, u.age, t.name AS town, COALESCE(r.title, '?') AS region, m.login AS mentor FROM app.users u
				LEFT JOIN app.towns t ON t.name = u.city
				LEFT JOIN app.regions r ON r.code = t.region_code
				LEFT JOIN app.users m ON m.id = u.karma`),
			newQuerySpace("shops", `
				SELECT s.id, t.population, r.title FROM app.shops s
				LEFT JOIN app.towns t ON t.name = s.town
				LEFT JOIN app.regions r ON r.code = t.region_code`),
		},
		scenario: (*runner).interruptFanOut,
	}
}

// interruptFanOut changes a lookup row that more tuples use than one batch updates, and injects a
// fault or another change before the next batch.
func (r *runner) interruptFanOut() {
	const shopCount = 2200
	changeLookupRow := func() {
		statement := pickRandom(r.random, "REPLACE INTO app.regions (code, title) VALUES ('HUB', 'title %d')", "UPDATE app.towns SET population = %d WHERE name = 'hub'")
		r.execAndRecord(r.prepareSession(&r.sessions[0], r.pickBinlogSettings()), fmt.Sprintf(statement, r.allocateSerial()))
	}
	r.endTransactions()
	r.waitUntilReady()
	r.execAndRecord(r.prepareDefaultSession(), "BEGIN", "INSERT INTO app.towns (name, region_code) VALUES ('Hub', 'hub')", buildLargeInsert(&shops, shopCount),
		fmt.Sprintf("UPDATE app.shops SET town = 'Hub' WHERE id >= %d", firstLargeKey), "COMMIT")
	r.waitUntilReady()
	r.targetProxy.SetDelay(15 * time.Millisecond)
	changeLookupRow()
	end := r.history.getLastRecord().end
	if r.random.isOneIn(2) {
		changeLookupRow()
	}
	r.waitForSample(raceTimeout, func(s sample) bool { return s.position.compareTo(end) >= 0 })
	pickRandom(r.random, r.targetProxy.CloseConnections, r.runAutocommitWrites, func() { r.runWithDaemonKilled(func() {}) })()
	r.targetProxy.SetDelay(0)
	r.waitUntilReady()
	r.execAndRecord(r.prepareDefaultSession(), fmt.Sprintf("DELETE FROM app.shops WHERE id >= %d", firstLargeKey))
	r.waitUntilReady()
}

// newConditionFeature has inner joins and EXISTS, on tables that cascades change.
func newConditionFeature() feature {
	return feature{
		name: "query-conditions",
		spaces: []space{
			newConditionalQuerySpace("funded_orders", `
				SELECT o.id, o.total, c.name, w.balance FROM app.orders o
				JOIN app.customers c ON c.id = o.customer_id
				JOIN app.wallets w ON w.customer_id = c.id AND w.balance > 20`),
			newConditionalQuerySpace("buyers", `
				SELECT u.id, u.login, p.mood FROM app.users u JOIN app.presence p ON p.user_id = u.id
				WHERE EXISTS (SELECT 1 FROM app.orders o WHERE o.customer_id = u.id AND o.total IS NOT NULL)
				AND NOT EXISTS (SELECT 1 FROM app.profiles f WHERE f.user_id = u.id AND f.visible = 0)`),
		},
		operation: newParentDeletion(customers, orders, wallets),
	}
}

// newAggregateFeature has parents on both sides of the 16 children from which the applier stores totals.
func newAggregateFeature() feature {
	const forumsPerSession, postsPerSession = 3, 30
	newKeyColumn := func(name string, keyCount int) column {
		return column{name, func(random randomSource) string { return strconv.Itoa(random.pickSessionKey(keyCount)) }}
	}
	forums := newSimpleTable("app.forums")
	forums.key = []column{newKeyColumn("id", forumsPerSession)}
	posts := newChildTable("app.posts", forums.name, cascadeActions)
	posts.key = []column{newKeyColumn("id", postsPerSession)}
	posts.columns[0] = newKeyColumn("parent_id", forumsPerSession)
	// Each session's posts move to its first forum.
	concentratePosts := fmt.Sprintf("UPDATE IGNORE app.posts SET parent_id = 1 + (id - 1) %% %d WHERE id %% 10 > 0", sessionCount)
	return feature{
		name:              "query-aggregates",
		tables:            []table{forums, posts},
		setupStatements:   []string{concentratePosts},
		columnAlterations: []string{"ALTER TABLE app.posts MODIFY amount BIGINT", "ALTER TABLE app.posts DROP amount, ADD amount INT DEFAULT 40"},
		spaces: []space{newQuerySpace("forums", `
			SELECT f.id, f.amount,
			(SELECT COUNT(*) FROM app.posts p WHERE p.parent_id = f.id) AS post_count,
			(SELECT SUM(p.amount) FROM app.posts p WHERE p.parent_id = f.id) AS total,
			(SELECT COUNT(*) FROM app.posts p WHERE p.parent_id = f.id AND p.amount > 30) AS large_count,
			(SELECT MAX(p.amount) FROM app.posts p WHERE p.parent_id = f.id) AS largest,
			(SELECT p.amount FROM app.posts p WHERE p.parent_id = f.id ORDER BY p.id DESC LIMIT 1) AS newest,
			COALESCE((SELECT SUM(t.weight) FROM app.tags t WHERE t.grp = f.id), 0) AS tag_weight,
			(SELECT MAX(t.name) FROM app.tags t WHERE t.grp = f.id) AS last_tag
			FROM app.forums f`)},
		operation: func(r *runner) {
			newParentDeletion(forums)(r)
			r.execAndRecord(r.prepareRandomSession(r.pickBinlogSettings()), posts.generateInsert(r.random, maxInsertRows), concentratePosts)
		},
	}
}

// newArrayFeature has an array whose elements have a lookup. Its oracle uses GROUP_CONCAT, because
// MySQL does not define the order of JSON_ARRAYAGG, and 5.7.20 lacks that function.
func newArrayFeature() feature {
	const template = `SELECT f.user_id, f.score,
		(SELECT %s FROM app.subscriptions s LEFT JOIN app.plans n ON n.id = s.plan_id
		WHERE s.user_id = f.user_id AND s.months IS NOT NULL) AS subscriptions
		FROM app.profiles f`
	const element = "JSON_OBJECT('plan', n.title, 'months', s.months)"
	plans := table{"app.plans", "(id INT PRIMARY KEY, title VARCHAR(40))", []column{newIDColumn("id", 0)}, []column{newTextColumn("title")}}
	subscriptions := table{"app.subscriptions", "(id INT PRIMARY KEY, user_id INT, plan_id INT, months INT, KEY (user_id))",
		[]column{newIDColumn("id", 0)}, []column{newIDColumn("user_id", 0), newIDColumn("plan_id", 0), newNumberColumn("months")}}
	return feature{
		name:              "query-arrays",
		tables:            []table{plans, subscriptions},
		replaceableTables: []table{plans, subscriptions},
		columnAlterations: []string{"ALTER TABLE app.plans MODIFY title VARCHAR(60) CHARACTER SET latin1"},
		spaces: []space{{
			name: "subscribers", keyWidth: 1, jsonFieldIndex: 2,
			configuredQuery: fmt.Sprintf(template, "JSON_ARRAYAGG("+element+")"),
			buildQuery:      newConstantQuery(fmt.Sprintf(template, "CONCAT('[', GROUP_CONCAT("+element+" ORDER BY s.id), ']')")),
		}},
	}
}

// newExpressionFeature has computed columns in a space that is fed directly, and in a lookup. Only
// the source can evaluate SOUNDEX.
func newExpressionFeature() feature {
	return feature{
		name: "query-expressions",
		spaces: []space{
			newQuerySpace("badges", `
				SELECT u.id, LOWER(u.login) AS login, u.age * 2 + u.karma AS points, SOUNDEX(u.city) AS city_sound, SECOND(p.seen) AS seen_second
				FROM app.users u LEFT JOIN app.presence p ON p.user_id = u.id WHERE COALESCE(u.age, 0) % 7 <> 3`),
			newQuerySpace("receipts", `
				SELECT o.id, IF(o.total > 40, 'large', 'small') AS size, SHA2(c.name, 256) AS name_hash, SOUNDEX(CONCAT(IF(c.id % 2, 'odd', 'even'), LENGTH(c.name))) AS name_sound
				FROM app.orders o LEFT JOIN app.customers c ON c.id = o.customer_id`),
		},
	}
}
