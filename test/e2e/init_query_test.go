package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestInitWritesAWorkingQuery(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.execSQL("CREATE TABLE u (id INT PRIMARY KEY, code INT UNIQUE, name VARCHAR(9))", "INSERT INTO u VALUES (1, 10, 'ten'), (2, NULL, 'none')")
	f.requireNoError(os.Remove(f.daemon.GetConfigPath()))
	f.daemon.Env = []string{"SOURCE_PASSWORD=" + testbed.Password}
	runInit := func(expectedCode int, args ...string) string {
		return f.runSubcommand(expectedCode, "init", append(args, "--host", testbed.Host, "--port", fmt.Sprint(f.mysql.Port), "--user", testbed.User,
			"--password-env", "SOURCE_PASSWORD", "--tarantool", testbed.User+":"+testbed.Password+"@"+f.tarantool.GetAddress())...)
	}
	assertContainsAll(t, runInit(1, "--query", f.expandDatabase("SELECT u.id FROM @db.u\nJOIN @db.t ON a = code")), "line 2, column 6", "multiplies rows")
	assert.Contains(t, runInit(1, "--space", "s"), "add --query")
	assert.NoFileExists(t, f.daemon.GetConfigPath())

	query := f.expandDatabase("SELECT t.id, name -- a: comment\r\nFROM @db.t LEFT JOIN @db.u ON code = a;")
	runInit(0, "--query", query, f.database+".t")
	f.startDaemon()
	f.requireEqual("t", query)
	f.requireEqualNow(f.database+"_t", "SELECT * FROM t")

	f.execSQL("DROP INDEX code ON u")
	f.waitUntilStale("t", "ADD UNIQUE (`code`)")
	f.execSQL("ALTER TABLE u ADD UNIQUE (code)", "UPDATE u SET code = 20 WHERE id = 2")
	f.waitUntilEqual("t", query)
}
