package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	maxBatchBytes = 1 << 20
	// requestOverhead is the most that a produce request adds to its batch.
	requestOverhead = 512
	unknownEnd      = -1
)

var errOtherWriter = errors.New("another producer has written to it during the restore; " +
	"stop that one, and delete the topic to start again")

// producer fills one partition. The nth committed record goes to offset n with
// sequence number n, under the plan's producer id. So the partition's end says
// where to resume, and the broker refuses what a killed run still had in flight.
type producer struct {
	*partitionClient
	decoder  *segment.Decoder
	plan     plan
	offsets  *offsetMap
	maxBytes int
	// relaxer is the topic's, and is shared by its partitions.
	relaxer *relaxer
	// end is the partition's, or unknownEnd after a failure.
	end int64

	// pending follows the records that the map has.
	pending []segment.Record
	size    int
	codec   kgo.CompressionCodecType
}

func (b *produceJob) produce(ctx context.Context, t *Topic, partition *Partition) error {
	plan, target := t.currentPlan(), b.targets[t.Name]
	if plan.Method != byProducing {
		return nil
	}
	return b.copyPartition(ctx, t, partition.Index, func(s *source) (err error) {
		p := &producer{
			partitionClient: b.client.partition(target, partition.Index), plan: plan, end: math.MaxInt64,
			decoder:  b.reader.Decoder(),
			maxBytes: batchBytes(target.configs), relaxer: b.relaxers[t.Name],
		}
		if !plan.Done { // else only the map may be missing
			if err := p.retry(ctx, func(broker kmsg.Requestor) error { return p.findEnd(ctx, broker) }); err != nil {
				return err
			}
		}
		if p.offsets, err = openMap(b.mapPath(t, partition.Index), p.end); err != nil {
			return err
		}
		b.advance(bytesIn(s.entries, manifest.Range{First: s.First, End: p.offsets.oldEnd}))
		return errors.Join(p.copy(ctx, s), p.offsets.close())
	})
}

// batchBytes returns the size at which a batch is full.
func batchBytes(configs map[string]string) int {
	size := lowestConfig(configs, min(maxBatchBytes, segmentBytes(configs)), maxMessageBytes)
	if configs[compressionType] != keepCompression {
		size -= size / 4 // the broker's own compression can make it larger
	}
	return int(size)
}

func (p *producer) copy(ctx context.Context, s *source) error {
	// Records that the map lacks are matched by counting, so each erased one would cost a later one its place.
	if p.end > p.offsets.newEnd && !p.plan.Done && erasedIn(s.entries) > s.Erased {
		return errors.New("records have been erased from the archive since the restore began, " +
			"so the place to resume is unknown; delete the topic to start again")
	}
	var err error
	for b, readErr := range s.batches(ctx, max(s.First, p.offsets.oldEnd), false) {
		err = readErr
		if err == nil {
			err = p.add(ctx, b)
		}
		if err != nil {
			break
		}
	}
	unmatched := p.end > p.offsets.newEnd+int64(len(p.pending))
	if d, damaged := errors.AsType[*archive.EntryError](err); damaged && unmatched {
		// Leaving it out would shift every later record against what the target has.
		return fmt.Errorf("what was restored before can no longer be read, so the place to resume is unknown: %w", d.Err)
	}
	if err != nil {
		return err
	}
	if unmatched && !p.plan.Done {
		return fmt.Errorf("the partition has %d records, which is more than the archive gives; "+
			"delete the topic to start again", p.end)
	}
	return p.flush(ctx)
}

func (p *producer) add(ctx context.Context, b archive.Batch) error {
	var r segment.Record
	var sendErr error
	err := p.decoder.Records(ctx, b.Batch, b.Wanted.First, b.Wanted.End, &r, func() bool {
		sendErr = p.addRecord(ctx, &r, b.Codec())
		return sendErr == nil
	})
	return cmp.Or(sendErr, err)
}

func (p *producer) addRecord(ctx context.Context, r *segment.Record, codec kgo.CompressionCodecType) error {
	size := r.MaxEncodedSize()
	if segment.HeaderSize+p.size+size > p.maxBytes {
		if err := p.flush(ctx); err != nil {
			return err
		}
	}
	p.size, p.codec = p.size+size, max(p.codec, codec)
	if segment.HeaderSize+size <= p.maxBytes {
		p.pending = append(p.pending, r.Clone())
		return nil
	}
	// It fills a batch, so it is sent while the decoder still counts its memory.
	p.pending = append(p.pending, *r)
	return p.flush(ctx)
}

func (p *producer) flush(ctx context.Context) error {
	if len(p.pending) == 0 {
		return nil
	}
	if err := p.retry(ctx, func(broker kmsg.Requestor) error { return p.sendPending(ctx, broker) }); err != nil {
		return fmt.Errorf("produce the records from old offset %d on: %w", p.pending[0].Offset, err)
	}
	err := p.offsets.add(p.pending)
	p.pending, p.size, p.codec = nil, 0, kgo.CodecNone
	return err
}

// sendPending sends those of the pending records that the partition lacks.
func (p *producer) sendPending(ctx context.Context, broker kmsg.Requestor) error {
	if p.end == unknownEnd {
		if err := p.findEnd(ctx, broker); err != nil {
			return err
		}
	}
	end, have := p.end, p.end-p.offsets.newEnd
	switch {
	case have >= int64(len(p.pending)):
		return nil
	case have < 0:
		p.end = unknownEnd
		return fmt.Errorf("the partition has lost records, and now ends at offset %d; run the restore again", end)
	}
	records := p.pending[have:]
	header := kmsg.RecordBatch{
		ProducerID: p.plan.ProducerID, ProducerEpoch: p.plan.ProducerEpoch, FirstSequence: sequence(end),
	}
	p.end = unknownEnd
	data := segment.Encode(header, records, p.codec).Bytes
	offset, err := p.send(ctx, broker, data)
	if err != nil {
		return p.onRefusal(ctx, err, records, len(data))
	}
	if offset != end {
		return backoff.Permanent(errOtherWriter)
	}
	p.end = end + int64(len(records))
	return nil
}

// onRefusal returns an error that is tried again once the target's configs allow the batch.
func (p *producer) onRefusal(ctx context.Context, err error, records []segment.Record, size int) error {
	if _, answered := errors.AsType[*kerr.Error](err); answered {
		return p.relaxer.relax(ctx, refusedBatch{err, records, size})
	}
	// A broker hangs up on a request that is too large.
	if size > maxBatchBytes {
		if limit := p.client.maxRequestBytes(ctx, p.node); limit > 0 && int64(size) > limit-requestOverhead {
			return backoff.Permanent(fmt.Errorf("their batch has %d bytes, and broker %d has %s=%d; raise that, "+
				"or restore with --to-log-dir", size, p.node, maxRequestBytes, limit))
		}
	}
	return err
}

func sequence(offset int64) int32 { return int32(offset & math.MaxInt32) }

// findEnd also proves that all records are the restore's: the last batch is,
// and any other's before it would have moved its offset from its sequence number.
func (p *producer) findEnd(ctx context.Context, broker kmsg.Requestor) error {
	end, err := p.listOffset(ctx, broker, latest)
	if err != nil {
		return err
	}
	if end > 0 {
		last, err := p.headerAt(ctx, broker, end-1)
		if err != nil {
			return err
		}
		if last.ProducerID != p.plan.ProducerID || last.FirstSequence != sequence(last.FirstOffset) {
			return backoff.Permanent(errOtherWriter)
		}
	}
	p.end = end
	return nil
}
