package replicator

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/fanout"
	"github.com/replicatord/replicatord/replicator/pipeline"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

// preflightError lists the errors that preflight found.
type preflightError struct{ error }

func (e preflightError) Unwrap() error { return e.error }

// streamError is the failure of a running stream, or the detachment from it.
type streamError struct {
	error
	position change.Position
}

func (e *streamError) Unwrap() error { return e.error }

// startupError is an error in the configuration that ends a starting daemon, whatever its other targets do.
type startupError struct{ error }

func (e startupError) Unwrap() error { return e.error }

// session is the target half between one acquisition of the lease and the first failure.
//
//	subscriber -> queue -> pipeline -> target
type session struct {
	subscriber *fanout.Subscriber
	pipeline   *pipeline.Pipeline
	cursor     *binlog.Cursor
}

// acquiredTarget is a target whose lease the daemon holds.
type acquiredTarget struct {
	writer   sink.Writer
	instance sink.Instance
	stored   sink.StoredState
}

// runSession acquires the lease and replicates until an error.
func (s *supervisor) runSession(parent context.Context) error {
	ctx, cancel := context.WithCancelCause(parent)
	s.mutex.Lock()
	s.cancelSession = cancel
	s.mutex.Unlock()
	cancel(s.replicate(ctx, cancel, func() bool {
		s.reloadConfig(parent)
		return ctx.Err() != nil
	}))
	// A reload or a failed heartbeat is the cause of whatever failed after it.
	return context.Cause(ctx)
}

func (s *supervisor) replicate(ctx context.Context, cancel context.CancelCauseFunc, reloadConfig func() bool) error {
	cfg, plans := s.getConfig()
	if err := s.connectTarget(ctx, cfg); err != nil {
		return err
	}
	finishBuild := s.shared.sessionBuilds.startStep(sessionBuildTimeout)
	defer finishBuild()
	scans := s.shared.scans.Join()
	defer scans.Leave()
	// Nothing is written until the targets that are reachable have been compared.
	s.shared.firstDials.waitForSteps(ctx)
	target, err := s.acquireLease(ctx, cfg)
	if err != nil {
		return err
	}
	heartbeatReplies := s.leaseKeeper.StartRenewal(target.writer, cancel)
	if target.stored.IsExternallyModified() && target.stored.Checkpoint.File != "" && !s.streamingSince.IsZero() {
		return sink.ErrPositionModified
	}
	records, err := state.DecodeRecords(&target.stored)
	if err != nil {
		return errorclass.MarkPermanent(err)
	}
	records, err = s.prepareRebuilds(ctx, cfg, &target, records, reloadConfig)
	if err != nil {
		return err
	}
	s.hasCheckpoint = target.stored.Checkpoint.File != ""

	builder := sessionBuilder{
		input:             preflight.Input{Config: cfg, Target: target.instance, Records: records, FallbackPlans: plans},
		log:               s.log,
		monitor:           s.monitor,
		target:            s.target,
		writer:            target.writer,
		scanGroup:         &s.shared.scans,
		scans:             scans,
		verification:      &s.shared.verification,
		reloadConfig:      reloadConfig,
		configFingerprint: planner.ComputeConfigFingerprint(cfg),
	}
	s.exchangeLayouts(ctx, &builder.input)
	builder.group, builder.subscriber = s.shared.hub.NewGroup(ctx, fanout.SubscriberOptions{
		Queue: change.NewQueue(), CancelSession: cancel, Log: s.log, Lag: &s.monitor.Lag, LogWarning: s.leaseKeeper.LogWarningOnce,
	})
	defer builder.subscriber.Close()
	start, err := s.openSource(ctx, &builder, &target)
	if err != nil {
		return err
	}
	builder.storage = s.joinCluster(cfg, builder.report)
	if builder.storage != nil {
		defer builder.storage.Leave()
	}
	targetHalf, sourceHalf, err := builder.build(ctx, start)
	if err != nil {
		return err
	}
	s.commitConfig(cfg, builder.report.Spaces)
	s.streamingSince = time.Now()
	s.reportFatalError(nil)
	if err := sourceHalf.sourceMonitor.takeSample(); err != nil {
		return err
	}
	s.leaseKeeper.ReportStreaming(builder.configFingerprint,
		zap.Stringer("position", targetHalf.cursor.GetPosition()), zap.String("source", builder.input.Source.Server.FormatVersion()))
	builder.group.Start(sourceHalf.description)
	finishBuild()
	s.shared.feeds.Go(func() { sourceHalf.run(&s.shared.sessionBuilds) })
	return targetHalf.run(ctx, heartbeatReplies)
}

