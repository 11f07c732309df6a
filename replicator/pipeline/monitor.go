package pipeline

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

// Monitor measures the work of successive pipelines for one target, for other goroutines to read.
type Monitor struct {
	Counters Counters
	Lag      LagTracker

	onBatch func(applyDuration time.Duration)
	// heartbeatRequests asks the LeaseKeeper for an early heartbeat.
	heartbeatRequests chan struct{}
}

// Counters are totals since the daemon started.
type Counters struct {
	Transactions, Rows, ScannedRows, Errors atomic.Uint64
}

// NewMonitor returns a monitor that passes the duration of each batch to onBatch, if that is not nil.
func NewMonitor(onBatch func(applyDuration time.Duration)) *Monitor {
	m := &Monitor{onBatch: onBatch, heartbeatRequests: make(chan struct{}, 1)}
	m.Lag.onCaughtUp = m.requestHeartbeat
	return m
}

func (m *Monitor) requestHeartbeat() {
	select {
	case m.heartbeatRequests <- struct{}{}:
	default:
	}
}

func (m *Monitor) recordAck(position change.Position, eventTime uint32, applyDuration time.Duration) {
	if m.onBatch != nil {
		m.onBatch(applyDuration)
	}
	m.Lag.setApplied(position, eventTime)
}

// rateMeter turns counters into rates over at least a second.
type rateMeter struct {
	rates sink.Rates
	// totals holds the counters at measuredAt.
	totals     sink.Rates
	measuredAt time.Time
}

func (m *rateMeter) update(counters *Counters) sink.Rates {
	seconds := time.Since(m.measuredAt).Seconds()
	if seconds < 1 {
		return m.rates
	}
	totals := sink.Rates{Transactions: counters.Transactions.Load(), Rows: counters.Rows.Load(), Scanned: counters.ScannedRows.Load()}
	computeRate := func(count uint64) uint64 { return uint64(math.Round(float64(count) / seconds)) }
	m.rates = sink.Rates{
		Transactions: computeRate(totals.Transactions - m.totals.Transactions),
		Rows:         computeRate(totals.Rows - m.totals.Rows),
		Scanned:      computeRate(totals.Scanned - m.totals.Scanned),
	}
	m.totals = totals
	m.measuredAt = time.Now()
	return m.rates
}
