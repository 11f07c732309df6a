package pipeline

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/sink"
)

const (
	cutoffPollInterval = 500 * time.Millisecond
	// maxCutoffAge is the time after which cutoffs are stored even though no tuple expires.
	maxCutoffAge = 10 * time.Second
	// maxRegressionDuration is how long the source's cutoffs may be earlier than a space's before it is resynced.
	maxRegressionDuration = 2 * time.Second
	// maxExpiryDelay is how long a ready space may have expired tuples.
	maxExpiryDelay = time.Second
)

// CutoffReader evaluates the cutoffs of time windows; see source.CutoffReader.
type CutoffReader interface {
	ReadCutoffs(ctx context.Context, windows []mapping.TimeWindow) (timewindow.Cutoffs, error)
}

// cutoffSample is the result of one ReadCutoffs.
type cutoffSample struct {
	cutoffs timewindow.Cutoffs
	err     error
}

// expiryScheduler advances the cutoffs of the spaces that have time windows, and deletes their expired tuples.
type expiryScheduler struct {
	reader  CutoffReader
	batch   *batchWriter
	spaces  []*space
	windows []mapping.TimeWindow
	// samples is nil if no space has a window.
	samples chan cutoffSample
	// sequence is the last batch that has a page of expiry. A batch has at most one.
	sequence        uint64
	roundRobinIndex int
}

// expiryState is the expiry of one space. Only its cutoffs are stored.
//
// Invariant: rows are dropped only under cutoffs that are stored with the same batch or an earlier one, or
// before a scan that copies all rows.
// Counter-example: a row is dropped, the daemon fails over to a source with a slower clock, and no cutoff
// shows that the row is missing.
// Test: TestCutoffIsStoredWithItsExpiry.
type expiryState struct {
	cutoffs timewindow.Cutoffs
	// bounds is empty while the space has no table that can encode them.
	bounds mapping.WindowBounds
	// oldestValues has, for each window, a value that no tuple's precedes, or nil if no tuple can expire.
	oldestValues [][]byte
	// isDue is set if tuples may have expired. hasMorePages is set if the last page has left some.
	isDue, hasMorePages bool
	// pageSequence is the batch with the unacknowledged page, or 0.
	pageSequence uint64
	// advancedAt is when cutoffs was set. behindSince is when the current run of pages began, and regressedSince
	// when the source's cutoffs became earlier than cutoffs. Those two are zero outside such a period.
	advancedAt, behindSince, regressedSince time.Time
}

// start restores the cutoffs of spaces, and adds the first page of expiry to the batch.
func (x *expiryScheduler) start(ctx context.Context, spaces []*space) error {
	for _, s := range spaces {
		s.state.Cutoffs = s.selectCutoffs(s.state.Cutoffs)
		if s.TimeWindows != nil {
			x.spaces = append(x.spaces, s)
			x.windows = append(x.windows, s.TimeWindows...)
		}
	}
	if x.spaces == nil {
		return nil
	}
	x.samples = make(chan cutoffSample)
	cutoffs, err := x.reader.ReadCutoffs(ctx, x.windows)
	if err != nil {
		return err
	}
	for _, s := range x.spaces {
		s.expiry = expiryState{cutoffs: s.selectCutoffs(cutoffs), oldestValues: make([][]byte, len(s.TimeWindows))}
		maps.Copy(s.expiry.cutoffs, s.state.Cutoffs)
		s.initializeBounds()
		s.advanceCutoffs(cutoffs)
	}
	x.expireTuples()
	return nil
}

// pollCutoffs sends samples until ctx ends.
func (x *expiryScheduler) pollCutoffs(ctx context.Context) {
	for x.samples != nil && clock.Sleep(ctx, cutoffPollInterval) == nil {
		var sample cutoffSample
		sample.cutoffs, sample.err = x.reader.ReadCutoffs(ctx, x.windows)
		select {
		case x.samples <- sample:
		case <-ctx.Done():
		}
	}
}

func (x *expiryScheduler) applySample(sample cutoffSample) error {
	if sample.err != nil {
		return fmt.Errorf("query MySQL for the cutoffs of time windows: %w", sample.err)
	}
	for _, s := range x.spaces {
		s.advanceCutoffs(sample.cutoffs)
	}
	return nil
}

// expireTuples adds a page of expiry to the batch, for the next space that needs one.
func (x *expiryScheduler) expireTuples() {
	for _, s := range x.spaces {
		if s.expiry.pageSequence != 0 && s.expiry.pageSequence <= x.batch.ackedCount {
			s.finishExpiryPage()
		}
		if s.expiry.bounds == nil {
			s.initializeBounds()
		}
	}
	for i := 0; i < len(x.spaces) && x.sequence != x.batch.getNextSequence(); i++ {
		x.roundRobinIndex = (x.roundRobinIndex + 1) % len(x.spaces)
		s := x.spaces[x.roundRobinIndex]
		if s.expiry.isDue && s.expiry.pageSequence == 0 && s.expiry.bounds != nil && s.canExpire() {
			x.sequence = x.batch.getNextSequence()
			s.startExpiryPage()
		}
	}
}

// selectCutoffs returns those of cutoffs that belong to the space's windows, or nil.
func (s *space) selectCutoffs(cutoffs timewindow.Cutoffs) (selected timewindow.Cutoffs) {
	for _, window := range s.TimeWindows {
		if cell, exists := cutoffs[window.String()]; exists {
			if selected == nil {
				selected = timewindow.Cutoffs{}
			}
			selected[window.String()] = cell
		}
	}
	return selected
}

// hasStoredCutoffs reports whether the space's tuples are known to be rows under its present windows.
func (s *space) hasStoredCutoffs() bool { return len(s.state.Cutoffs) == len(s.expiry.cutoffs) }

