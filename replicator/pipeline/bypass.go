package pipeline

import (
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

// maxBypassBytes bounds the set that the feed's goroutine applies, and so the time that it spends.
const maxBypassBytes = 4 << 10

// bypass lets the feed's goroutine apply and send a small set while the pipeline is idle. A lone
// transaction then wakes no other thread between the source's socket and the target's.
type bypass struct {
	pipeline *Pipeline
	writer   sink.DirectWriter
	// events wakes Run, which does not know of the batch or of the new position.
	events chan struct{}
}

// startBypass returns the channel that wakes Run, or nil if the writer needs the queue.
func (p *Pipeline) startBypass(queue *change.Queue) <-chan struct{} {
	writer, isDirect := p.options.Writer.(sink.DirectWriter)
	if !isDirect {
		return nil
	}
	b := &bypass{pipeline: p, writer: writer, events: make(chan struct{}, 1)}
	queue.SetBypass(b.tryApplySet)
	return b.events
}

// tryApplySet reports whether it has applied set. It never waits for the pipeline or the target.
func (b *bypass) tryApplySet(set *change.Set) bool {
	p := b.pipeline
	if !canBypass(set) || !p.mutex.TryLock() {
		return false
	}
	defer p.mutex.Unlock()
	// A waiting chunk belongs in the batch that reaches its high watermark.
	if len(p.batch.inFlight) > 0 || len(p.scheduler.waiting) > 0 {
		return false
	}
	remaining := set.Changes
	for i := range set.Steps {
		step := &set.Steps[i]
		p.applyTransaction(remaining[:step.ChangeCount], &step.End)
		remaining = remaining[step.ChangeCount:]
	}
	p.updateCounters(set)
	if p.shouldSend() {
		p.sendWith(b.sendBatch)
	} else {
		b.wakePipeline()
	}
	return true
}

// canBypass reports whether set is small and has only whole transactions. An effect may need a request to the target.
func canBypass(set *change.Set) bool {
	if set.GetMemorySize() > maxBypassBytes || len(set.Steps) >= minBacklogSteps {
		return false
	}
	for i := range set.Steps {
		if set.Steps[i].Kind != change.Transaction || len(set.Steps[i].Effects) > 0 {
			return false
		}
	}
	return true
}

func (b *bypass) sendBatch(batch *sink.Batch, checkpoint sink.Checkpoint) sink.InFlightBatch {
	return b.writer.SendDirect(batch, checkpoint, b.wakePipeline)
}

func (b *bypass) wakePipeline() {
	select {
	case b.events <- struct{}{}:
	default:
	}
}
