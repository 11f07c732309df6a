package torture

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// listRaceSteps returns steps that force orderings which random timing rarely produces. Every seed
// runs each once.
func listRaceSteps() []step {
	return []step{
		{name: "begin a read while a commit is logged and invisible", action: (*runner).readDuringStall},
		{name: "kill the daemon while a resync is pending", action: (*runner).killWithPendingKeys},
		{name: "change rows between their SELECT and their write", action: (*runner).writeDuringReads},
		{name: "deliver batches from an old connection after a new one acquired the lease", action: (*runner).deliverDelayedRequests},
	}
}

// raceTimeout is how long a race waits for the daemon to reach the required state. On a timeout
// the ordering is not tested, which is not a failure.
const raceTimeout = 2 * time.Second

// prematureReadyTimeout is how long a race lets a space become ready by mistake.
const prematureReadyTimeout = 500 * time.Millisecond

// change is a write that always modifies a space.
type change struct {
	settings  binlogSettings
	statement string
}

// generateChangeNeedingReread returns a write whose result is not in the binlog, so the daemon
// must read it from the source.
func (r *runner) generateChangeNeedingReread() change {
	r.endTransactions()
	key := -r.allocateSerial()
	r.execAndRecord(r.prepareDefaultSession(), "BEGIN",
		fmt.Sprintf("INSERT INTO app.customers (id) VALUES (%d)", key),
		fmt.Sprintf("INSERT INTO app.orders (id, customer_id, total) VALUES (%[1]d, %[1]d, 1)", key),
		"COMMIT")
	changes := []change{
		{statementBinlogSettings, fmt.Sprintf("UPDATE app.orders SET total = 2 WHERE id = %d", key)},
		// Under its new key the row needs values that the image lacks.
		{binlogSettings{rowImage: "MINIMAL"}, fmt.Sprintf("UPDATE app.orders SET id = %d WHERE id = %d", -r.allocateSerial(), key)},
	}
	if r.setup.Source.Name != "9.6" { // which logs the rows of a cascade
		changes = append(changes, change{defaultBinlogSettings, fmt.Sprintf("DELETE FROM app.customers WHERE id = %d", key)})
	}
	return pickRandom(r.random, changes...)
}

// runWithCommitStalled runs action while c is in the binlog but not yet visible to any SELECT.
func (r *runner) runWithCommitStalled(c change, action func(loggedPosition position)) {
	r.waitUntilReady()
	session := r.prepareSession(&r.sessions[0], c.settings)
	r.requireNoError(r.source.StallCommits(waitTimeout))
	r.stepLog.addDetail("stalled: %s", c.statement)
	before := r.getBinlogEnd()
	committed := make(chan error, 1)
	go func() { committed <- session.conn.Exec(c.statement) }()
	if !r.waitForSample(waitTimeout, func(sample) bool { return r.getBinlogEnd() != before }) {
		r.t.Fatalf("the source does not log %s", c.statement)
	}
	action(r.getBinlogEnd())
	r.stepLog.addDetail("release the commit")
	r.requireNoError(r.source.ReleaseCommits())
	r.requireNoError(<-committed)
	r.recordSourceState(record{cause: c.statement}, r.spaces)
}

// readDuringStall detects a read that does not wait for its position to be visible: the space
// would become ready without the change.
func (r *runner) readDuringStall() {
	c := r.generateChangeNeedingReread()
	isSnapshot := r.random.isOneIn(3)
	if isSnapshot {
		c = change{defaultBinlogSettings, fmt.Sprintf("INSERT INTO app.orders (id, total) VALUES (%d, 1)", -r.allocateSerial())}
	}
	r.runWithCommitStalled(c, func(loggedPosition position) {
		if isSnapshot {
			r.restartTargetEmpty()
		}
		r.waitForSample(raceTimeout, func(s sample) bool { return s.position.compareTo(loggedPosition) >= 0 })
		r.waitForSample(prematureReadyTimeout, func(s sample) bool { return s.spaces["orders"].state == ready })
	})
	r.waitUntilReady()
}

