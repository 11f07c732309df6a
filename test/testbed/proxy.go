package testbed

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy forwards TCP on loopback, and injects network faults on request.
type Proxy struct {
	Endpoint

	listener net.Listener
	workers  sync.WaitGroup
	delay    atomic.Int64

	mu           sync.Mutex
	target       string
	pairs        map[*connectionPair]struct{}
	isBlackholed bool
	byteBudget   int64 // bytes toward clients before the connections are closed; negative for no limit
}

// connectionPair is a client's connection and the corresponding connection to the server.
type connectionPair struct {
	client, server net.Conn
	isBlackholed   atomic.Bool
}

// StartProxy forwards to target, a host:port.
func StartProxy(target string) (*Proxy, error) {
	endpoint, err := ReserveEndpoint()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", endpoint.GetAddress())
	if err != nil {
		endpoint.ReleasePort()
		return nil, err
	}
	p := &Proxy{Endpoint: endpoint, listener: listener, target: target, pairs: map[*connectionPair]struct{}{}, byteBudget: -1}
	p.workers.Go(p.acceptConnections)
	return p, nil
}

// Close stops the proxy and closes its connections.
func (p *Proxy) Close() error {
	defer p.ReleasePort()
	err := p.listener.Close()
	p.SetTarget("") // A connection that is being accepted concurrently then fails to dial.
	p.workers.Wait()
	return err
}

// CloseConnections closes every connection. New connections are not affected.
func (p *Proxy) CloseConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for pair := range p.pairs {
		pair.close()
	}
	clear(p.pairs)
}

// CloseConnectionsAfter forwards byteCount more bytes to clients, and then closes every connection
// once. A negative byteCount cancels it.
func (p *Proxy) CloseConnectionsAfter(byteCount int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byteBudget = byteCount
}

// IsClosePending reports whether a CloseConnectionsAfter has not triggered yet.
func (p *Proxy) IsClosePending() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byteBudget >= 0
}

// StartBlackhole drops all traffic without closing any connection.
func (p *Proxy) StartBlackhole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isBlackholed = true
	for pair := range p.pairs {
		pair.isBlackholed.Store(true)
	}
}

// StopBlackhole forwards new connections again. The existing ones have lost bytes, so they stay
// blackholed.
func (p *Proxy) StopBlackhole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isBlackholed = false
}

// SetTarget closes every connection and forwards new ones to target.
func (p *Proxy) SetTarget(target string) {
	p.mu.Lock()
	p.target = target
	p.mu.Unlock()
	p.CloseConnections()
}

// SetDelay adds oneWay of latency in each direction, without limiting throughput.
func (p *Proxy) SetDelay(oneWay time.Duration) { p.delay.Store(int64(oneWay)) }

func (p *Proxy) acceptConnections() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.connectToTarget(client)
	}
}

func (p *Proxy) connectToTarget(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	pair := &connectionPair{client: client, server: server}
	pair.isBlackholed.Store(p.isBlackholed)
	p.pairs[pair] = struct{}{}
	p.workers.Go(func() { p.forwardPackets(pair, client, server) })
	p.workers.Go(func() { p.forwardPackets(pair, server, client) })
}

func (pair *connectionPair) close() {
	_ = pair.client.Close()
	_ = pair.server.Close()
}

// packet is the data of one read, and the time at which to forward it.
type packet struct {
	data   []byte
	sendAt time.Time
}

// forwardPackets copies one direction. Reading runs ahead of writing by up to 16 MB, so that the
// delays of consecutive packets overlap.
func (p *Proxy) forwardPackets(pair *connectionPair, from, to net.Conn) {
	const packetSize = 64 << 10
	const packetsInFlight = 256
	packets := make(chan packet, packetsInFlight)
	p.workers.Go(func() {
		defer close(packets)
		buffer := make([]byte, packetSize)
		for {
			size, err := from.Read(buffer)
			if err != nil {
				return
			}
			packets <- packet{slices.Clone(buffer[:size]), time.Now().Add(time.Duration(p.delay.Load()))}
		}
	})
	for packet := range packets {
		time.Sleep(time.Until(packet.sendAt))
		if pair.isBlackholed.Load() {
			continue
		}
		size := len(packet.data)
		shouldClose := false
		if to == pair.client {
			size, shouldClose = p.consumeBudget(size)
		}
		// A failed write means that the peer has closed, which the other direction detects.
		_, _ = to.Write(packet.data[:size])
		if shouldClose {
			p.CloseConnections()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !pair.isBlackholed.Load() {
		pair.close()
		delete(p.pairs, pair)
	}
}

// consumeBudget returns how many of size bytes to forward, and whether to close the connections
// afterwards.
func (p *Proxy) consumeBudget(size int) (int, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	remaining := p.byteBudget
	switch {
	case remaining < 0:
		return size, false
	case remaining > int64(size):
		p.byteBudget -= int64(size)
		return size, false
	default:
		p.byteBudget = -1
		return int(remaining), true
	}
}
