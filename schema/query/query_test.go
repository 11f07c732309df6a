package query

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// In expected results, ´ stands for a backtick.

const profileCard = `SELECT u.id, u.login, LOWER(e.email) AS email, c.name AS city, COALESCE(k.name, '?') AS country,
       (SELECT COUNT(*) FROM app.photos p WHERE p.user_id = u.id AND p.approved) AS photo_count,
       (SELECT p.url FROM app.photos p WHERE p.user_id = u.id ORDER BY p.created_at DESC, p.id DESC LIMIT 1) AS photo,
       (SELECT JSON_ARRAYAGG(JSON_OBJECT('ends_on', s.ends_on, 'plan', n.name))
          FROM app.subscriptions s LEFT JOIN app.plans n ON n.id = s.plan_id AND n.tenant = s.tenant
         WHERE s.user_id = u.id AND s.ends_on > NOW()) AS subscriptions
FROM app.users u
JOIN app.emails e ON e.user_id = u.id
LEFT JOIN app.cities c ON c.id = u.city_id
LEFT JOIN app.countries k ON k.code = c.country_code
WHERE u.deleted_at IS NULL`

func formatFields(query *Query) []string {
	var fields []string
	for _, field := range query.Fields {
		fields = append(fields, field.Name+" "+formatValue(field.Value))
	}
	return fields
}

func TestProfileCard(t *testing.T) {
	respelled := "\ufeff-- the card\r\n" + strings.NewReplacer("\n", " # comment\r\n", ", ", " /* , */ ,", "LEFT", "left outer", "'", `"`, "u.", "`u` . ").
		Replace(strings.ToLower(profileCard)) + " ;\n"
	for _, text := range []string{profileCard, respelled} {
		query, err := resolveText(text, Options{})
		require.NoError(t, err)
		assert.Equal(t, []string{
			"id u.id", "login u.login", "email e:LOWER(´email´)", "city c.name", "country k:COALESCE(´name´, '?')",
			"photo_count count(* from p[user_id=u.id] where(p.approved))",
			"photo first(p.url from p[user_id=u.id] desc p.created_at desc p.id)",
			"subscriptions array({plan=n.name, ends_on=s.ends_on} from s[user_id=u.id] n?[id=s.plan_id tenant=s.tenant unique(tenant,id)] where(s:´ends_on´ > NOW()))",
		}, formatFields(query))
		assert.Equal(t, "u e[user_id=u.id unique(user_id)] c?[id=u.city_id unique(id)] k?[code=c.country_code unique(code)] where(u:´deleted_at´ IS NULL)",
			formatFrom(query.From))
		assert.Equal(t, []int{0}, query.Key)
		assert.Equal(t, value.Comparison{Domain: "text", Collation: "utf8mb4_general_ci", ColumnCollation: "utf8mb4_general_ci"}, query.Tables[3].Equalities[0].Comparison)
	}
}

func TestListTablesStartsWithTheRoot(t *testing.T) {
	statement, err := Parse("SELECT (SELECT 1 FROM b.photos) FROM a.users JOIN a.users v JOIN `a`.`my cities`")
	require.NoError(t, err)
	assert.Equal(t, []ddl.Name{{Database: "a", Table: "users"}, {Database: "b", Table: "photos"}, {Database: "a", Table: "my cities"}}, statement.ListTables())
}

