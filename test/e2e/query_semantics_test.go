package e2e

import (
	"testing"

	"github.com/replicatord/replicatord/test/testbed"
)

func (f *fixture) createPaymentTables() {
	f.t.Helper()
	f.createTable("accounts", 4)
	f.execSQL("SET sql_mode = ''", "CREATE TABLE payments (id INT PRIMARY KEY, account_id INT, amount INT, day DATE NOT NULL)",
		"INSERT INTO payments VALUES (1, 1, 1, '2020-01-01'), (2, 1, 1, 0), (5, 2, 2, '2020-01-01')")
}

func TestQueryWithZeroDatesAndQuotients(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.createPaymentTables()
		const query = `SELECT a.id, (SELECT SUM(IF(amount / 3 > 0, ROUND(amount / 3, 6), 0)) FROM @db.payments WHERE account_id = a.id) AS total,
  (SELECT AVG(CAST(amount / 3 AS DECIMAL(10, 2))) FROM @db.payments WHERE account_id = a.id) AS average
FROM @db.accounts a LEFT JOIN @db.payments p ON p.id = a.id WHERE p.day IS NULL`
		f.startAndSync(formatQueryConfig("unpaid", query))
		f.requireEqualNow("unpaid", query)
		f.execSQL("UPDATE payments SET day = 0 WHERE id = 1", "INSERT INTO payments VALUES (3, 2, 2, '2020-01-01'), (4, 2, 2, 0)")
		f.requireEqual("unpaid", query)
	})
}

func TestCheckRefusesInexactSubqueries(t *testing.T) {
	f := newFixture(t)
	f.createPaymentTables()
	const fromPayments = " FROM @db.payments WHERE account_id = a.id"
	const fromJoin = " FROM @db.payments p LEFT JOIN @db.accounts b ON b.id = p.id AND p.day IS NULL WHERE account_id = a.id"
	for field, expectedMessage := range map[string]string{
		"(SELECT SUM(amount / 3)" + fromPayments + ")":          "write ROUND(`amount` / 3, 4)",
		"(SELECT AVG(ABS(amount / 3) + 1)" + fromPayments + ")": "write ROUND(",
		"(SELECT COUNT(*)" + fromPayments + " AND ISNULL(day))": "interprets IS NULL as the zero date",
		"(SELECT COUNT(b.id)" + fromJoin + ")":                  "interprets IS NULL as the zero date",
		"COALESCE((SELECT COUNT(*)" + fromPayments + "), 0.0)":  "COUNT is never NULL",
	} {
		f.writeConfig(formatQueryConfig("totals", "SELECT a.id, "+field+" AS total FROM @db.accounts a"))
		assertContainsAll(t, f.runSubcommand(1, "check"), expectedMessage)
	}
}
