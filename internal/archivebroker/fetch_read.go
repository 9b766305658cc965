package archivebroker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
)

// readKey is what a fetch asks of one partition.
type readKey struct {
	topicPartition
	offset    int64
	committed bool
	// leaderEpoch is the one that Metadata gave the client, and lastEpoch that of its last batch. Either may be -1.
	leaderEpoch, lastEpoch int32
}

func newReadKey(req *kmsg.FetchRequest, topic string, p kmsg.FetchRequestTopicPartition) readKey {
	return readKey{
		topicPartition: topicPartition{topic, p.Partition}, offset: p.FetchOffset, committed: req.IsolationLevel == readCommitted,
		leaderEpoch: p.CurrentLeaderEpoch, lastEpoch: p.LastFetchedEpoch,
	}
}

type readResult struct {
	archive.Fetched
	// hasBounds says that Bounds is set.
	hasBounds bool
	err       error
	// at is when Batches were read.
	at time.Time
}

func (o readResult) Err() error { return o.err }

func (o readResult) Size() int { return len(o.Batches) }

func (o readResult) Clone() readResult {
	o.Batches = slices.Clone(o.Batches)
	return o
}

func (o readResult) isFinal() bool { return len(o.Batches) > 0 || o.err != nil }

func (c *conn) read(ctx context.Context, w readKey, maxBytes int) readResult {
	partition, err := c.locate(ctx, w.topic, w.index)
	if err != nil {
		return readResult{err: err}
	}
	fetched, err := c.session.Fetch(ctx, partition, w.offset, maxBytes, w.committed)
	if errors.Is(err, archive.ErrNotBuffered) {
		return readResult{err: err}
	}
	// A truncation comes before any other answer: on "out of range", the client would reset.
	epochErr := c.checkEpochs(ctx, partition, w, fetched.Batches)
	if epochErr != nil && (!isArchiveError(err) || !isArchiveError(epochErr)) {
		return c.refuseRead(ctx, partition, epochErr)
	}
	if err == nil {
		fetched.Batches, err = c.withEpoch(ctx, partition, w.offset, fetched)
	}
	if err != nil {
		return readResult{
			Fetched:   archive.Fetched{Bounds: fetched.Bounds},
			hasBounds: errors.Is(err, archive.ErrOutOfRange), err: err,
		}
	}
	return readResult{Fetched: fetched, hasBounds: true, at: time.Now()}
}

func (b *Broker) checkEpochs(ctx context.Context, p layout.Partition, w readKey, batches []byte) error {
	if err := b.epochs.check(ctx, p, w.leaderEpoch); err != nil || w.lastEpoch < 0 || !b.reader.HasEpochs() {
		return err
	}
	// An epoch that goes on at the offset has not ended before it. The batches show that with no page.
	if len(batches) > 0 && (segment.Batch{Bytes: batches}).LeaderEpoch() == w.lastEpoch {
		return nil
	}
	if epoch, err := b.reader.EpochAt(ctx, p, w.offset); err != nil || epoch == w.lastEpoch {
		return err
	}
	end, err := b.reader.EpochEnd(ctx, p, w.lastEpoch)
	if err == nil && (end.BeforeGaps < w.offset || end.Epoch < w.lastEpoch) {
		return divergedError{end}
	}
	return err
}

// refuseRead gives the bounds with a divergence, since that response has no error code.
func (b *Broker) refuseRead(ctx context.Context, p layout.Partition, cause error) readResult {
	if errorCode(cause) != 0 {
		return readResult{err: cause}
	}
	bounds, err := b.reader.Bounds(ctx, p)
	return readResult{Fetched: archive.Fetched{Bounds: bounds}, hasBounds: err == nil, err: cmp.Or(err, cause)}
}

// withEpoch gives an epoch to the empty batch that the reader makes up for offsets with
// no record. After a batch that has none, the Java client no longer checks its position.
func (b *Broker) withEpoch(ctx context.Context, p layout.Partition, offset int64, f archive.Fetched) ([]byte, error) {
	const headerSize = 61
	if len(f.Batches) != headerSize {
		return f.Batches, nil
	}
	empty := segment.EmptyBatch(offset, f.Next)
	if !bytes.Equal(empty.Bytes, f.Batches) {
		return f.Batches, nil
	}
	epoch, err := b.reader.EpochAt(ctx, p, f.Next)
	empty.SetLeaderEpoch(epoch)
	return empty.Bytes, err
}
