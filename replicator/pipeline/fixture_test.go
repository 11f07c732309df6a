package pipeline

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"
	"github.com/vmihailenco/msgpack/v5"
	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
	"github.com/replicatord/replicatord/test/schematest"
)

const syncRetry = 50 * time.Millisecond

// The opcodes that the fake target interprets, and the mask that removes flags and the space.
const (
	opReplace      = 0
	opDelete       = 3
	opPutRecord    = 14
	opExpireTuples = 20
	opcodeMask     = 31
)

// sentBatch is a batch as the fake target received it.
type sentBatch struct {
	offset uint64
	// writes has an element such as "1=10" for each replaced tuple, "-1" for each deleted key,
	// and "<5" for each page of expiry.
	writes []string
	// status is the space's status record, if the batch has one.
	status *sink.SpaceRecord
	events []sink.ApplierEvent
	done   chan struct{}
}

func (b *sentBatch) Done() <-chan struct{} { return b.done }

func (b *sentBatch) AwaitResult() (sink.BatchResult, error) {
	return sink.BatchResult{Events: b.events}, nil
}

// pipelineFixture runs a pipeline for one table (id, a), between a fake target and a fake source.
type pipelineFixture struct {
	sink.Writer
	t     *testing.T
	table *mapping.BoundTable
	queue *change.Queue
	// batches are in the order of sending. They are acknowledged at once, unless holdsAcks is set.
	batches   chan *sentBatch
	holdsAcks atomic.Bool
	// directCount counts the batches that bypassed the queue.
	directCount atomic.Int32
	// reads delivers each read, which then waits for readResults.
	reads       chan *snapshot.Request
	readResults chan error
	expiry      fakeExpiry
}

// startPipeline starts with a ready space, or with isEmpty with its initial snapshot.
func startPipeline(t *testing.T, isEmpty bool) *pipelineFixture {
	return startFilteredPipeline(t, isEmpty, "")
}

func startFilteredPipeline(t *testing.T, isEmpty bool, condition string, edits ...func(*Options)) *pipelineFixture {
	f := &pipelineFixture{
		t: t, queue: change.NewQueue(), batches: make(chan *sentBatch, 1000), reads: make(chan *snapshot.Request, 1), readResults: make(chan error),
	}
	spec := schematest.NewSpec("t", "id", "a")
	spec.Where = condition
	planned := &planner.Space{Space: schematest.NewSpace(t, spec), Stored: &state.Space{Resync: new(resync.State)}}
	f.table = schematest.BindTable(t, planned.Mappings[0], 1, schematest.NewVersion("t", "id", "a"))
	planned.Plan.TupleLayout = planned.TupleLayout
	planned.Plan.Fields = planned.InferFieldTypes([]*mapping.BoundTable{f.table})
	cursor, err := binlog.NewCursor(binlog.ResumePoint{}, false, new(atomic.Uint64))
	require.NoError(t, err)
	cfg := &config.Config{Tarantool: config.Tarantool{SyncRetry: syncRetry}}
	options := Options{Config: cfg, Log: zap.NewNop(), Monitor: NewMonitor(nil), Writer: f, Reader: f, CutoffReader: &f.expiry, Cursor: state.Cursor{Cursor: cursor}}
	for _, edit := range edits {
		edit(&options)
	}
	p := New(options, []*planner.Space{planned}, &state.Records{Prepared: map[string]state.Prepared{}})
	p.AddSpace(planned, sink.SpaceInfo{ID: 600}, resync.Resume{HasState: !isEmpty, IsEmpty: isEmpty})
	tableState := change.TableState{TableRef: change.TableRef{ID: 1}, Version: &f.table.Version}
	effects := []change.Effect{change.TableUpdated{Space: planned.Space, State: tableState, Bound: f.table}}
	if isEmpty {
		effects = append(effects, change.TablesDiscovered{Space: planned.Space, TableIDs: []uint32{1}})
	}
	require.NoError(t, p.Start(t.Context(), effects, 0, ""))
	go func() { assert.ErrorIs(t, p.Run(t.Context(), f.queue, nil), context.Canceled) }()
	f.takeBatches()
	return f
}

