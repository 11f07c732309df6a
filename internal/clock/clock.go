// Package clock provides a sleep that a context can cancel.
package clock

import (
	"context"
	"time"
)

// Sleep blocks for duration, or until ctx is done. It returns ctx.Err().
func Sleep(ctx context.Context, duration time.Duration) error {
	if duration > 0 {
		select {
		case <-time.After(duration):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
