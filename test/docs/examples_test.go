package docs

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tarantool/go-tarantool/v3"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/test/testbed"
)

// example is one file of configs/examples, running.
type example struct {
	t       *testing.T
	source  *testbed.MySQL
	target  *testbed.Tarantool
	replica *testbed.Tarantool
	daemon  *testbed.Daemon
}

// scenarios exercise each example's feature after its initial load.
var scenarios = map[string]func(*example){
	"app": func(e *example) {
		e.execAndSync("INSERT INTO app.users (id, login) VALUES (4, 'new')")
		e.assertTuples("box.space.users:select(4)", "[4, 'new', null, '2026-03-02 08:30:00']")
	},
	"filters": func(e *example) {
		e.execAndSync("UPDATE shop.products SET stock = IF(id = 1, NULL, 1)", "UPDATE shop.offers SET active = TRUE")
		e.assertTuples("box.space.on_sale:select()", "[2, 'teapot', 25]", "[3, 'tray', 50]")
	},
	"documents": func(e *example) {
		e.execAndSync(`UPDATE forum.members SET profile = '{"badges": ["helper"]}' WHERE id = 1`, "DELETE FROM forum.members WHERE id = 2")
		e.assertTuples("box.space.members:select()", "[1, 'light', 'helper']")
		e.assertTuples("box.space.member_ids:select()", "[1]")
	},
	"profile-card": func(e *example) {
		e.execAndSync("UPDATE social.users SET city_id = 2 WHERE id = 2", "UPDATE social.cities SET name = 'Tūnis' WHERE id = 2",
			"INSERT INTO social.photos VALUES (3, 2, 'sea.jpg', NOW())", "INSERT INTO social.subscriptions VALUES (3, 2, 2, '2099-06-01')")
		e.assertTuples("box.space.cards.index.plan:select('travel')", "[2, 'omar', 'Tūnis', 1, 'sea.jpg', [{'ends_on': '2099-06-01', 'plan': 'travel'}]]")
	},
	"click-log": func(e *example) {
		e.execAndSync("UPDATE web.clicks SET created_at = NOW() - INTERVAL 24 HOUR + INTERVAL 2 SECOND WHERE id = 2")
		require.Eventually(e.t, func() bool {
			results, err := e.target.Eval("return box.space.recent_clicks:get(2) == nil")
			return err == nil && results[0] == true
		}, waitTimeout, pollInterval)
		e.assertTuples("box.space.recent_clicks:select()", "[3, 8, '/home', '…']", "[4, 7, '/pay', '…']")
	},
	"slim-documents": func(e *example) {
		e.execAndSync("UPDATE store.orders SET document = JSON_SET(document, '$.items[0].sku', 'cup') WHERE id = 2",
			`INSERT INTO store.orders VALUES (3, '{"items": []}')`)
		e.assertTuples("box.space.orders.index.sku:select('cup')", "[2, {'skus': ['cup'], 'status': 'new'}]")
		e.assertTuples("box.space.orders:select(3)", "[3, {'skus': null, 'status': null}]")
	},
	"computed-keys": func(e *example) {
		e.execAndSync("UPDATE news.entries SET url = 'abc', author_email = 'Zoë@Example.com' WHERE id = 2")
		e.assertTuples("box.space.entries.index.author:select('zoë@example.com')",
			"[2, 'ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad', 'zoë@example.com', 'Summer']")
	},
	"wildcards": (*example).reshardAndRotate,
	"indexes": func(e *example) {
		e.execAndSync("UPDATE club.people SET name = 'Ömer' WHERE id = 2")
		e.assertTuples("box.space.people.index.name:select('OMER')", "[2, 'Ömer', 'omar@example.com', null, 1985]")
		e.assertTuples("box.space.people.index.email:select('OMAR@example.com')")
	},
	"fresh-reads":     (*example).readOwnWrite,
	"replica-set":     (*example).changeLeader,
	"sharded-sources": (*example).addSecondSource,
}

func TestExamples(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	for _, path := range globFiles(t, examplesDirectory+"*.yaml") {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			require.Contains(t, scenarios, name)
			e := startExample(t, source, path)
			e.checkDocumentedOutput(readFile(t, path))
			scenarios[name](e)
			requireSuccess(t, e.daemon, "verify")
		})
	}
}

func startExample(t *testing.T, source *testbed.MySQL, path string) *example {
	loaded, err := config.Load(path)
	require.NoError(t, err)
	e := &example{t: t, source: source, target: testbed.NewTarantool(t, testbed.TarantoolOptions{})}
	text := removeAddresses(t, readFile(t, path))
	if len(loaded.Tarantool.Endpoints) > 1 {
		e.replica = testbed.NewTarantool(t, testbed.TarantoolOptions{Leader: e.target})
		text = strings.Replace(text, "tarantool: {}", fmt.Sprintf("tarantool: {host: [%q, %q]}", e.target.GetAddress(), e.replica.GetAddress()), 1)
	}
	e.daemon = testbed.NewDaemon(t, source, e.target, text)
	requireSuccess(t, e.daemon, "check")
	require.NoError(t, e.daemon.Start())
	e.daemon.MustWaitForSync(t)
	return e
}

