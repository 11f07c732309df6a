package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/internal/metrics"
	"github.com/replicatord/replicatord/sink"
)

const (
	heartbeatInterval = 500 * time.Millisecond
	// A daemon with over manyTargetCount targets uses idleHeartbeatInterval for the idle ones, because
	// their round trips are nearly all of its CPU time.
	manyTargetCount       = 16
	idleHeartbeatInterval = time.Second
	// haltRecoveryDelay is how long a session must run before a halted daemon reports streaming.
	// A target that rejects rows, such as one out of memory, still accepts a session's first batch.
	haltRecoveryDelay = 3 * time.Second
)

// LeaseKeeper renews the lease, stores the daemon's report and fetches the status, also between
// sessions. The log and the metrics show that status, so they cannot disagree with the console.
type LeaseKeeper struct {
	monitor *Monitor

	mutex  sync.Mutex
	logger statusLogger
	// With no lease, the keeper polls target for the status.
	target sink.Target
	lease  *activeLease

	localReport sink.Report
	// pendingTransition is a session that has started, and is not yet reported as streaming.
	pendingTransition *streamingTransition
	rates             rateMeter

	status                       sink.Status
	lastReplyAt, lastHeartbeatAt time.Time
	interval                     time.Duration
}

type activeLease struct {
	writer        sink.Writer
	cancelSession context.CancelCauseFunc
	replies       chan sink.HeartbeatReply
}

type streamingTransition struct {
	configFingerprint string
	logFields         []zap.Field
	notBefore         time.Time
}

// NewLeaseKeeper returns a keeper for the process daemonName, with no target.
func NewLeaseKeeper(log *zap.Logger, monitor *Monitor, daemonName string) *LeaseKeeper {
	return &LeaseKeeper{
		monitor:         monitor,
		logger:          newStatusLogger(log),
		localReport:     sink.Report{State: sink.Starting, Daemon: daemonName},
		lastHeartbeatAt: time.Now(),
	}
}

// StartStatusPolling stops renewing any lease, and fetches the status from target, which may be nil.
func (k *LeaseKeeper) StartStatusPolling(target sink.Target) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.target = target
	k.lease = nil
	k.pendingTransition = nil
}

// StartRenewal renews the lease of writer, and returns the replies. A failure is passed to cancelSession.
func (k *LeaseKeeper) StartRenewal(writer sink.Writer, cancelSession context.CancelCauseFunc) <-chan sink.HeartbeatReply {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.lease = &activeLease{writer: writer, cancelSession: cancelSession, replies: make(chan sink.HeartbeatReply, 1)}
	k.pendingTransition = nil
	if k.localReport.State == sink.Streaming || k.localReport.State == sink.Standby {
		k.localReport.State = sink.Starting
		k.localReport.Mappings = ""
	}
	k.monitor.requestHeartbeat()
	return k.lease.replies
}

// ReportState sets a state other than streaming, and its cause, which may be nil.
func (k *LeaseKeeper) ReportState(state sink.DaemonState, cause error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.pendingTransition = nil
	k.localReport.State = state
	k.localReport.Mappings = ""
	k.localReport.Error = ""
	if cause != nil {
		k.localReport.Error = errorclass.FormatOneLine(cause)
	}
	k.logger.logDaemonState(k.localReport, nil)
	k.monitor.requestHeartbeat()
}

// ReportReload reports why the last reload was rejected, or with nil that it was not.
func (k *LeaseKeeper) ReportReload(cause error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.localReport.ReloadError = ""
	if cause != nil {
		// Every heartbeat stores the report, and a file can have an error on each line.
		k.localReport.ReloadError = fmt.Sprintf("%.2000s", errorclass.FormatOneLine(cause))
	}
	k.monitor.requestHeartbeat()
}

// ReportStreaming reports a session that has started. An earlier error stands until the session
// has made progress, because it may fail in the same way.
func (k *LeaseKeeper) ReportStreaming(configFingerprint string, logFields ...zap.Field) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.pendingTransition = &streamingTransition{configFingerprint: configFingerprint, logFields: logFields}
	if k.localReport.State == sink.Halted {
		k.pendingTransition.notBefore = time.Now().Add(haltRecoveryDelay)
	}
	if k.localReport.Error == "" {
		k.completeTransition()
	}
	k.monitor.requestHeartbeat()
}

func (k *LeaseKeeper) completeTransition() {
	k.localReport.State = sink.Streaming
	k.localReport.Error = ""
	k.localReport.Mappings = k.pendingTransition.configFingerprint
	k.logger.logDaemonState(k.localReport, k.pendingTransition.logFields)
	k.pendingTransition = nil
}

