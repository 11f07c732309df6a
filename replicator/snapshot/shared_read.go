package snapshot

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
)

// rangeStart determines the statements of a read of CopyRows, apart from its row limit.
type rangeStart struct {
	fingerprint string
	space       *mapping.Space
	tables      []*mapping.BoundTable
	cursor      rowcodec.Cursor
}

func newRangeStart(fingerprint string, request *Request, tables []*mapping.BoundTable) *rangeStart {
	return &rangeStart{fingerprint: fingerprint, space: request.Space, tables: tables, cursor: request.Job.Cursor}
}

// isEqual reports whether reads from s and other give the same rows, encoded alike. other may be nil.
func (s *rangeStart) isEqual(other *rangeStart) bool {
	isSameTable := func(a, b *mapping.BoundTable) bool {
		return a.Mapping.Index == b.Mapping.Index && a.Version.IsEquivalent(&b.Version)
	}
	return other != nil && s.fingerprint == other.fingerprint && (s.cursor == nil) == (other.cursor == nil) && s.cursor.IsEqual(other.cursor) &&
		s.space.HasSameEncoding(other.space) && slices.EqualFunc(s.tables, other.tables, isSameTable)
}

// participant is one member's request in a shared read.
type participant struct {
	member  *Member
	ctx     context.Context
	request *Request
	// tables are those of request.Tables that the read covers.
	tables []*mapping.BoundTable
	result chan error
	// onPrediction is the requester's own Request.OnPrediction.
	onPrediction func(predicted *resync.Job)
}

// sharedRead is one read of a range, for all members that request it in time.
type sharedRead struct {
	group *ScanGroup
	start *rangeStart
	// participants and awaited are guarded by the group's mutex while the read is open.
	participants []*participant
	// awaited has the members that are expected to request the range, each with the budget for that delay.
	awaited  map[*Member]clock.Budget
	arrivals chan struct{}
}

func newSharedRead(group *ScanGroup, start *rangeStart, first *participant) *sharedRead {
	read := &sharedRead{group: group, start: start, awaited: map[*Member]clock.Budget{}, arrivals: make(chan struct{}, 1)}
	index := start.space.Index
	isFirstChunk := start.cursor == nil && first.member.nextRanges[index] == nil
	for _, member := range group.members {
		switch next := member.nextRanges[index]; {
		case member == first.member:
		case start.isEqual(next):
			read.awaited[member] = member.chunkBudget
		case isFirstChunk && next == nil:
			read.awaited[member] = member.startBudget
		}
	}
	read.addParticipant(first)
	return read
}

func (r *sharedRead) addParticipant(p *participant) {
	r.participants = append(r.participants, p)
	delete(r.awaited, p.member)
	select {
	case r.arrivals <- struct{}{}:
	default:
	}
}

func (r *sharedRead) run() {
	r.waitForMembers()
	// The oldest member reads, so the others need no connection.
	reader := r.participants[0]
	request := r.prepareRequest()
	var predictedEnd rowcodec.Cursor
	if request.OnPrediction != nil {
		request.OnPrediction = func(predicted *resync.Job) {
			predictedEnd = predicted.Cursor
			r.sharePrediction(predictedEnd)
		}
	}
	err := reader.member.reader.ReadChunk(reader.ctx, request)
	if reader.ctx.Err() != nil {
		err = ErrDeferred
	}
	for _, other := range r.participants[1:] {
		other.copyResult(reader, err)
	}
	if err == nil && len(r.participants) > 1 {
		rows := request.Chunk.takeRows(len(r.participants))
		for _, p := range r.participants {
			p.shareRows(rows)
		}
	}
	// After a correct prediction, later reads may have recorded their next ranges already.
	if err == nil && (predictedEnd == nil || !predictedEnd.IsEqual(request.Job.Cursor)) {
		for _, p := range r.participants {
			r.recordNextRange(p, *p.request.Job)
		}
	}
	for _, p := range r.participants {
		p.result <- err
	}
}

