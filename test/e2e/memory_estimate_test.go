package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// measureSpaces returns the bytes that the space s, and then all auxiliary spaces, occupy. It measures the
// tuples by what the allocator releases when they are deleted.
const measureSpaces = `
	local fiber = require('fiber')
	if fiber.set_max_slice then
		fiber.set_max_slice(600)
	end
	local function get_item_bytes()
		collectgarbage()
		collectgarbage()
		return box.slab.info().items_used
	end
	local totals = {0, 0}
	for _, definition in ipairs(box.space._space:select(512, {iterator = 'GE'})) do
		local space = box.space[definition.id]
		if space.name ~= 'ReplicationLog' and space.name ~= 'ReplicationState' and space:len() > 0 then
			local bytes = get_item_bytes()
			for id, index in pairs(space.index) do
				bytes = bytes + (type(id) == 'number' and index:bsize() or 0)
			end
			local key = require('key_def').new(space.index[0].parts)
			box.begin()
			for _, tuple in ipairs(space:select()) do
				space:delete(key:extract_key(tuple))
			end
			box.commit()
			local group = space.name == 's' and 1 or 2
			totals[group] = totals[group] + bytes - get_item_bytes()
		end
	end
	return {tostring(totals[1]), tostring(totals[2])}`

// estimateCase is a space s whose tables are filled from the view `numbers`, with n from 1 to 10,000.
type estimateCase struct {
	config     string
	statements []string
}

const (
	createEstimateUsers = "CREATE TABLE users (id INT PRIMARY KEY, login VARCHAR(40), city_id INT, active BOOL) " +
		"SELECT n AS id, LEFT(SHA2(n, 256), 8 + n % 20) AS login, IF(n % 2, 1, n % 100) AS city_id, CRC32(n) % 10 < 3 AS active FROM numbers"
	// A fifth of the users have orders.
	createEstimateOrders = "CREATE TABLE orders (id INT PRIMARY KEY, user_id INT, item VARCHAR(40), KEY (user_id)) " +
		"SELECT n AS id, CRC32(n) % 2000 * 5 AS user_id, LEFT(SHA2(n, 256), 32) AS item FROM numbers"
)

var estimateCases = map[string]estimateCase{
	"narrow rows with gaps between keys": {
		"mappings: [{database: '@db', table: t, space: s, columns: [id, a]}]",
		listStrings("CREATE TABLE t (id BIGINT PRIMARY KEY, a INT) SELECT n + n DIV 700 * 500 + IF(n > 9990, 1e15, 0) AS id, n % 100 AS a FROM numbers"),
	},
	"secondary indexes": {
		"mappings: [{database: '@db', table: users, space: s, columns: [id, login, city_id, active]}]\n" +
			"spaces: {s: {indexes: {a: {parts: [login, id]}, b: {parts: [city_id, active]}, c: {parts: [id], type: hash, unique: true}}}}",
		listStrings(createEstimateUsers),
	},
	"multikey index": {
		"mappings: [{database: '@db', table: t, space: s, columns: [id, {name: tags, type: array}]}]\nspaces: {s: {indexes: {tags: {parts: ['tags[*]']}}}}",
		listStrings("CREATE TABLE t (id INT PRIMARY KEY, tags JSON) SELECT n AS id, JSON_ARRAY('a', CONCAT('tag', n), n, -n) AS tags FROM numbers WHERE n <= 5000"),
	},
	"filter that accepts the last rows": {
		"mappings: [{database: '@db', table: users, space: s, columns: [id, login], where: 'id > 7000 AND active = 1'}]",
		listStrings(createEstimateUsers),
	},
	"time window": {
		"mappings: [{database: '@db', table: t, space: s, columns: [id, at], where: 'at > NOW() - INTERVAL 4 DAY'}]",
		listStrings("CREATE TABLE t (id INT PRIMARY KEY, at DATETIME, KEY (at)) SELECT n AS id, NOW() - INTERVAL (10000 - n) * 4 MINUTE AS at FROM numbers"),
	},
	"text that grows, with rare long values": {
		"mappings: [{database: '@db', table: t, space: s, columns: [id, body]}]",
		listStrings("CREATE TABLE t (id INT PRIMARY KEY, body MEDIUMTEXT) SELECT n AS id, REPEAT('x', IF(CRC32(n) % 100 = 0, 60000, n DIV 5)) AS body FROM numbers WHERE n <= 6000"),
	},
	"long text under a text key": {
		"mappings: [{database: '@db', table: t, space: s, columns: [id, body]}]",
		listStrings("CREATE TABLE t (id CHAR(32) PRIMARY KEY, body TEXT) STATS_SAMPLE_PAGES = 200 SELECT LEFT(SHA2(n, 256), 32) AS id, REPEAT('x', 3000) AS body FROM numbers WHERE n <= 4000"),
	},
	"composite key": {
		"mappings: [{database: '@db', table: t, space: s, columns: [tenant, id, a]}]",
		listStrings("CREATE TABLE t (tenant INT, id INT, a CHAR(32), PRIMARY KEY (tenant, id)) SELECT n % 7 AS tenant, n AS id, LEFT(SHA2(n, 256), 32) AS a FROM numbers"),
	},
	"flattened, with unmatched rows": {
		"mappings: [{database: '@db', table: users, space: s, columns: [id, login], where: 'active = 1'}, {database: '@db', table: t, space: s, columns: [id, bio]}]",
		listStrings(createEstimateUsers, "CREATE TABLE t (id INT PRIMARY KEY, bio TEXT) SELECT n AS id, REPEAT('x', 200) AS bio FROM numbers WHERE n % 3 = 0"),
	},
	"wildcard": {
		"mappings: [{database: '@db', table: 't_*', space: s, columns: [id, a]}]",
		listStrings("CREATE TABLE t_1 (id INT PRIMARY KEY, a CHAR(32)) SELECT n AS id, LEFT(SHA2(n, 256), 32) AS a FROM numbers WHERE n <= 2500",
			"CREATE TABLE t_2 (id INT PRIMARY KEY, a CHAR(32)) SELECT n AS id, 'a' AS a FROM numbers WHERE n > 5000"),
	},
	"cascade": {
		"mappings: [{database: '@db', table: orders, space: s, columns: [id, item]}]",
		listStrings(createEstimateUsers, createEstimateOrders, "DELETE FROM orders WHERE user_id = 0",
			"ALTER TABLE orders ADD FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE"),
	},
	"query with a selective join": {
		formatQueryConfig("s", "SELECT u.id, u.login, c.name FROM @db.users u JOIN @db.cities c ON c.id = u.city_id WHERE c.id < 10"),
		listStrings(createEstimateUsers, "CREATE TABLE cities (id INT PRIMARY KEY, name VARCHAR(99)) SELECT n AS id, REPEAT('x', 99 DIV n) AS name FROM numbers WHERE n < 100"),
	},
	"query with subqueries": {
		formatQueryConfig("s", "SELECT u.id, (SELECT COUNT(*) FROM @db.orders o WHERE o.user_id = u.id) AS order_count,\n"+
			"(SELECT JSON_ARRAYAGG(JSON_OBJECT('item', o.item, 'seller', b.login)) FROM @db.orders o LEFT JOIN @db.users b ON b.id = o.id WHERE o.user_id = u.id) AS items\n"+
			"FROM @db.users u WHERE EXISTS (SELECT 1 FROM @db.orders o WHERE o.user_id = u.id)"),
		listStrings(createEstimateUsers, createEstimateOrders),
	},
	"query that joins on text": {
		formatQueryConfig("s", "SELECT u.id, t.bio FROM @db.users u JOIN @db.t t ON t.login = u.login"),
		listStrings(createEstimateUsers, "ALTER TABLE users ADD UNIQUE (login)",
			"CREATE TABLE t (login VARCHAR(40) PRIMARY KEY, bio TEXT) SELECT login, REPEAT('x', 100) AS bio FROM users WHERE active"),
	},
}

