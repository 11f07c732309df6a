package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const megabyte = 1 << 20

// assertBoundedMemory runs action with small and then with large, both in megabytes of binlog. The
// daemon's peak RSS may grow by only a fraction of the difference; an absolute limit would be
// meaningless under the race detector.
func (f *fixture) assertBoundedMemory(small, large int, action func(megabytes int)) {
	f.t.Helper()
	measurePeakAfter := func(megabytes int) int64 {
		action(megabytes)
		f.requireEqual("t", selectT)
		usage, err := f.daemon.MeasureUsage()
		f.requireNoError(err)
		return usage.PeakRSS / megabyte
	}
	first := measurePeakAfter(small)
	second := measurePeakAfter(large)
	f.t.Logf("peak memory: %d MB after %d MB, %d MB after %d MB", first, small, second, large)
	assert.Less(f.t, second-first, int64(min((large-small)/2, 128)), "growth in MB")
}

// newLargeRowFixture replicates a table t that has a large unmapped column.
func newLargeRowFixture(t *testing.T, rows int) *fixture {
	f := newFastIsolatedFixture(t)
	f.createTable("t", rows)
	f.execSQL("ALTER TABLE t ADD payload LONGBLOB AFTER id")
	f.startAndSync(mappingT)
	return f
}

func testHugeRow(t *testing.T, megabytes int) {
	f := newLargeRowFixture(t, 0)
	f.assertBoundedMemory(8, megabytes, func(size int) {
		f.execSQL(substituteNumber("INSERT INTO t (id, a, b, payload) VALUES (#, 1, 'after the payload', REPEAT('x', # << 20))", size))
	})
	f.assertScanCount("t", 1)
}

// testWideUpdate updates rows of a megabyte, each logged twice, while the target is stalled.
func testWideUpdate(t *testing.T, rows int, stallDuration time.Duration) {
	f := newLargeRowFixture(t, rows)
	f.execWithoutBinlog("UPDATE t SET payload = REPEAT('x', 1 << 20)")
	f.assertBoundedMemory(24, 2*rows, func(size int) {
		f.execWithTargetSuspended(stallDuration, substituteNumber("UPDATE t SET a = a + 1 WHERE id <= # / 2", size))
	})
}

// testMappedBacklog rewrites a megabyte of mapped data repeatedly while the target is stalled.
func testMappedBacklog(t *testing.T, megabytes int, isSingleTransaction bool, stallDuration time.Duration) {
	f := newFastIsolatedFixture(t)
	f.createTable("t", 32)
	f.execSQL("ALTER TABLE t MODIFY b TEXT", "UPDATE t SET b = REPEAT('x', 32768)")
	f.startAndSync(mappingT)
	f.assertBoundedMemory(megabytes/3, megabytes, func(size int) {
		statements := slices.Repeat(listStrings("UPDATE t SET a = a + 1"), size/2)
		if isSingleTransaction {
			statements = slices.Concat(listStrings("BEGIN"), statements, listStrings("COMMIT"))
		}
		f.execWithTargetSuspended(stallDuration, statements...)
	})
}

func (f *fixture) execWithTargetSuspended(stallDuration time.Duration, statements ...string) {
	f.t.Helper()
	f.tarantool.Suspend()
	f.execSQL(statements...)
	time.Sleep(stallDuration) // An unbounded buffer in the daemon would grow during this time.
	f.tarantool.Resume()
	f.requireNoError(f.tarantool.Reconnect())
}

func TestHugeUnmappedValueUsesBoundedMemory(t *testing.T) { testHugeRow(t, 64) }

func TestWideUpdateUsesBoundedMemory(t *testing.T) { testWideUpdate(t, 48, time.Second) }

func TestBacklogOfAStalledTargetUsesBoundedMemory(t *testing.T) {
	testMappedBacklog(t, 240, false, 2*time.Second)
}
