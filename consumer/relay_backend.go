package consumer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"time"

	"github.com/sediment-kafka/sediment/internal/relay"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

// dialTimeout is needed because clients leave it to a dial function that they are given.
const dialTimeout = 10 * time.Second

// relayBackend is the archive together with a cluster.
type relayBackend struct {
	relay *relay.Relay
	dial  func(ctx context.Context, network, address string) (net.Conn, error)
	tls   *tls.Config
}

func openRelayBackend(ctx context.Context, url string, options Options) (*relayBackend, error) {
	if options.Mode != KafkaOnly {
		switch source, err := openStore(ctx, url, options.Store); {
		case err == nil:
			options.Store = source
		case errors.Is(err, storeurl.ErrURL) || errors.Is(err, store.ErrNoBucket) || ctx.Err() != nil:
			return nil, err
		default:
			options.OnError(err) // the relay tries again when it needs the archive
		}
	}
	readerOptions, err := options.readerOptions()
	if err != nil {
		return nil, err
	}
	source := relay.Source{
		Store:   func(ctx context.Context) (store.Store, error) { return openStore(ctx, url, options.Store) },
		Cluster: options.Cluster, ReaderOptions: readerOptions,
	}
	j := &relayBackend{dial: options.Dial, tls: options.TLS.Clone()}
	if j.dial == nil {
		j.dial = new(net.Dialer).DialContext
	}
	j.relay = relay.New(source, relay.Options{
		Mode: relay.Mode(options.Mode), GapWait: options.GapWait, Read: readRule(maps.Clone(options.Topics)),
		OnError: options.OnError,
	})
	return j, nil
}

func readRule(topics map[string]bool) func(string) *bool {
	return func(topic string) *bool {
		if read, named := topics[topic]; named {
			return &read
		}
		return nil
	}
}

func (j *relayBackend) connect(ctx context.Context, network, address string) (serveFunc, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	broker, err := j.dial(ctx, network, address)
	if err == nil && j.tls != nil {
		broker, err = j.handshakeTLS(ctx, broker, address)
	}
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, client net.Conn) error { return j.relay.Serve(ctx, client, broker) }, nil
}

func (j *relayBackend) handshakeTLS(ctx context.Context, broker net.Conn, address string) (net.Conn, error) {
	config := j.tls.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address) // without a name, the handshake says so
	}
	secured := tls.Client(broker, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = broker.Close()
		return nil, fmt.Errorf("TLS handshake with %s: %w", address, err)
	}
	return secured, nil
}

func (j *relayBackend) close() error {
	j.relay.Close()
	return nil
}
