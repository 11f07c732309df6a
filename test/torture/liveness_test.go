package torture

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"time"
)

const (
	// writeInterval and operationInterval are the pauses of the steady workload.
	writeInterval     = 25 * time.Millisecond
	operationInterval = 300 * time.Millisecond
	// At loadRowsPerSecond, the largeRowCount rows of a large table take two operation intervals to load.
	loadRowsPerSecond = 1000
	largeRowCount     = 600
	// firstLargeKey is above the keys of random writes.
	firstLargeKey = 10_000
)

// loadUnderWorkload requires a rate-limited snapshot to end while writes and schema changes continue.
func (r *runner) loadUnderWorkload() {
	r.endTransactions()
	var cleanupStatements []string
	for _, f := range r.setup.Features {
		if t := f.largeTable; t != nil {
			r.execAndRecord(r.prepareDefaultSession(), buildLargeInsert(t, largeRowCount))
			cleanupStatements = append(cleanupStatements, fmt.Sprintf("DELETE FROM %s WHERE %s >= %d", t.name, t.key[0].name, firstLargeKey))
		}
	}
	r.runWithDaemonKilled(func() {
		r.configureDaemon(loadRowsPerSecond)
		r.restartTargetEmpty()
	})
	r.requireReadyUnderWorkload()
	r.reloadDaemon(r.setup.RowsPerSecond)
	r.execAndRecord(r.prepareDefaultSession(), cleanupStatements...)
}

func buildLargeInsert(t *table, rowCount int) string {
	rows := make([]string, rowCount)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d)", firstLargeKey+i)
	}
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES %s", t.name, t.key[0].name, strings.Join(rows, ", "))
}

// reloadDaemon changes the scan rate limit of a daemon that has completed its start-up.
func (r *runner) reloadDaemon(rowsPerSecond int) {
	r.configureDaemon(rowsPerSecond)
	r.daemon.SendSignal(syscall.SIGHUP)
}

// requireReadyUnderWorkload keeps writing, and repeats small schema changes, until each space has been
// ready at some position after the first of those changes.
func (r *runner) requireReadyUnderWorkload() {
	// The number of writes depends on timing, so they must not consume the seed's random sequence.
	seedRandom := r.random
	r.random.Rand = rand.New(rand.NewPCG(seedRandom.Uint64(), 0))
	defer func() { r.random = seedRandom }()

	r.finishMoves()
	r.startMoves()
	r.runRecurringOperations()
	r.writeMarkerRow()
	firstIndex := len(r.history.records) - 1
	startedAt := time.Now()
	deadline := startedAt.Add(waitTimeout)
	nextOperationAt := time.Now().Add(operationInterval)
	for {
		if time.Now().After(nextOperationAt) {
			r.finishMoves()
			r.runRecurringOperations()
			// A space is ready only if a resync fits between two operations, so a slow machine needs longer intervals.
			nextOperationAt = time.Now().Add(operationInterval + time.Since(startedAt)/8)
		}
		r.execAndRecord(r.prepareRandomSession(r.pickBinlogSettings()), r.pickInnoDBTable().generateWrite(r.random))
		time.Sleep(writeInterval)
		r.requireNoError(r.sampler.fetchSamples())
		r.checkSamples()
		latest := r.sampler.getLatestSample()
		pendingNames := r.history.listSpacesNotReadySince(firstIndex)
		if len(pendingNames) == 0 {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("the spaces %v were never ready during %s of the workload; the last sample is at %s", pendingNames, waitTimeout, latest)
		}
		r.overrideDeletionGuard("first", latest)
	}
}

func (r *runner) runRecurringOperations() {
	r.endTransactions()
	pickRandom(r.random, (*runner).toggleColumn, (*runner).toggleIndex)(r)
	for _, operation := range r.setup.Features.listOperations() {
		r.stepLog.addDetail("== %s", operation.name)
		operation.action(r)
	}
}

// resyncInChunks rate-limits the resync of the space name, so that it takes several chunks under the workload.
func (r *runner) resyncInChunks(name string) {
	r.waitUntilReady()
	r.reloadDaemon(10 * (8 + r.random.IntN(8)))
	r.waitUntilReady()
	r.runResync("first", name)
	// Statement-format writes and DDL would extend the rate-limited scan to other spaces.
	for range 15 {
		r.runAutocommitWrites()
		r.sleepRandomly(50)
	}
	r.reloadDaemon(r.setup.RowsPerSecond)
}

// requireNoScan fails if action causes a scan of the space name.
func (r *runner) requireNoScan(name string, action func()) {
	getScanCount := func() (count int64) {
		r.endTransactions()
		r.waitUntilReady()
		for _, storage := range r.listStorages() {
			count += storage.MustEval(r.t, "return box.func['replicatord.status']:call().spaces[...].scans", name)[0].(int64)
		}
		return count
	}
	countReloads := func() int { return strings.Count(r.daemon.ReadLog(), "INFO reloading") }
	reloadCount := countReloads()
	before := getScanCount()
	action()
	// An earlier step's SIGHUP can take effect during action, and a reload resyncs a table whose new foreign key is unconfirmed.
	if after := getScanCount(); after != before && countReloads() == reloadCount {
		r.t.Fatalf("the scan count of space %s rose from %d to %d, although no row was invalidated", name, before, after)
	}
}
