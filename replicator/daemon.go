// Package replicator wires feeds to pipelines, and supervises them.
//
// A Daemon runs one session after another for each target. A session starts from what its target
// holds and ends at the first failure, so starting and recovering are the same code.
package replicator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/metrics"
	"github.com/replicatord/replicatord/replicator/cluster"
	"github.com/replicatord/replicatord/replicator/fanout"
	"github.com/replicatord/replicatord/replicator/pipeline"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/snapshot"
)

const (
	// A target acquires its lease once the others have connected too, or after firstDialTimeout.
	firstDialTimeout = 500 * time.Millisecond
	// A new feed starts once the other sessions are built too, or after sessionBuildTimeout.
	sessionBuildTimeout = time.Second
)

// Options are a daemon's dependencies.
type Options struct {
	Log     *zap.Logger
	Version string
	// TargetNames, if not empty, are the only targets that a reload takes from the configuration file.
	TargetNames []string
	// UsesRandomServerID overrides mysql.server_id, which another daemon may be using for other targets.
	UsesRandomServerID bool
	// NewBatchObserver, if set, returns the function that receives how long each batch occupied a target's thread.
	NewBatchObserver func(targetName string) func(applyDuration time.Duration)
}

// sharedState is what the sessions of all targets have in common.
type sharedState struct {
	hub                       *fanout.Hub
	scans                     snapshot.ScanGroup
	verification              pipeline.VerificationGroup
	cluster                   cluster.Coordinator
	identities                preflight.TargetRegistry
	firstDials, sessionBuilds barrier
	// serverIDOwner is the context of the feed that uses mysql.server_id, or nil.
	serverIDOwner      atomic.Pointer[context.Context]
	usesRandomServerID bool
	feeds              sync.WaitGroup
	leaseKeeperCount   atomic.Int32
}

// Daemon replicates to its targets until it is stopped, and retries after any transient error.
type Daemon struct {
	options Options
	// name identifies the process in the status.
	name   string
	shared sharedState

	// reloadMutex serializes the reloads, and guards config.
	reloadMutex sync.Mutex
	config      *config.Config

	// mutex guards the remaining fields.
	mutex sync.Mutex
	// supervisors are in the order of the configuration.
	supervisors []*supervisor
	// ctx and cancel are those of Run, and nil before it.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
}

// New returns a daemon that does nothing until Run.
func New(cfg *config.Config, options Options) *Daemon {
	host, _ := os.Hostname()
	d := &Daemon{options: options, config: cfg, name: fmt.Sprintf("%s, pid %d, version %s", host, os.Getpid(), options.Version)}
	d.shared.hub = fanout.NewHub(options.Log)
	d.shared.cluster.SetStorageNames(listStorageNames(cfg))
	d.shared.usesRandomServerID = options.UsesRandomServerID
	for _, target := range cfg.ListTargets() {
		d.supervisors = append(d.supervisors, d.newSupervisor(target))
	}
	return d
}

// GetStatus may be called at any time.
func (d *Daemon) GetStatus() metrics.DaemonStatus {
	status := metrics.DaemonStatus{FeedCount: d.shared.hub.GetFeedCount()}
	for _, s := range d.listSupervisors() {
		target := s.leaseKeeper.GetStatus()
		target.Name = s.targetName
		status.Targets = append(status.Targets, target)
	}
	return status
}

func (d *Daemon) listSupervisors() []*supervisor {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.supervisors
}

// Run returns nil when ctx ends, or an error that retrying cannot fix for any target.
func (d *Daemon) Run(parent context.Context) error {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	d.mutex.Lock()
	d.ctx = ctx
	d.cancel = cancel
	for _, s := range d.supervisors {
		s.finishFirstDial = d.shared.firstDials.startStep(firstDialTimeout)
	}
	d.startSupervisors(d.supervisors)
	d.mutex.Unlock()

	d.shared.hub.Run(ctx)

	// No supervisor starts once ctx has ended, and the lock orders this after any that was starting.
	d.listSupervisors()
	d.running.Wait()
	d.shared.feeds.Wait()
	if parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// startSupervisors runs supervisors, if the daemon is running. The caller holds d.mutex.
func (d *Daemon) startSupervisors(supervisors []*supervisor) {
	if d.ctx == nil || d.ctx.Err() != nil {
		return
	}
	for _, s := range supervisors {
		ctx, stop := context.WithCancel(d.ctx)
		s.stop = stop
		s.stopped = make(chan struct{})
		d.running.Go(func() {
			defer close(s.stopped)
			s.run(ctx)
		})
	}
}

// setFatalError records the error, or nil, that keeps the target of s from replicating. It ends the
// daemon once every target has one, or at once for a configuration that names a target twice.
func (d *Daemon) setFatalError(s *supervisor, err error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	s.fatalError = err
	switch {
	case errors.As(err, new(startupError)):
		d.cancel(err)
	case !slices.ContainsFunc(d.supervisors, func(other *supervisor) bool { return other.fatalError == nil }):
		d.cancel(joinFatalErrors(d.supervisors))
	}
}

// joinFatalErrors names the targets, unless all have the same error.
func joinFatalErrors(supervisors []*supervisor) error {
	first := supervisors[0].fatalError
	if !slices.ContainsFunc(supervisors, func(s *supervisor) bool { return s.fatalError.Error() != first.Error() }) {
		return first
	}
	var errs []error
	for _, s := range supervisors {
		cfg, _ := s.getConfig()
		errs = append(errs, cfg.WrapTargetError(s.fatalError))
	}
	return errors.Join(errs...)
}
