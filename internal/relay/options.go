package relay

import (
	"context"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/store"
)

// Mode says which tier answers a fetch.
type Mode string

// The modes.
const (
	// KafkaPreferred asks the archive only for offsets that the broker has dropped.
	KafkaPreferred Mode = "kafka-preferred"
	// ArchivePreferred asks the broker only for offsets that the archive lacks.
	ArchivePreferred Mode = "archive-preferred"
	// ArchiveOnly leaves the broker to authorise and to coordinate.
	ArchiveOnly Mode = "archive-only"
	// KafkaOnly never opens the archive.
	KafkaOnly Mode = "kafka-only"
)

// Source says where the archive is. It is opened when a request first needs it,
// and again after a failure, so a relay starts while the store is down.
type Source struct {
	// Store opens the store. What it returns must outlive ctx.
	Store func(ctx context.Context) (store.Store, error)
	// Cluster names the archive. Without it, the brokers' cluster id finds it.
	// An archive that a restore has made for the brokers stands in for the one that they were restored from.
	Cluster string
	// ReaderOptions tunes the reader. Its TopicID is not used: the broker says what a name means.
	ReaderOptions archive.ReaderOptions
}

// Broker is a node and its address.
type Broker struct {
	ID   int32
	Host string
	Port int32
}

// Options describe a relay. The zero value is ready.
type Options struct {
	// Mode is [KafkaPreferred] by default.
	Mode Mode
	// GapWait is how long offsets between the archive's end and the broker's start
	// may take to arrive, before they count as a gap. Zero means five minutes.
	GapWait time.Duration
	// Read says whether a topic is read from the archive. Where it is nil or returns nil, compacted topics,
	// *-changelog and *-repartition are left to the broker, because Kafka Streams and Connect seek to their beginning.
	Read func(topic string) *bool
	// Advertise returns the address that a client, which reached the relay at the
	// given one, is told for a broker. Nil leaves addresses alone.
	Advertise func(reached net.Addr, b Broker) Broker
	// OnError is told the causes that Kafka's error codes cannot carry, and
	// [ErrWaiting]. It is called concurrently, again for each request, and must not block.
	OnError func(error)
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// excludes reports whether a topic is left to the broker.
func (o Options) excludes(topic string, compacted bool) bool {
	var read *bool
	if o.Read != nil {
		read = o.Read(topic)
	}
	return !cluster.RelayServes(topic, compacted, read)
}
