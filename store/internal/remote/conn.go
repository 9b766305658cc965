package remote

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Left alone, net/http writes a body 32 KiB at a time and crypto/tls 16 KiB,
// and those system calls are most of what an upload costs.
const (
	writeSize = 256 << 10
	// recordSize is that of a TLS record. So much stays in the CPU's cache until it is encrypted.
	recordSize = 16 << 10
	// flushAfter keeps a rate-limited body flowing evenly.
	flushAfter = 10 * time.Millisecond
)

// bodyBuffers are what one body needs while it is sent.
type bodyBuffers struct {
	record [recordSize]byte
	out    *bufio.Writer
}

var bodyBufferPool = sync.Pool{New: func() any { return &bodyBuffers{out: bufio.NewWriterSize(nil, writeSize)} }}

type dialer struct {
	net.Dialer
	tls *tls.Config
}

func (d *dialer) plain(ctx context.Context, network, address string) (net.Conn, error) {
	raw, err := d.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	socket := &bufferedConn{Conn: raw}
	return &bulkConn{Conn: socket, socket: socket}, nil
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
	socket := &bufferedConn{Conn: raw}
	conn := tls.Client(socket, config)
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return &bulkConn{Conn: conn, socket: socket}, nil
}

// bulkConn sends a request's body in large writes.
type bulkConn struct {
	net.Conn // socket, or TLS over it
	socket   *bufferedConn
	sending  atomic.Bool
}

// ReadFrom is what net/http calls with a body.
func (c *bulkConn) ReadFrom(body io.Reader) (int64, error) {
	c.sending.Store(true)
	defer c.sending.Store(false)
	buffers := bodyBufferPool.Get().(*bodyBuffers)
	defer bodyBufferPool.Put(buffers)
	c.socket.startBuffering(buffers.out)
	n, err := io.CopyBuffer(c.Conn, body, buffers.record[:])
	return n, cmp.Or(err, c.socket.stopBuffering())
}

// Close breaks a body off at once. TLS would first queue its close_notify behind it.
func (c *bulkConn) Close() error {
	if c.sending.Load() {
		return c.socket.Close()
	}
	return c.Conn.Close()
}

// bufferedConn joins the writes of a body. It lies under TLS, which may also write while it reads.
type bufferedConn struct {
	net.Conn
	mu        sync.Mutex
	buffer    *bufio.Writer // nil between bodies
	flushedAt time.Time
}

func (c *bufferedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buffer == nil {
		return c.Conn.Write(p)
	}
	n, err := c.buffer.Write(p)
	if time.Since(c.flushedAt) > flushAfter {
		err = c.buffer.Flush()
		c.flushedAt = time.Now()
	}
	return n, err
}

func (c *bufferedConn) startBuffering(buffer *bufio.Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	buffer.Reset(c.Conn)
	c.buffer, c.flushedAt = buffer, time.Now()
}

func (c *bufferedConn) stopBuffering() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.buffer.Flush()
	c.buffer = nil
	return err
}
