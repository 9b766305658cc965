// Package relay makes one log of a Kafka cluster and its archive. It stands on
// a client's connection to a broker, passes everything through, and rewrites
// Fetch and ListOffsets. The broker still decides who may read what.
package relay

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// ErrWaiting is a warning: a client waits for offsets that may still be archived.
var ErrWaiting = errors.New("waiting for the archive")

// Relay is safe for concurrent use.
type Relay struct {
	options Options
	source  *source
	shared  sharedStates
	metrics *metrics
	limits  limits
}

// New returns a relay. It makes no request. Call [Relay.Close].
func New(from Source, options Options) *Relay {
	options.Mode, options.GapWait = cmp.Or(options.Mode, KafkaPreferred), cmp.Or(options.GapWait, 5*time.Minute)
	if options.OnError == nil {
		options.OnError = func(error) {}
	}
	return &Relay{options: options, source: newSource(from), metrics: newMetrics(options.Metrics), limits: newLimits()}
}

// Serve relays between a client and a broker until either hangs up or ctx ends,
// and then closes both. TLS must have been taken off the one and put on the
// other. An error says why the relay ended the connection.
func (r *Relay) Serve(ctx context.Context, client, broker net.Conn) error {
	r.metrics.connections.Inc()
	defer r.metrics.connections.Dec()
	err := newConn(r, client, broker).serve(ctx)
	if ctx.Err() != nil || wire.HungUp(err) {
		return nil
	}
	r.metrics.refused.Inc()
	return err
}

// Check returns nil if the archive can be read, and is that of the cluster with
// this id. With no id, it takes the store's only archive or the one that is named.
func (r *Relay) Check(ctx context.Context, clusterID string) error {
	if r.options.Mode == KafkaOnly {
		return nil
	}
	return r.source.check(ctx, clusterID)
}

// Close ends the archive's reads. Every call of Serve must have returned.
func (r *Relay) Close() { r.source.close() }

// report returns the code for a failure of the archive, and passes on its cause.
func (r *Relay) report(err error) int16 {
	if !errors.Is(err, context.Canceled) {
		r.metrics.errors.WithLabelValues(wire.Cause(err)).Inc()
		r.options.OnError(err)
	}
	return wire.Code(err)
}
