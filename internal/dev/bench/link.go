//go:build linux

package main

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// link stands for the network between a client and a store. It passes TCP on
// inside the kernel and never opens TLS, so it costs little CPU.
type link struct {
	endpoint string
	// delay holds the first bytes that a client sends after an answer. In
	// HTTP/1.1 those begin a request, or a step of the TLS handshake.
	delay time.Duration
	// sent and received count the client's bytes.
	sent, received atomic.Int64
	// delays counts how often bytes were held.
	delays atomic.Int64
	// flowing is locked while the link stalls.
	flowing sync.RWMutex
}

// newLink returns a link to an endpoint, until the row ends.
func (r *rig) newLink(ctx context.Context, endpoint string, delay time.Duration) (*link, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	scheme, upstream, _ := strings.Cut(endpoint, "://")
	l := &link{endpoint: scheme + "://" + listener.Addr().String(), delay: delay}
	ctx, cancel := context.WithCancel(ctx)
	var carriers sync.WaitGroup
	carriers.Go(func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			carriers.Go(func() { l.carry(ctx, client, upstream) })
		}
	})
	r.later(func() {
		cancel()
		_ = listener.Close()
		carriers.Wait()
	})
	return l, nil
}

// carry serves one connection. A failure closes it, which the client reports.
func (l *link) carry(ctx context.Context, client *net.TCPConn, upstream string) {
	defer client.Close()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", upstream)
	if err != nil {
		return
	}
	server := conn.(*net.TCPConn)
	hangUp := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	var asking atomic.Bool
	var answers sync.WaitGroup
	answers.Go(func() {
		defer hangUp()
		_ = splice(client, server, func(n int64) {
			l.received.Add(n)
			asking.Store(false)
		})
	})
	_ = splice(server, client, func(n int64) {
		if !asking.Swap(true) {
			l.delays.Add(1)
			time.Sleep(l.delay)
		}
		l.flowing.RLock()
		defer l.flowing.RUnlock()
		l.sent.Add(n)
	})
	hangUp()
	answers.Wait()
}

// stall passes nothing on to the store for d.
func (l *link) stall(ctx context.Context, d time.Duration) error {
	l.flowing.Lock()
	defer l.flowing.Unlock()
	return sleep(ctx, d)
}
