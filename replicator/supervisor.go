package replicator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/fanout"
	"github.com/replicatord/replicatord/replicator/pipeline"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/sink"
)

const (
	initialBackoff    = 50 * time.Millisecond
	standbyRetryDelay = 500 * time.Millisecond
	// Two readers with one server id disconnect each other, so they retry slowly.
	minDuplicateIDRetryDelay = 5 * time.Second
	maxDuplicateIDRetryDelay = time.Minute
	// minHealthySession is how long a session must last to reset the backoff.
	minHealthySession = 2 * time.Second
	// A fatal error ends the daemon once it has lasted this long. A server that is starting may
	// briefly lack its accounts, and a daemon that has been running gets a longer timeout.
	startupFatalTimeout = 2 * time.Second
	runningFatalTimeout = time.Minute
)

// supervisor runs the sessions of one target.
type supervisor struct {
	// targetName is empty for tarantool.host.
	targetName  string
	log         *zap.Logger
	shared      *sharedState
	leaseHolder string
	monitor     *pipeline.Monitor
	leaseKeeper *pipeline.LeaseKeeper
	// reloadConfig and reportFatalError are those of the Daemon.
	reloadConfig     func(context.Context)
	reportFatalError func(error)

	// The Daemon's mutex guards these fields. stopped is nil until run has started.
	stop       context.CancelFunc
	stopped    chan struct{}
	fatalError error

	// mutex guards what a reload shares with run.
	mutex sync.Mutex
	// previousConfig is the one to roll back to, until a session has started with a reloaded config.
	config, previousConfig *config.Config
	cancelSession          context.CancelCauseFunc
	// plans are those of the last session, by space.
	plans map[string]state.Plan

	// The other fields belong to the goroutine of run. target, if not nil, was dialed with targetConfig.
	target       sink.Target
	targetConfig *config.Config
	targetDialer preflight.TargetDialer
	// predecessors close once the targets that a reload has removed are stopped. This may be one of them under a new name.
	predecessors []chan struct{}
	// finishFirstDial is set until the first attempt to connect has ended, for a target that the daemon starts with.
	finishFirstDial func()
	// isStandby is set if another daemon has been seen holding the lease since this one last held it.
	isStandby bool
	// streamingSince is when a session last started to stream.
	streamingSince time.Time
	// hasCheckpoint is set if the target had a checkpoint when the last session started.
	hasCheckpoint bool
	// repeatedStreamError is lastStreamError, if the stream before failed at the same position.
	lastStreamError, repeatedStreamError *streamError
}

// newSupervisor returns a supervisor for the only target of cfg.
func (d *Daemon) newSupervisor(cfg *config.Config) *supervisor {
	s := &supervisor{
		targetName:    cfg.Tarantool.TargetName,
		log:           d.options.Log,
		shared:        &d.shared,
		leaseHolder:   rand.Text(),
		reloadConfig:  d.Reload,
		config:        cfg,
		cancelSession: func(error) {},
	}
	s.reportFatalError = func(err error) { d.setFatalError(s, err) }
	if s.targetName != "" {
		s.log = s.log.With(zap.String("target", s.targetName))
	}
	var onBatch func(time.Duration)
	if d.options.NewBatchObserver != nil {
		onBatch = d.options.NewBatchObserver(s.targetName)
	}
	s.monitor = pipeline.NewMonitor(onBatch)
	s.leaseKeeper = pipeline.NewLeaseKeeper(s.log, s.monitor, d.name)
	return s
}

// run replicates until ctx ends, and then releases the lease.
func (s *supervisor) run(ctx context.Context) {
	for _, stopped := range s.predecessors {
		<-stopped
	}
	var heartbeatGroup sync.WaitGroup
	heartbeatGroup.Go(func() { s.leaseKeeper.Run(ctx, &s.shared.leaseKeeperCount) })
	fatalError := s.superviseSessions(ctx)
	heartbeatGroup.Wait()
	s.leaseKeeper.Stop(context.WithoutCancel(ctx), fatalError)
	s.closeTarget()
}

