package remote

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Left alone, net/http writes a body 32 KiB at a time and crypto/tls 16 KiB,
// and those system calls are most of what an upload costs.
const (
	writeSize = 256 << 10
	// tlsOverhead is more than the records of one write add to it.
	tlsOverhead = 1 << 10
)

type writeBuffer [writeSize + tlsOverhead]byte

var writeBuffers = sync.Pool{New: func() any { return new(writeBuffer) }}

type dialer struct {
	net.Dialer
	tls *tls.Config
}

func (d *dialer) plain(ctx context.Context, network, address string) (net.Conn, error) {
	raw, err := d.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &bulkConn{Conn: raw, raw: raw, write: raw.Write}, nil
}

func (d *dialer) secure(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	raw, err := d.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	config := d.tls.Clone()
	config.ServerName = host
	under := &coalescingConn{Conn: raw}
	conn := tls.Client(under, config)
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return &bulkConn{Conn: conn, raw: raw, write: func(p []byte) (int, error) { return under.writeCoalesced(conn, p) }}, nil
}

// bulkConn sends a request's body in large writes.
type bulkConn struct {
	net.Conn
	raw     net.Conn
	write   writerFunc
	sending atomic.Bool
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// ReadFrom is what net/http calls with a body.
func (c *bulkConn) ReadFrom(body io.Reader) (int64, error) {
	c.sending.Store(true)
	defer c.sending.Store(false)
	buffer := writeBuffers.Get().(*writeBuffer)
	defer writeBuffers.Put(buffer)
	return io.CopyBuffer(c.write, body, buffer[:writeSize])
}

// Close breaks a body off at once. TLS would first queue its close_notify behind it.
func (c *bulkConn) Close() error {
	if c.sending.Load() {
		return c.raw.Close()
	}
	return c.Conn.Close()
}

// coalescingConn lies under a TLS connection, and joins the records of one write.
type coalescingConn struct {
	net.Conn
	mu      sync.Mutex
	pending []byte // nil outside writeCoalesced
}

func (c *coalescingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending == nil {
		return c.Conn.Write(p)
	}
	c.pending = append(c.pending, p...)
	return len(p), nil
}

func (c *coalescingConn) writeCoalesced(over *tls.Conn, p []byte) (int, error) {
	buffer := writeBuffers.Get().(*writeBuffer)
	defer writeBuffers.Put(buffer)
	c.mu.Lock()
	c.pending = buffer[:0]
	c.mu.Unlock()

	_, err := over.Write(p)

	c.mu.Lock()
	defer c.mu.Unlock()
	records := c.pending
	c.pending = nil
	if err == nil {
		_, err = c.Conn.Write(records)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}
