package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/sink"
)

// handleHeartbeatReply acts on the requests and the rebuilds that reply lists.
func (p *Pipeline) handleHeartbeatReply(ctx context.Context, reply *sink.HeartbeatReply) error {
	if err := p.requests.handleHeartbeatReply(ctx, reply); err != nil {
		return err
	}
	if p.hasOtherRebuilds(reply.Status.Rebuilds) {
		return ErrReplan
	}
	for name, rebuild := range reply.Status.Rebuilds {
		if err := p.swapIfLoaded(ctx, name, &rebuild); err != nil {
			return err
		}
	}
	return nil
}

// findStagingSpace returns the space that a rebuild is loading to replace old, or nil.
func (l *spaceList) findStagingSpace(old *space) *space {
	for _, s := range l.all {
		if s.IsStaging() && s.GetFinalName() == old.Name {
			return s
		}
	}
	return nil
}

// hasOtherRebuilds reports whether a rebuild was requested, replaced or canceled since the session started.
func (p *Pipeline) hasOtherRebuilds(rebuilds map[string]sink.RebuildStatus) bool {
	for _, rebuild := range rebuilds {
		if rebuild.IsStarted && !slices.ContainsFunc(p.spaces.all, func(s *space) bool { return s.Name == rebuild.StagingName }) {
			return true
		}
	}
	return false
}

// swapIfLoaded swaps the staging space of rebuild for the space name, and then returns ErrReplan. Both
// follow one stream, so they are at the same checkpoint.
func (p *Pipeline) swapIfLoaded(ctx context.Context, name string, rebuild *sink.RebuildStatus) error {
	rebuilder, canRebuild := p.options.Writer.(sink.Rebuilder)
	isDue := rebuild.IsStarted && rebuild.IsLoaded() && rebuild.SwapError == "" && !resync.IsSwapBlocked(rebuild)
	if !canRebuild || !isDue || p.appliedChangeCount > 0 {
		return nil
	}
	if err := p.drain(ctx); err != nil {
		return err
	}
	isSwapped, err := rebuilder.SwapSpace(ctx, name, rebuild.StagingName)
	switch {
	case errorclass.IsPermanent(err) || errors.As(err, new(sink.ServerError)):
		// The old space is intact, so replication continues.
		p.options.Log.Error("the rebuilt space cannot replace the old one", zap.String("space", name), zap.Error(err))
		return cmp.Or(rebuilder.StoreSwapError(ctx, name, rebuild.StagingName, err.Error()), ErrReplan)
	case err != nil:
		return fmt.Errorf("swap the rebuilt space %s: %w", name, err)
	case !isSwapped:
		return nil
	}
	p.options.Log.Info("the rebuilt space has replaced the old one", zap.String("space", name))
	return ErrReplan
}
