package snapshot

import (
	"context"
	"sync"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/replicator/source"
)

// connectionPool opens connections to one server as concurrent reads need them.
type connectionPool struct {
	dial func(ctx context.Context) (*source.Conn, error)
	// permits has an element for each connection that is in use, and for each that the server has refused.
	permits chan struct{}

	// mutex guards the other fields.
	mutex        sync.Mutex
	idle         []*source.Conn
	refusedCount int
}

func newConnectionPool(maxSize int, dial func(ctx context.Context) (*source.Conn, error)) *connectionPool {
	return &connectionPool{dial: dial, permits: make(chan struct{}, maxSize)}
}

// acquireConnection returns an idle or a new connection. If the server's connection limit is reached, the pool
// shrinks, to no less than one connection.
func (p *connectionPool) acquireConnection(ctx context.Context) (*source.Conn, error) {
	for {
		select {
		case p.permits <- struct{}{}:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if conn := p.takeIdleConnection(); conn != nil {
			return conn, nil
		}
		conn, err := p.dial(ctx)
		if err == nil {
			return conn, nil
		}
		isLimitReached := source.IsServerError(err, mysql.ER_CON_COUNT_ERROR, mysql.ER_TOO_MANY_USER_CONNECTIONS, mysql.ER_USER_LIMIT_REACHED)
		if !isLimitReached || !p.reduceSize() {
			<-p.permits
			return nil, err
		}
	}
}

func (p *connectionPool) takeIdleConnection() *source.Conn {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	conn := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return conn
}

// reduceSize keeps the caller's permit permanently, unless it is the last one.
func (p *connectionPool) reduceSize() (isReduced bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.refusedCount+1 == cap(p.permits) {
		return false
	}
	p.refusedCount++
	return true
}

// releaseConnection returns conn to the pool, or closes it if it has failed.
func (p *connectionPool) releaseConnection(conn *source.Conn) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if conn.HasFailed() {
		conn.Close()
	} else {
		p.idle = append(p.idle, conn)
	}
	<-p.permits
}

// closeIdleConnections closes the connections that are not in use.
func (p *connectionPool) closeIdleConnections() {
	for conn := p.takeIdleConnection(); conn != nil; conn = p.takeIdleConnection() {
		conn.Close()
	}
}
