package snapshot

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/schema/mapping"
)

const (
	// A member may keep others idle for a fraction of the time, and a burst more: between
	// the chunks of a scan that they share, and before its first chunk.
	chunkDelayFraction = 0.5
	chunkDelayBurst    = 500 * time.Millisecond
	startDelayFraction = 0.05
	startDelayBurst    = 2 * time.Second
	// arrivalCheckInterval is the longest time between checks of the members that a read waits for.
	arrivalCheckInterval = 2 * time.Millisecond
)

// ErrDeferred means that nothing was read. The caller should try another space first, if any needs a read.
var ErrDeferred = errors.New("the read is deferred")

// ScanGroup merges the equal reads of several targets into one.
//
// Invariant: a shared read starts after all of its requests, and once all their low watermarks are
// visible. It is therefore a read that each member could have made by itself.
// Counter-example: a chunk is kept for a later request, whose window lacks the changes since the SELECT.
// Test: TestSharedReadWaitsForTheLatestWatermark.
type ScanGroup struct {
	// mutex guards the other fields, and the mutable ones of each Member.
	mutex sync.Mutex
	// members are in the order in which they joined.
	members []*Member
	// openReads have not started, and so accept more requests.
	openReads []*sharedRead
	// limiter applies scan.rows_per_second to all members together. It is nil without a limit.
	limiter *rate.Limiter
}

// RangeReader reads a chunk for one member; see ChunkReader.
type RangeReader interface {
	ReadChunk(ctx context.Context, request *Request) error
}

// Member reads the chunks of one session.
type Member struct {
	group       *ScanGroup
	chunkBudget clock.Budget
	startBudget clock.Budget

	// reader is nil until Start.
	reader RangeReader
	// fingerprint covers the source server and the mappings.
	fingerprint string
	// isStarting is set while isScheduled is not known yet.
	isStarting bool
	// isScheduled and nextRanges are keyed by mapping.Space.Index. A space has a next range during its copy.
	isScheduled map[int]bool
	nextRanges  map[int]*rangeStart
}

// Join adds a member. Until its FinishStart, the first chunks of other members' scans wait for it.
func (g *ScanGroup) Join() *Member {
	m := &Member{
		group:       g,
		chunkBudget: clock.NewBudget(chunkDelayFraction, chunkDelayBurst),
		startBudget: clock.NewBudget(startDelayFraction, startDelayBurst),
		isStarting:  true,
		isScheduled: map[int]bool{},
		nextRanges:  map[int]*rangeStart{},
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.members = append(g.members, m)
	return m
}

// ShareRateLimit makes the rows of reader count against the same limit as those of the other members.
func (g *ScanGroup) ShareRateLimit(reader *ChunkReader) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	own := reader.throttle.limiter
	if own == nil || g.limiter == nil || own.Limit() != g.limiter.Limit() {
		g.limiter = own
	}
	reader.throttle.limiter = g.limiter
}

// SetReader must precede ReadChunk. Only members with the same fingerprint share reads.
func (m *Member) SetReader(reader RangeReader, fingerprint string) {
	m.group.mutex.Lock()
	defer m.group.mutex.Unlock()
	m.reader = reader
	m.fingerprint = fingerprint
}

// FinishStart must follow the first SetScheduled of every space.
func (m *Member) FinishStart() {
	m.group.mutex.Lock()
	defer m.group.mutex.Unlock()
	m.isStarting = false
}

// SetScheduled records whether space has a scan job that can proceed.
func (m *Member) SetScheduled(space *mapping.Space, isScheduled bool) {
	m.group.mutex.Lock()
	defer m.group.mutex.Unlock()
	m.isScheduled[space.Index] = isScheduled
	if !isScheduled {
		delete(m.nextRanges, space.Index)
	}
}

// Leave removes the member.
func (m *Member) Leave() {
	m.group.mutex.Lock()
	defer m.group.mutex.Unlock()
	m.group.members = slices.DeleteFunc(m.group.members, func(other *Member) bool { return other == m })
}

// ReadChunk is ChunkReader.ReadChunk, except that it may return ErrDeferred. Only the ranges of
// CopyRows are shared, because the other reads depend on the target's contents.
func (m *Member) ReadChunk(ctx context.Context, request *Request) error {
	if request.Job == nil || request.Job.Phase != resync.CopyRows {
		return m.reader.ReadChunk(ctx, request)
	}
	own := &participant{
		member: m, ctx: ctx, request: request, tables: selectRangeTables(request), result: make(chan error, 1), onPrediction: request.OnPrediction,
	}
	if !m.group.addParticipant(own) {
		// The pause keeps a member from spinning while it has no other space to read.
		if err := clock.Sleep(ctx, arrivalCheckInterval); err != nil {
			return err
		}
		return ErrDeferred
	}
	// The read writes to request until then, even if ctx has ended.
	return <-own.result
}

// addParticipant adds p to an open read, or to a new one. It returns false instead if a read of another
// space waits for the member, which aligns the round-robin orders of the members.
func (g *ScanGroup) addParticipant(p *participant) bool {
	start := newRangeStart(p.member.fingerprint, p.request, p.tables)
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for _, read := range g.openReads {
		if read.start.isEqual(start) {
			read.addParticipant(p)
			return true
		}
	}
	for _, read := range g.openReads {
		budget, isAwaited := read.awaited[p.member]
		if isAwaited && read.start.space.Index != start.space.Index && budget.Spend(arrivalCheckInterval) {
			return false
		}
		delete(read.awaited, p.member)
	}
	read := newSharedRead(g, start, p)
	g.openReads = append(g.openReads, read)
	go read.run()
	return true
}