func (e *example) execAndSync(statements ...string) {
	e.t.Helper()
	e.source.MustExec(e.t, statements...)
	e.daemon.MustWaitForSync(e.t)
}

// checkDocumentedOutput runs each select in the comments of text, and expects the tuples listed
// below it.
func (e *example) checkDocumentedOutput(text string) {
	documentedQueries := findCaptures(`(?m)^(#   box\..*\n(?:#   \[.*\n)+)`, text)
	require.NotEmpty(e.t, documentedQueries)
	for _, documentedQuery := range documentedQueries {
		lines := findCaptures(`#   (.*)`, documentedQuery)
		e.assertTuples(lines[0], lines[1:]...)
	}
}

// assertTuples compares the result of lua with expected, in which '…' stands for any string.
func (e *example) assertTuples(lua string, expected ...string) {
	e.t.Helper()
	var actual []string
	for i, tuple := range e.target.MustEval(e.t, "return unpack("+lua+")") {
		text := formatValue(tuple)
		if i < len(expected) && matchesTemplate(text, expected[i]) {
			text = expected[i]
		}
		actual = append(actual, text)
	}
	assert.Equal(e.t, expected, actual, lua)
}

func matchesTemplate(text, template string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(template), "'…'", "'[^']*'")
	return regexp.MustCompile("^" + pattern + "$").MatchString(text)
}

// formatValue formats a value as Tarantool's console does, with the keys of a map sorted.
func formatValue(value any) string {
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return "'" + value + "'"
	case []any:
		fields := make([]string, len(value))
		for i, field := range value {
			fields[i] = formatValue(field)
		}
		return "[" + strings.Join(fields, ", ") + "]"
	case map[string]any:
		var members []string
		for _, key := range slices.Sorted(maps.Keys(value)) {
			members = append(members, formatValue(key)+": "+formatValue(value[key]))
		}
		return "{" + strings.Join(members, ", ") + "}"
	}
	return fmt.Sprint(value)
}

func (e *example) getScanCount(space string) any {
	return e.target.MustEval(e.t, "return box.func['replicatord.status']:call().spaces[...].scans", space)[0]
}

func (e *example) reshardAndRotate() {
	before := e.getScanCount("clicks")
	e.execAndSync("CREATE TABLE stats.next LIKE stats.clicks",
		"RENAME TABLE stats.clicks TO stats.clicks_tuesday, stats.next TO stats.clicks",
		"INSERT INTO stats.clicks VALUES (3, '/pay')")
	assert.Equal(e.t, before, e.getScanCount("clicks"))

	e.execAndSync("DROP TABLE stats.clicks_monday", "CREATE DATABASE shard_3", "RENAME TABLE shard_2.carts TO shard_3.carts")
	e.assertTuples("box.space.clicks:select()", "[2, '/cart']", "[3, '/pay']")
	e.assertTuples("box.space.carts:select()", "['shard_1', 1, 3]", "['shard_3', 1, 5]")
}

func (e *example) readOwnWrite() {
	e.target.MustEval(e.t, readFile(e.t, examplesDirectory+"fresh-reads.lua"))
	teller, err := e.target.Connect("teller", "secret")
	require.NoError(e.t, err)
	defer teller.Close()

	// With the daemon stopped, a read that did not wait would see the old row.
	require.NoError(e.t, e.daemon.Stop())
	e.source.MustExec(e.t, "UPDATE bank.wallets SET coins = 70")
	end, err := e.source.GetPosition()
	require.NoError(e.t, err)
	request := tarantool.NewCallRequest("wallet_after").Args([]any{1, end.File, end.Offset})
	_, err = teller.Do(request).Get()
	require.ErrorContains(e.t, err, "the cache is behind")

	require.NoError(e.t, e.daemon.Start())
	var wallets [][]int
	require.Eventually(e.t, func() bool { return teller.Do(request).GetTyped(&wallets) == nil }, waitTimeout, pollInterval)
	assert.Equal(e.t, [][]int{{1, 70}}, wallets)
}

func (e *example) changeLeader() {
	leader := e.target
	e.target = e.replica
	require.Eventually(e.t, func() bool {
		state, err := e.replica.Eval("return box.func['replicatord.status']:call().spaces.scores.state")
		return err == nil && state[0] == "ready"
	}, waitTimeout, pollInterval)
	e.assertTuples("box.space.scores:select()", "[1, 40]", "[2, 15]")

	leader.Kill()
	require.NoError(e.t, e.replica.PromoteToLeader())
	e.execAndSync("UPDATE game.scores SET points = points + 1")
	e.assertTuples("box.space.scores:select()", "[1, 41]", "[2, 16]")
	assert.EqualValues(e.t, 1, e.getScanCount("scores"))
}
