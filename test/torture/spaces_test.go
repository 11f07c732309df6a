package torture

import (
	"fmt"
	"slices"
	"strings"
)

// buildConfig returns the daemon's configuration. Each space in it has its SELECT in listSpaces.
func (s setup) buildConfig(sourcePort int, targetKeys string) string {
	const template = `
mysql: {port: %[1]d, connect_retry: 50ms}
tarantool: {%[2]s, connect_retry: 50ms}
scan: {rows_per_second: %[3]d, connections: %[4]d}
verify: {interval: 100ms}
mappings:
  - {database: app, table: users, space: users, columns: [id, login, age, karma, {name: settings%[8]s}]}
  - {database: app, table: profiles, space: users, columns: [user_id, headline, score], where: visible = 1}
  - {database: app, table: presence, space: users, columns: [user_id, seen, mood]}
  - database: app
    table: users
    space: locals
    columns: [id, age, {name: settings, path: $.lang, as: lang, on_null: none%[8]s}, {name: settings, path: "$.a.b[1]", as: second, type: integer}]
    where: (age BETWEEN 25 AND 60 AND city IN ('oslo', 'Évora')) OR karma IS NULL
  - {database: app, table: presence, space: locals, columns: [user_id, mood]}
  - {database: app, table: users, space: liked, columns: [id], where: NOT karma < 50}
  - {database: app, table: tags, space: tags, columns: [grp, name, weight]}
  - {database: app, table: tag_colors, space: tags, columns: [grp, name, color]}
  - {database: app, table: orders, space: orders, columns: [id, customer_id, total]}
  - {database: app, table: wallets, space: wallets, columns: [customer_id, balance]}
  - {database: app, table: counters, space: counters, columns: [id, hits]}
  - {database: app, table: notes, space: notes, columns: [id, revision, body]}
  - {database: app, table: "clicks*", space: clicks, columns: [{name: $table, as: log, key: true}, id, url]}
  - {database: "shard_*", table: accounts, space: accounts, columns: [id, owner, balance]}%[5]s
spaces:
  users: {indexes: {login: {parts: [login], unique: %[6]t}, age: {parts: [age, karma]}}}
  orders: {indexes: {lookup: {parts: [%[7]s]}}}%[9]s%[10]s
`
	var featureMappings strings.Builder
	for _, f := range s.Features {
		for _, mapping := range f.mappings {
			featureMappings.WriteString("\n  - " + mapping)
		}
	}
	var querySpaces strings.Builder
	for _, featureSpace := range s.Features.listSpaces() {
		switch {
		case featureSpace.configuredQuery == "":
		case s.StoresDocumentsAsText && featureSpace.jsonFieldIndex > 0:
			fmt.Fprintf(&querySpaces, "\n  %s: {query: %q, sharded: false}", featureSpace.name, featureSpace.configuredQuery)
		default:
			fmt.Fprintf(&querySpaces, "\n  %s: {query: %q}", featureSpace.name, featureSpace.configuredQuery)
		}
	}
	documentType := ""
	if s.StoresDocumentsAsText {
		documentType = ", type: string"
	}
	return fmt.Sprintf(template, sourcePort, targetKeys, s.RowsPerSecond, s.ScanConnectionCount,
		&featureMappings, s.UniqueLogin, s.getOrdersIndexColumn(), documentType, &querySpaces, s.formatWholeSpaces(template+featureMappings.String()))
}

func (s setup) listSpaces() []space {
	return slices.Concat(baseSpaces, s.Features.listSpaces())
}

// getOrdersIndexColumn returns the column of the configured index, which may be the foreign key's.
func (s setup) getOrdersIndexColumn() string {
	if s.ForeignIndex {
		return "customer_id"
	}
	return "total"
}

// space is the test's independent definition of a space's expected content.
type space struct {
	name string
	// keyWidth counts the leading fields that are the key.
	keyWidth int
	// jsonFieldIndex is the field that holds whole JSON, or 0.
	jsonFieldIndex int
	// wildcardPrefix starts the names that the wildcard of the space matches, if the query depends on them.
	wildcardPrefix string
	buildQuery     func(matchedTables) string
	// configuredQuery is the space's query in the configuration, or "" if it has mappings.
	configuredQuery string
	// mayLackRowsWhileRefreshing is set if an outdated row of another table can exclude a tuple.
	mayLackRowsWhileRefreshing bool
}

// matchedTables lists the source tables that the two wildcard mappings currently match.
type matchedTables struct {
	clicks []string // tables in app
	shards []string // databases
}

// baseSpaces are the spaces that every seed has.
var baseSpaces = []space{
	{name: "users", keyWidth: 1, jsonFieldIndex: 4, buildQuery: newConstantQuery(`
		SELECT u.id, login, age, karma, settings, headline, score, seen, mood FROM app.users u
		LEFT JOIN app.profiles f ON f.user_id = u.id AND visible = 1
		LEFT JOIN app.presence p ON p.user_id = u.id`)},
	{name: "locals", keyWidth: 1, buildQuery: newConstantQuery(`
		SELECT u.id, age, IFNULL(JSON_UNQUOTE(JSON_EXTRACT(settings, '$.lang')), 'none'), JSON_EXTRACT(settings, '$.a.b[1]'), mood
		FROM app.users u LEFT JOIN app.presence p ON p.user_id = u.id
		WHERE (age BETWEEN 25 AND 60 AND city IN ('oslo', 'Évora')) OR karma IS NULL`)},
	{name: "liked", keyWidth: 1, buildQuery: newConstantQuery(`SELECT id FROM app.users WHERE NOT karma < 50`)},
	{name: "tags", keyWidth: 2, buildQuery: newConstantQuery(`
		SELECT t.grp, t.name, weight, color FROM app.tags t
		LEFT JOIN app.tag_colors c ON c.grp = t.grp AND c.name = t.name`)},
	{name: "orders", keyWidth: 1, buildQuery: newConstantQuery(`SELECT id, customer_id, total FROM app.orders`)},
	{name: "wallets", keyWidth: 1, buildQuery: newConstantQuery(`SELECT customer_id, balance FROM app.wallets`)},
	{name: "counters", keyWidth: 1, buildQuery: newConstantQuery(`SELECT id, hits FROM app.counters`)},
	{name: "notes", keyWidth: 1, buildQuery: newConstantQuery(`SELECT id, revision, body FROM app.notes`)},
	{name: "clicks", keyWidth: 2, wildcardPrefix: "app.clicks", buildQuery: func(m matchedTables) string {
		return buildUnion(`SELECT '%[1]s', id, url FROM app.%[1]s`, m.clicks)
	}},
	{name: "accounts", keyWidth: 1, wildcardPrefix: "shard_", buildQuery: func(m matchedTables) string {
		return buildUnion(`SELECT id, owner, balance FROM %s.accounts`, m.shards)
	}},
}

func newConstantQuery(query string) func(matchedTables) string {
	return func(matchedTables) string { return query }
}

func buildUnion(format string, names []string) string {
	selects := make([]string, len(names))
	for i, name := range names {
		selects[i] = fmt.Sprintf(format, name)
	}
	return strings.Join(selects, " UNION ALL ")
}
