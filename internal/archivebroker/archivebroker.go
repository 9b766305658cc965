// Package archivebroker is a read-only Kafka broker over an archive. It serves
// connections that its caller has made, so the same code stands behind a
// socket and behind a dial function.
package archivebroker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archivebroker/group"
	"github.com/sediment-kafka/sediment/internal/archivebroker/sasl"
	"github.com/sediment-kafka/sediment/internal/wire"
)

// ErrLimit marks a client that was refused to keep a limit.
var ErrLimit = group.ErrLimit

// Options describe a broker. The zero value is ready.
type Options struct {
	// Host and Port are where clients are told to connect. The default is the
	// address that the client reached, or localhost:9092 if it came by no network.
	Host string
	Port int32
	// StateDir keeps the groups' offsets. Without it they last until Close.
	StateDir string
	// Users, if set, must sign in with SASL.
	Users *sasl.Users
	// MaxConnections and MaxGroups are 1,000 by default.
	MaxConnections, MaxGroups int
	// OnError is told the causes that Kafka's error codes cannot carry: the
	// archive reader's errors, and groups that were refused. It is called
	// concurrently, again for each request that fails, and must not block.
	OnError func(error)
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Broker is safe for concurrent use.
type Broker struct {
	options Options
	reader  *archive.Reader
	epochs  *leaderEpochs
	groups  *group.Coordinator
	apis    map[kmsg.Key]api
	metrics *metrics

	limits        limits
	largeRequests *semaphore.Weighted
	// unsent is the record bytes in responses that clients have not yet taken.
	unsent atomic.Int64

	mu      sync.Mutex
	conns   map[*conn]context.CancelFunc
	closed  bool
	serving sync.WaitGroup
}

// New returns a broker of what reader reads. Close the broker before the reader.
func New(reader *archive.Reader, options Options) (*Broker, error) {
	options.MaxConnections, options.MaxGroups = cmp.Or(options.MaxConnections, 1000), cmp.Or(options.MaxGroups, 1000)
	if options.OnError == nil {
		options.OnError = func(error) {}
	}
	groups, err := group.Open(group.Options{
		StateDir: options.StateDir, Archive: reader.Archive().ID(), MaxGroups: options.MaxGroups, OnError: options.OnError,
	})
	if err != nil {
		return nil, err
	}
	return &Broker{
		options: options, reader: reader, epochs: newLeaderEpochs(reader), groups: groups,
		apis: apis(), limits: newLimits(), metrics: newMetrics(options.Metrics, groups),
		largeRequests: semaphore.NewWeighted(largeRequestBudget), conns: map[*conn]context.CancelFunc{},
	}, nil
}

// ServeConn answers a client until it hangs up, ctx ends or the broker is
// closed, and then closes socket. An error says why the client was turned away.
func (b *Broker) ServeConn(ctx context.Context, socket net.Conn) error {
	defer socket.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := b.newSocketConn(socket)
	err := b.admit(c, cancel)
	if err == nil {
		defer b.release(c)
		err = c.serve(ctx)
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, errIdle) || wire.HungUp(err) {
		return nil
	}
	b.metrics.refused.Inc()
	return err
}

func (b *Broker) admit(c *conn, cancel context.CancelFunc) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return net.ErrClosed
	}
	if len(b.conns) >= b.options.MaxConnections {
		return fmt.Errorf("%w: %d connections are open", ErrLimit, len(b.conns))
	}
	b.conns[c] = cancel
	b.serving.Add(1)
	b.metrics.connections.Inc()
	return nil
}

func (b *Broker) release(c *conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.conns, c)
	b.metrics.connections.Dec()
	b.serving.Done()
}

// Close ends all connections, waits for them, and releases the state directory.
func (b *Broker) Close() error {
	b.mu.Lock()
	again := b.closed
	b.closed = true
	for _, cancel := range b.conns {
		cancel()
	}
	b.mu.Unlock()
	b.serving.Wait()
	if again {
		return nil
	}
	return b.groups.Close()
}

// Serve serves a listener's connections until ctx ends, and closes it. It tells
// refused of each client that was turned away.
func (b *Broker) Serve(ctx context.Context, listener net.Listener, refused func(client net.Addr, err error)) {
	wire.Accept(ctx, listener, func(socket net.Conn) {
		if err := b.ServeConn(ctx, socket); err != nil {
			refused(socket.RemoteAddr(), err)
		}
	}, b.options.OnError)
}
