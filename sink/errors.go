package sink

import (
	"errors"
)

// The reasons why a lease is not granted, or a write under it is rejected.
var (
	ErrStandby          = errors.New("another daemon holds the lease")
	ErrFenced           = errors.New("another daemon has acquired the lease")
	ErrPositionModified = errors.New("an external writer changed the position in ReplicationLog; stop that writer, then restart the daemon, which will resync every space")
	// ErrCoalescingUnsafe reports a batch with coalesced changes for a space that now requires ordering.
	ErrCoalescingUnsafe = errors.New("a space has gained a trigger or a unique index")
)

// ErrSpaceChanged reports a change to the target's schema. The spaces must be prepared again, under a new lease.
var ErrSpaceChanged = errors.New("the schema of the target has changed")

// ErrOtherSpaces reports that the lease is for spaces that the daemon does not map.
var ErrOtherSpaces = errors.New("the binlog_pos_key is in use for other spaces")

// ErrIndex is wrapped by the error for a configured index that the stored tuples violate.
var ErrIndex = errors.New("change the index in the configuration file, or fix the rows")

// ServerError is an error that Tarantool returned for a request.
type ServerError struct{ error }

// NewServerError marks err as a ServerError.
func NewServerError(err error) error { return ServerError{err} }

func (e ServerError) Unwrap() error { return e.error }
