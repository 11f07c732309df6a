package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestSurvivesLeaderChangeToALaggingReplica(t *testing.T) {
	f := newFixture(t)
	leader := f.tarantool
	replica := testbed.NewTarantool(t, testbed.TarantoolOptions{Leader: f.tarantool})
	f.createTable("t", 100)
	f.startAndSync(fmt.Sprintf("tarantool: {host: [%q, %q]}", replica.GetAddress(), leader.GetAddress()) + mappingT)

	f.tarantool = replica
	f.waitUntil("the functions to reach the replica", func() bool {
		return f.evalLua("return box.space.t ~= nil and box.func['replicatord.wait'] ~= nil") == true
	})
	f.execSQL("UPDATE t SET a = 1 WHERE id = 1")
	end := f.getBinlogPosition()
	assert.Equal(t, true, f.evalLua("return box.func['replicatord.wait']:call{...}", map[string]any{"file": end.File, "position": end.Offset}, waitTimeout.Seconds()))
	f.requireEqualNow("t", selectT)
	assert.Equal(t, "ready", f.evalLua("return box.func['replicatord.status']:call().spaces.t.state"))

	f.evalLua("box.cfg{replication = {}}")
	f.execSQL("DELETE FROM t WHERE id < 50")
	f.waitForSync()
	leader.Kill()
	f.requireNoError(replica.PromoteToLeader())
	f.execSQL(buildInsert("t", 101, 101))
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
}

func TestInstanceStartedFromACopiedSnapshotCatchesUpWithNoScan(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(100)
	f.requireNoError(f.tarantool.WriteSnapshot())
	clone := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	f.requireNoError(clone.DeleteData())
	f.requireNoError(os.CopyFS(clone.GetDataDirectory(), os.DirFS(f.tarantool.GetDataDirectory())))
	f.execSQL("DELETE FROM t WHERE id < 50")
	f.requireNoError(clone.Start())

	f.tarantool = clone
	f.daemon = testbed.NewDaemon(t, f.mysql, clone, "")
	f.startWithConfig(mappingT)
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
}