func (f *pipelineFixture) NewBatch(spaceCount int) *sink.Batch { return sink.NewBatch(0, spaceCount) }

func (f *pipelineFixture) RegisterSpaces(context.Context, []*mapping.Space, []sink.SpaceInfo) error {
	return nil
}

func (f *pipelineFixture) Send(batch *sink.Batch, checkpoint sink.Checkpoint) sink.InFlightBatch {
	sent := &sentBatch{offset: checkpoint.Offset, done: make(chan struct{})}
	operationCount, headers, data := batch.Finish()
	for range operationCount {
		var header [4]int
		for i := range header {
			header[i], headers, _ = msgp.ReadIntBytes(headers)
		}
		tupleOffset := header[1] + header[2]
		key, tuple := data[:header[1]], data[tupleOffset:tupleOffset+header[3]]
		data = data[tupleOffset+header[3]:]
		switch header[0] & opcodeMask {
		case opReplace:
			sent.writes = append(sent.writes, fmt.Sprintf("%d=%d", tuple[1], tuple[2]))
		case opDelete:
			sent.writes = append(sent.writes, fmt.Sprintf("-%d", key[1]))
		case opExpireTuples:
			sent.writes = append(sent.writes, fmt.Sprintf("<%d", key[1]))
			sent.events = append(sent.events, f.expiry.deletePage())
		case opPutRecord:
			var record sink.Record
			assert.NoError(f.t, msgpack.Unmarshal(tuple, &record))
			if record.Kind == sink.KindSpace {
				assert.NoError(f.t, record.Decode(&sent.status))
			}
		}
	}
	if !f.holdsAcks.Load() {
		close(sent.done)
	}
	f.batches <- sent
	return sent
}

func (f *pipelineFixture) ReadChunk(ctx context.Context, request *snapshot.Request) error {
	request.Chunk.Reset()
	f.reads <- request
	select {
	case err := <-f.readResults:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *pipelineFixture) SetScheduled(*mapping.Space, bool) {}

// finishRead completes request with rows, which maps each id to its column a.
func (f *pipelineFixture) finishRead(request *snapshot.Request, highWatermark uint64, rows ...[2]byte) {
	for _, row := range rows {
		request.Chunk.Add(new(f.newChange(change.Insert, row[0], row[1])))
	}
	request.HighWatermark.Offset = highWatermark
	f.readResults <- nil
}

func (f *pipelineFixture) newChange(kind change.Kind, id, a byte) change.Change {
	return change.Change{Table: f.table, Kind: kind, Key: []byte{0x91, id}, Values: []byte{a}}
}

// pushStep queues a set of one step, and waits until the pipeline is idle.
func (f *pipelineFixture) pushStep(step change.Step, changes ...change.Change) {
	step.ChangeCount = len(changes)
	require.NoError(f.t, f.queue.Push(f.t.Context(), &change.Set{Buffer: change.Buffer{Changes: changes}, Steps: []change.Step{step}}))
	synctest.Wait()
}

func newTransaction(offset uint64) change.Step {
	return change.Step{Kind: change.Transaction, End: change.Boundary{Position: change.Position{Offset: offset}}}
}

// takeBatches waits until the pipeline is idle, and returns the batches sent since the last call.
func (f *pipelineFixture) takeBatches() (batches []*sentBatch) {
	synctest.Wait()
	for len(f.batches) > 0 {
		batches = append(batches, <-f.batches)
	}
	return batches
}

// takeWrites is takeBatches for the writes alone.
func (f *pipelineFixture) takeWrites() (writes []string) {
	for _, batch := range f.takeBatches() {
		writes = append(writes, batch.writes...)
	}
	return writes
}
