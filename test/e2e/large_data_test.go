//go:build heavy

package e2e

import (
	"slices"
	"testing"
	"time"
)

func TestHeavyCascadeOf600000Rows(t *testing.T) { testLargeCascade(t, 600) }

func TestHeavyRowOf100MB(t *testing.T) { testHugeRow(t, 100) }

func TestHeavyUpdateOf3000RowsOf1MB(t *testing.T) { testWideUpdate(t, 3000, 5*time.Second) }

func TestHeavyTransactionOf1GB(t *testing.T) { testMappedBacklog(t, 1024, true, 0) }

// Transactions just under the atomic size limit use the most memory: each is buffered in full at
// every stage.
func TestHeavyBacklogOfLargestAtomicTransactions(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.replicateTableT(99_000)
	f.assertBoundedMemory(100, 1000, func(size int) {
		f.execWithTargetSuspended(time.Second, slices.Repeat(listStrings("UPDATE t SET a = a + 1, b = LPAD(a, 40, 'é')"), size/20)...)
	})
}

func TestHeavyStallOfMinutes(t *testing.T) { testMappedBacklog(t, 600, false, 2*time.Minute) }

func TestHeavyBinlogPast4GiB(t *testing.T) {
	f := newLargeRowFixture(t, 16)
	f.execWithoutBinlog("UPDATE t SET payload = REPEAT('x', 1 << 20)")
	f.execSQL(slices.Concat(listStrings("BEGIN"), slices.Repeat(listStrings("UPDATE t SET a = a + 1"), 130), listStrings("COMMIT"))...)
	f.requireEqual("t", selectT)
	f.restartDaemon()
	f.execSQL(buildInsert("t", 17, 17))
	f.requireEqual("t", selectT)
}
