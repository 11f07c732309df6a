package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

// On the new source both streams start at one position, and each omits what its storage has applied.
func TestHandoverFollowsAFailoverOfTheSource(t *testing.T) {
	f := addCluster(newIsolatedFixture(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{GTID: true}))
	previous := f.mysql
	newPrimary := testbed.NewMySQL(t, previous.Source, previous.Options)
	f.requireNoError(newPrimary.StartReplicationFrom(previous))
	proxy, proxyConfig := f.startSourceProxy()
	f.createTable("t", 500)
	f.startAndSync(f.buildConfig(proxyConfig + mappingT))
	resumeStorage := f.stopStorageAt("a")
	f.writeToBucket(1, 1)
	f.waitForTargets("b")
	f.daemon.Kill()
	resumeStorage()
	f.moveBucket(1, "a", "b")

	f.requireNoError(newPrimary.WaitForCatchUp(previous))
	f.requireNoError(newPrimary.PromoteToPrimary())
	previous.Kill()
	f.useSource(newPrimary)
	proxy.SetTarget(newPrimary.GetAddress())
	f.startDaemon()
	f.requireEqual("t", selectT)
}

func TestUniqueValueMovesOutOfABucketThatPassesThrough(t *testing.T) {
	f := newClusterFixture(t)
	f.createTable("t", 500)
	f.startAndSync(f.buildConfig(mappingT + "\nspaces: {t: {indexes: {a: {parts: [a], unique: true}}}}"))
	f.requireNoScans(func() {
		resumeStorage := f.stopStorageAt("a")
		f.moveBucket(1, "a", "b")
		movingID := f.findIDInBucket(1, 1)
		f.execSQL("SET binlog_row_image = MINIMAL", fmt.Sprint("UPDATE t SET a = -1 WHERE id = ", movingID),
			fmt.Sprintf("UPDATE t SET a = %d WHERE id = %d", 10*movingID, f.findIDInBucket(5, 1)))
		f.selectTarget("b").waitForStream()
		f.moveBucket(1, "b", "c")
		resumeStorage()
	})
	f.requireEqual("t", selectT)
}

func TestPendingCascadeMovesWithItsBucket(t *testing.T) {
	f := addCluster(newSharedFixture(t, pickSource(t, fastStartingSources...)))
	f.createTable("t", 500)
	f.execSQL("CREATE TABLE parent (id INT PRIMARY KEY)", "INSERT INTO parent SELECT a FROM t",
		"ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES parent (id) ON DELETE CASCADE")
	f.startAndSync(f.buildConfig(mappingT))
	f.requireNoScans(func() {
		f.evalLua(`rawset(_G, 'reject_expansion', box.space.ReplicationState:before_replace(function(old, new)
			if not new and old.kind == 'prefix' then error('stopped') end
		end))`)
		f.execSQL(fmt.Sprint("DELETE FROM parent WHERE id = ", 10*f.findIDInBucket(1, 1)))
		f.waitUntil("the cascade to be pending", func() bool { return f.evalLua("return box.space.ReplicationState:count({0, 'prefix'}) > 0") == true })
		f.daemon.Kill()
		f.evalLua("box.space.ReplicationState:before_replace(nil, reject_expansion)")
		f.moveBucket(1, "a", "b")
		f.startDaemon()
	})
	f.requireEqual("t", selectT)
}

func TestKilledDaemonLeavesNoLeaseOnAStorage(t *testing.T) {
	f := newClusterFixture(t)
	f.replicateTableT(10)
	// The move ends the daemon's wait for a change of _bucket, so the next one has seconds left.
	f.moveBucket(1, "a", "b")
	f.waitForEmptyLogs()
	f.daemon.Kill()
	f.startDaemon()
	f.writeToBucket(2, 1)
	f.requireEqual("t", selectT)
	assert.NotContains(t, f.daemon.ReadLog(), "standby")
}

func TestWholeSpaceIsRebuiltInACluster(t *testing.T) {
	const config = `
spaces:
  a_copy: {sharded: false, query: 'SELECT COLUMNS FROM @db.t'}
  t: {query: 'SELECT id, a, b FROM @db.t'}`
	f := newClusterFixture(t)
	f.createTable("t", 50)
	f.startAndSync(f.buildConfig(strings.Replace(config, "COLUMNS", "id, a, b", 1)))
	f.writeConfig(f.buildConfig(strings.Replace(config, "COLUMNS", "id, b, a", 1)))
	f.runSubcommand(0, "rebuild", "--yes", "a_copy")
	f.moveBucket(1, "a", "b")
	f.requireEqual("t", selectT)
	f.requireAllEqual("a_copy", "SELECT id, b, a FROM t")
}