// canExpire is false while the deletion guard has yet to show that the fields of new windows hold their columns.
func (s *space) canExpire() bool {
	return s.hasStoredCutoffs() || s.state.Current == nil || s.state.Current.Guard == resync.NoGuard
}

// advanceCutoffs adopts the source's cutoffs, unless that would cost a batch and delete nothing.
func (s *space) advanceCutoffs(sourceCutoffs timewindow.Cutoffs) {
	e := &s.expiry
	cutoffs := s.selectCutoffs(sourceCutoffs)
	// DDL may have changed the encoding.
	e.bounds = s.encodeBounds(e.cutoffs)
	switch {
	case !cutoffs.IsBefore(e.cutoffs):
		isOutdated := time.Since(e.advancedAt) >= maxCutoffAge && !maps.Equal(cutoffs, e.cutoffs)
		if isOutdated || e.isDue || e.pageSequence != 0 || e.hasExpiredTuples(s.encodeBounds(cutoffs)) {
			s.setCutoffs(cutoffs)
		}
		e.regressedSince = time.Time{}
	case e.regressedSince.IsZero():
		e.regressedSince = time.Now()
	case time.Since(e.regressedSince) >= maxRegressionDuration:
		s.enqueueScan(s.newFullScan("the cutoff of a time window moved backwards"))
		s.setCutoffs(cutoffs)
		e.regressedSince = time.Time{}
	}
}

func (s *space) setCutoffs(cutoffs timewindow.Cutoffs) {
	s.expiry.cutoffs = cutoffs
	s.expiry.bounds = s.encodeBounds(cutoffs)
	s.expiry.advancedAt = time.Now()
	s.expiry.isDue = true
	if s.canExpire() {
		s.storeCutoffs()
	}
}

func (s *space) storeCutoffs() {
	if !maps.Equal(s.state.Cutoffs, s.expiry.cutoffs) {
		s.state.Cutoffs = s.expiry.cutoffs
		s.markDirty()
	}
}

// initializeBounds encodes the cutoffs once the space has a table. Any number of tuples may have expired until then.
func (s *space) initializeBounds() {
	s.expiry.bounds = s.encodeBounds(s.expiry.cutoffs)
	s.expiry.isDue = true
	s.setExpiring(s.expiry.bounds != nil)
}

func (s *space) encodeBounds(cutoffs timewindow.Cutoffs) mapping.WindowBounds {
	tables := s.tables.listBound()
	if len(tables) == 0 {
		return nil
	}
	return tables[0].EncodeBounds(cutoffs)
}

func (e *expiryState) hasExpiredTuples(bounds mapping.WindowBounds) bool {
	for i, bound := range bounds {
		if e.oldestValues[i] != nil && bound.IsExpired(e.oldestValues[i]) {
			return true
		}
	}
	return false
}

func (s *space) startExpiryPage() {
	e := &s.expiry
	s.storeCutoffs()
	s.batch.ExpireTuples(s.Space, e.bounds)
	e.pageSequence = s.batch.getNextSequence()
	e.isDue = false
	e.hasMorePages = false
	// The page's events give the oldest values as of now.
	clear(e.oldestValues)
	if e.behindSince.IsZero() {
		e.behindSince = time.Now()
	}
}

// handleExpiryEvent takes the key of a sink.KindExpiry event.
func (s *space) handleExpiryEvent(key string) {
	result := sink.DecodeExpiryResult(key)
	s.expiry.hasMorePages = s.expiry.hasMorePages || result.HasMore
	if result.OldestValue != nil {
		s.expiry.recordValue(result.WindowIndex, result.OldestValue)
	}
}

func (s *space) finishExpiryPage() {
	e := &s.expiry
	e.pageSequence = 0
	if !e.hasMorePages {
		e.behindSince = time.Time{}
		s.setExpiring(false)
		return
	}
	e.isDue = true
	if time.Since(e.behindSince) > maxExpiryDelay {
		s.setExpiring(true)
	}
}

func (s *space) setExpiring(isExpiring bool) {
	if s.state.IsExpiring != isExpiring {
		s.state.IsExpiring = isExpiring
		s.markDirty()
	}
}

func (e *expiryState) recordValue(windowIndex int, packed []byte) {
	oldest := e.oldestValues[windowIndex]
	if !msgp.IsNil(packed) && (oldest == nil || value.CompareTimes(packed, oldest) < 0) {
		e.oldestValues[windowIndex] = slices.Clone(packed)
	}
}

// admitRow reports whether a full row of the root mapping is inside the space's windows, and if so records its values.
func (s *space) admitRow(key, values []byte) bool {
	if s.expiry.bounds.ExcludesRow(s.Space, key, values) {
		return false
	}
	for i := range s.TimeWindows {
		s.expiry.recordValue(i, s.TimeWindows[i].GetValue(s.Space, key, values))
	}
	return true
}

// applyTimeWindows returns rowChange, or a Delete in its place if it writes a row outside a window.
func (s *space) applyTimeWindows(rowChange *change.Change) *change.Change {
	if s.TimeWindows == nil || rowChange.Table.Mapping.Index > 0 || !rowChange.Kind.IsFullRow() || s.admitRow(rowChange.Key, rowChange.Values) {
		return rowChange
	}
	return &change.Change{Table: rowChange.Table, Kind: change.Delete, Key: rowChange.Key}
}

// applyTimeWindowsToEntry deletes the root row of a scanned entry if it has expired since it was read.
func (s *space) applyTimeWindowsToEntry(entry *change.KeyChange) {
	root := &entry.Parts[0]
	if s.TimeWindows != nil && root.Kind.IsFullRow() && !s.admitRow(entry.Key, root.Values) {
		root.Kind = change.Delete
		root.Values = nil
	}
}
