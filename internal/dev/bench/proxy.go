//go:build linux

package main

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// proxy stands for the network between a client and a store. It never
// opens TLS, so it costs little CPU.
type proxy struct {
	endpoint string
	// delay holds the first bytes that a client sends after an answer. In
	// HTTP/1.1 those begin a request, or a step of the TLS handshake.
	delay time.Duration
	// sent and received count the client's bytes.
	sent, received atomic.Int64
	// delays counts how often bytes were held.
	delays atomic.Int64
	// stalled is locked while the proxy stalls.
	stalled sync.RWMutex
}

// newProxy returns a proxy to an endpoint, until the row ends.
func (r *harness) newProxy(ctx context.Context, endpoint string, delay time.Duration) (*proxy, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	scheme, upstream, _ := strings.Cut(endpoint, "://")
	l := &proxy{endpoint: scheme + "://" + listener.Addr().String(), delay: delay}
	ctx, cancel := context.WithCancel(ctx)
	var connections sync.WaitGroup
	connections.Go(func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			connections.Go(func() { l.serve(ctx, client, upstream) })
		}
	})
	r.onCleanup(func() {
		cancel()
		_ = listener.Close()
		connections.Wait()
	})
	return l, nil
}

// serve serves one connection. A failure closes it, which the client reports.
func (l *proxy) serve(ctx context.Context, client *net.TCPConn, upstream string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", upstream)
	if err != nil {
		return
	}
	closeBoth := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(ctx, closeBoth)()
	var inRequest atomic.Bool
	var answers sync.WaitGroup
	answers.Go(func() {
		defer closeBoth()
		forward(client, server, func(n int64) {
			l.received.Add(n)
			inRequest.Store(false)
		})
	})
	forward(server, client, func(n int64) {
		if !inRequest.Swap(true) {
			l.delays.Add(1)
			time.Sleep(l.delay)
		}
		l.stalled.RLock()
		defer l.stalled.RUnlock()
		l.sent.Add(n)
	})
	closeBoth()
	answers.Wait()
}

// forward copies until either side fails, and calls before with the size of each read.
func forward(to io.Writer, from io.Reader, before func(n int64)) {
	buffer := make([]byte, 256<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		before(int64(n))
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// stall passes nothing on to the store for d.
func (l *proxy) stall(ctx context.Context, d time.Duration) error {
	l.stalled.Lock()
	defer l.stalled.Unlock()
	return sleep(ctx, d)
}
