package replicator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/fanout"
	"github.com/replicatord/replicatord/replicator/pipeline"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
)

const (
	monitorQueryTimeout = 8 * time.Second
	// stallTimeout is how long the stream may be idle while the binlog has more.
	stallTimeout = 1500 * time.Millisecond
)

// errSettingsChanged ends a session so that the next one is built for the source's current settings.
var errSettingsChanged = errors.New("the source's settings changed")

// sourceMonitor samples the end of the binlog for the lag, and repeats the preflight's checks of the
// server. It ends a feed whose stream has stalled, or that was built for other settings.
type sourceMonitor struct {
	config *config.Config
	conn   *source.Conn
	stream *binlog.Stream
	group  *fanout.Group
	// startReport is the preflight's report for the session.
	startReport *preflight.Report
}

func (m *sourceMonitor) run(ctx context.Context) error {
	m.conn.Timeout = monitorQueryTimeout
	ticker := time.NewTicker(pipeline.SampleInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err := m.takeSample(); err != nil {
			return fmt.Errorf("query MySQL for its position: %w", err)
		}
		if err := m.checkSettings(); err != nil {
			return err
		}
		// After a reset of the binlog, the source can keep sending heartbeats for a file that was deleted.
		if m.isStreamStalled() {
			return errors.New("the source has stopped sending its binlog")
		}
	}
}

func (m *sourceMonitor) isStreamStalled() bool {
	position, idleDuration := m.stream.GetIdleState()
	return idleDuration > stallTimeout &&
		slices.ContainsFunc(m.group.ListSubscribers(), func(s *fanout.Subscriber) bool { return s.Lag.IsBehind(position, stallTimeout) })
}

func (m *sourceMonitor) logWarning(text string) {
	for _, subscriber := range m.group.ListSubscribers() {
		subscriber.LogWarning(text)
	}
}

// checkSettings returns errSettingsChanged if the session is not right for the current settings.
// A setting that costs only speed gets a warning.
func (m *sourceMonitor) checkSettings() error {
	report, err := preflight.CheckServer(m.config, m.conn)
	if err != nil {
		return fmt.Errorf("query MySQL for its settings: %w", err)
	}
	logReportWarnings(report, m.logWarning)
	wasLogging := m.startReport.LoggingError == nil
	isLogging := report.LoggingError == nil
	if isLogging != wasLogging || report.Settings.FormatEffect() != m.startReport.Settings.FormatEffect() {
		return errSettingsChanged
	}
	return nil
}

// logReportWarnings logs the findings of report that do not stop a daemon with stored state.
func logReportWarnings(report *preflight.Report, logWarning func(text string)) {
	for _, problem := range report.ServerProblems {
		logWarning(problem.Error())
	}
	for _, warning := range report.Warnings {
		logWarning(warning)
	}
}

// takeSample gives a sample to the lag tracker of each subscriber.
func (m *sourceMonitor) takeSample() (err error) {
	subscribers := m.group.ListSubscribers()
	var positions []change.Position
	for _, subscriber := range subscribers {
		positions = append(positions, subscriber.Lag.GetApplied())
	}
	sample := pipeline.Sample{TakenAt: time.Now()}
	sample.BinlogEnd, err = m.conn.GetBinlogEnd()
	if err != nil {
		return err
	}
	serverTime, err := m.conn.GetServerTime()
	if err != nil {
		return err
	}
	sample.ClockSkew = time.Since(serverTime)
	for i, applied := range positions {
		if !sample.BinlogEnd.IsAtOrAfter(applied) {
			return fmt.Errorf("the binlog ends at %s, before %s, which was read: it was reset", sample.BinlogEnd, applied)
		}
		sample.BacklogBytes, err = m.conn.CountBytesAfter(applied, sample.BinlogEnd)
		if err != nil {
			return err
		}
		subscribers[i].AddSample(m.group, sample)
	}
	return nil
}
