// Package gateway puts a relay on sockets: one port to bootstrap from, and one
// for each broker. It keeps no state, because a broker's port follows from its id.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/sediment-kafka/sediment/internal/relay"
	"github.com/sediment-kafka/sediment/internal/wire"
)

// Options describe a gateway.
type Options struct {
	// Listen is the bootstrap address. A broker's port is its port + 1 + the
	// broker's id - FirstNodeID or, with port 0, any that is free.
	Listen      *net.TCPAddr
	FirstNodeID int32
	// Host and Port are what clients know the bootstrap address as. Each is zero
	// for "as the client reached it".
	Host string
	Port int32
	// Seeds are brokers, as HOST:PORT.
	Seeds []string
	// ClientTLS faces the clients, and BrokerTLS the brokers. Each is nil for none.
	// Every client would share the identity of a certificate in BrokerTLS, so none is sent.
	ClientTLS, BrokerTLS *tls.Config
	// Issuer, if set, shows the brokers each client's subject. ClientTLS must then verify client certificates.
	Issuer         *Issuer
	MaxConnections int
	// OnError is told why a connection was closed or a port could not be opened.
	OnError func(error)
}

// Gateway is safe for concurrent use.
type Gateway struct {
	options   Options
	bootstrap *net.TCPListener
	open      atomic.Int64
	// nextSeed rotates the seeds.
	nextSeed atomic.Uint32

	mu    sync.Mutex
	nodes map[int32]*node
	// accept starts serving a node's port. It is nil unless Serve is running.
	accept func(*node)
}

// Listen binds the bootstrap address. Call [Gateway.Close].
func Listen(options Options) (*Gateway, error) {
	bootstrap, err := net.ListenTCP("tcp", options.Listen)
	if err != nil {
		return nil, err
	}
	return &Gateway{options: options, bootstrap: bootstrap, nodes: map[int32]*node{}}, nil
}

// Addr returns the bootstrap address.
func (g *Gateway) Addr() net.Addr { return g.bootstrap.Addr() }

// Close releases the ports. Serve must have returned, if it was called.
func (g *Gateway) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	_ = g.bootstrap.Close() // Serve may have closed it
	for _, n := range g.nodes {
		if n.listener != nil {
			_ = n.listener.Close()
		}
	}
}

// Serve relays connections until ctx ends, and waits for them. The relay must
// have been given [Gateway.Advertise].
func (g *Gateway) Serve(ctx context.Context, r *relay.Relay) {
	var ports sync.WaitGroup
	serve := func(listener net.Listener, addresses func() []string) {
		wire.Accept(ctx, listener, func(client net.Conn) {
			switch err := g.connect(ctx, r, client, addresses()); {
			case err == nil, ctx.Err() != nil:
			case errors.Is(err, ErrCertificateRefused), errors.Is(err, errNotIssued):
				g.options.OnError(err) // no fault of this client
			case errors.Is(err, errUnreachable), !wire.HungUp(err):
				g.options.OnError(fmt.Errorf("closed the connection from %s: %w", client.RemoteAddr(), err))
			}
		}, g.options.OnError)
	}
	g.setAccept(func(n *node) {
		ports.Go(func() { serve(n.listener, func() []string { return []string{g.addressOf(n)} }) })
	})
	serve(g.bootstrap, g.anyBroker)
	g.setAccept(nil)
	ports.Wait()
}

func (g *Gateway) connect(ctx context.Context, r *relay.Relay, client net.Conn, addresses []string) error {
	defer client.Close()
	defer g.open.Add(-1)
	if g.open.Add(1) > int64(g.options.MaxConnections) {
		return fmt.Errorf("%d connections are open", g.options.MaxConnections)
	}
	secured, err := g.handshakeTLS(ctx, client)
	if err != nil {
		return err
	}
	certificate, err := g.certificateFor(secured)
	if err != nil {
		return err
	}
	broker, err := g.dialAny(ctx, addresses, certificate)
	if err != nil {
		return err
	}
	return r.Serve(ctx, secured, broker)
}

// handshakeTLS comes before the dial, so that a client that it refuses never reaches a broker.
func (g *Gateway) handshakeTLS(ctx context.Context, client net.Conn) (net.Conn, error) {
	if g.options.ClientTLS == nil {
		return client, nil
	}
	ctx, cancel := context.WithTimeout(ctx, wire.StallTimeout)
	defer cancel()
	secured := tls.Server(client, g.options.ClientTLS)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return secured, nil
}

// certificateFor returns what the broker is shown on a client's connection, which may be nothing.
func (g *Gateway) certificateFor(client net.Conn) (*tls.Certificate, error) {
	if g.options.Issuer == nil {
		return nil, nil
	}
	if secured, ok := client.(*tls.Conn); ok {
		if chains := secured.ConnectionState().VerifiedChains; len(chains) > 0 {
			return g.options.Issuer.impersonate(chains[0])
		}
	}
	return nil, errors.New("the client has no verified certificate")
}
