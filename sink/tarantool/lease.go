package tarantool

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/sink"
)

// Lease is the right to write, until another AcquireLease revokes it.
type Lease struct {
	conn        *Conn
	slot        uint64
	epoch       string
	sequence    uint64
	reservedIDs []uint32
	// logID is the id of ReplicationLog.
	logID uint32
	// prefix is the buffer for the arguments that precede a batch, and tuple for one of them.
	prefix, tuple []byte
}

// leaseRequest is LeaseRequest in lua/leases.lua.
type leaseRequest struct {
	sink.LeaseRequest `msgpack:",inline"`
	Slot              uint64 `msgpack:"slot"`
	Epoch             string `msgpack:"epoch"`
	Log               any    `msgpack:"log"`
	References        []any  `msgpack:"references"`
	SourceName        string `msgpack:"source_name,omitempty"`
}

func (c *Conn) newLeaseRequest(request sink.LeaseRequest) leaseRequest {
	request.Reserved = copyAsArray(request.Reserved)
	return leaseRequest{
		LeaseRequest: request,
		Slot:         c.config.PositionKey,
		Epoch:        rand.Text(),
		Log:          parseReference(c.config.PositionSpace),
		References:   parseReferences(request.Spaces),
		SourceName:   c.config.SourceName,
	}
}

// CheckLeaseRequest returns ErrOtherSpaces if the lease belongs to another configuration
// file, which has no space in common with request. It changes nothing.
func (c *Conn) CheckLeaseRequest(ctx context.Context, request sink.LeaseRequest) error {
	_, err := call[bool](ctx, c, "leases.check_request", c.newLeaseRequest(request))
	return err
}

type acquireReply struct {
	sink.StoredState `msgpack:",inline"`
	LogID            uint32 `msgpack:"log_id"`
}

// AcquireLease fences off every earlier writer, and returns the state to resume from.
func (c *Conn) AcquireLease(ctx context.Context, request sink.LeaseRequest) (sink.Writer, sink.StoredState, error) {
	encoded := c.newLeaseRequest(request)
	reply, err := call[acquireReply](ctx, c, "leases.acquire_lease", encoded)
	if err != nil {
		return nil, sink.StoredState{}, fmt.Errorf("prepare Tarantool: %w", err)
	}
	return &Lease{conn: c, slot: encoded.Slot, epoch: encoded.Epoch, reservedIDs: encoded.Reserved, logID: reply.LogID}, reply.StoredState, nil
}

// copyAsArray returns a copy of elements that is never encoded as nil.
func copyAsArray[Element any](elements []Element) []Element {
	return append([]Element{}, elements...)
}

// writableCheckInterval is how often the instance is checked while a heartbeat waits for its commit.
const writableCheckInterval = time.Second

// waitUntilUnwritable returns an error once the instance cannot commit, or ctx ends. A leader that has
// lost its quorum can keep a commit waiting indefinitely, while another member is already the leader.
func (c *Conn) waitUntilUnwritable(ctx context.Context) error {
	for {
		if _, err := call[bool](ctx, c, "heartbeat.check_writable"); err != nil {
			return err
		}
		if err := clock.Sleep(ctx, writableCheckInterval); err != nil {
			return err
		}
	}
}

type heartbeatReply struct {
	sink.HeartbeatReply `msgpack:",inline"`
	IsPositionModified  bool `msgpack:"is_position_modified"`
}

// RenewLease extends the lease and stores report. With ErrPositionModified, the reply still has the status.
func (l *Lease) RenewLease(ctx context.Context, report sink.Report) (sink.HeartbeatReply, error) {
	ctx, cancel := context.WithTimeout(ctx, sink.RequestTimeout)
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	monitor := time.AfterFunc(writableCheckInterval, func() { abort(l.conn.waitUntilUnwritable(ctx)) })
	defer monitor.Stop()
	reply, err := call[heartbeatReply](ctx, l.conn, "heartbeat.renew_lease", l.slot, l.epoch, report)
	if err != nil && errors.As(context.Cause(ctx), new(connectionError)) {
		err = context.Cause(ctx)
	}
	if err != nil {
		return sink.HeartbeatReply{}, l.conn.wrapWriteError(err)
	}
	if reply.IsPositionModified {
		return reply.HeartbeatReply, l.conn.wrapWriteError(sink.ErrPositionModified)
	}
	return reply.HeartbeatReply, nil
}
