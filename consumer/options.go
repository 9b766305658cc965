package consumer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/store"
)

// Mode says which tier answers a client of a live cluster.
type Mode string

// In every mode the brokers sign clients in, apply their ACLs and keep the consumer groups.
const (
	// KafkaPreferred reads the archive only at offsets that the brokers have dropped.
	KafkaPreferred Mode = "kafka-preferred"
	// ArchivePreferred reads the brokers only at offsets that the archive lacks.
	ArchivePreferred Mode = "archive-preferred"
	// ArchiveOnly takes no record from the brokers.
	ArchiveOnly Mode = "archive-only"
	// KafkaOnly never opens the store.
	KafkaOnly Mode = "kafka-only"
)

// Options describe a [Tier]. The zero value reads the store's only archive, and
// never connects to a Kafka cluster.
type Options struct {
	// Mode, if set, joins the archive to the cluster that the client dials.
	Mode Mode
	// Store, if set, takes the place of the URL, which must then be empty.
	Store store.Store
	// Cluster names the archive, where the store holds several. With a Mode, the
	// brokers' cluster id finds it, even where this still names the archive that they were restored from.
	// Without one, the default is the archive that continues all the others.
	Cluster string
	// IdentityFiles have the age secret keys that open encrypted topics. Keys in AWS
	// KMS need none. A topic that nothing opens fails with [ErrNoKey].
	IdentityFiles []string
	// SkipGaps reads on past a gap. Otherwise the read fails there.
	SkipGaps bool
	// ReadRate is the most bytes of records to download in a second. Zero means no limit.
	ReadRate int64
	// CacheBytes bounds the memory for what was downloaded. Zero means 256 MiB.
	CacheBytes int64
	// MaxRecordBytes limits the compression window that a lookup by time may need,
	// though never to under 32 MiB. Past it the lookup fails with [ErrTooLarge].
	// Zero means 64 MiB. Fetched batches are the client's to decode, and have no limit.
	MaxRecordBytes int64
	// ReadOnce frees what was downloaded soon after a client has read past it. That
	// saves memory and time where no other client will want the same records.
	ReadOnce bool
	// OnError is told the causes that Kafka's error codes cannot carry. The client
	// sees [ErrGap], damage, a missing key and a newer format as POLICY_VIOLATION, and outlasts
	// [ErrWaiting] and a failure of the store in silence. OnError is called
	// concurrently, for each request that fails, and must not block.
	OnError func(error)

	// TLS, which needs a Mode, is how to speak to the brokers. It belongs here
	// and not in the client, because the tier must read what the client sends.
	TLS *tls.Config
	// Dial, which needs a Mode, connects to a broker. TLS, if set, goes on top.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// GapWait is how long to wait for offsets that the brokers have dropped and
	// the archive still lacks, before they count as a gap. Zero means five minutes.
	GapWait time.Duration
	// Topics, which needs a Mode, says by name whether a topic's archive is read.
	// Of the others, all are but compacted topics, *-changelog and *-repartition.
	Topics map[string]bool

	// TopicID makes the name of the topic with this id mean that incarnation.
	// Otherwise a name means its newest. It cannot go with a Mode.
	TopicID string
	// Diverged, if 1, reads only what unclean elections took out of the logs.
	// Where that has an offset more than once, 2 and up read its later versions.
	// It cannot go with a Mode.
	Diverged int
	// StateDir keeps consumer groups' offsets, which otherwise last until Close.
	// It cannot go with a Mode.
	StateDir string
}

// check refuses an option that would be ignored.
func (o Options) check(url string) error {
	switch o.Mode {
	case "":
		if o.TLS != nil || o.Dial != nil || o.Topics != nil {
			return errors.New("TLS, Dial and Topics need a Mode; without one, no broker is dialled")
		}
	case KafkaPreferred, ArchivePreferred, ArchiveOnly, KafkaOnly:
		if o.TopicID != "" || o.Diverged != 0 || o.StateDir != "" {
			return errors.New("TopicID, Diverged and StateDir cannot go with a Mode, " +
				"where the brokers know the topics and keep the groups")
		}
	default:
		return fmt.Errorf("%q is not a Mode", o.Mode)
	}
	switch {
	case o.ReadRate < 0 || o.CacheBytes < 0 || o.MaxRecordBytes < 0 || o.GapWait < 0 || o.Diverged < 0:
		return errors.New("ReadRate, CacheBytes, MaxRecordBytes, GapWait and Diverged must not be negative")
	case (o.Store == nil) == (url == "") && o.Mode != KafkaOnly:
		return errors.New("give either a URL or Options.Store")
	}
	return nil
}

func (o Options) readerOptions() (archive.ReaderOptions, error) {
	keyring, err := keys.NewKeyring(o.IdentityFiles...)
	return archive.ReaderOptions{
		CacheBytes: o.CacheBytes, ReadOnce: o.ReadOnce, ReadRate: o.ReadRate, SkipGaps: o.SkipGaps, TopicID: o.TopicID,
		Diverged: o.Diverged, MaxRecordBytes: o.MaxRecordBytes, Keyring: keyring,
	}, err
}
