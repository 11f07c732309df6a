// Package admin implements the operator's commands. They communicate with the
// daemon through Tarantool, so it needs no socket of its own.
package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
	"github.com/replicatord/replicatord/sink/tarantool"
)

const (
	minPollInterval = time.Millisecond
	maxPollInterval = 100 * time.Millisecond
	// obstacleTimeout is how long an obstacle must last to be reported. A reload or a reconnection may remove it.
	obstacleTimeout = 2 * time.Second
)

// Observer follows a command that waits. Its functions are called concurrently for different targets.
type Observer struct {
	// OnStatus receives each status that is fetched from a target.
	OnStatus func(targetName string, status *sink.Status)
	// OnObstacle receives each reason for waiting that the daemon's work alone does not remove.
	OnObstacle func(error)
}

// WaitUntilCaughtUp returns once every transaction that the source has committed is applied, and every
// space is ready, on every target. If ctx ends first, the error has the conditions that were not met.
func WaitUntilCaughtUp(ctx context.Context, cfg *config.Config, observer Observer) error {
	return forEachTarget(cfg, func(_ int, target *config.Config) error {
		w := &waiter{cfg: target, observer: observer, configFingerprint: planner.ComputeConfigFingerprint(target)}
		w.checkStatus = func(*sink.Status) error { return nil }
		return w.waitUntilCaughtUp(ctx)
	})
}

type waiter struct {
	cfg      *config.Config
	observer Observer
	// configFingerprint, if set, is the one that the daemon must have.
	configFingerprint string
	// spaces, if set, limits the wait to those spaces.
	spaces []string
	// checkStatus receives each status first. A permanent error ends the wait.
	checkStatus func(*sink.Status) error
	// failsOnStale ends the wait at a space that requires operator action, and at a daemon with other mappings.
	failsOnStale bool

	conn         *source.Conn
	target       *tarantool.Conn
	targetDialer preflight.TargetDialer
	// targetPosition is the end of the binlog of serverID when the wait began.
	targetPosition change.Position
	serverID       string
	// initialPosition is the checkpoint when the wait began.
	initialPosition change.Position
	// obstacle is the error of every poll since obstacleSince, and reportedObstacle the last one that observer has received.
	obstacle, reportedObstacle string
	obstacleSince              time.Time
}

// pendingError is a condition that is not met yet.
type pendingError string

func (e pendingError) Error() string { return string(e) }

// progressError is a condition that the daemon is working on.
type progressError string

func (e progressError) Error() string { return string(e) }

// trackObstacle reports err, the result of a poll, once it has lasted for obstacleTimeout.
func (w *waiter) trackObstacle(err error) {
	if err.Error() != w.obstacle {
		w.obstacle = err.Error()
		w.obstacleSince = time.Now()
	}
	if w.hasLasted(w.obstacle) && w.obstacle != w.reportedObstacle && !errors.As(err, new(progressError)) {
		w.reportedObstacle = w.obstacle
		w.observer.OnObstacle(w.cfg.WrapTargetError(err))
	}
}

func (w *waiter) hasLasted(obstacle string) bool {
	return obstacle == w.obstacle && time.Since(w.obstacleSince) > obstacleTimeout
}

func (w *waiter) waitUntilCaughtUp(ctx context.Context) error {
	defer w.closeConnections()
	lastErr := errors.New("no server has replied")
	poll := func() (struct{}, error) {
		err := w.pollStatus(ctx)
		if err == nil || errorclass.IsPermanent(err) {
			return struct{}{}, backoff.Permanent(err)
		}
		if ctx.Err() == nil {
			lastErr = err
			w.trackObstacle(err)
		}
		if !errors.As(err, new(pendingError)) && !errors.As(err, new(progressError)) {
			w.closeConnections()
		}
		return struct{}{}, err
	}
	intervals := &backoff.ExponentialBackOff{InitialInterval: minPollInterval, Multiplier: 1.5, RandomizationFactor: 0.1, MaxInterval: maxPollInterval}
	_, err := backoff.Retry(ctx, poll, backoff.WithBackOff(intervals), backoff.WithMaxElapsedTime(0))
	if err == nil || errors.Is(err, backoff.ErrPermanent) {
		return backoff.LastError(err)
	}
	return fmt.Errorf("%w: %w", context.Cause(ctx), lastErr)
}

