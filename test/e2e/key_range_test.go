package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The search for orphans reads the range of each page. The source orders these keys unlike Tarantool, or alike.
func TestOrphansAreFoundInAnyKeyOrder(t *testing.T) {
	const rowCount = 3000
	f := newFastIsolatedFixture(t)
	tables := []struct{ name, columns, key, values string }{
		{"pairs", "x INT, y INT", "x, y", "# DIV 70 - 20, # % 70"},
		{"mixed_case", "x VARCHAR(20), y INT", "x, y", "CONCAT(ELT(1 + # % 4, 'a', 'A', 'é', '_'), #), 1"},
		{"swapped", "x INT, y INT", "y, x", "# DIV 70, # % 70"},
		{"labels", "x ENUM('z', 'a', 'm'), y INT", "x, y", "1 + # % 3, #"},
	}
	config := "\nmappings:"
	for _, table := range tables {
		f.execSQL(fmt.Sprintf("CREATE TABLE %s (%s, n INT, PRIMARY KEY (%s))", table.name, table.columns, table.key),
			"INSERT INTO "+table.name+" VALUES "+joinRange("("+table.values+", #)", 1, rowCount))
		config += fmt.Sprintf("\n- {database: @db, table: %s, space: %[1]s, columns: [x, y, n], key_fields: [0, 1]}", table.name)
	}
	f.startAndSync(config)
	f.stopDaemon()
	lookupCount := f.getStatusVariable("Handler_read_key")
	f.runSubcommand(0, "verify", "pairs")
	assert.Less(t, f.getStatusVariable("Handler_read_key")-lookupCount, rowCount/2, "a list would cost one lookup for each key")

	for _, table := range tables {
		f.execWithoutBinlog("DELETE FROM " + table.name + " WHERE n % 100 = 50")
	}
	f.runSubcommand(0, "resync")
	for _, table := range tables {
		f.requireEqualNow(table.name, "SELECT x, y, n FROM "+table.name)
	}
}
