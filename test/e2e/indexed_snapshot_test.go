package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const uniqueIndexOnA = "\nspaces: {t: {indexes: {a: {parts: [a], unique: true}, b: {parts: [b]}}}}"

func TestSnapshotIntoAUniqueIndexReportsALateCollision(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 20_000)
	f.execSQL("UPDATE t SET a = 10 WHERE id = 15000")
	f.startWithConfig(mappingT + uniqueIndexOnA)
	f.waitUntil("the collision", func() bool {
		space := f.getStatus().Spaces["t"]
		return space.State == "stale" && strings.Contains(space.Reason, "Duplicate key")
	})
	f.execSQL("UPDATE t SET a = 1 WHERE id = 15000")
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
	assert.Equal(t, true, f.evalLua("return box.space.t.index.a:len() == 20000 and box.space.t.index.b:len() == 20000"))
}
