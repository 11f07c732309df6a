package e2e

import "testing"

func TestUpgradeJoinsTextKeysByTheCollation(t *testing.T) {
	const query = "SELECT a.login, a.age, s.score FROM accounts a LEFT JOIN scores s ON s.login = a.login"
	const config = `
mappings:
- {database: shop, table: accounts, space: accounts, columns: [login, age]}
- {database: shop, table: scores, space: accounts, columns: [login, score]}
spaces:
  accounts: {indexes: {by_login: {parts: [login], unique: true}}}`
	runUpgradeTest(t, func(f *fixture) {
		f.execSQL("CREATE TABLE accounts (login VARCHAR(20) PRIMARY KEY, age INT)", "CREATE TABLE scores (login VARCHAR(20) PRIMARY KEY, score INT)",
			"INSERT INTO accounts VALUES ('ann', 1), ('bob', 2), ('cid', 3)", "INSERT INTO scores VALUES ('Ann', 10), ('bob', 20), ('Eve', 40)")
		f.restoreReleasedState("text-keys", upgradeHistory{config: config, waitForState: f.waitForSync})
		f.requireTuples("accounts", "ann|1|<nil>", "bob|2|20", "cid|3|<nil>")

		f.execSQL("DELETE FROM accounts WHERE login = 'cid'")
		f.startAndSync(config)
		f.requireEqual("accounts", query)
		f.restartDaemon()
		f.execSQL("INSERT INTO accounts VALUES ('eve', 4)")
		f.requireEqual("accounts", query)
		f.assertScanCount("accounts", 2)
		f.runSubcommand(0, "verify")
	})
}
