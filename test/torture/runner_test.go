package torture

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/test/testbed"
)

// waitTimeout is long, because it only has to distinguish a hung daemon from a loaded machine.
const waitTimeout = 90 * time.Second

// runner holds one seed's servers and their recorded history. Only the sampler and the delaying
// proxy run outside the test's goroutine.
type runner struct {
	t       *testing.T
	random  randomSource
	setup   setup
	spaces  []space
	stepLog stepLog

	source          *testbed.MySQL
	target          *testbed.Tarantool
	daemon, standby *testbed.Daemon
	// others lists the targets after the first, and second is the first of them or nil.
	others []*otherTarget
	second *otherTarget
	// cluster is nil without vshardFeature.
	cluster *storageCluster
	// The daemon connects to the source through sourceProxy, and to the target through targetProxy
	// and then delayingProxy.
	sourceProxy, targetProxy *testbed.Proxy
	delayingProxy            *delayingProxy
	// logOffsetByDaemon has the daemons that must be running, each with the log offset of its
	// latest start.
	logOffsetByDaemon map[*testbed.Daemon]int

	sessions      [sessionCount]writerSession
	matchedTables matchedTables
	lastSerial    int
	// mayTripDeletionGuard is set once the position or a bucket's log may have been lost, after which the
	// deletion guard may block a scan.
	mayTripDeletionGuard bool

	history history
	sampler *sampler
}

// setup is what a seed chooses before its first step.
type setup struct {
	Source                    testbed.Source
	GTID, Durable, WAL        bool
	UniqueLogin, ForeignIndex bool
	RowsPerSecond             int
	ScanConnectionCount       int
	Features                  featureList
	// StoresDocumentsAsText is set for a cluster whose Tarantool is too old to move documents.
	StoresDocumentsAsText bool
}

func (s setup) String() string {
	type fields setup
	return fmt.Sprintf("%+v", fields(s))
}

