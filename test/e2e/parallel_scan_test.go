package e2e

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

const parallelScanConfig = "\nscan: {connections: 4}"

func TestParallelScanUnderLoad(t *testing.T) {
	forEachSource(t, bothProductSources, func(t *testing.T, source testbed.Source) {
		const rowCount = 20_000
		f := newSharedFixture(t, source)
		f.createTable("t", rowCount)
		f.execSQL("CREATE TABLE details (id INT PRIMARY KEY, note TEXT)", "INSERT INTO details SELECT id, b FROM t WHERE id % 3 = 0",
			"CREATE TABLE k (grp ENUM('z', 'm', 'a'), name VARCHAR(20), body MEDIUMTEXT, PRIMARY KEY (grp, name))",
			// The large rows end some ranges before their predicted keys.
			"INSERT INTO k SELECT id % 3 + 1, CONCAT(ELT(id % 2 + 1, 'a', 'B'), id), REPEAT('x', IF(id BETWEEN 5000 AND 5299, 60000, 1)) FROM t")
		proxy, proxyConfig := f.startSourceProxy()
		proxy.SetDelay(2 * time.Millisecond)
		generateStatements := func(random *rand.Rand) []string {
			return append(generateWrites(rowCount)(random), substituteNumber("REPLACE INTO k VALUES ('m', 'b#', 'new')", random.IntN(rowCount)))
		}
		f.runUnderLoad(generateStatements, func() {
			f.startAndSync(proxyConfig + parallelScanConfig + mappingT + `
- {database: @db, table: details, space: t, columns: [id, note]}
- {database: @db, table: k, space: k, columns: [grp, name, body]}`)
		})
		f.requireEqual("t", "SELECT id, a, b, note FROM t LEFT JOIN details USING (id)")
		f.requireEqual("k", "SELECT * FROM k")
		f.assertScanCount("t", 1)
	})
}

func TestParallelScanUsesOnlyTheConnectionsThatTheSourceAllows(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 20_000)
	f.execSQL("CREATE USER @db IDENTIFIED BY '"+testbed.Password+"' WITH MAX_USER_CONNECTIONS 7",
		"GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO @db")
	proxy, _ := f.startSourceProxy()
	proxy.SetDelay(2 * time.Millisecond)
	f.startWithConfig(substituteNumber("mysql: {user: @db, port: #}\nscan: {connections: 16}", proxy.Port) + mappingT)
	f.waitUntilEqual("t", selectT)
	assert.NotContains(t, f.daemon.ReadLog(), "a read failed")
}
