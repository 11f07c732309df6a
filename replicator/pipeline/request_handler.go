package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/sink"
)

// ErrReplan ends a session whose plan is out of date: a rebuild or a truncation changes the layout of a
// space, and a change of foreign keys the indexes and the auxiliary spaces.
var ErrReplan = errors.New("the spaces need a new plan")

// requestHandler acts on what heartbeats bring back: the spaces' triggers, and requests for a resync.
type requestHandler struct {
	options *Options
	batch   *batchWriter
	spaces  *spaceList
	// accepted holds the names of the requests that a batch is deleting. They are listed until it commits.
	accepted map[string]bool
	// plannedRequests holds the names of the requests for a truncation that the planner has seen.
	plannedRequests []string
}

func (h *requestHandler) handleHeartbeatReply(ctx context.Context, reply *sink.HeartbeatReply) error {
	for _, s := range h.spaces.all {
		status := reply.Status.Spaces[s.Name]
		if s.IsStaging() {
			status = reply.Status.Rebuilds[s.GetFinalName()].SpaceStatus
		}
		s.info.TupleCount = status.Tuples
		if requiresOrdering := slices.Contains(reply.OrderedSpaces, s.info.ID); requiresOrdering != s.info.RequiresOrdering {
			s.info.RequiresOrdering = requiresOrdering
			s.markDirty()
		}
		if status.State == sink.Stale || s.IsHidden() {
			s.retryRejectedRows(status.Reason)
		}
	}
	h.reportSuspendedWrites()
	listed := map[string]bool{}
	for i := range reply.Requests {
		record := &reply.Requests[i]
		listed[record.Name] = true
		if h.accepted[record.Name] {
			continue
		}
		if err := h.acceptRequest(ctx, record); err != nil {
			return err
		}
	}
	h.accepted = listed
	return nil
}

// reportSuspendedWrites makes the lag cover the changes that a space which is being served has dropped.
func (h *requestHandler) reportSuspendedWrites() {
	var oldest time.Time
	for _, s := range h.spaces.all {
		isServedOutdated := s.persistedCondition == sink.SpaceCondition{IsOutdated: true}
		if isServedOutdated && !s.suspendedSince.IsZero() && (oldest.IsZero() || s.suspendedSince.Before(oldest)) {
			oldest = s.suspendedSince
		}
	}
	h.options.Monitor.Lag.setSuspendedSince(oldest)
}

// acceptRequest schedules what record asks for, in the batch that deletes record.
func (h *requestHandler) acceptRequest(ctx context.Context, record *sink.Record) error {
	var request sink.ResyncRequest
	if err := record.Decode(&request); err != nil {
		return err
	}
	s := h.spaces.findByID(record.Space)
	if request.ConfigFingerprint != "" && request.ConfigFingerprint != h.options.ConfigFingerprint {
		if h.options.ReloadConfig() {
			return context.Cause(ctx)
		}
		h.options.Log.Warn("a resync request is discarded, because it was made with other mappings than the daemon has")
		s = nil
	}
	if request.AllowsTruncation && s != nil && !slices.Contains(h.plannedRequests, record.Name) {
		return ErrReplan
	}
	h.batch.DeleteRecord(record.Kind, record.Space, record.Name)
	if s == nil {
		return nil
	}
	h.applyRequest(s, record.Kind, &request)
	// The staging space may have loaded the same outdated rows. It can have other keys and inputs, and its swap is guarded.
	if staging := h.spaces.findStagingSpace(s); staging != nil && record.Kind == sink.KindRequest {
		h.applyRequest(staging, record.Kind, &sink.ResyncRequest{Cause: request.Cause})
	}
	return nil
}

func (h *requestHandler) applyRequest(s *space, kind sink.Kind, request *sink.ResyncRequest) {
	// An external writer may have changed s.
	s.invalidateReader(request.Cause)
	switch {
	case request.IsLimitedToInputs:
		s.enqueueScan(resync.NewFullScan(request.Cause, nil))
		for _, input := range s.listViewInputs() {
			if input.View != nil {
				input.enqueueScan(resync.NewFullScan(request.Cause, nil))
			}
			if inputRequest, isRequested := request.InputRequests[input.Name]; isRequested {
				h.applyRequest(input, kind, &inputRequest)
			}
		}
	case request.Keys != nil:
		for _, key := range request.Keys {
			s.invalidateKey([]byte(key))
			s.invalidateInputKeys([]byte(key))
		}
	case kind == sink.KindRequest:
		h.startResync(s, request)
		for _, input := range s.Inputs {
			h.applyRequest(h.spaces.get(input), kind, request)
		}
		for _, input := range s.cascades.inputs {
			h.startResync(input, &sink.ResyncRequest{Cause: request.Cause})
		}
	case request.IsGuarded:
		job := s.newFullScan(request.Cause)
		job.Guard = resync.CountFirst
		s.state.IsLoading = s.state.IsLoading || request.IsEmptied
		s.restartScan(job)
	case request.IsEmptied:
		s.state.IsLoading = true
		s.restartScan(s.newFullScan(request.Cause))
		s.resyncDependents(request.Cause)
	default:
		s.resyncDependents(request.Cause)
		s.enqueueFullScan(request.Cause)
	}
}

// startResync rechecks the space's tables, to find what the binlog never showed, and then scans them.
func (h *requestHandler) startResync(s *space, request *sink.ResyncRequest) {
	job := s.newFullScan(request.Cause)
	if request.IsGuarded {
		job.Guard = resync.CountFirst
	}
	s.restartScan(job)
	if request.IsForced {
		s.state.DisableDeletionGuard()
	}
	s.state.SchemaError = ""
	requestRecheck(h.options, s, request.Cause)
}

// requestRecheck suspends the scans of s until the feed has compared its tables with the catalog.
func requestRecheck(options *Options, s *space, cause string) {
	s.recheckCount++
	s.state.NeedsDiscovery = true
	s.enqueueScan(resync.Job{Cause: cause})
	s.discardReads()
	options.RequestRecheck(s.Space, cause)
}
