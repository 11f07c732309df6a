package torture

import (
	"strings"
	"time"

	"github.com/replicatord/replicatord/test/testbed"
)

// listFaultSteps returns the faults. Each one restores the servers before it returns, and leaves
// recovery to the daemon. Those with a low weight take seconds.
func listFaultSteps() []step {
	return []step{
		{"kill the daemon", 40, func(r *runner) { r.runWithDaemonKilled(r.runWorkload) }},
		{"kill the daemon repeatedly during startup", 20, (*runner).killWhileStarting},
		{"suspend the daemon", 15, func(r *runner) { r.runWithProcessSuspended(r.daemon.Process, r.runWorkload) }},
		{"suspend Tarantool", 15, func(r *runner) { r.runWithProcessSuspended(r.target.Process, r.runWorkload) }},
		{"suspend the source", 8, func(r *runner) { r.runWithProcessSuspended(r.source.Process, func() { r.sleepRandomly(400) }) }},
		{"kill Tarantool", 30, (*runner).crashTarget},
		{"kill Tarantool while the daemon is down", 10, func(r *runner) { r.runWithDaemonKilled(r.crashTarget) }},
		{"restart Tarantool with no data", 15, (*runner).restartTargetEmpty},
		{"checkpoint Tarantool", 20, func(r *runner) { r.requireNoError(r.target.WriteSnapshot()) }},
		{"kill or restart the source", 10, (*runner).restartSource},
		{"close the connections", 20, func(r *runner) { r.pickProxy().CloseConnections() }},
		{"close the connections in mid-packet", 20, func(r *runner) { r.disconnectMidPacket() }},
		{"delay the connections", 15, (*runner).delayConnections},
		{"blackhole the connections, then close them", 8, func(r *runner) { r.blackholeConnections().CloseConnections() }},
		{"blackhole the connections until the daemon times out", 1, func(r *runner) {
			r.blackholeConnections()
			r.waitUntilReady()
		}},
		{"rotate the binlog", 15, (*runner).rotateBinlog},
		{"purge the daemon's position", 15, func(r *runner) { r.runWithDaemonKilled(r.purgeBinlogs) }},
		{"fail over to the standby", 12, (*runner).failOverToStandby},
		{"suspend the daemon until the standby acquires the lease", 1, (*runner).suspendUntilLeaseExpires},
		{"kill the daemon between a scan's chunks", 25, (*runner).killDuringScan},
		{"resync", 8, func(r *runner) {
			r.waitUntilReady()
			r.runResync("first", pickRandom(r.random, r.spaces...).name)
		}},
		{"read one's own write", 10, (*runner).readOwnWrite},
		{"wait until all spaces are ready", 20, (*runner).waitUntilReady},
	}
}

func (r *runner) runWithDaemonKilled(action func()) {
	r.killDaemon(r.daemon)
	action()
	r.startDaemon(r.daemon)
}

func (r *runner) killWhileStarting() {
	if r.random.isOneIn(2) {
		r.restartTargetEmpty()
	}
	for range 3 {
		r.sleepRandomly(200)
		r.runWithDaemonKilled(r.runAutocommitWrites)
	}
}

// killDuringScan rate-limits the scans, so that even these small tables take several chunks.
func (r *runner) killDuringScan() {
	r.endTransactions()
	r.waitUntilReady()
	r.reloadDaemon(10 * (2 + r.random.IntN(12)))
	pickRandom(r.random, (*runner).swapTable, (*runner).alterMappedColumn, (*runner).changeShards)(r)
	for range 3 {
		r.runWorkload()
		r.sleepRandomly(250)
	}
	r.runWithDaemonKilled(func() { r.configureDaemon(r.setup.RowsPerSecond) })
}

func (r *runner) runWithProcessSuspended(p *testbed.Process, action func()) {
	p.Suspend()
	defer p.Resume()
	action()
}

// crashTarget kills and restarts Tarantool. Without a WAL, it restarts from its last checkpoint.
func (r *runner) crashTarget() {
	if r.random.isOneIn(2) {
		r.requireNoError(r.target.WriteSnapshot())
		r.runWorkload()
	}
	r.target.Kill()
	r.runAutocommitWrites()
	r.requireNoError(r.target.Start())
}

func (r *runner) restartTargetEmpty() { r.restartEmpty("first", r.target) }