// LogWarningOnce logs a preflight warning, unless it has been logged before.
func (k *LeaseKeeper) LogWarningOnce(warning string) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.logger.logWarningOnce(warning)
}

// selectInterval returns the time between heartbeats in a daemon with targetCount targets.
func (k *LeaseKeeper) selectInterval(targetCount int32) time.Duration {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.interval = heartbeatInterval
	if targetCount > manyTargetCount && k.localReport.State == sink.Streaming && k.localReport.Rates == (sink.Rates{}) {
		k.interval = idleHeartbeatInterval
	}
	return k.interval
}

// Run sends heartbeats until ctx ends. runningCount counts the daemon's keepers that are running.
func (k *LeaseKeeper) Run(ctx context.Context, runningCount *atomic.Int32) {
	runningCount.Add(1)
	defer runningCount.Add(-1)
	timer := time.NewTimer(heartbeatInterval)
	defer timer.Stop()
	var notBefore time.Time
	for {
		// The heartbeats of all targets fall on the same instants, so that one wakeup of a thread serves many.
		interval := k.selectInterval(runningCount.Load())
		now := time.Now()
		timer.Reset(now.Truncate(interval).Add(interval).Sub(now))
		select {
		case <-timer.C:
		case <-k.monitor.heartbeatRequests:
		case <-ctx.Done():
			return
		}
		if delay := time.Until(notBefore); delay > 0 {
			_ = clock.Sleep(ctx, delay)
		}
		startedAt := time.Now()
		k.sendHeartbeat(ctx)
		// With hundreds of spaces a heartbeat is real work, so heartbeats get at most a fifth of Tarantool's time.
		notBefore = time.Now().Add(min(4*time.Since(startedAt), heartbeatInterval))
	}
}

// Stop releases the lease, so that a standby need not wait. Run must have returned.
func (k *LeaseKeeper) Stop(ctx context.Context, cause error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	k.ReportState(sink.Stopped, cause)
	k.sendHeartbeat(ctx)
}

func (k *LeaseKeeper) sendHeartbeat(ctx context.Context) {
	target, lease, report := k.prepareHeartbeat()
	var reply sink.HeartbeatReply
	var err error
	switch {
	case lease != nil:
		reply, err = lease.writer.RenewLease(ctx, report)
	case target != nil:
		reply.Status, err = target.GetStatus(ctx)
	default:
		return
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if lease != k.lease || ctx.Err() != nil {
		return
	}
	if err == nil || errors.Is(err, sink.ErrPositionModified) {
		k.status = reply.Status
		k.lastReplyAt = time.Now()
		k.logger.logSpaceStates(&reply.Status)
	}
	switch {
	case lease == nil:
	case err != nil:
		lease.cancelSession(err)
	case report.State == sink.Streaming:
		// Only the latest reply matters.
		select {
		case <-lease.replies:
		default:
		}
		lease.replies <- reply
	}
}

func (k *LeaseKeeper) prepareHeartbeat() (sink.Target, *activeLease, sink.Report) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.lastHeartbeatAt = time.Now()
	k.localReport.Rates = k.rates.update(&k.monitor.Counters)
	lag, backlogBytes := k.monitor.Lag.getLag()
	if k.pendingTransition != nil && lag != nil && time.Now().After(k.pendingTransition.notBefore) {
		k.completeTransition()
	}
	report := k.localReport
	if report.State == sink.Streaming {
		report.Lag = lag
		report.LagBytes = backlogBytes
	}
	return k.target, k.lease, report
}

// GetStatus returns the daemon's state with the last status from Tarantool.
func (k *LeaseKeeper) GetStatus() metrics.TargetStatus {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	status, counters := k.status, &k.monitor.Counters
	if age := time.Since(k.lastReplyAt); age > 4*max(k.interval, heartbeatInterval) {
		status.State = sink.Waiting
		status.Error = k.localReport.Error
		if status.Error == "" && age > sink.RequestTimeout/2 {
			status.Error = "Tarantool is unresponsive"
		}
		if status.Lag != nil {
			status.Lag = new(*status.Lag + age.Seconds())
		}
	}
	if k.localReport.State == sink.Halted {
		// Without the lease, the status from Tarantool is that of another daemon.
		status.State = sink.Halted
		status.Error = k.localReport.Error
	}
	return metrics.TargetStatus{
		State:            k.localReport.State,
		Status:           status,
		LastHeartbeatAt:  k.lastHeartbeatAt,
		IsReloadRejected: k.localReport.ReloadError != "",
		Transactions:     counters.Transactions.Load(),
		Rows:             counters.Rows.Load(),
		Scanned:          counters.ScannedRows.Load(),
		Errors:           counters.Errors.Load(),
	}
}
