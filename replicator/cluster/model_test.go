package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

const (
	modelBucketCount = 3
	// maxTransactions is the capacity of a transactionSet.
	maxTransactions = 63
)

// transactionSet has a bit for each transaction. Every transaction of the model writes to every bucket.
type transactionSet uint64

func newTransactionPrefix(count int) transactionSet { return 1<<count - 1 }

// modelBucket is what vshard moves.
type modelBucket struct {
	holder       *modelStorage
	markerToken  string
	transactions transactionSet
}

// modelRecord is a storage's record of a bucket, with its log by sequence number.
type modelRecord struct {
	token   string
	isOwned bool
	log     map[uint64]transactionSet
}

type modelBatch struct {
	sink.BucketCommands
	sequence   uint64
	checkpoint int
	writes     [modelBucketCount + 1]transactionSet
}

// modelStorage is a pipeline and its applier, with the batches and the reports that are between them.
type modelStorage struct {
	*Storage
	model *model

	// The applier's state.
	checkpoint      int
	records         map[uint32]*modelRecord
	changeSequences map[uint32]uint64
	isNoted         [modelBucketCount + 1]bool
	reportedStates  map[uint32]sink.BucketState

	// The pipeline's state. streamPosition precedes the checkpoint of open while the stream skips transactions.
	open           modelBatch
	streamPosition int
	isWritten      map[uint32]bool
	inFlight       []modelBatch
	reports        []sink.BucketReport
}

type model struct {
	t           *testing.T
	coordinator Coordinator
	storages    []*modelStorage
	buckets     map[uint32]*modelBucket
	tokenCount  int

	server                        string
	transactionCount, gtidDumpEnd int
}

func newModel(t *testing.T) *model {
	m := &model{t: t, buckets: map[uint32]*modelBucket{}}
	m.coordinator.SetStorageNames([]string{"a", "b", "c"})
	for i, name := range m.coordinator.names {
		s := &modelStorage{Storage: m.coordinator.NewStorage(Settings{Name: name}), model: m, records: map[uint32]*modelRecord{}}
		m.storages = append(m.storages, s)
		m.buckets[uint32(i+1)] = &modelBucket{holder: s}
		s.takeOwnership(uint32(i + 1))
	}
	for _, s := range m.storages {
		s.restartSession()
	}
	return m
}

func (s *modelStorage) takeOwnership(id uint32) {
	s.model.tokenCount++
	s.records[id] = &modelRecord{token: strconv.Itoa(s.model.tokenCount), isOwned: true, log: map[uint64]transactionSet{}}
	s.model.buckets[id].markerToken = s.records[id].token
}

// restartSession loses the batches in flight. Like Pipeline.Start, it ends with the report of the first batch.
func (s *modelStorage) restartSession() {
	s.Leave()
	s.Storage = s.model.coordinator.NewStorage(s.Settings)
	for _, record := range s.records {
		record.log = map[uint64]transactionSet{0: record.mergeLog(0)}
	}
	s.changeSequences = map[uint32]uint64{}
	s.reportedStates = map[uint32]sink.BucketState{}
	s.isWritten = map[uint32]bool{}
	s.open = modelBatch{sequence: 1, checkpoint: s.checkpoint}
	s.streamPosition = min(s.streamPosition, s.checkpoint)
	s.inFlight = nil
	s.reports = nil
	s.sendBatch()
	s.applyBatch()
	s.receiveReport()
}

func (r *modelRecord) mergeLog(firstSequence uint64) (merged transactionSet) {
	for sequence, transactions := range r.log {
		if sequence >= firstSequence {
			merged |= transactions
		}
	}
	return merged
}

func (s *modelStorage) readTransaction() {
	s.streamPosition = min(s.streamPosition+1, s.model.transactionCount)
	if s.streamPosition <= s.open.checkpoint {
		return
	}
	for id, isWritten := range s.isWritten {
		if isWritten {
			s.open.writes[id] |= 1 << s.open.checkpoint
		}
	}
	s.open.checkpoint++
}

func (s *modelStorage) sendBatch() {
	s.inFlight = append(s.inFlight, s.open)
	s.open = modelBatch{sequence: s.open.sequence + 1, checkpoint: s.open.checkpoint}
}

func (s *modelStorage) planBatch() {
	position := change.Position{Offset: uint64(s.streamPosition)}
	plan := s.PlanBatch(Point{Server: s.model.server, Position: position, MaySkipTransactions: s.streamPosition < s.model.gtidDumpEnd}, s.open.sequence)
	if plan.MustSend {
		s.open.BucketCommands = plan.BucketCommands
		s.sendBatch()
	}
}

// refreshBucket follows bucket_tracker.lua.
func (s *modelStorage) refreshBucket(id uint32, sequence uint64) {
	bucket := s.model.buckets[id]
	record := s.records[id]
	s.changeSequences[id] = sequence
	switch {
	case record == nil && bucket.holder == s:
		s.records[id] = &modelRecord{log: map[uint64]transactionSet{}}
	case record == nil:
	case record.token == "" && bucket.holder != s:
		delete(s.records, id)
	default:
		record.isOwned = record.isOwned && bucket.holder == s && bucket.markerToken == record.token
	}
}

func (s *modelStorage) describeBucket(id uint32) sink.BucketState {
	bucket := s.model.buckets[id]
	state := sink.BucketState{ID: id, IsReadable: bucket.holder == s, ChangeSequence: s.changeSequences[id]}
	if record := s.records[id]; record != nil {
		state.Token = record.token
		state.IsOwned = record.isOwned
	}
	if state.IsReadable && !state.IsOwned {
		state.IsAdoptable = true
		state.MarkerToken = bucket.markerToken
	}
	return state
}