func newRunner(t *testing.T, seed int, source testbed.Source, pool *sourcePool) *runner {
	random := randomSource{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
	// GTIDs and the WAL alternate, so that a short run has each with and without.
	r := &runner{t: t, random: random, logOffsetByDaemon: map[*testbed.Daemon]int{}, setup: setup{
		Source: source, GTID: usesGTIDs(seed), WAL: seed%4 < 2, Durable: random.isOneIn(4),
		UniqueLogin: random.isOneIn(2), ForeignIndex: random.isOneIn(2), RowsPerSecond: pickRandom(random, 0, 0, 1000, 3000),
		Features: selectFeatures(t, seed), ScanConnectionCount: 1 + seed%3,
	}}
	r.spaces = r.setup.listSpaces()
	r.history = history{spaces: r.spaces, readyIndexBySpace: map[string]int{}, hasUniqueLogin: r.setup.UniqueLogin}
	r.source = pool.acquireServer(t, r.setup)
	r.startTargets()
	r.delayingProxy = newDelayingProxy(t, r.target.GetAddress())
	r.sourceProxy = testbed.NewProxy(t, r.source.GetAddress())
	r.targetProxy = testbed.NewProxy(t, r.delayingProxy.getAddress())
	config := r.setup.buildConfig(r.sourceProxy.Port, r.formatTargets())
	r.daemon = testbed.NewDaemon(t, r.source, r.target, config)
	r.standby = testbed.NewDaemon(t, r.source, r.target, config)
	r.sampler = startSampler(t, r.target, r.spaces)
	t.Cleanup(func() {
		r.closeSessions()
		if t.Failed() {
			t.Logf("repeat with TORTURE_SEED=%d REPLICATORD_SOURCES=%s TORTURE_FEATURES=%s\n%s\n%s", seed, source.Name, r.setup.Features, r.setup,
				r.stepLog.writeReport(seed, r.daemon.ReadLog(), r.standby.ReadLog(), r.target.ReadLog()))
		}
	})
	r.connectSessions()
	r.createTables()
	return r
}

func usesGTIDs(seed int) bool { return seed%2 == 0 }

func (r *runner) requireNoError(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// allocateSerial returns a number that the seed has not used yet.
func (r *runner) allocateSerial() int {
	r.lastSerial++
	return r.lastSerial
}

func (r *runner) sleepRandomly(maxMilliseconds int) {
	time.Sleep(time.Duration(r.random.IntN(maxMilliseconds*1000)) * time.Microsecond)
}

func (r *runner) startDaemon(daemon *testbed.Daemon) {
	r.stepLog.addDetail("start %s", daemon.Dir)
	r.logOffsetByDaemon[daemon] = len(daemon.ReadLog())
	r.requireNoError(daemon.Start())
}

var missingTableOrColumnPattern = regexp.MustCompile(`replicatord: .*(has no column|does not exist|doesn't exist)`)

// superviseDaemons fails if a daemon has exited unexpectedly. The exception is a first start while
// a mapped table or column is missing, which the daemon reports as a configuration error.
func (r *runner) superviseDaemons() {
	for daemon, logOffset := range r.logOffsetByDaemon {
		if daemon.IsRunning() {
			continue
		}
		log := daemon.ReadLog()[logOffset:]
		if strings.Contains(log, "streaming") || !missingTableOrColumnPattern.MatchString(log) {
			r.t.Fatalf("the daemon in %s exited unexpectedly:\n%s", daemon.Dir, daemon.ReadLogTail())
		}
		r.startDaemon(daemon)
	}
}

// configureDaemon writes the configuration file with the scan rate limit rowsPerSecond.
func (r *runner) configureDaemon(rowsPerSecond int) {
	changed := r.setup
	changed.RowsPerSecond = rowsPerSecond
	r.requireNoError(r.daemon.Configure(changed.buildConfig(r.sourceProxy.Port, r.formatTargets())))
}

func (r *runner) killDaemon(daemon *testbed.Daemon) {
	r.checkSamples()
	r.stepLog.addDetail("kill -9 %s", daemon.Dir)
	daemon.Kill()
	delete(r.logOffsetByDaemon, daemon)
}

// execAndRecord runs statements in session, and records the source after each one that is logged.
func (r *runner) execAndRecord(session *writerSession, statements ...string) {
	for _, statement := range statements {
		r.execStatement(session, statement)
		r.recordSourceState(record{cause: statement, removedKeys: session.removedKeys}, r.listAffectedSpaces(session.statements...))
	}
}

// execStatement executes statement. Duplicate key, foreign key and lock errors are expected of
// random writes, and are ignored.
func (r *runner) execStatement(session *writerSession, statement string) {
	err := session.conn.Exec(statement)
	session.statements = append(session.statements, statement)
	r.stepLog.addDetail("session %d: %.400s", session.index, statement)
	if isConflictError(err) {
		r.stepLog.addDetail("  rejected: %v", errors.Unwrap(err))
		return
	}
	r.requireNoError(err)
}

func isConflictError(err error) bool {
	return hasErrorCode(err, mysql.ER_DUP_ENTRY, mysql.ER_FOREIGN_DUPLICATE_KEY_WITH_CHILD_INFO, mysql.ER_NO_REFERENCED_ROW_2,
		mysql.ER_ROW_IS_REFERENCED_2, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK)
}

func hasErrorCode(err error, codes ...uint16) bool {
	serverError, ok := errors.AsType[*mysql.MyError](err)
	return ok && slices.Contains(codes, serverError.Code)
}

func (r *runner) getBinlogEnd() position { return r.getBinlogEndOf(r.source) }

func (r *runner) getBinlogEndOf(server *testbed.MySQL) position {
	end, err := server.GetPosition()
	r.requireNoError(err)
	return position{end.File, end.Offset}
}

// recordSourceState adds the source's current state to the history, if the binlog has grown.
// It sets the end and the spaces of next, and selects only affectedSpaces again.
func (r *runner) recordSourceState(next record, affectedSpaces []space) {
	end := r.getBinlogEnd()
	next.end = end
	next.spaces = map[string]content{}
	if len(r.history.records) > 0 {
		previous := r.history.getLastRecord()
		if previous.end == end {
			return
		}
		maps.Copy(next.spaces, previous.spaces)
	}
	contents, err := selectSpaces(r.source, affectedSpaces, r.matchedTables)
	r.requireNoError(err)
	maps.Copy(next.spaces, contents)
	r.history.records = append(r.history.records, next)
	r.stepLog.addDetail("  logged up to %s", end)
}

// checkSamples checks the samples whose position the history has reached.
func (r *runner) checkSamples() {
	r.superviseDaemons()
	samples, err := r.sampler.drainSamples(r.history.getLastRecord().end)
	r.requireNoError(err)
	for _, s := range samples {
		r.requireNoError(r.history.checkSample(s))
	}
	for _, other := range r.others {
		r.checkOtherSamples(other)
	}
}

// waitForSample polls until a sample satisfies condition, and reports whether one did within
// timeout.
func (r *runner) waitForSample(timeout time.Duration, condition func(sample) bool) bool {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(3 * time.Millisecond) {
		r.requireNoError(r.sampler.fetchSamples())
		r.checkSamples()
		if condition(r.sampler.getLatestSample()) {
			return true
		}
	}
	return false
}

const markerBody = "marker row"

// writeMarkerRow commits a change to a row that no other write modifies, so the daemon must reach
// the end of the binlog.
func (r *runner) writeMarkerRow() position {
	r.execAndRecord(r.prepareDefaultSession(), fmt.Sprintf("REPLACE INTO app.notes (id, revision, body) VALUES (0, %d, '%s')", r.allocateSerial(), markerBody))
	return r.history.getLastRecord().end
}

// waitUntilReady waits until the binlog is applied and every space is ready. It intervenes only to
// override the deletion guard after a purge. In a cluster it waits for every storage.
func (r *runner) waitUntilReady() {
	r.finishMoves()
	end := r.writeMarkerRow()
	isReady := r.waitForSample(waitTimeout, func(s sample) bool {
		return !r.overrideDeletionGuard("first", s) && s.isReadyAt(end, r.spaces)
	})
	if !isReady {
		r.t.Fatalf("the daemon does not reach %s with every space ready; it stays at %s", end, r.sampler.getLatestSample())
	}
	if r.cluster != nil {
		r.waitForOtherTargets()
	}
}

// overrideDeletionGuard forces the resync of a space that the guard blocks in s after a purge, and
// reports whether there was one.
func (r *runner) overrideDeletionGuard(targetName string, s sample) bool {
	for name, state := range s.spaces {
		if r.mayTripDeletionGuard && state.state == stale && strings.Contains(state.reason, "--force") {
			r.stepLog.addDetail("the deletion guard blocks %s: %s", name, state.reason)
			r.runResync(targetName, "--force", name)
			return true
		}
	}
	return false
}

func (r *runner) runResync(targetName string, args ...string) {
	if r.second != nil {
		args = append(args, "--target", targetName)
	}
	r.stepLog.addDetail("resync %s", args)
	result := r.daemon.MustRunSubcommand(r.t, "resync", args...)
	if result.ExitCode != 0 {
		r.t.Fatalf("resync %s: %s", args, result)
	}
}