func (f *fixture) createNumbersView() {
	f.execWithoutBinlog("CREATE TABLE hundred (n INT)", "INSERT INTO hundred VALUES "+joinRange("(#)", 0, 99),
		"CREATE VIEW numbers AS SELECT 1 + a.n + 100 * b.n AS n FROM hundred a, hundred b")
}

var estimatePattern = regexp.MustCompile(`memory: about (.*) for .* tuples(?:, and (.*) in auxiliary)?`)

func TestCheckEstimatesMemoryWithin20Percent(t *testing.T) {
	t.Parallel()
	source := pickSource(t)
	for name, testCase := range estimateCases {
		t.Run(name, func(t *testing.T) {
			f := newSharedFixture(t, source)
			f.createNumbersView()
			f.execWithoutBinlog(testCase.statements...)
			for _, table := range regexp.MustCompile(`CREATE TABLE (\w+)`).FindAllStringSubmatch(strings.Join(testCase.statements, ";"), -1) {
				f.execWithoutBinlog("ANALYZE TABLE " + table[1])
			}
			f.writeConfig(testCase.config)
			output := f.runSubcommand(0, "check")
			estimates := estimatePattern.FindStringSubmatch(output)
			require.NotNil(t, estimates, output)
			assert.NotContains(t, output, "cannot")
			f.startDaemon()
			f.waitForSync()
			f.stopDaemon()

			for i, text := range f.evalLua(measureSpaces).([]any) {
				actual, err := strconv.ParseFloat(text.(string), 64)
				require.NoError(t, err)
				estimate, _ := humanize.ParseBytes(estimates[i+1])
				t.Logf("%s: estimated %d bytes, measured %.0f", listStrings("space", "auxiliary spaces")[i], estimate, actual)
				assert.InDelta(t, actual, estimate, 0.2*actual)
			}
		})
	}
}

func TestMemoryEstimateReadsABoundedSample(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.createNumbersView()
	f.execWithoutBinlog("CREATE TABLE t (id INT PRIMARY KEY, a INT) SELECT n + 10000 * h AS id, n AS a FROM numbers, (SELECT n AS h FROM hundred WHERE n < 10) AS factors")
	// A filter that accepts no row makes the sample as large as it can be.
	f.writeConfig("mappings: [{database: '@db', table: t, space: s, columns: [id, a], where: 'a < 0'}]")
	countReadRows := func() (rowCount int) {
		for _, row := range f.mysql.MustQuery(t, "SHOW GLOBAL STATUS LIKE 'Handler_read%'") {
			count, err := strconv.Atoi(row.ConvertToStrings()[1])
			require.NoError(t, err)
			rowCount += count
		}
		return rowCount
	}
	before := countReadRows()
	assert.Contains(t, f.runSubcommand(0, "check"), "for 0 tuples")
	assert.Less(t, countReadRows()-before, 30_000)
}