// killWithPendingKeys detects a pending key or resync that is not stored in the batch that
// advances the checkpoint past its cause. The stalled commit prevents the read from completing
// before the daemon is killed.
func (r *runner) killWithPendingKeys() {
	r.runWithCommitStalled(r.generateChangeNeedingReread(), func(loggedPosition position) {
		r.waitForSample(raceTimeout, func(s sample) bool { return s.position.compareTo(loggedPosition) >= 0 })
		r.killDaemon(r.daemon)
	})
	r.startDaemon(r.daemon)
	r.waitUntilReady()
}

// deliverDelayedRequests detects an applier that accepts a batch from an earlier connection: the
// position would move back while newer rows remain.
//
// Such a batch corrupts the state when its sequence number equals the next one of the new
// connection. The test cannot observe those numbers, so it keeps the old one small, and delivers
// the batch again after each batch of the new connection.
func (r *runner) deliverDelayedRequests() {
	const batchesBefore, deliveryCount = 3, 8
	advanceCheckpoint := func() {
		// Unlike the marker row, this row is not overwritten by the delayed batch.
		r.execAndRecord(r.prepareDefaultSession(), fmt.Sprintf("REPLACE INTO app.counters (id, hits) VALUES (0, %d)", r.allocateSerial()))
		end := r.history.getLastRecord().end
		if !r.waitForSample(waitTimeout, func(s sample) bool { return s.position.compareTo(end) >= 0 }) {
			r.t.Fatalf("the daemon does not reach %s; it stays at %s", end, r.sampler.getLatestSample())
		}
	}
	r.waitUntilReady()
	r.targetProxy.CloseConnections()
	for range batchesBefore {
		advanceCheckpoint()
	}
	delayed := r.delayingProxy.delayRequests()
	defer delayed.closeServers()
	r.writeMarkerRow()
	r.waitForSample(raceTimeout, func(sample) bool { return delayed.hasMarkerBatch() })
	delayed.closeClients()
	for range deliveryCount {
		advanceCheckpoint()
		r.stepLog.addDetail("deliver the delayed requests")
		delayed.deliverRequests()
		r.waitForSample(10*time.Millisecond, func(sample) bool { return false })
	}
}

// writeDuringReads detects a chunk that overwrites what the stream has written since its SELECT.
func (r *runner) writeDuringReads() {
	const maxCommits = 40
	r.endTransactions()
	r.waitUntilReady()
	r.sourceProxy.SetDelay(2 * time.Millisecond)
	defer r.sourceProxy.SetDelay(0)
	// A stored function may write to any table of its database, so every space is resynced.
	r.execAndRecord(r.prepareSession(&r.sessions[0], statementBinlogSettings),
		"UPDATE app.notes SET revision = app.negate_number(revision) WHERE id = 0",
		fmt.Sprintf("UPDATE %s.accounts SET balance = -balance", r.matchedTables.shards[0]))
	resyncPosition := r.history.getLastRecord().end
	settings := r.pickBinlogSettings()
	// The number of writes depends on timing, so they must not consume the seed's random sequence.
	timingRandom := rand.New(rand.NewPCG(r.random.Uint64(), 0))
	for commit := range maxCommits {
		session := r.prepareSession(&r.sessions[0], settings)
		r.execStatement(session, "BEGIN")
		for _, t := range []table{users, users, profiles, presence, tags, tagColors, customers, orders, notes, newAccountsTable(r.matchedTables.shards[0])} {
			r.execInTransaction(session, t.generateWrite(randomSource{timingRandom, commit % sessionCount}))
		}
		r.execAndRecord(session, "COMMIT")
		if r.sampler.getLatestSample().isReadyAt(resyncPosition, r.spaces) {
			break
		}
	}
	r.waitUntilReady()
}
