package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

const (
	// Any batch is sent while fewer than minPipelineDepth are in flight. Full ones queue up to
	// maxPipelineDepth, so that Tarantool has work whenever it gets a core.
	minPipelineDepth = 2
	maxPipelineDepth = 8
	// targetApplyDuration is how long a batch should occupy Tarantool's thread.
	targetApplyDuration = 700 * time.Microsecond
	// A batch costs one unit for each operation, and one for each bytesPerCostUnit bytes.
	bytesPerCostUnit = 128
	minCostLimit     = 16
	initialCostLimit = 128
	maxCostLimit     = 4096
)

// batchWriter fills one batch while others are in flight, and adapts their size.
type batchWriter struct {
	*sink.Batch
	monitor  *Monitor
	inFlight []inFlightBatch
	// costLimit is the cost that takes about targetApplyDuration.
	costLimit             int
	sentCount, ackedCount uint64
	// sentPosition and sentAt belong to the last batch sent.
	sentPosition change.Position
	sentAt       time.Time
}

type inFlightBatch struct {
	sink.InFlightBatch
	cost      int
	position  change.Position
	eventTime uint32
	// hasStateChange is set when the batch changes a space's state.
	hasStateChange bool
}

func newBatchWriter(writer sink.Writer, spaceCount int, monitor *Monitor) *batchWriter {
	return &batchWriter{Batch: writer.NewBatch(spaceCount), monitor: monitor, costLimit: initialCostLimit}
}

func (w *batchWriter) getCost() int { return w.GetOperationCount() + w.GetByteCount()/bytesPerCostUnit }

func (w *batchWriter) isFull() bool { return w.getCost() >= w.costLimit }

// getNextSequence returns the number of the batch that is being filled.
func (w *batchWriter) getNextSequence() uint64 { return w.sentCount + 1 }

// hasCapacity reports whether another batch may be sent. Huge batches get less, to bound memory.
func (w *batchWriter) hasCapacity() bool {
	if len(w.inFlight) < minPipelineDepth {
		return true
	}
	cost := 0
	for i := range w.inFlight {
		cost += w.inFlight[i].cost
	}
	return len(w.inFlight) < maxPipelineDepth && cost < maxPipelineDepth*maxCostLimit
}

// shouldFlush reports whether the batch should be sent now, and not accumulate more.
func (w *batchWriter) shouldFlush() bool {
	return len(w.inFlight) < minPipelineDepth || w.isFull() && w.hasCapacity()
}

// getAckChannel returns a channel that is closed when awaitAck would not block, or nil with no batch in flight.
func (w *batchWriter) getAckChannel() <-chan struct{} {
	if len(w.inFlight) == 0 {
		return nil
	}
	return w.inFlight[0].Done()
}

// sendFunc is sink.Writer.Send, or its equivalent.
type sendFunc func(*sink.Batch, sink.Checkpoint) sink.InFlightBatch

func (w *batchWriter) send(sendBatch sendFunc, checkpoint state.Checkpoint, eventTime uint32, hasStateChange bool) {
	sent := inFlightBatch{cost: w.getCost(), position: checkpoint.Position, eventTime: eventTime, hasStateChange: hasStateChange}
	sent.InFlightBatch = sendBatch(w.Batch, checkpoint.Encode())
	w.inFlight = append(w.inFlight, sent)
	w.sentCount++
	w.sentPosition = checkpoint.Position
	w.sentAt = time.Now()
}

// awaitAck waits for the oldest batch in flight, and returns the applier's events.
func (w *batchWriter) awaitAck(ctx context.Context) ([]sink.ApplierEvent, error) {
	oldest := w.inFlight[0]
	select {
	case <-oldest.Done():
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	result, err := oldest.AwaitResult()
	if err != nil {
		return nil, err
	}
	w.inFlight = slices.Delete(w.inFlight, 0, 1)
	w.ackedCount++
	w.adjustCostLimit(oldest.cost, result.ApplyDuration)
	w.monitor.recordAck(oldest.position, oldest.eventTime, result.ApplyDuration)
	if oldest.hasStateChange {
		w.monitor.requestHeartbeat()
	}
	return result.Events, nil
}

// adjustCostLimit moves the limit a quarter of the way to the cost that would have taken targetApplyDuration.
func (w *batchWriter) adjustCostLimit(cost int, applyDuration time.Duration) {
	// The duration of a small batch is mostly overhead.
	if 2*cost < w.costLimit || applyDuration <= 0 {
		return
	}
	idealCost := min(int(time.Duration(cost)*targetApplyDuration/applyDuration), 2*w.costLimit)
	w.costLimit = min(max((3*w.costLimit+idealCost)/4, minCostLimit), maxCostLimit)
}