// openSource connects builder to the source, runs the preflight and opens the stream. The connections
// belong to the builder's group, which may outlive the session.
func (s *supervisor) openSource(ctx context.Context, builder *sessionBuilder, target *acquiredTarget) (*streamStart, error) {
	feedCtx := builder.group.GetContext()
	settings := builder.input.Config.MySQL
	conn, err := source.Dial(feedCtx, settings)
	if err != nil {
		return nil, err
	}
	builder.input.Source = conn
	builder.input.Metadata = conn.Server.NewMetadata()
	// Starting before the preflight lets the feed use the tables that it reads. It explains a failure better, too.
	binlogEnd, endErr := binlog.GetResumePoint(conn, change.Position{})
	builder.report, err = s.runPreflight(builder.input)
	if err != nil {
		return nil, err
	}
	builder.input.Config = builder.report.Expansion.Config
	if errors.Is(endErr, source.ErrNoBinlog) {
		// The stream would later continue with no sign of the changes that are not logged now.
		return nil, cmp.Or(pipeline.MarkSpacesStale(ctx, target.writer, target.stored.Checkpoint, builder.report.AllSpaces, endErr.Error()), endErr)
	}
	if endErr != nil {
		return nil, endErr
	}
	settings.ServerID = s.shared.selectServerID(feedCtx, settings.ServerID)
	return openStream(feedCtx, settings, conn, &target.stored, binlogEnd, s.repeatedStreamError)
}

// connectTarget connects to Tarantool, unless the last connection is still usable.
func (s *supervisor) connectTarget(ctx context.Context, cfg *config.Config) error {
	// A disconnect at a reload would tell readers that no daemon is running.
	if s.target != nil && reflect.DeepEqual(s.targetConfig.Tarantool, cfg.Tarantool) {
		return nil
	}
	isStartup := s.finishFirstDial != nil
	finishDial := s.finishFirstDial
	s.finishFirstDial = nil
	if isStartup {
		defer finishDial()
	}
	s.closeTarget()
	conn, dialError := s.targetDialer.Dial(ctx, cfg.Tarantool, false)
	if err := s.shared.identities.Register(s.targetName, conn, dialError); err != nil {
		conn.Close()
		if isStartup {
			s.reportFatalError(startupError{err})
		}
		return err
	}
	if dialError != nil {
		return dialError
	}
	s.target = conn
	s.targetConfig = cfg
	return nil
}

func (s *supervisor) acquireLease(ctx context.Context, cfg *config.Config) (target acquiredTarget, err error) {
	// No heartbeat bounds these calls yet.
	ctx, cancel := context.WithTimeout(ctx, sink.RequestTimeout)
	defer cancel()
	instance, err := preflight.DescribeTarget(ctx, cfg, s.target)
	if err != nil {
		return target, err
	}
	s.leaseKeeper.StartStatusPolling(s.target)
	request := preflight.NewLeaseRequest(cfg, instance, s.leaseHolder)
	request.IsStandby = s.isStandby
	target.writer, target.stored, err = s.target.AcquireLease(ctx, request)
	if err != nil {
		return target, err
	}
	s.isStandby = false
	// Another daemon may have been writing until now.
	target.instance, err = preflight.DescribeTarget(ctx, cfg, s.target)
	return target, err
}

// runPreflight checks input. The server's settings fail only a daemon that has never replicated:
// any other must keep running, to mark its spaces stale and to repair them later.
func (s *supervisor) runPreflight(input preflight.Input) (*preflight.Report, error) {
	report, err := preflight.Run(input)
	if err != nil {
		return nil, err
	}
	fatal := *report
	if s.hasCheckpoint || !s.streamingSince.IsZero() {
		fatal.ServerProblems = nil
	}
	if err := fatal.JoinProblems(); err != nil {
		if slices.ContainsFunc(input.Target.Spaces, func(space sink.SpaceInfo) bool { return space.Denied != "" }) {
			return nil, sink.NewServerError(err)
		}
		return nil, preflightError{err}
	}
	logReportWarnings(report, s.leaseKeeper.LogWarningOnce)
	return report, nil
}

// run applies the subscriber's sets until a failure.
func (s *session) run(ctx context.Context, heartbeatReplies <-chan sink.HeartbeatReply) error {
	if err := s.pipeline.Run(ctx, s.subscriber.Queue, heartbeatReplies); err != nil {
		return err
	}
	return &streamError{error: s.subscriber.GetCloseCause(), position: s.cursor.GetPosition()}
}
