package archivebroker

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
)

// readKey is what a fetch asks of one partition.
type readKey struct {
	topicPartition
	offset    int64
	committed bool
}

func newReadKey(req *kmsg.FetchRequest, topic string, p kmsg.FetchRequestTopicPartition) readKey {
	return readKey{topicPartition{topic, p.Partition}, p.FetchOffset, req.IsolationLevel == readCommitted}
}

type readResult struct {
	archive.Fetched
	// hasBounds says that Bounds is set.
	hasBounds bool
	err       error
}

func (o readResult) Err() error { return o.err }

func (o readResult) Clone() readResult {
	o.Batches = slices.Clone(o.Batches)
	return o
}

func (o readResult) isFinal() bool { return len(o.Batches) > 0 || o.err != nil }

func (b *Broker) read(ctx context.Context, w readKey, maxBytes int) readResult {
	partition, err := b.locate(ctx, w.topic, w.index)
	if err != nil {
		return readResult{err: err}
	}
	fetched, err := b.reader.Fetch(ctx, partition, w.offset, maxBytes, w.committed)
	if err != nil {
		return readResult{
			Fetched:   archive.Fetched{Bounds: fetched.Bounds},
			hasBounds: errors.Is(err, archive.ErrOutOfRange), err: err,
		}
	}
	return readResult{Fetched: fetched, hasBounds: true}
}
