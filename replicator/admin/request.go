package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/replicator"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/sink"
)

// ResolveSpaces converts names or ids of spaces into the references that cfg uses. With no names, it returns all references.
func ResolveSpaces(ctx context.Context, cfg *config.Config, names []string) ([]string, error) {
	references := planner.ListReferences(cfg)
	if len(names) == 0 {
		return references, nil
	}
	instance, err := describeAnyTarget(ctx, cfg)
	if err != nil {
		return nil, err
	}
	resolved := make([]string, len(names))
	for i, name := range names {
		resolved[i] = findReference(cfg, &instance, name)
		if resolved[i] == "" {
			return nil, fmt.Errorf("%s maps no space %q%s", cfg.Path, name, suggest.FormatHint(name, references))
		}
	}
	return resolved, nil
}

// findReference returns the reference in cfg to the space that has name as its name or id on instance, or "".
func findReference(cfg *config.Config, instance *sink.Instance, name string) string {
	references := planner.ListReferences(cfg)
	if slices.Contains(references, name) {
		return name
	}
	index := slices.IndexFunc(instance.Spaces, func(space sink.SpaceInfo) bool {
		return space.ID != 0 && (space.Name == name || fmt.Sprint(space.ID) == name)
	})
	if index < 0 {
		return ""
	}
	return references[index]
}

// describeAnyTarget describes the first target of cfg that is reachable.
func describeAnyTarget(ctx context.Context, cfg *config.Config) (sink.Instance, error) {
	var errs []error
	for _, target := range cfg.ListTargets() {
		conn, err := preflight.DialTarget(ctx, target.Tarantool, false)
		if err != nil {
			errs = append(errs, target.WrapTargetError(err))
			continue
		}
		instance, err := preflight.DescribeTarget(ctx, target, conn)
		conn.Close()
		return instance, target.WrapTargetError(err)
	}
	return sink.Instance{}, errors.Join(errs...)
}

// ResyncSpaces submits requests, which are keyed by reference, to every target, and returns when
// their spaces are ready. If no daemon is running, it runs one with options until then.
func ResyncSpaces(ctx context.Context, cfg *config.Config, requests map[string]sink.ResyncRequest, options replicator.Options, observer Observer) error {
	return runWithDaemon(ctx, cfg, options, func(ctx context.Context, _ int, watcher *daemonWatcher) error {
		return newRequester(ctx, requests, watcher, observer).waitUntilCaughtUp(ctx)
	})
}

// newRequester returns a waiter that first submits requests to the target of watcher.
func newRequester(ctx context.Context, requests map[string]sink.ResyncRequest, watcher *daemonWatcher, observer Observer) *requester {
	r := &requester{
		waiter:      waiter{cfg: watcher.cfg, observer: observer, spaces: slices.Collect(maps.Keys(requests)), failsOnStale: true},
		unsubmitted: maps.Clone(requests),
		watcher:     watcher,
	}
	for reference, request := range requests {
		// The operator has accepted a loss of tuples under this configuration only.
		if request.IsForced || request.AllowsTruncation {
			r.configFingerprint = planner.ComputeConfigFingerprint(r.cfg)
			request.ConfigFingerprint = r.configFingerprint
			r.unsubmitted[reference] = request
		}
	}
	r.checkStatus = func(status *sink.Status) error {
		if err := r.submitRequests(ctx); err != nil {
			return err
		}
		return watcher.checkDaemon(status)
	}
	return r
}

type requester struct {
	waiter
	unsubmitted map[string]sink.ResyncRequest
	watcher     *daemonWatcher
}

// submitRequests stores the unsubmitted requests, and returns a progressError if it stored any.
func (r *requester) submitRequests(ctx context.Context) error {
	if len(r.unsubmitted) == 0 {
		return nil
	}
	instance, err := preflight.DescribeTarget(ctx, r.cfg, r.target)
	if err != nil {
		return err
	}
	err = r.target.CheckLeaseRequest(ctx, preflight.NewLeaseRequest(r.cfg, instance, ""))
	if errors.Is(err, sink.ErrOtherSpaces) {
		return errorclass.MarkPermanent(err)
	}
	if err != nil {
		return err
	}
	var result error
	for i, reference := range planner.ListReferences(r.cfg) {
		request, isRequested := r.unsubmitted[reference]
		if !isRequested {
			continue
		}
		spaceID := instance.Spaces[i].ID
		isStored := false
		if spaceID != 0 {
			isStored, err = r.target.SubmitResyncRequest(ctx, spaceID, request)
			if err != nil {
				return err
			}
		}
		if isStored {
			result = progressError("the resync request has just been submitted")
		}
		// A space that was never replicated is scanned anyway, but only a forced request disables its deletion guard.
		if isStored || !request.IsForced || spaceID == 0 && r.watcher.hasOwnDaemon {
			delete(r.unsubmitted, reference)
		}
	}
	return result
}