// joinCases maps what follows "SELECT u.id FROM app.users u" to formatFrom's result.
var joinCases = map[string]string{
	"USE INDEX FOR JOIN (a, b) STRAIGHT_JOIN app.cities AS c ON ((u.city_id) = c.id)":                     "u c[id=u.city_id unique(id)]",
	"INNER JOIN app.cities ON app.cities.id = city_id":                                                    "u cities[id=u.city_id unique(id)]",
	"JOIN app.users v ON V.id = U.city_id LEFT JOIN app.users w ON w.id = v.city_id":                      "u v[id=u.city_id unique(id)] w?[id=v.city_id unique(id)]",
	"JOIN app.cities c ON c.slug = u.login":                                                               "u c[slug=u.login unique(slug)]",
	"JOIN app.cities c ON c.id = u.city_id && c.tenant = u.tenant AND u.city_id = c.id":                   "u c[id=u.city_id tenant=u.tenant unique(id)]",
	"JOIN app.plans n ON (n.tenant, n.id) = (u.tenant, u.end)":                                            "u n[tenant=u.tenant id=u.end unique(tenant,id)]",
	"JOIN app.city_names n USING (city_id) WHERE 'en' = lang AND city_id > 1":                             "u n[city_id=u.city_id unique(city_id,lang)] where(n:'en' = ´lang´) where(u:´city_id´ > 1)",
	"LEFT JOIN app.plans n ON n.id = u.end AND n.tenant = -1 AND u.id > 2":                                "u n?[id=u.end unique(tenant,id) on(n:´tenant´ = -1) on(u:´id´ > 2)]",
	", app.countries k, app.cities c WHERE k.code = c.country_code AND c.id = u.city_id":                  "u c[id=u.city_id unique(id)] k[code=c.country_code unique(code)]",
	"JOIN app.emails e ON e.user_id = u.id JOIN app.plans n ON n.id = user_id AND n.tenant = u.tenant":    "u e[user_id=u.id unique(user_id)] n[id=u.id tenant=u.tenant unique(tenant,id)]",
	"JOIN app.cities c ON c.id = u.city_id JOIN app.plans n ON n.id = u.city_id AND n.tenant = c.tenant":  "u c[id=u.city_id unique(id)] n[id=c.id tenant=c.tenant unique(tenant,id)]",
	"LEFT JOIN app.emails e ON e.user_id = u.id LEFT JOIN app.cities c ON c.id = e.user_id":               "u e?[user_id=u.id unique(user_id)] c?[id=e.user_id unique(id)]",
	"LEFT JOIN app.cities c ON c.id = u.city_id AND c.tenant JOIN app.countries k ON code = country_code": "u c[id=u.city_id unique(id)] k[code=c.country_code unique(code)] where(c.tenant)",
	"LEFT JOIN app.city_names n USING (city_id) WHERE n.lang = 'en'":                                      "u n[city_id=u.city_id unique(city_id,lang)] where(n:´lang´ = 'en')",
	"LEFT JOIN app.cities c ON c.id = u.city_id WHERE c.id IS NULL":                                       "u c?[id=u.city_id unique(id)] where(c:´id´ IS NULL)",
	"LEFT JOIN app.photos p ON p.id = u.id WHERE created_at > NOW()":                                      "u p?[id=u.id unique(id)] where(p:´created_at´ > NOW())",
	"LEFT JOIN app.photos p ON p.id = u.id AND (created_at IS NULL OR created_at > NOW())":                "u p?[id=u.id unique(id) on(p:´created_at´ IS NULL OR ´created_at´ > NOW())]",
	"JOIN app.emails e ON e.user_id = u.id AND 1 = 1":                                                     "u e[user_id=u.id unique(user_id)] where(u:1 = 1)",
	"WHERE id BETWEEN 1 AND 2 AND (end = tenant AND CASE WHEN id AND end THEN end END)":                   "u where(u:´id´ BETWEEN 1 AND 2) where(u:´end´ = ´tenant´) where(u:CASE WHEN ´id´ AND ´end´ THEN ´end´ END)",
	"WHERE id AND tenant OR end": "u where(u:´id´ AND ´tenant´ OR ´end´)",
	"WHERE NOT (EXISTS (SELECT * FROM app.photos WHERE user_id = u.id)) AND EXISTS (SELECT e.email FROM app.emails e WHERE user_id = id LIMIT 1)": "u exists(* from e[user_id=u.id]) not_exists(* from photos[user_id=u.id])",
}

func TestJoinsAndConditions(t *testing.T) {
	for clauses, expected := range joinCases {
		query, err := resolveText("SELECT u.id FROM app.users u "+clauses, Options{})
		if assert.NoError(t, err, clauses) {
			assert.Equal(t, expected, formatFrom(query.From), clauses)
		}
	}
}

const (
	fieldPrefix = "SELECT u.id, "
	fieldSuffix = " f FROM app.users u JOIN app.emails e ON e.user_id = u.id LEFT JOIN app.cities c ON c.id = u.city_id"
	ownPhotos   = " FROM app.photos p WHERE p.user_id = u.id"
	jsonItems   = " from json_table(u.doc, '$[*]' columns (id int path '$.id', nested path '$.b[*]' columns (n decimal(5,2) path '$'))) j"
)

