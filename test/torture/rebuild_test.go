package torture

import "github.com/replicatord/replicatord/test/testbed"

// rebuildSpace rebuilds a space under the workload and a fault. The layout stays the same, so the
// samples from before and after the swap have the same expected content.
func (r *runner) rebuildSpace() {
	const maxFaultCount = 3
	r.endTransactions()
	r.waitUntilReady()
	name := pickRandom(r.random, r.spaces...).name
	if r.cluster != nil {
		// A sharded space cannot be rebuilt.
		name = wholeSpaces[0]
	}
	args := []string{"-c", r.daemon.GetConfigPath(), "--yes", name}
	r.stepLog.addDetail("rebuild %s", name)
	command := testbed.NewDaemon(r.t, r.source, r.target, "")
	r.requireNoError(command.StartSubcommand("rebuild", args...))
	isRequested := func() bool {
		const hasStartedRebuild = "return box.space.ReplicationState:pairs({0, 'rebuild'}):any(function(record) return record[5].is_started end)"
		return r.target.MustEval(r.t, hasStartedRebuild)[0] == true
	}
	r.waitForSample(waitTimeout, func(sample) bool { return isRequested() || !command.IsRunning() })
	// A command that finds no daemon would run its own.
	command.Kill()
	for range 1 + r.random.IntN(maxFaultCount) {
		r.runAutocommitWrites()
		r.sleepRandomly(400)
		pickRandom(r.random, r.runAutocommitWrites, r.crashTarget, func() { r.runWithDaemonKilled(r.runAutocommitWrites) })()
	}
	r.endTransactions()
	r.waitUntilReady()
	if !r.waitForSample(waitTimeout, func(sample) bool { return !isRequested() }) {
		r.t.Fatalf("the rebuild of %s does not end; the daemon stays at %s", name, r.sampler.getLatestSample())
	}
	// A fault may have lost the request, so this one has none.
	result := r.daemon.MustRunSubcommand(r.t, "rebuild", args...)
	if result.ExitCode != 0 {
		r.t.Fatalf("rebuild %s: %s", name, result)
	}
}
