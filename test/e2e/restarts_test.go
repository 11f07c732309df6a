package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestKillsLoseAndRepeatNothing(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(1)
	getWriteCount := f.countWrites("t")
	const total = 400
	for n := range total {
		f.execSQL("UPDATE t SET a = a + 1 WHERE id = 1")
		if n%100 == 50 {
			writeCountBefore := getWriteCount()
			f.execSQL(buildInsert("t", n, n))
			f.waitUntil("the daemon to write", func() bool { return getWriteCount() > writeCountBefore })
			f.daemon.Kill()
			f.startDaemon()
		}
	}
	f.requireEqual("t", selectT)
	assert.EqualValues(t, total+total/100, getWriteCount(), "the trigger sees each change once")
	f.assertScanCount("t", 1)
}

func TestSurvivesRestartsOfTheSource(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{Flags: []string{"--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"}})
	f.replicateTableT(3)
	f.requireNoError(f.mysql.Restart())
	f.useSource(f.mysql)
	f.execSQL(buildInsert("t", 4, 4))
	f.requireEqual("t", selectT)

	f.execSQL(buildInsert("t", 5, 5))
	f.mysql.Kill()
	f.requireNoError(f.mysql.Start())
	f.useSource(f.mysql)
	f.execSQL(buildInsert("t", 6, 6))
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
}

func TestCrashOfASourceWithoutSyncBinlogCausesResync(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.replicateTableT(3)
	f.execWithoutBinlog("DELETE FROM t WHERE id = 1") // as if the log had lost its tail
	f.mysql.Kill()
	f.requireNoError(f.mysql.Start())
	f.useSource(f.mysql)
	f.requireEqual("t", selectT)
}

func TestSurvivesRestartsOfTheTarget(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct{ noWAL, hasSnapshot bool }{
		"with a WAL": {}, "from an older snapshot": {true, true}, "with no data": {true, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.resetTarget(testbed.TarantoolOptions{NoWAL: testCase.noWAL})
			f.createTable("u", 300)
			f.createTable("t", 200)
			f.startAndSync(mappingT + joinedMappingU)
			if testCase.hasSnapshot {
				f.requireNoError(f.tarantool.WriteSnapshot())
			}
			f.execSQL("ALTER TABLE t ADD front INT FIRST")
			f.runUnderLoad(generateWrites(300), func() {
				f.waitForSync()
				f.tarantool.Kill()
				f.requireNoError(f.tarantool.Start())
				f.waitForSync()
			})
			f.requireEqual("t", selectJoined)
			f.assertScanCount("t", 1)
		})
	}
}

func TestUnresponsiveConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"source", "target"} {
		t.Run(side, func(t *testing.T) {
			f := newFixture(t)
			proxy, proxyConfig := f.startSourceProxy()
			if side == "target" {
				proxy.SetTarget(f.tarantool.GetAddress())
				proxyConfig = "tarantool: {host: '" + proxy.GetAddress() + "'}"
			}
			f.createTable("t", 3)
			f.startAndSync(proxyConfig + mappingT)
			proxy.StartBlackhole()
			f.execSQL(buildInsert("t", 4, 4))
			proxy.StopBlackhole()
			f.requireEqual("t", selectT)
			f.assertScanCount("t", 1)
		})
	}
}

func TestDaemonWaitsForServersThatStartAfterIt(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.createTable("t", 3)
	f.requireNoError(f.mysql.Stop())
	f.requireNoError(f.tarantool.Stop())
	f.startWithConfig(mappingT)
	f.waitForLog("refused")
	f.requireNoError(f.tarantool.Start())
	f.requireNoError(f.mysql.Start())
	f.useSource(f.mysql)
	f.requireEqual("t", selectT)
}

func TestSignalsStopTheDaemonWithExitCodeZero(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3000)
	f.startWithConfig(buildThrottleConfig(100) + mappingT)
	f.waitForPartialLoad("t")
	f.daemon.SendSignal(syscall.SIGINT)
	assert.Zero(t, f.waitForExit())

	f.startAndSync(mappingT)
	f.stopDaemon()
	assert.Equal(t, "stopped", f.getStatus().State)
}

func TestStandbyAcquiresTheLease(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"from a killed holder": syscall.SIGKILL, "from a suspended holder": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			f := newFastIsolatedFixture(t)
			f.replicateTableT(3)
			leaseHolder := f.daemon
			f.daemon = testbed.NewDaemon(t, f.mysql, f.tarantool, "")
			f.startWithConfig(mappingT)
			f.waitUntil("the second daemon to enter standby", func() bool { return strings.Contains(strings.ToLower(f.daemon.ReadLog()), "stand") })
			assert.Equal(t, "1", f.queryValue("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE COMMAND LIKE 'Binlog Dump%'"))
			getWriteCount := f.countWrites("t")

			leaseHolder.SendSignal(signal)
			startedAt := time.Now()
			f.execSQL("UPDATE t SET a = 1 WHERE id = 1", "UPDATE t SET a = 2 WHERE id = 1")
			f.requireEqual("t", selectT)
			t.Log("acquired the lease in", time.Since(startedAt))

			// The previous holder resumes with those two updates in its socket buffer.
			logSizeBefore := len(leaseHolder.ReadLog())
			leaseHolder.Resume()
			if signal == syscall.SIGSTOP {
				f.waitUntil("the previous holder to detect the lease loss", func() bool { return len(leaseHolder.ReadLog()) > logSizeBefore })
			}
			f.execSQL(buildInsert("t", 4, 4))
			f.requireEqual("t", selectT)
			assert.EqualValues(t, 3, getWriteCount())
			f.assertScanCount("t", 1)
		})
	}
}