// applyBatch follows bucket_handover.lua, and requires each owned bucket to be at the checkpoint.
func (s *modelStorage) applyBatch() {
	if len(s.inFlight) == 0 {
		return
	}
	batch := s.inFlight[0]
	s.inFlight = s.inFlight[1:]
	s.checkpoint = batch.checkpoint
	for id, bucket := range s.model.buckets {
		if s.isNoted[id] || batch.sequence == 1 {
			s.refreshBucket(id, batch.sequence)
		}
		if record := s.records[id]; record != nil && record.isOwned {
			bucket.transactions |= batch.writes[id]
		} else if record != nil {
			record.log[batch.sequence] = batch.writes[id]
		}
	}
	s.isNoted = [modelBucketCount + 1]bool{}
	report := sink.BucketReport{Exports: s.runCommands(&batch)}
	for id, bucket := range s.model.buckets {
		state := s.describeBucket(id)
		if state != s.reportedStates[id] {
			report.States = append(report.States, state)
			s.reportedStates[id] = state
		}
		if state.IsOwned && bucket.transactions != newTransactionPrefix(s.checkpoint) {
			s.model.t.Fatalf("bucket %d has the transactions %b on %s, whose checkpoint is %d", id, bucket.transactions, s.Name, s.checkpoint)
		}
	}
	s.reports = append(s.reports, report)
}

func (s *modelStorage) runCommands(batch *modelBatch) (exports []sink.BucketExport) {
	for _, version := range batch.Exports {
		export := sink.BucketExport{BucketVersion: version}
		if record := s.records[version.ID]; record != nil && !record.isOwned && record.token == version.Token {
			export.Data = fmt.Sprint(record.mergeLog(0))
		}
		exports = append(exports, export)
	}
	for _, adoption := range batch.Adoptions {
		if adoption.ChangeSequence == s.changeSequences[adoption.ID] {
			require.False(s.model.t, adoption.IsScanned, "a move needs a scan")
			exported, _ := strconv.ParseUint(adoption.Export, 10, 64)
			s.model.buckets[adoption.ID].transactions |= transactionSet(exported) | s.records[adoption.ID].mergeLog(adoption.FirstSequence)
			s.takeOwnership(adoption.ID)
		}
	}
	for _, version := range batch.Completions {
		if record := s.records[version.ID]; record != nil && !record.isOwned && record.token == version.Token {
			record.token = ""
			s.refreshBucket(version.ID, batch.sequence)
		}
	}
	return exports
}

func (s *modelStorage) receiveReport() {
	if len(s.reports) == 0 {
		return
	}
	report := s.reports[0]
	s.reports = s.reports[1:]
	for _, export := range report.Exports {
		s.DeliverHandover(Handover{BucketExport: export})
	}
	for _, state := range report.States {
		s.isWritten[state.ID] = state.Token != "" || state.IsAdoptable
	}
	s.RecordStates(report.States)
}

// failOverSource has each stream restart at the beginning of another server's binlog.
func (m *model) failOverSource() {
	m.server += "'"
	m.gtidDumpEnd = m.transactionCount
	for _, s := range m.storages {
		s.streamPosition = 0
		s.restartSession()
	}
}

func (m *model) runRandomStep(random *rand.Rand) {
	s := m.storages[random.IntN(len(m.storages))]
	switch choice := random.IntN(1000); {
	case choice < 2:
		m.failOverSource()
	case choice < 10:
		s.restartSession()
	case choice < 50:
		m.transactionCount = min(m.transactionCount+1, maxTransactions)
	case choice < 110:
		id := uint32(1 + random.IntN(modelBucketCount))
		m.buckets[id].holder.isNoted[id] = true
		s.isNoted[id] = true
		m.buckets[id].holder = s
	case choice < 280:
		s.readTransaction()
	case choice < 380:
		s.sendBatch()
	case choice < 580:
		s.planBatch()
	case choice < 790:
		s.applyBatch()
	default:
		s.receiveReport()
	}
}

// runUntilIdle runs every storage for long enough to end the stream and each hand-over.
func (m *model) runUntilIdle() {
	for range 2 * maxTransactions {
		for _, s := range m.storages {
			s.readTransaction()
			s.planBatch()
			s.sendBatch()
			for len(s.inFlight)+len(s.reports) > 0 {
				s.applyBatch()
				s.receiveReport()
			}
		}
	}
}

// Under any order of moves, batches, reports, restarts and failovers, each owned bucket is at its
// storage's checkpoint, no move needs a scan, and in the end each bucket is owned and no log remains.
func TestHandoverMatchesAModel(t *testing.T) {
	const seedCount, stepCount = 300, 1500
	for seed := range uint64(seedCount) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := newModel(t)
			random := rand.New(rand.NewPCG(seed, 0))
			for range stepCount {
				m.runRandomStep(random)
			}
			m.runUntilIdle()
			var ownedIDs []uint32
			for _, s := range m.storages {
				for id, record := range s.records {
					require.True(t, record.isOwned, "%s keeps a log of bucket %d", s.Name, id)
					ownedIDs = append(ownedIDs, id)
				}
			}
			require.ElementsMatch(t, slices.Collect(maps.Keys(m.buckets)), ownedIDs)
		})
	}
}
