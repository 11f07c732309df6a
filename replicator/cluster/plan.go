package cluster

import (
	"time"

	"github.com/replicatord/replicatord/sink"
)

// HandoverTimeout is how long an arrived bucket waits for the log of its previous owner, before it is scanned.
const HandoverTimeout = 30 * time.Second

// maxReplaysPerBatch bounds the time for which the adoptions of one batch occupy Tarantool's thread.
const maxReplaysPerBatch = 4

// Plan is the part of one batch that moves buckets.
type Plan struct {
	sink.BucketCommands
	// Handovers are those of the adoptions that have an export.
	Handovers []*Handover
	// MustSend is set if the batch must be sent before the stream advances, even with no command.
	MustSend bool
	// HasTransfers is set while any bucket is in transit. PlanBatch must then follow each advance of the stream.
	HasTransfers bool

	replayCount int
}

// PlanBatch returns what the batch with the given sequence number must do. point is its checkpoint, between two transactions.
//
// Invariant: a bucket is adopted at a point that is not before its export's, and the export's is not before the
// start of this storage's log. The two logs then have every change from the release to the adoption.
// Counter-example: the previous owner is behind, and the changes between its checkpoint and the start of the log are lost.
// Test: TestHandoverWaitsForALaggingOwner.
func (s *Storage) PlanBatch(point Point, sequence uint64) Plan {
	s.coordinator.mutex.Lock()
	defer s.coordinator.mutex.Unlock()
	plan := Plan{HasTransfers: len(s.arrivals)+len(s.releases) > 0}
	for id, arrived := range s.arrivals {
		if !arrived.isAdopting {
			s.planArrival(&plan, id, point, sequence)
		}
	}
	for id, released := range s.releases {
		version := sink.BucketVersion{ID: id, Token: released.token}
		_, waiting := s.findDestination(version, point)
		switch {
		case released.isCompleting || released.exportPoint != nil:
		case waiting != nil:
			released.exportPoint = &point
			plan.Exports = append(plan.Exports, version)
		case !s.buckets[id].IsReadable && s.isOwnedElsewhere(version):
			released.isCompleting = true
			plan.Completions = append(plan.Completions, version)
		}
	}
	plan.MustSend = plan.MustSend || len(plan.Exports)+len(plan.Adoptions)+len(plan.Completions) > 0
	return plan
}

func (s *Storage) planArrival(plan *Plan, id uint32, point Point, sequence uint64) {
	arrived := s.arrivals[id]
	adoption := sink.Adoption{BucketVersion: sink.BucketVersion{ID: id, Token: arrived.token}, ChangeSequence: arrived.changeSequence}
	hasOwnLog := s.releases[id] != nil && s.releases[id].token == arrived.token
	switch {
	case arrived.token == "", !hasOwnLog && arrived.handover == nil && s.isLogLost(adoption.BucketVersion, arrived.since):
		adoption.IsScanned = true
	case plan.replayCount == maxReplaysPerBatch:
		s.Wake()
		return
	case hasOwnLog:
		plan.replayCount++
	case point.MaySkipTransactions:
		return
	case arrived.firstSequence == 0:
		// The batch that is being filled may lack some of the bucket's writes.
		arrived.start = point
		arrived.firstSequence = sequence + 1
		plan.MustSend = true
		s.coordinator.announceChange()
		return
	case arrived.handover != nil && point.isAtOrAfter(arrived.handover.point):
		adoption.Export = arrived.handover.Data
		adoption.FirstSequence = arrived.firstSequence
		plan.Handovers = append(plan.Handovers, arrived.handover)
		plan.replayCount++
	default:
		return
	}
	arrived.isAdopting = true
	plan.Adoptions = append(plan.Adoptions, adoption)
}

// isLogLost reports whether no storage will export version, which arrived at since.
func (s *Storage) isLogLost(version sink.BucketVersion, since time.Time) bool {
	if time.Since(since) >= HandoverTimeout {
		return true
	}
	for _, other := range s.coordinator.storages {
		// The token of an adoption is reported only with its batch's acknowledgement.
		adopting := other.arrivals[version.ID]
		if other.buckets[version.ID].Token == version.Token || other != s && adopting != nil && adopting.isAdopting {
			return false
		}
	}
	return s.coordinator.hasAllStorages()
}

// isOwnedElsewhere reports whether another storage has adopted the bucket of version, which s has released.
func (s *Storage) isOwnedElsewhere(version sink.BucketVersion) bool {
	isOwned := false
	for _, other := range s.coordinator.storages {
		if waiting := other.arrivals[version.ID]; waiting != nil && waiting.token == version.Token {
			return false
		}
		isOwned = isOwned || other != s && other.buckets[version.ID].IsOwned
	}
	return isOwned
}
