package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The daemon reads label from the source. With a second unique key, REPLACE logs a deletion and an insertion.
func TestReplacedRowStaysWhileItIsReread(t *testing.T) {
	f := newFixture(t)
	f.execSQL(`CREATE TABLE v (id INT PRIMARY KEY, code INT UNIQUE, created TIMESTAMP NULL,
		label VARCHAR(20) AS (DATE_FORMAT(created, '%d %H')) VIRTUAL)`,
		"INSERT INTO v (id, code, created) VALUES "+joinRange("(#, #, '2030-01-01 01:00:00')", 1, 4))
	f.startAndSync("mappings: [{database: @db, table: v, space: v, columns: [id, label]}]")
	f.evalLua(`rawset(_G, 'deleted_ids', {})
		box.space.v:on_replace(function(old, new) if not new then table.insert(deleted_ids, old[1]) end end)`)
	f.restartDaemon()

	f.execSQL("REPLACE INTO v (id, code, created) VALUES "+joinRange("(#, # + 10, '2030-02-02 02:00:00')", 1, 2),
		"BEGIN", "DELETE FROM v WHERE id >= 3", "INSERT INTO v (id, created) VALUES (3, '2030-03-03 03:00:00')", "COMMIT")
	f.requireEqual("v", "SELECT id, label FROM v")
	assert.Equal(t, "4", f.evalLua("return table.concat(deleted_ids, ',')"))
}