// waitForMembers returns once every awaited member has arrived, or has exceeded its budget.
func (r *sharedRead) waitForMembers() {
	var starvation time.Duration
	for !r.tryClose(starvation) {
		startedAt := time.Now()
		select {
		case <-r.arrivals:
		case <-time.After(arrivalCheckInterval):
		}
		starvation = time.Since(startedAt)
	}
}

// tryClose charges duration to the awaited members, if a participant has no chunk to write.
// It closes the read unless any remain.
func (r *sharedRead) tryClose(duration time.Duration) (isClosed bool) {
	g := r.group
	g.mutex.Lock()
	defer g.mutex.Unlock()
	isAnyStarved := slices.ContainsFunc(r.participants, func(p *participant) bool { return p.ctx.Err() != nil || p.request.IsStarved() })
	maps.DeleteFunc(r.awaited, func(member *Member, budget clock.Budget) bool {
		isExpected := slices.Contains(g.members, member) && (member.isStarting || member.isScheduled[r.start.space.Index])
		return !isExpected || isAnyStarved && !budget.Spend(duration)
	})
	if len(r.awaited) > 0 {
		return false
	}
	g.openReads = slices.DeleteFunc(g.openReads, func(other *sharedRead) bool { return other == r })
	slices.SortFunc(r.participants, func(a, b *participant) int {
		return slices.Index(g.members, a.member) - slices.Index(g.members, b.member)
	})
	return true
}

// prepareRequest makes the first participant's request satisfy all the others.
func (r *sharedRead) prepareRequest() *Request {
	request := r.participants[0].request
	for _, other := range r.participants[1:] {
		request.RowLimit = min(request.RowLimit, other.request.RowLimit)
		request.AllowsReplica = request.AllowsReplica && other.request.AllowsReplica
		// Each pipeline drops the rows that precede its own cutoffs.
		request.Cutoffs = request.Cutoffs.SelectEarliest(other.request.Cutoffs)
		if !request.LowWatermark.IsAtOrAfter(other.request.LowWatermark.Position) {
			request.LowWatermark = other.request.LowWatermark
		}
	}
	return request
}

// copyResult completes the request of p as that of reader was completed, with err, apart from the rows.
func (p *participant) copyResult(reader *participant, err error) {
	request, result := p.request, reader.request
	request.Chunk.Reset()
	request.HighWatermark = result.HighWatermark
	if err != nil {
		return
	}
	request.Chunk.KeyError = result.Chunk.KeyError
	request.Chunk.SourceRowCount = result.Chunk.SourceRowCount
	request.WaitReason = result.WaitReason
	request.RowCount = result.RowCount
	request.RootRowCount = result.RootRowCount
	request.Job.AdvanceCursor(result.Job.Cursor)
	request.Job.RowsDone += uint64(result.RowCount)
	request.Sizer.rowLimit.Store(result.Sizer.rowLimit.Load())
}

func (p *participant) shareRows(rows *sharedRows) {
	tableIDs := make([]uint32, len(p.request.Space.Mappings))
	for _, table := range p.tables {
		tableIDs[table.Mapping.Index] = table.ID
	}
	p.request.Chunk.shared = rowsReference{sharedRows: rows, space: p.request.Space, tableIDs: tableIDs}
}

// sharePrediction passes the predicted end of the range to each participant.
func (r *sharedRead) sharePrediction(end rowcodec.Cursor) {
	predictions := make([]resync.Job, len(r.participants))
	for i, p := range r.participants {
		predictions[i] = *p.request.Job
		predictions[i].AdvanceCursor(end)
		r.recordNextRange(p, predictions[i])
	}
	for i, p := range r.participants {
		if p.onPrediction != nil {
			p.onPrediction(&predictions[i])
		}
	}
}

// recordNextRange makes the other participants wait for p at their read of the next range of job.
func (r *sharedRead) recordNextRange(p *participant, job resync.Job) {
	r.group.mutex.Lock()
	defer r.group.mutex.Unlock()
	next := Request{Space: p.request.Space, Tables: p.request.Tables, Job: &job}
	delete(p.member.nextRanges, next.Space.Index)
	if len(job.TableIDs) > 0 {
		p.member.nextRanges[next.Space.Index] = newRangeStart(p.member.fingerprint, &next, selectRangeTables(&next))
	}
}
