package source

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// waitTimeout is how long a wait lasts before it returns its WaitError.
const waitTimeout = time.Second

// WaitError reports that a read cannot start yet because of a condition on the source. It is
// not a failure: the caller shows Reason as the space's reason and retries.
type WaitError struct{ Reason string }

func (e WaitError) Error() string { return e.Reason }

func isWaitError(err error) bool { return errors.As(err, new(WaitError)) }

// retryWhileWaiting calls check until it returns something other than a WaitError, or timeout
// expires. It returns the last result of check.
func retryWhileWaiting(ctx context.Context, timeout time.Duration, check func() error) error {
	policy := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Microsecond, Multiplier: 2, MaxInterval: 20 * time.Millisecond}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := check()
		if !isWaitError(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(timeout))
	return backoff.LastError(err)
}