func (w *waiter) closeConnections() {
	w.target.Close()
	w.target = nil
	w.conn.Close()
	w.conn = nil
}

// openConnections opens those that are closed, and reads targetPosition if the source is a new one.
func (w *waiter) openConnections(ctx context.Context) (err error) {
	if w.conn == nil {
		w.conn, err = source.Dial(ctx, w.cfg.MySQL)
		if err != nil {
			return err
		}
	}
	if w.serverID != w.conn.Server.Identity {
		w.targetPosition, err = w.conn.GetBinlogEnd()
		if err != nil {
			return err
		}
		w.serverID = w.conn.Server.Identity
	}
	if w.target == nil {
		w.target, err = w.targetDialer.Dial(ctx, w.cfg.Tarantool, false)
		if err != nil {
			// No such error is permanent: Tarantool may be starting, and not have its users yet.
			return errors.New(err.Error())
		}
	}
	return nil
}

func (w *waiter) pollStatus(ctx context.Context) error {
	if err := w.openConnections(ctx); err != nil {
		return err
	}
	// A request is deleted with the change of state that it causes, so the requests are read first.
	requestCount, err := w.target.CountRequests(ctx)
	if err != nil {
		return err
	}
	status, err := w.target.GetStatus(ctx)
	if err != nil {
		return err
	}
	if w.spaces != nil {
		maps.DeleteFunc(status.Spaces, func(name string, _ sink.SpaceStatus) bool { return !slices.Contains(w.spaces, name) })
	}
	w.observer.OnStatus(w.cfg.Tarantool.TargetName, &status)
	if err := w.checkStatus(&status); err != nil {
		return err
	}
	return w.checkCaughtUp(&status, requestCount)
}

func (w *waiter) checkCaughtUp(status *sink.Status, requestCount int) error {
	isConfigCurrent := status.State == sink.Streaming && (w.configFingerprint == "" || status.Mappings == w.configFingerprint)
	if status.State == sink.Streaming && !isConfigCurrent {
		return w.newConfigError(status, requestCount)
	}
	if w.failsOnStale && isConfigCurrent && requestCount == 0 {
		for _, name := range status.ListSpaceNames() {
			space := status.Spaces[name]
			if space.State == sink.Stale && !space.Reading {
				return errorclass.MarkPermanent(fmt.Errorf("space %s is stale: %s", name, space.Reason))
			}
		}
	}
	position := change.Position{File: status.File, Offset: status.Offset}
	if w.initialPosition.File == "" {
		w.initialPosition = position
	}
	problems := status.ListProblems(math.MaxInt64, true)
	switch {
	case len(problems) > 0 && isConfigCurrent && !hasStaleSpace(status):
		return progressError(strings.Join(problems, "; "))
	case len(problems) > 0:
		return pendingError(strings.Join(problems, "; "))
	case requestCount > 0:
		return pendingError("the daemon has not yet accepted a resync request")
	case status.Server != w.serverID:
		return pendingError(fmt.Sprintf("the daemon replicates from %s, and this configuration file resolves to %s", status.Server, w.serverID))
	case !position.IsAtOrAfter(w.targetPosition):
		return progressError(fmt.Sprintf("the position is %s, and the source was at %s", position, w.targetPosition))
	}
	// A position from before a reset of the source's binlog can compare as later.
	end, err := w.conn.GetBinlogEnd()
	if err == nil && position != end && (position == w.initialPosition || !end.IsAtOrAfter(position)) {
		return pendingError(fmt.Sprintf("the position is not advancing from %s, and the source is at %s", position, end))
	}
	return err
}

// newConfigError is for a daemon with other mappings. It reloads its configuration file before it discards a request.
func (w *waiter) newConfigError(status *sink.Status, requestCount int) error {
	message := formatConfigDifference(w.cfg, status)
	switch {
	case !w.failsOnStale || requestCount > 0:
		return pendingError(message)
	case w.hasLasted(message):
		return errorclass.MarkPermanent(errors.New(message))
	}
	return progressError(message)
}

func hasStaleSpace(status *sink.Status) bool {
	return slices.ContainsFunc(status.ListSpaceNames(), func(name string) bool { return status.Spaces[name].State == sink.Stale })
}
