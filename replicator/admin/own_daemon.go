package admin

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator"
	"github.com/replicatord/replicatord/sink"
)

// ownDaemonHaltTimeout is how long the command's own daemon may be halted. Another one also gets time to retry.
const ownDaemonHaltTimeout = 5 * time.Second

// runWithDaemon calls run for each target of cfg. Once a daemonWatcher finds no daemon, one runs with options until they all return.
func runWithDaemon(ctx context.Context, cfg *config.Config, options replicator.Options, run func(ctx context.Context, index int, watcher *daemonWatcher) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	if cfg.HasNamedTargets() {
		options.UsesRandomServerID = true
		for _, target := range cfg.ListTargets() {
			options.TargetNames = append(options.TargetNames, target.Tarantool.TargetName)
		}
	}
	var ownDaemon errgroup.Group
	startDaemon := sync.OnceFunc(func() {
		ownDaemon.Go(func() error {
			err := replicator.New(cfg, options).Run(ctx)
			cancel(err)
			return err
		})
	})
	err := forEachTarget(cfg, func(index int, target *config.Config) error {
		return run(ctx, index, &daemonWatcher{cfg: target, startDaemon: startDaemon})
	})
	cancel(nil)
	return cmp.Or(ownDaemon.Wait(), err)
}

// daemonWatcher makes sure that a daemon writes to the only target of cfg.
type daemonWatcher struct {
	cfg          *config.Config
	startDaemon  func()
	hasOwnDaemon bool
	// wasLive is set once a live daemon has been seen. lastLiveAt is when it last was, or when an outage ended.
	wasLive      bool
	lastLiveAt   time.Time
	lastPolledAt time.Time
	haltedSince  time.Time
}

// checkDaemon starts the command's own daemon if there is no other. It returns a permanent error if the daemon stays halted.
func (w *daemonWatcher) checkDaemon(status *sink.Status) error {
	if !w.hasOwnDaemon && w.isDaemonAbsent(status) {
		w.hasOwnDaemon = true
		w.startDaemon()
	}
	timeout := ownDaemonHaltTimeout
	if !w.hasOwnDaemon {
		timeout += w.getReconnectTimeout()
	}
	switch {
	case status.State == sink.Halted && w.haltedSince.IsZero():
		w.haltedSince = time.Now()
	case status.State == sink.Halted && time.Since(w.haltedSince) > timeout:
		return errorclass.MarkPermanent(errors.New("the daemon is halted: " + status.Error))
	case status.State != sink.Halted:
		w.haltedSince = time.Time{}
	}
	return nil
}

func (w *daemonWatcher) getReconnectTimeout() time.Duration {
	return max(w.cfg.Tarantool.ConnectRetry, w.cfg.MySQL.ConnectRetry) + time.Second
}

// isDaemonAbsent reports whether no daemon will accept the requests. One that
// was live gets time to reconnect, which does not include an outage of a server.
func (w *daemonWatcher) isDaemonAbsent(status *sink.Status) bool {
	now := time.Now()
	wasOutage := now.Sub(w.lastPolledAt) > time.Second
	w.lastPolledAt = now
	w.wasLive = w.wasLive || status.Live
	if status.Live || wasOutage {
		w.lastLiveAt = now
	}
	return !w.wasLive || now.Sub(w.lastLiveAt) > w.getReconnectTimeout()
}
