package cluster

import (
	"time"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/sink"
)

// Point is a position in the binlog of one server.
type Point struct {
	Server string
	change.Position
	// MaySkipTransactions is set while the stream follows a change of server, and omits the transactions that the
	// storage has applied on the previous one. Two storages at one such position may then have different rows.
	MaySkipTransactions bool
}

// isAtOrAfter is false for points that cannot be compared. Every pipeline soon reaches one that can.
func (p Point) isAtOrAfter(other Point) bool {
	return !p.MaySkipTransactions && p.Server == other.Server && p.IsAtOrAfter(other.Position)
}

// Handover is what the storage that released a bucket passes to the one that adopts it.
type Handover struct {
	sink.BucketExport
	// PendingKeys lists, by space name, the keys that must be read from the source. Most are in other buckets.
	PendingKeys map[string][]string
	// Cutoffs are, by space name, those under which rows may have been dropped.
	Cutoffs map[string]timewindow.Cutoffs
	// point is the checkpoint to which the export brings the bucket.
	point Point
}

// arrival is a bucket that a storage has, and has yet to adopt.
type arrival struct {
	// token is that of the bucket's marker.
	token          string
	changeSequence uint64
	since          time.Time
	// The storage logs each write after start, from the batch firstSequence on. That is 0 until the log starts.
	start         Point
	firstSequence uint64
	handover      *Handover
	isAdopting    bool
}

// release is a bucket whose log a storage keeps.
type release struct {
	token string
	// exportPoint is the checkpoint of the batch in flight that exports the log, or nil.
	exportPoint  *Point
	isCompleting bool
}

// Settings describe one session of a storage.
type Settings struct {
	Name        string
	BucketCount uint32
	// Fingerprint is equal for storages between which tuples can move.
	Fingerprint string
}

// Storage is one pipeline's part in the cluster.
type Storage struct {
	Settings
	coordinator *Coordinator
	wakeups     chan struct{}

	buckets  map[uint32]sink.BucketState
	arrivals map[uint32]*arrival
	releases map[uint32]*release
}

// NewStorage returns a storage that the others know of from its first RecordStates, until Leave.
func (c *Coordinator) NewStorage(settings Settings) *Storage {
	return &Storage{
		Settings:    settings,
		coordinator: c,
		wakeups:     make(chan struct{}, 1),
		buckets:     map[uint32]sink.BucketState{},
		arrivals:    map[uint32]*arrival{},
		releases:    map[uint32]*release{},
	}
}

// Leave ends the storage's part.
func (s *Storage) Leave() {
	c := s.coordinator
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.storages[s.Name] == s {
		delete(c.storages, s.Name)
		c.announceChange()
	}
}

// GetWakeups returns the channel that signals when PlanBatch may have a new result.
func (s *Storage) GetWakeups() <-chan struct{} { return s.wakeups }

// Wake signals the channel of GetWakeups.
func (s *Storage) Wake() {
	select {
	case s.wakeups <- struct{}{}:
	default:
	}
}

// RecordStates takes the states that a batch has reported.
func (s *Storage) RecordStates(states []sink.BucketState) {
	c := s.coordinator
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, state := range states {
		s.recordState(state)
	}
	if c.storages == nil {
		c.storages = map[string]*Storage{}
	}
	if c.storages[s.Name] != s {
		c.storages[s.Name] = s
		for _, storage := range c.storages {
			storage.Wake()
		}
	}
	c.announceChange()
}

func (s *Storage) recordState(state sink.BucketState) {
	s.buckets[state.ID] = state
	if state.Token == "" && !state.IsReadable {
		delete(s.buckets, state.ID)
	}
	known := s.arrivals[state.ID]
	switch {
	case !state.IsAdoptable:
		delete(s.arrivals, state.ID)
	case known == nil || known.token != state.MarkerToken || known.isAdopting:
		s.arrivals[state.ID] = &arrival{token: state.MarkerToken, changeSequence: state.ChangeSequence, since: time.Now()}
	default:
		known.changeSequence = state.ChangeSequence
	}
	released := s.releases[state.ID]
	switch {
	case !state.IsReleased():
		delete(s.releases, state.ID)
	case released == nil || released.token != state.Token:
		s.releases[state.ID] = &release{token: state.Token}
	}
}

// DeliverHandover passes the result of an export to the storage that waits for it.
func (s *Storage) DeliverHandover(handover Handover) {
	c := s.coordinator
	c.mutex.Lock()
	defer c.mutex.Unlock()
	released := s.releases[handover.ID]
	if released == nil || released.token != handover.Token || released.exportPoint == nil {
		return
	}
	handover.point = *released.exportPoint
	released.exportPoint = nil
	destination, waiting := s.findDestination(handover.BucketVersion, handover.point)
	if waiting != nil && handover.Data != "" {
		waiting.handover = &handover
		destination.Wake()
	}
}

// findDestination returns the storage that waits for version, and whose log continues an export at point.
func (s *Storage) findDestination(version sink.BucketVersion, point Point) (*Storage, *arrival) {
	for _, other := range s.coordinator.storages {
		waiting := other.arrivals[version.ID]
		if other == s || waiting == nil || other.Fingerprint != s.Fingerprint {
			continue
		}
		if waiting.token == version.Token && waiting.handover == nil && waiting.firstSequence != 0 && point.isAtOrAfter(waiting.start) {
			return other, waiting
		}
	}
	return nil, nil
}
