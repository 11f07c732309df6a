package testbed

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// startEchoServer returns the address of a server that sends greeting and then echoes its input.
func startEchoServer(t *testing.T, greeting string) string {
	t.Helper()
	listener, err := net.Listen("tcp", Host+":0")
	registerCleanup(t, listener, err)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.WriteString(conn, greeting)
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// dialAndReadGreeting connects through the proxy and expects the greeting.
func dialAndReadGreeting(t *testing.T, p *Proxy, greeting string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", p.GetAddress())
	registerCleanup(t, conn, err)
	actual := make([]byte, len(greeting))
	_, err = io.ReadFull(conn, actual)
	require.NoError(t, err)
	require.Equal(t, greeting, string(actual))
	return conn
}

func TestProxyClosesAfterByteCountAndChangesTarget(t *testing.T) {
	p := NewProxy(t, startEchoServer(t, "first"))
	p.SetDelay(time.Millisecond)
	p.CloseConnectionsAfter(3)
	rest, err := io.ReadAll(dialAndReadGreeting(t, p, "fir"))
	require.NoError(t, err)
	require.Empty(t, rest)
	require.False(t, p.IsClosePending())

	conn := dialAndReadGreeting(t, p, "first")
	p.SetTarget(startEchoServer(t, "second"))
	_, err = conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	dialAndReadGreeting(t, p, "second")
}

func TestBlackholedConnectionStaysOpenAndUnresponsive(t *testing.T) {
	p := NewProxy(t, startEchoServer(t, "hello"))
	conn := dialAndReadGreeting(t, p, "hello")
	p.StartBlackhole()
	p.StopBlackhole()
	_, err := conn.Write([]byte("anyone?"))
	require.NoError(t, err)
	dialAndReadGreeting(t, p, "hello")

	require.NoError(t, conn.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	_, err = conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}
