package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestForeignKeyIsDroppedWhileItsCascadeIsPending(t *testing.T) {
	t.Parallel()
	const createChildren = " (id INT PRIMARY KEY, a INT, b VARCHAR(40), CONSTRAINT fk_# FOREIGN KEY (a) REFERENCES p (id) ON DELETE CASCADE)"
	for name, test := range map[string]struct{ config, deletion string }{
		"the auxiliary space is dropped":          {mappingWithoutA, "DELETE FROM p WHERE id = 20"},
		"another table keeps the auxiliary space": {mappingT + extraMappingU, "DELETE FROM g WHERE id = 2"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newCascadeFixture(t)
			f.execSQL("CREATE TABLE g (id INT PRIMARY KEY)", "INSERT INTO g VALUES (1), (2), (3)",
				"CREATE TABLE p (id INT PRIMARY KEY, g_id INT, FOREIGN KEY (g_id) REFERENCES g (id) ON DELETE CASCADE)",
				"INSERT INTO p VALUES (10, 1), (20, 2), (30, 3)",
				"CREATE TABLE t"+substituteNumber(createChildren, 1), buildInsert("t", 1, 3),
				"CREATE TABLE u"+substituteNumber(createChildren, 2), buildInsert("u", 1, 3))
			f.startAndSync(test.config)
			f.stopDaemon()
			f.execSQL(test.deletion, "ALTER TABLE t DROP FOREIGN KEY fk_1")
			f.startDaemon()
			f.waitForSync()
			assert.Equal(t, "1,3", f.evalLua("return table.concat(box.space.t:pairs():map(function(t) return t[1] end):totable(), ',')"))
		})
	}
}

func TestTableWithAMappedAndAnUnmappedForeignKeyIsNotScanned(t *testing.T) {
	f := newCascadeFixture(t)
	const rowCount = 1000
	f.execSQL("CREATE TABLE users (id INT PRIMARY KEY)", "INSERT INTO users VALUES "+joinRange("(#)", 1, rowCount),
		"CREATE TABLE shops LIKE users", "INSERT INTO shops SELECT id FROM users",
		`CREATE TABLE t (id INT PRIMARY KEY, a INT, shop_id INT, b VARCHAR(40),
			FOREIGN KEY (a) REFERENCES users (id) ON DELETE CASCADE, FOREIGN KEY (shop_id) REFERENCES shops (id) ON DELETE CASCADE)`,
		"INSERT INTO t SELECT id, id, id, 'order' FROM users")
	endpoint := f.reserveHTTPEndpoint()
	f.startAndSync(endpoint.buildConfig() + mappingT)
	snapshotRowCount := endpoint.getMetric("replicatord_scanned_rows_total")
	for id := 1; id <= 5; id++ {
		f.execSQL(substituteNumber("DELETE FROM users WHERE id = #", id), substituteNumber("DELETE FROM shops WHERE id = 10#", id))
		f.requireEqual("t", selectT)
	}
	assert.Less(t, endpoint.getMetric("replicatord_scanned_rows_total")-snapshotRowCount, float64(rowCount/10))
}

func TestUniqueValueOfACascadedRowIsReusable(t *testing.T) {
	f := newCascadeFixture(t)
	f.execSQL(createParent, createChild, "INSERT INTO p VALUES (10), (20)", "INSERT INTO t VALUES (1, 10, 'same')")
	f.startAndSync(mappingT + "\nspaces: {t: {indexes: {b: {parts: [b], unique: true}}}}")
	f.evalLua(`rejected_count = 0
		box.space.ReplicationState:on_replace(function(_, new)
			rejected_count = rejected_count + (new and new[2] == 'refused' and 1 or 0)
		end)`)
	f.execSQL("BEGIN", "DELETE FROM p WHERE id = 10", "INSERT INTO t VALUES (2, 20, 'same')", "COMMIT")
	f.requireEqual("t", selectT)
	assert.EqualValues(t, 0, f.evalLua("return rejected_count"))
}
