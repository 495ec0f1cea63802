package testserver

import (
	"context"
	"io"
	"net"

	"golang.org/x/time/rate"
)

// linkBurst is the most that a link passes at once. It is above the size of io.Copy's buffer.
const linkBurst = 128 << 10

// StartLink forwards to a server until the test ends, and returns its own host and port. Unlike Proxy.Bandwidth,
// it limits the replies of all its connections together, as a machine's link does.
func StartLink(t TB, upstream string, bytesPerSecond float64) string {
	t.Helper()
	listener, err := net.Listen("tcp", loopback(0))
	check(t, "start a link", err)
	t.Cleanup(func() { _ = listener.Close() })
	limiter := rate.NewLimiter(rate.Limit(bytesPerSecond), linkBurst)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client, upstream, limiter)
		}
	}()
	return listener.Addr().String()
}

// relay ends when either side does.
func relay(client net.Conn, upstream string, limiter *rate.Limiter) {
	defer client.Close()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(throttled{client, limiter}, server)
}

type throttled struct {
	to      io.Writer
	limiter *rate.Limiter
}

func (w throttled) Write(data []byte) (int, error) {
	if err := w.limiter.WaitN(context.Background(), len(data)); err != nil {
		return 0, err
	}
	return w.to.Write(data)
}