// fieldCases maps a select item between fieldPrefix and fieldSuffix to formatValue's result.
var fieldCases = map[string]string{
	"(U.LOGIN)":     "u.login",
	"-1 - -u.id<<2": "u:-1 - - ´id´ << 2",
	`concat("it's", '\%\n' 'b', x'1F', 0x1F, _UTF8MB4'a', null)`:                           `u:CONCAT('it''s', '\\%\n' 'b', X'1F', 0x1f, _utf8mb4 'a', NULL)`,
	"day + interval (end) day":                                                             "u:´day´ + INTERVAL(´end´) DAY",
	"timestampdiff(day, day, date '2020-01-01')":                                           "u:TIMESTAMPDIFF(DAY, ´day´, DATE '2020-01-01')",
	"extract(day from day)":                                                                "u:EXTRACT(DAY FROM ´day´)",
	"trim(leading 'a' from login)":                                                         "u:TRIM(LEADING 'a' FROM ´login´)",
	"left(login, 2) not like 'a' escape '!'":                                               "u:LEFT(´login´, 2) NOT LIKE 'a' ESCAPE '!'",
	"cast(login as decimal(5,2)) + convert(login, signed)":                                 "u:CAST(´login´ AS DECIMAL(5, 2)) + CONVERT(´login´, SIGNED)",
	"convert(login using LATIN1) collate LATIN1_BIN":                                       "u:CONVERT(´login´ USING latin1) COLLATE latin1_bin",
	"u.doc->>'$.a' is not null":                                                            "u:´doc´->>'$.a' IS NOT NULL",
	"json_value(doc, '$.a' returning char(3) null on error)":                               "u:JSON_VALUE(´doc´, '$.a' RETURNING CHAR(3) NULL ON ERROR)",
	"1 member of (doc)":                                                                    "u:1 MEMBER OF (´doc´)",
	"json_object(name, c.id)":                                                              "c:JSON_OBJECT(´name´, ´id´)",
	"json_object('bb', 1, 'c', u.id, 'a', json_array(email, name), 'c', c.id + 1)":         "{a={e.email, c.name}, c=c:´id´ + 1, bb=u:1}",
	"not exists (select 1" + ownPhotos + ")":                                               "not_exists(* from p[user_id=u.id])",
	"ifnull((select count(1)" + ownPhotos + "), 5)":                                        "count(* from p[user_id=u.id])",
	"(select count(url) from app.photos p where p.user_id = e.user_id)":                    "count(p.url from p[user_id=u.id])",
	"coalesce((select sum(size * 2)" + ownPhotos + "), -1.5)":                              "sum(p:´size´ * 2 from p[user_id=u.id] default -1.5)",
	"ifnull((select coalesce(avg(all size), 0)" + ownPhotos + " limit 1), 1)":              "avg(p.size from p[user_id=u.id] default 0)",
	"ifnull((select min(distinct url)" + ownPhotos + "), \"\")":                            "min(p.url from p[user_id=u.id] default '')",
	"ifnull((select max(id)" + ownPhotos + "), null)":                                      "max(p.id from p[user_id=u.id])",
	"ifnull((select json_arrayagg(id)" + ownPhotos + "), '[]')":                            "array(p.id from p[user_id=u.id] default JSON_ARRAY())",
	"(select -size as id" + ownPhotos + " order by id desc, null, p.id asc, 1 limit 0, 1)": "first(p:- ´size´ from p[user_id=u.id] desc p:- ´size´ asc p.id asc p:- ´size´)",
	"(select name from app.cities where id = city_id)":                                     "first(cities.name from cities[id=u.city_id unique(id)])",
	"(select x.email from app.emails x where x.user_id = u.id)":                            "first(x.email from x[user_id=u.id unique(user_id)])",
	"(select max(n.name) from app.plans n join app.subscriptions s on n.id = plan_id where user_id = u.id and s.tenant = u.tenant and n.tenant = u.tenant and true)": "max(n.name from s[user_id=u.id tenant=u.tenant] n[id=s.plan_id tenant=s.tenant unique(tenant,id)] where(s:TRUE))",
	"(select count(*) from app.cities u where u.name = login)": "count(* from u[name=u.login])",
}

func TestFields(t *testing.T) {
	for item, expected := range fieldCases {
		query, err := resolveText(fieldPrefix+item+fieldSuffix, Options{})
		if assert.NoError(t, err, item) {
			assert.Equal(t, expected, formatValue(query.Fields[1].Value), item)
		}
	}
}

func TestJSONTableIsAnExpression(t *testing.T) {
	query, err := resolveText(fieldPrefix+"(select sum(n * j.id)"+jsonItems+" where id > u.id + end)"+fieldSuffix, Options{})
	require.NoError(t, err)
	assert.Equal(t, "u:(SELECT SUM(´n´ * ´j´.´id_´) FROM JSON_TABLE(´doc´, '$[*]' COLUMNS (´id_´ INT PATH '$.id', "+
		"NESTED PATH '$.b[*]' COLUMNS (´n´ DECIMAL(5, 2) PATH '$'))) ´j´ WHERE ´id_´ > ´id´ + ´end´)", formatValue(query.Fields[1].Value))
}

func TestMariaDBKeepsTheWrittenOrder(t *testing.T) {
	query, err := resolveText(fieldPrefix+"json_object('bb', name, 'a', u.id) o, (select json_arrayagg(url order by size desc, id)"+ownPhotos+")"+fieldSuffix,
		Options{IsMariaDB: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"id u.id", "o {bb=c.name, a=u.id}", "f array(p.url from p[user_id=u.id] desc p.size asc p.id)"}, formatFields(query))
}

func TestKey(t *testing.T) {
	query, err := resolveText("SELECT name, ID, tenant 'the tenant' FROM app.plans", Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"name plans.name", "ID plans.id", "the tenant plans.tenant"}, formatFields(query))
	assert.Equal(t, []int{2, 1}, query.Key)

	const text = "SELECT token, login AS name, LOWER(login) lower_name FROM app.users"
	query, err = resolveText(text, Options{Key: []string{"Name"}})
	require.NoError(t, err)
	assert.Equal(t, []int{1}, query.Key)
	for key, expected := range map[string]string{
		"names": `did you mean "name"`, "lower_name": "not a distinct plain column", "token": "ADD UNIQUE (`token`)", "name token": "is not a unique key",
	} {
		_, err = resolveText(text, Options{Key: strings.Fields(key)})
		assert.ErrorContains(t, err, expected)
	}
}
