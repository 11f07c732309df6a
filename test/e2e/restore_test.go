package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// TestRestoreWithTheDaemonStoppedKeepsTheTuples follows "Restoring a dump" in docs/procedures.md.
func TestRestoreWithTheDaemonStoppedKeepsTheTuples(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(1000)
	f.evalLua(`
		rawset(_G, 'deleted_count', 0)
		box.space.t:on_replace(function(_, new) deleted_count = deleted_count + (new and 0 or 1) end)`)
	for i, execute := range []func(...string){f.execSQL, f.execWithoutBinlog} {
		f.stopDaemon()
		execute("DROP TABLE t", "CREATE TABLE t"+columnsOfT, buildInsert("t", 1, 500), buildInsert("t", 501, 950-50*i))
		f.startDaemon()
		f.runSubcommand(0, "resync")
		f.requireEqualNow("t", selectT)
		assert.EqualValues(t, 50*(i+1), f.evalLua("return deleted_count"))
	}
}
