package torture

import (
	"os"
	"path/filepath"

	"github.com/replicatord/replicatord/test/testbed"
)

// failOverSource promotes a replica of the source while the second target is behind the first. It must be
// a seed's first step, because the replica reads the binlog from its start.
func (r *runner) failOverSource() {
	previous := r.source
	replica := testbed.NewMySQL(r.t, previous.Source, testbed.MySQLOptions{GTID: r.setup.GTID})
	applyServerSettings(r.t, replica, r.setup)
	// The history orders positions by the names of their files.
	for r.getBinlogEndOf(replica).file <= r.getBinlogEnd().file {
		replica.MustExec(r.t, "FLUSH NO_WRITE_TO_BINLOG BINARY LOGS")
	}
	r.requireNoError(replica.StartReplicationFrom(previous))
	r.waitForSharedFeed()
	r.second.Kill()
	r.runAutocommitWrites()
	r.requireNoError(replica.WaitForCatchUp(previous))
	r.requireNoError(replica.PromoteToPrimary())

	r.closeSessions()
	r.source = replica
	r.connectSessions()
	// Without GTIDs the position is lost. With them, the targets pass offsets that have no records.
	r.mayTripDeletionGuard = !r.setup.GTID
	r.recordSourceState(record{cause: "the source's failover", isConcurrent: true}, r.spaces)
	r.sourceProxy.SetTarget(replica.GetAddress())
	r.runWorkload()
	r.requireNoError(r.second.Start())
}

// failOverSecondTarget promotes a new replica of the second target, which may lack the last batches.
func (r *runner) failOverSecondTarget() {
	leader := r.second.Tarantool
	replica := r.second.follower
	r.requireNoError(replica.DeleteData())
	replica.Options = testbed.TarantoolOptions{Leader: leader}
	r.requireNoError(replica.Start())
	r.runWorkload()
	if r.random.isOneIn(2) {
		r.finishMoves()
		replica.MustEval(r.t, "box.cfg{replication = {}}")
		r.runWorkload()
	}
	r.replaceStorage("second", func() *testbed.Tarantool {
		leader.Kill()
		r.runAutocommitWrites()
		replica.Options.Init = leader.Options.Init
		r.requireNoError(replica.PromoteToLeader())
		replica.MustEval(r.t, replica.Options.Init)
		r.second.Tarantool = replica
		r.second.follower = leader
		r.second.sampler.setTarget(replica)
		return replica
	})
}

// restoreSecondTarget restarts the second target from a backup that lacks the last batches.
func (r *runner) restoreSecondTarget() {
	directory := r.second.GetDataDirectory()
	backup := filepath.Join(r.t.TempDir(), "data")
	r.finishMoves()
	r.requireNoError(r.second.WriteSnapshot())
	r.runWithProcessSuspended(r.second.Process, func() { r.requireNoError(os.CopyFS(backup, os.DirFS(directory))) })
	r.runWorkload()
	r.waitForOtherTargets()
	r.replaceStorage("second", func() *testbed.Tarantool {
		r.requireNoError(r.second.DeleteData())
		r.requireNoError(os.CopyFS(directory, os.DirFS(backup)))
		r.requireNoError(r.second.Start())
		return r.second.Tarantool
	})
}