// superviseSessions runs sessions until ctx ends. It returns the last one's error, if that was reported as fatal.
func (s *supervisor) superviseSessions(ctx context.Context) error {
	delays := &backoff.ExponentialBackOff{InitialInterval: initialBackoff, Multiplier: 2, RandomizationFactor: 0.25, MaxInterval: time.Hour}
	var fatalSince time.Time
	for {
		startedAt := time.Now()
		err := s.runSession(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if s.streamingSince.After(startedAt) && time.Since(startedAt) > minHealthySession {
			delays.Reset()
		}
		isFatal := s.isFatalError(err)
		if !isFatal {
			fatalSince = time.Time{}
		} else if fatalSince.IsZero() {
			fatalSince = time.Now()
		}
		var fatalError error
		if isFatal && time.Since(fatalSince) >= s.getFatalErrorTimeout(err) {
			fatalError = err
		}
		s.reportFatalError(fatalError)
		if ctx.Err() != nil {
			return fatalError
		}
		delay := s.handleSessionError(err, delays.NextBackOff())
		if isFatal {
			delay = min(delay, time.Second)
		}
		if clock.Sleep(ctx, delay) != nil {
			return fatalError
		}
	}
}

// isFatalError reports whether err ends the daemon if it persists, and the other targets have such errors too.
// Once the daemon has streamed, an error from Tarantool, or a setting or privilege of the source, only halts it.
func (s *supervisor) isFatalError(err error) bool {
	if source.IsPreconditionError(err) && (s.hasCheckpoint || !s.streamingSince.IsZero()) {
		return false
	}
	if s.streamingSince.IsZero() {
		return errorclass.IsPermanent(err) || errors.Is(err, sink.ErrIndex)
	}
	return errorclass.IsPermanent(err) && !errors.As(err, new(sink.ServerError))
}

func (s *supervisor) getFatalErrorTimeout(err error) time.Duration {
	switch {
	case !s.streamingSince.IsZero():
		return runningFatalTimeout
	case errors.As(err, new(preflightError)), errors.Is(err, sink.ErrIndex):
		return 0
	default:
		return startupFatalTimeout
	}
}

// handleSessionError reports err, and returns the delay before the next session, which is based on backoffDelay.
func (s *supervisor) handleSessionError(err error, backoffDelay time.Duration) time.Duration {
	cfg, _ := s.getConfig()
	if s.target != nil && !s.target.IsUsable(err) {
		s.closeTarget()
	}
	s.recordStreamError(err)
	if errors.Is(err, sink.ErrStandby) || errors.Is(err, sink.ErrFenced) || errors.Is(err, sink.ErrOtherSpaces) {
		s.isStandby = true
	}
	daemonState, maxDelay := sink.Waiting, cfg.MySQL.ConnectRetry
	switch {
	case errors.Is(err, errReloaded), errors.Is(err, errSettingsChanged), errors.Is(err, pipeline.ErrReplan), errors.Is(err, sink.ErrCoalescingUnsafe), s.rollBackConfig(err):
		return 0
	case errors.Is(err, fanout.ErrBehind), errors.Is(err, fanout.ErrNeedsRecheck):
		s.log.Info("opening a separate binlog connection", zap.NamedError("cause", err))
		return 0
	case errors.Is(err, sink.ErrSpaceChanged):
		s.log.Info("preparing the spaces again", zap.NamedError("cause", err))
		return min(backoffDelay, cfg.Tarantool.ConnectRetry)
	case errors.Is(err, sink.ErrStandby), errors.Is(err, sink.ErrFenced):
		s.leaseKeeper.StartStatusPolling(s.target)
		s.leaseKeeper.ReportState(sink.Standby, nil)
		return standbyRetryDelay
	case errors.Is(err, binlog.ErrDuplicateServerID):
		backoffDelay = max(backoffDelay, minDuplicateIDRetryDelay)
		maxDelay = maxDuplicateIDRetryDelay
	case errors.Is(err, sink.ErrPositionModified), errors.As(err, new(sink.ServerError)), errorclass.IsPermanent(err):
		daemonState = sink.Halted
		maxDelay = cfg.Tarantool.ConnectRetry
	case s.target == nil:
		maxDelay = cfg.Tarantool.ConnectRetry
	}
	s.monitor.Counters.Errors.Add(1)
	s.leaseKeeper.ReportState(daemonState, err)
	return min(backoffDelay, maxDelay)
}

// recordStreamError detects a position at which the binlog is unreadable twice in a row.
func (s *supervisor) recordStreamError(err error) {
	s.repeatedStreamError = nil
	failure, isStreamError := errors.AsType[*streamError](err)
	if !isStreamError || !errors.As(err, new(*binlog.PositionUnavailableError)) {
		return
	}
	if s.lastStreamError != nil && s.lastStreamError.position == failure.position {
		s.repeatedStreamError = failure
	}
	s.lastStreamError = failure
}

func (s *supervisor) closeTarget() {
	s.leaseKeeper.StartStatusPolling(nil)
	if s.target != nil {
		s.target.Close()
		s.target = nil
	}
	s.shared.identities.Unregister(s.targetName)
}

func (s *supervisor) getConfig() (*config.Config, map[string]state.Plan) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.config, s.plans
}

// hasConfig reports whether the session needs no restart for cfg.
func (s *supervisor) hasConfig(cfg *config.Config) bool {
	running, _ := s.getConfig()
	if cfg.HasNamedTargets() {
		// An entry in tarantool.targets moves the lines after it.
		return running.IsEqualIgnoringLines(cfg)
	}
	return reflect.DeepEqual(running, cfg)
}

// setConfig switches to cfg, and ends the session.
func (s *supervisor) setConfig(cfg *config.Config) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.previousConfig = cmp.Or(s.previousConfig, s.config)
	s.config = cfg
	s.cancelSession(errReloaded)
}

// commitConfig records that a session has started with cfg and spaces.
func (s *supervisor) commitConfig(cfg *config.Config, spaces []*planner.Space) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.plans = map[string]state.Plan{}
	for _, space := range spaces {
		s.plans[space.Reference] = space.Plan
	}
	if s.config == cfg {
		s.previousConfig = nil
	}
}

// rollBackConfig returns to the previous configuration if cause is an index of a reloaded one
// that cannot be built. No check short of building it can find that.
func (s *supervisor) rollBackConfig(cause error) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.previousConfig == nil || !errors.Is(cause, sink.ErrIndex) {
		return false
	}
	s.log.Error(reloadRejected, zap.Error(cause))
	s.leaseKeeper.ReportReload(cause)
	s.config = s.previousConfig
	s.previousConfig = nil
	return true
}
