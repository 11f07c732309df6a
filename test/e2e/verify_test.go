package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

// runWithAndWithoutDaemon runs test on the table t, replicated by a daemon that still runs or has stopped.
func runWithAndWithoutDaemon(t *testing.T, test func(t *testing.T, f *fixture)) {
	t.Parallel()
	for name, isRunning := range map[string]bool{"with the daemon": true, "with no daemon": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.replicateTableT(2000)
			if !isRunning {
				f.stopDaemon()
			}
			test(t, f)
		})
	}
}

func TestVerifyReportsNoFalsePositiveUnderLoad(t *testing.T) {
	forEachSource(t, []string{"8.0", "8.4", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.createTable("t", 2000)
		f.createTable("u", 2500)
		f.startAndSync(mappingT + joinedMappingU)
		f.runUnderLoad(generateWrites(100), func() {
			for range 3 {
				f.runSubcommand(0, "verify")
			}
		})
		f.requireEqual("t", selectJoined)
	})
}

func TestVerifyListsDifferencesAndRepairsOnlyOnRequest(t *testing.T) {
	runWithAndWithoutDaemon(t, func(t *testing.T, f *fixture) {
		f.runSubcommand(0, "verify")
		f.execWithoutBinlog("UPDATE t SET b = 'drifted' WHERE id = 1234", "DELETE FROM t WHERE id = 1777", buildInsert("t", 4321, 4321))
		getWriteCount := f.countWrites("t")
		report := f.runSubcommand(1, "verify", "t")
		assertContainsAll(t, report, "1234", "1777", "4321")
		assert.Regexp(t, `\bb\b`, report, "the field that differs")
		assert.Zero(t, getWriteCount())

		f.daemon.MustRunSubcommand(t, "verify", "--repair")
		f.requireEqualNow("t", selectT)
		assert.EqualValues(t, 3, getWriteCount())
		f.runSubcommand(0, "verify")
	})
}

func TestVerifyCountsLargeOrphansOverSeveralPages(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 77)
	f.execSQL("ALTER TABLE t MODIFY b MEDIUMTEXT", "UPDATE t SET b = REPEAT('x', 100000)")
	f.startAndSync(mappingT)
	f.execWithoutBinlog("DELETE FROM t WHERE id > 4")
	assert.Regexp(t, `\b73\b.*not in the source|not in the source.*\b73\b`, f.runSubcommand(1, "verify"))
}

func TestResyncWritesOnlyDifferences(t *testing.T) {
	runWithAndWithoutDaemon(t, func(t *testing.T, f *fixture) {
		f.execWithoutBinlog("UPDATE t SET a = 0 WHERE id = 5", "DELETE FROM t WHERE id = 6")
		getWriteCount := f.countWrites("t")
		f.runSubcommand(0, "resync", "t")
		f.requireEqualNow("t", selectT)
		assert.EqualValues(t, 2, getWriteCount())
		f.assertScanCount("t", 2)
		assertContainsAll(t, f.daemon.MustRunSubcommand(t, "resync", "absent").Stderr, "absent")
	})
}

func TestDeletionGuardBlocksMassDeletion(t *testing.T) {
	t.Parallel()
	for name, triggerScan := range map[string]func(*fixture){
		"resync": func(f *fixture) {
			f.execWithoutBinlog("DELETE FROM t WHERE id > 63", "UPDATE t SET a = 0")
			f.runSubcommand(1, "resync")
		},
		"a new filter": func(f *fixture) { f.reloadConfig(buildMappingT("[id, a, b], where: id <= 63")) },
		"an unavailable position": func(f *fixture) {
			f.stopDaemon()
			f.execSQL("DELETE FROM t WHERE id > 63", "UPDATE t SET a = 0")
			f.purgeBinlogs()
			f.startDaemon()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFastIsolatedFixture(t)
			f.replicateTableT(200)
			tuplesBefore := f.selectTargetRows("t")
			triggerScan(f)
			f.waitUntilStale("t", "137", "resync --force")
			f.restartDaemon()
			f.runSubcommand(1, "wait", "--timeout", "1s")
			f.requireTuples("t", tuplesBefore...)

			f.runSubcommand(0, "resync", "--force")
			f.requireEqual("t", selectT+" WHERE id <= 63")
		})
	}
}

func TestDeletionGuardAllowsTenDeletions(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(12)
	f.execWithoutBinlog("DELETE FROM t WHERE id > 2")
	f.runSubcommand(0, "resync")
	f.requireEqual("t", selectT)
}
