package torture

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// delayingProxy forwards complete requests to Tarantool. It can buffer a connection's requests and
// deliver them after the client has closed that connection.
type delayingProxy struct {
	listener net.Listener

	mu          sync.Mutex
	connections map[*proxiedConnection]struct{}
}

type proxiedConnection struct {
	client, server net.Conn

	mu               sync.Mutex
	isDelaying       bool
	bufferedRequests []byte
}

func newDelayingProxy(t *testing.T, target string) *delayingProxy {
	listener, err := net.Listen("tcp", net.JoinHostPort(testbed.Host, "0"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &delayingProxy{listener: listener, connections: map[*proxiedConnection]struct{}{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serveClient(client, target)
		}
	}()
	return p
}

func (p *delayingProxy) getAddress() string { return p.listener.Addr().String() }

func (p *delayingProxy) serveClient(client net.Conn, target string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	connection := &proxiedConnection{client: client, server: server}
	p.mu.Lock()
	p.connections[connection] = struct{}{}
	p.mu.Unlock()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	connection.forwardRequests()
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, isForwarding := p.connections[connection]; isForwarding {
		delete(p.connections, connection)
		_ = server.Close()
	}
}

func (connection *proxiedConnection) forwardRequests() {
	// A request starts with its length, which the client always sends as a msgpack uint32.
	const prefix = 5
	for {
		request := make([]byte, prefix)
		if _, err := io.ReadFull(connection.client, request); err != nil {
			return
		}
		request = append(request, make([]byte, binary.BigEndian.Uint32(request[1:]))...)
		if _, err := io.ReadFull(connection.client, request[prefix:]); err != nil {
			return
		}
		connection.mu.Lock()
		if connection.isDelaying {
			connection.bufferedRequests = append(connection.bufferedRequests, request...)
		} else {
			_, _ = connection.server.Write(request) // The goroutine that copies replies detects a closed server.
		}
		connection.mu.Unlock()
	}
}

// delayedConnections are connections whose requests are being buffered.
type delayedConnections []*proxiedConnection

// delayRequests starts to buffer the requests of the existing connections. New connections are not
// affected.
func (p *delayingProxy) delayRequests() delayedConnections {
	p.mu.Lock()
	defer p.mu.Unlock()
	connections := slices.Collect(maps.Keys(p.connections))
	clear(p.connections)
	for _, connection := range connections {
		connection.mu.Lock()
		connection.isDelaying = true
		connection.mu.Unlock()
	}
	return connections
}

// hasMarkerBatch reports whether a buffered request contains the marker row.
func (s delayedConnections) hasMarkerBatch() bool {
	return slices.ContainsFunc(s, func(connection *proxiedConnection) bool {
		return bytes.Contains(connection.getBufferedRequests(), []byte(markerBody))
	})
}

func (connection *proxiedConnection) getBufferedRequests() []byte {
	connection.mu.Lock()
	defer connection.mu.Unlock()
	return connection.bufferedRequests
}

// closeClients closes the client sockets. The sockets to Tarantool stay open.
func (s delayedConnections) closeClients() {
	for _, connection := range s {
		_ = connection.client.Close()
	}
}

func (s delayedConnections) deliverRequests() {
	for _, connection := range s {
		_, _ = connection.server.Write(connection.getBufferedRequests()) // Tarantool may have closed the connection.
	}
}

func (s delayedConnections) closeServers() {
	for _, connection := range s {
		_ = connection.server.Close()
	}
}
