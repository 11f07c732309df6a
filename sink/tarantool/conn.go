// Package tarantool implements sink.Target for one replica set.
// The modules in its lua directory do the writing, and are installed on every connection, or by an administrator.
package tarantool

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/tarantool/go-tarantool/v3"

	"github.com/replicatord/replicatord/sink"
)

const connectTimeout = 3 * time.Second

// Config says how to reach a replica set, and where the checkpoint is stored.
type Config struct {
	Endpoints []Endpoint
	// PositionSpace is the name or decimal id of ReplicationLog, and PositionKey the daemon's key in it.
	PositionSpace string
	PositionKey   uint64
	// SourceName is mysql.name, or "".
	SourceName string
}

// Endpoint is one member of a replica set.
type Endpoint struct {
	Address, User, Password string
}

// Conn is a connection to one instance.
type Conn struct {
	Address string
	// ReadOnly is set if the instance could not commit the daemon's transactions when it was dialed.
	ReadOnly bool
	client   *tarantool.Connection
	direct   *directConn
	config   Config
	user     string
	member   memberInfo
	// usesStoredApplier is set for an account that may not evaluate Lua.
	usesStoredApplier bool
}

func dialEndpoint(ctx context.Context, config Config, endpoint Endpoint) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	c := &Conn{Address: endpoint.Address, config: config, user: endpoint.User}
	dialer := tarantool.NetDialer{Address: endpoint.Address, User: endpoint.User, Password: endpoint.Password}
	c.direct = &directConn{dialer: dialer}
	// With a Concurrency above 1 the library reorders requests.
	client, err := tarantool.Connect(ctx, c.direct, tarantool.Opts{
		Timeout: sink.RequestTimeout, Concurrency: 1, SkipSchema: true, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, c.classifyError(err)
	}
	// Connect starts its shutdown watcher without the lock that a later failure takes. Addr takes that lock, which orders the two.
	client.Addr()
	c.client = client
	member, err := c.installModules(ctx)
	if err != nil {
		c.Close()
		return nil, err
	}
	c.member = member
	c.ReadOnly = member.WriteError != ""
	return c, nil
}

// Close closes the connection, if c is not nil. Requests in flight may still commit.
func (c *Conn) Close() {
	if c != nil {
		_ = c.client.Close()
	}
}

// IsUsable reports whether the connection can still be written through after err.
func (c *Conn) IsUsable(err error) bool {
	return !c.client.ClosedNow() && !errors.As(err, new(connectionError))
}

// parseReference converts a space's name or decimal id into a key of box.space.
func parseReference(space string) any {
	if id, err := strconv.ParseUint(space, 10, 32); err == nil {
		return id
	}
	return space
}

func parseReferences(spaces []string) []any {
	references := make([]any, len(spaces))
	for i, space := range spaces {
		references[i] = parseReference(space)
	}
	return references
}
