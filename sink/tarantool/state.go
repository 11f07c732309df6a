package tarantool

import (
	"context"
	"crypto/rand"

	"github.com/replicatord/replicatord/sink"
)

// LoadState reads the state without acquiring the lease.
func (c *Conn) LoadState(ctx context.Context) (sink.StoredState, error) {
	return call[sink.StoredState](ctx, c, "state.load_records", c.config.PositionKey, parseReference(c.config.PositionSpace))
}

// GetLogPosition reads ReplicationLog.
func (c *Conn) GetLogPosition(ctx context.Context) (sink.Checkpoint, error) {
	return call[sink.Checkpoint](ctx, c, "state.get_log_position", parseReference(c.config.PositionSpace), c.config.PositionKey)
}

// SubmitResyncRequest stores a request, unless no daemon has ever run here.
func (c *Conn) SubmitResyncRequest(ctx context.Context, spaceID uint32, request sink.ResyncRequest) (isStored bool, err error) {
	return call[bool](ctx, c, "state.submit_request", c.config.PositionKey, spaceID, rand.Text(), request)
}

// CountRequests counts the requests that no daemon has accepted.
func (c *Conn) CountRequests(ctx context.Context) (int, error) {
	return call[int](ctx, c, "state.count_requests", c.config.PositionKey)
}

// GetStatus returns what replicatord.status() returns.
func (c *Conn) GetStatus(ctx context.Context) (sink.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, sink.RequestTimeout)
	defer cancel()
	return call[sink.Status](ctx, c, "api.status", c.config.PositionKey)
}
