package pipeline

import (
	"sync"
	"time"

	"github.com/replicatord/replicatord/schema/change"
)

const (
	// SampleInterval is how often the end of the binlog must be sampled.
	SampleInterval = time.Second
	// maxSamples bounds the memory of a long backlog. Past it, the lag is coarser.
	maxSamples = 4096
)

// LagTracker computes the lag: the age of the oldest sampled end of the binlog that is not yet
// applied. It uses one clock, so it is right on an idle source and under clock skew.
type LagTracker struct {
	onCaughtUp func()

	mutex   sync.Mutex
	applied change.Position
	// samples are those that are not yet applied, and latest is the last one taken.
	samples []Sample
	latest  Sample
	// Until the first sample is applied, the backlog is older than any, and eventTime gives its age.
	hasCaughtUp bool
	eventTime   uint32
	// suspendedSince is the time of the oldest change that was dropped, and that a resync has yet to repair.
	suspendedSince time.Time
}

// Sample is one observation of the source.
type Sample struct {
	BinlogEnd change.Position
	TakenAt   time.Time
	// BacklogBytes is the size of the binlog after the applied position.
	BacklogBytes uint64
	// ClockSkew is how far the source's clock is behind the daemon's.
	ClockSkew time.Duration
}

// Reset starts a session at position.
func (t *LagTracker) Reset(position change.Position) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.applied = position
	t.samples = nil
	t.latest = Sample{}
	t.hasCaughtUp = false
	t.eventTime = 0
	t.suspendedSince = time.Time{}
}

// GetApplied returns the position of the last acknowledged batch.
func (t *LagTracker) GetApplied() change.Position {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.applied
}

func (t *LagTracker) setApplied(position change.Position, eventTime uint32) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.applied = position
	t.eventTime = eventTime
	t.dropAppliedSamples()
}

func (t *LagTracker) setSuspendedSince(suspendedSince time.Time) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.suspendedSince = suspendedSince
}

// AddSample records sample.
func (t *LagTracker) AddSample(sample Sample) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.latest = sample
	if count := len(t.samples); count == 0 || t.samples[count-1].BinlogEnd != sample.BinlogEnd {
		t.samples = append(t.samples, sample)
	}
	if len(t.samples) > maxSamples {
		for i := range len(t.samples) / 2 {
			t.samples[i] = t.samples[2*i]
		}
		t.samples = t.samples[:len(t.samples)/2]
	}
	t.dropAppliedSamples()
}

func (t *LagTracker) dropAppliedSamples() {
	for len(t.samples) > 0 && t.applied.IsAtOrAfter(t.samples[0].BinlogEnd) {
		t.samples = t.samples[1:]
		if !t.hasCaughtUp {
			t.hasCaughtUp = true
			t.onCaughtUp()
		}
	}
}

// IsBehind reports whether the binlog was already longer than position more than age ago.
func (t *LagTracker) IsBehind(position change.Position, age time.Duration) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return len(t.samples) > 0 && !position.IsAtOrAfter(t.samples[0].BinlogEnd) && time.Since(t.samples[0].TakenAt) > age
}

// getLag returns nil while the lag is not known.
func (t *LagTracker) getLag() (seconds *float64, backlogBytes uint64) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	var lag time.Duration
	switch {
	case t.latest.TakenAt.IsZero() || !t.hasCaughtUp && t.eventTime == 0:
		return nil, 0
	case len(t.samples) > 0:
		lag = time.Since(t.samples[0].TakenAt)
		backlogBytes = t.latest.BacklogBytes
	case time.Since(t.latest.TakenAt) > 2*SampleInterval:
		lag = time.Since(t.latest.TakenAt)
	}
	if !t.hasCaughtUp {
		lag = max(lag, time.Since(time.Unix(int64(t.eventTime), 0))-t.latest.ClockSkew)
	}
	if !t.suspendedSince.IsZero() {
		lag = max(lag, time.Since(t.suspendedSince))
	}
	return new(lag.Round(time.Millisecond).Seconds()), backlogBytes
}
