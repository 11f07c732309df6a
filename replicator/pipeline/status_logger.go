package pipeline

import (
	"time"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/sink"
)

const (
	// repeatInterval is how long an outage lasts before it is logged again.
	repeatInterval = time.Minute
	// progressInterval is the time between log lines on a scan's progress.
	progressInterval = 30 * time.Second
	// minRecoveryDuration is how long streaming must last to end an outage.
	minRecoveryDuration = 2 * time.Second
	maxRecentMessages   = 100
)

// statusLogger logs each change of state, and suppresses repetitions.
type statusLogger struct {
	log *zap.Logger
	// lastLoggedAt holds the recent messages about the daemon's state.
	lastLoggedAt map[string]time.Time
	lastErrorAt  time.Time
	// streamingSince is zero unless the last state was streaming.
	streamingSince time.Time
	loggedWarnings map[string]bool
	loggedSpaces   map[string]loggedSpaceStatus
}

type loggedSpaceStatus struct {
	sink.SpaceStatus
	loggedAt time.Time
}

func newStatusLogger(log *zap.Logger) statusLogger {
	return statusLogger{log: log, lastLoggedAt: map[string]time.Time{}, loggedWarnings: map[string]bool{}, loggedSpaces: map[string]loggedSpaceStatus{}}
}

func (l *statusLogger) logDaemonState(report sink.Report, fields []zap.Field) {
	hasRecovered := !l.streamingSince.IsZero() && time.Since(l.streamingSince) > minRecoveryDuration
	if hasRecovered || len(l.lastLoggedAt) > maxRecentMessages {
		clear(l.lastLoggedAt)
	}
	l.streamingSince = time.Time{}
	if report.State == sink.Streaming {
		l.streamingSince = time.Now()
	}
	message := string(report.State) + report.Error
	loggedAt, isLogged := l.lastLoggedAt[message]
	isRepetition := isLogged && (report.State == sink.Standby || time.Since(loggedAt) < repeatInterval)
	endsOutage := report.State == sink.Streaming && l.lastErrorAt.After(loggedAt)
	if isRepetition && !endsOutage {
		return
	}
	l.lastLoggedAt[message] = time.Now()
	switch report.State {
	case sink.Waiting, sink.Halted:
		l.lastErrorAt = time.Now()
		l.log.Error(string(report.State), zap.String("error", report.Error))
	case sink.Standby:
		l.log.Info("standby: another daemon holds the lease")
	default:
		l.log.Info(string(report.State), fields...)
	}
}

func (l *statusLogger) logWarningOnce(warning string) {
	if !l.loggedWarnings[warning] {
		l.loggedWarnings[warning] = true
		l.log.Warn("check", zap.String("warning", warning))
	}
}

func (l *statusLogger) logSpaceStates(status *sink.Status) {
	for name, current := range status.Spaces {
		previous := l.loggedSpaces[name]
		hasNewDetails := current.Scanned != previous.Scanned || current.State == sink.Stale && current.Reason != previous.Reason
		if current.State == previous.State && (!hasNewDetails || time.Since(previous.loggedAt) < progressInterval) {
			continue
		}
		l.loggedSpaces[name] = loggedSpaceStatus{SpaceStatus: current, loggedAt: time.Now()}
		fields := []zap.Field{zap.String("space", name), zap.Uint64("tuples", current.Tuples)}
		if current.Reason != "" {
			fields = append(fields, zap.String("reason", current.Reason))
		}
		if current.Scanned > 0 {
			fields = append(fields, zap.Uint64("percent", current.GetPercent()), zap.Duration("eta", current.GetETA()))
		}
		if current.State == sink.Stale {
			l.log.Error("space is stale", fields...)
		} else {
			l.log.Info("space is "+string(current.State), fields...)
		}
	}
}
