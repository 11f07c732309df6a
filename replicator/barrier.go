package replicator

import (
	"context"
	"slices"
	"sync"
	"time"
)

// barrier lets a session wait, for a bounded time, until the sessions of other targets have finished a step.
type barrier struct {
	mutex sync.Mutex
	// steps are those in progress. Each ends when it is finished, or at its timeout.
	steps []context.Context
}

// startStep adds a step, and returns the function that finishes it.
func (b *barrier) startStep(timeout time.Duration) (finishStep func()) {
	step, finishStep := context.WithTimeout(context.Background(), timeout)
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.steps = slices.DeleteFunc(b.steps, func(other context.Context) bool { return other.Err() != nil })
	b.steps = append(b.steps, step)
	return finishStep
}

// waitForSteps returns once the steps that are in progress now have ended, or ctx has.
func (b *barrier) waitForSteps(ctx context.Context) {
	b.mutex.Lock()
	steps := slices.Clone(b.steps)
	b.mutex.Unlock()
	for _, step := range steps {
		select {
		case <-step.Done():
		case <-ctx.Done():
		}
	}
}
