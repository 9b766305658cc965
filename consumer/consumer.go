// Package consumer lets a Go program read an archive with its own Kafka client,
// which takes [Tier.Dial] as its dial function. With a [Mode], the client finds
// its cluster, where each log reaches back into the archive. Without one, it
// finds a read-only broker that has the archive alone.
package consumer

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/relay"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

// Causes that [Options.OnError] can be told.
var (
	// ErrGap marks offsets that Kafka dropped before they were archived.
	ErrGap = archive.ErrGap
	// ErrNoKey marks an encrypted entry that neither [Options.IdentityFiles] nor AWS KMS opens.
	ErrNoKey = archive.ErrNoKey
	// ErrTooLarge marks a batch that needs more memory than [Options.MaxRecordBytes] allows.
	ErrTooLarge = archive.ErrTooLarge
	// ErrWaiting is a warning: a client waits for offsets that may still be archived.
	ErrWaiting = relay.ErrWaiting
)

// backend is what answers the clients.
type backend interface {
	// connect prepares one connection. Its serve must be called, and ends with its context.
	connect(ctx context.Context, network, address string) (serve serveFunc, err error)
	close() error
}

type serveFunc func(ctx context.Context, client net.Conn) error

// Tier is an open archive. It is safe for concurrent use, and any number of
// clients can share it and its cache.
type Tier struct {
	backend backend
	onError func(error)

	// ctx ends at Close. The lock keeps a connection from starting after that.
	ctx         context.Context
	cancel      context.CancelFunc
	mu          sync.Mutex
	connections sync.WaitGroup
}

// Open opens the archive at url: s3://bucket/prefix, azblob://container/prefix,
// gs://bucket/prefix, webhdfs://host:port/path or a directory. It only ever reads the store. With a Mode,
// a store that is down does not fail it, so that live records can be read. The
// context bounds the opening alone; call [Tier.Close] afterwards.
func Open(ctx context.Context, url string, options Options) (_ *Tier, err error) {
	if err := options.check(url); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	if options.OnError == nil {
		options.OnError = func(error) {}
	}
	t := &Tier{onError: options.OnError}
	if options.Mode == "" {
		t.backend, err = openArchiveBackend(ctx, url, options)
	} else {
		t.backend, err = openRelayBackend(ctx, url, options)
	}
	if err != nil {
		return nil, err
	}
	t.ctx, t.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return t, nil
}

func openStore(ctx context.Context, url string, given store.Store) (store.Store, error) {
	if given != nil {
		return given, nil
	}
	return storeurl.Open(ctx, url, storeurl.Options{})
}

// Dial returns a connection for a Kafka client, which must have TLS off; see
// [Options.TLS]. With a Mode it leads to the broker at address, and SASL passes
// through. Without one, any address leads to the archive, which takes no SASL.
func (t *Tier) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !t.addConnection() {
		return nil, fmt.Errorf("dial the archive: %w", net.ErrClosed)
	}
	serve, err := t.connect(ctx, network, address)
	if err != nil {
		t.connections.Done()
		return nil, err
	}
	client, server := net.Pipe()
	go func() {
		defer t.connections.Done()
		// As with a socket, the caller's context is for the dialling alone.
		if err := serve(t.ctx, server); err != nil && t.ctx.Err() == nil {
			t.onError(fmt.Errorf("closed a client's connection: %w", err))
		}
	}()
	return &clientConn{Conn: client, address: brokerAddress(address), onError: t.onError}, nil
}

func (t *Tier) addConnection() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.connections.Add(1)
	return true
}

func (t *Tier) connect(ctx context.Context, network, address string) (serveFunc, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	return t.backend.connect(ctx, network, address)
}

// Close ends all connections and downloads, and waits for them. Close the
// clients first, so that they can commit their offsets.
func (t *Tier) Close() error {
	t.mu.Lock()
	again := t.ctx.Err() != nil
	t.cancel()
	t.mu.Unlock()
	if again {
		return nil
	}
	t.connections.Wait()
	return t.backend.close()
}