func (r *runner) restartEmpty(name string, server *testbed.Tarantool) {
	r.replaceStorage(name, func() *testbed.Tarantool {
		r.requireNoError(server.DeleteData())
		r.requireNoError(server.Start())
		return server
	})
}

// restartSource rolls back the open transactions and keeps the prepared ones.
func (r *runner) restartSource() {
	if r.random.isOneIn(4) {
		r.requireNoError(r.source.Stop())
	} else {
		// Older servers can lose the end of an XA transaction that they have logged.
		r.source.MustExec(r.t, "FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS")
		r.source.Kill()
	}
	r.closeSessions()
	r.requireNoError(r.source.Start())
	r.connectSessions()
	prepared := ""
	for _, row := range r.source.MustQuery(r.t, "XA RECOVER") {
		prepared += "'" + strings.TrimSuffix(row[3].String, "branch") + "'"
	}
	for i := range r.sessions {
		// A server discards a prepared transaction that changed nothing.
		parts := strings.Split(r.sessions[i].endStatement, "'")
		if len(parts) == 1 || !strings.Contains(prepared, "'"+parts[1]+"'") {
			r.sessions[i].endStatement = ""
		}
	}
	r.recordSourceState(record{cause: "the source's restart"}, r.spaces)
}

func (r *runner) pickProxy() *testbed.Proxy {
	if r.random.isOneIn(2) {
		r.stepLog.addDetail("the proxy to the source")
		return r.sourceProxy
	}
	r.stepLog.addDetail("the proxy to Tarantool")
	return r.targetProxy
}

func (r *runner) disconnectMidPacket() {
	proxy := r.pickProxy()
	proxy.CloseConnectionsAfter(int64(r.random.IntN(1500)))
	r.runWorkload()
	proxy.CloseConnectionsAfter(-1)
}

func (r *runner) delayConnections() {
	proxy := r.pickProxy()
	proxy.SetDelay(time.Duration(1+r.random.IntN(15)) * time.Millisecond)
	r.runWorkload()
	r.runWorkload()
	proxy.SetDelay(0)
}

// blackholeConnections permanently drops the traffic of a proxy's existing connections.
func (r *runner) blackholeConnections() *testbed.Proxy {
	proxy := r.pickProxy()
	proxy.StartBlackhole()
	r.runWorkload()
	proxy.StopBlackhole()
	return proxy
}

func (r *runner) rotateBinlog() { r.execAndRecord(r.prepareDefaultSession(), "FLUSH BINARY LOGS") }

func (r *runner) purgeBinlogs() {
	r.runWorkload()
	if r.random.isOneIn(3) {
		r.endTransactions()
		r.execAndRecord(r.prepareDefaultSession(), "DELETE FROM app.users WHERE id % 2 = 0") // exceeds the deletion limit
	}
	r.rotateBinlog()
	r.mayTripDeletionGuard = true
	r.sleepRandomly(50) // A file that is still in use is not purged.
	r.execAndRecord(r.prepareDefaultSession(), "PURGE BINARY LOGS TO '"+r.getBinlogEnd().file+"'")
}

func (r *runner) failOverToStandby() {
	r.startDaemon(r.standby)
	r.runWorkload()
	r.sleepRandomly(200)
	r.killDaemon(r.daemon)
	r.daemon, r.standby = r.standby, r.daemon
}

// suspendUntilLeaseExpires resumes a daemon that has not yet detected the loss of its lease.
func (r *runner) suspendUntilLeaseExpires() {
	r.waitUntilReady()
	r.startDaemon(r.standby)
	r.runWithProcessSuspended(r.daemon.Process, func() {
		r.runWorkload()
		r.waitUntilReady()
		r.runWorkload()
	})
	r.runWorkload()
	r.waitUntilReady()
	r.killDaemon(r.standby)
}

// readOwnWrite waits in Tarantool, as an application does.
func (r *runner) readOwnWrite() {
	r.waitUntilReady()
	end := r.writeMarkerRow()
	const wait = `local file, position, seconds = ...
		return box.func['replicatord.wait']:call({{file = file, position = position}, seconds})`
	reached := r.target.MustEval(r.t, wait, end.file, end.offset, waitTimeout.Seconds())[0]
	r.requireNoError(r.sampler.fetchSamples())
	latest := r.sampler.getLatestSample()
	if reached != true || latest.position.compareTo(end) < 0 {
		r.t.Fatalf("replicatord.wait for %s returns %v at %s", end, reached, latest)
	}
}
