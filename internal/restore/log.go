package restore

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/segment"
)

var be = binary.BigEndian

// logWriter turns archived batches into the log of a new partition.
type logWriter struct {
	segments segmentWriter
	// unfinished has each producer's last transactional batch.
	unfinished map[int64]lastBatch
	maxTime    int64
	scratch    []byte
}

type lastBatch struct {
	producerEpoch int16
	committed     bool
}

// writeLog writes all that a broker needs of a partition, and returns where its log ends.
func writeLog(ctx context.Context, s *source, into brokerDir, segmentBytes int64) (end int64, _ error) {
	w := &logWriter{
		segments: newSegmentWriter(into, s.First, segmentBytes), unfinished: map[int64]lastBatch{},
		maxTime: segment.None,
	}
	defer w.segments.closeSegment()
	err := w.copy(ctx, s)
	// A consumer or a follower reaches the end only by way of a batch.
	for err == nil && w.segments.end < s.End {
		err = w.append(segment.EmptyBatch(w.segments.end, s.End))
	}
	if err == nil {
		err = w.endTransactions()
	}
	if err == nil {
		err = w.segments.finish()
	}
	if err != nil {
		return 0, err
	}
	end = w.segments.end
	epochs := "0\n0\n"
	if end > s.First {
		epochs = fmt.Sprintf("0\n1\n0 %d\n", s.First)
	}
	return end, cmp.Or(into.write("leader-epoch-checkpoint", []byte(epochs)),
		into.write(segmentName(end, ".snapshot"), emptySnapshot()))
}

func (w *logWriter) copy(ctx context.Context, s *source) error {
	for b, err := range s.batches(ctx, s.First, true) {
		if err != nil {
			return err
		}
		// Without its own marker, its producer's next one would decide it.
		if b.Outcome == archive.TxnLost || within(s.Damaged, b.LaterMarker) {
			continue
		}
		if err := w.appendWanted(ctx, s.job.reader.Decoder(), b); err != nil {
			return err
		}
	}
	return nil
}

func (w *logWriter) appendWanted(ctx context.Context, decoder *segment.Decoder, b archive.Batch) (err error) {
	// An old compressed message does not say how far back it reaches.
	if b.Wanted.First != b.First || b.Wanted.End != b.End || b.IsLegacy() && b.Codec() != kgo.CodecNone {
		b.Batch, err = decoder.Clip(ctx, b.Batch, b.Wanted.First, b.Wanted.End)
		if b.Bytes == nil {
			return err
		}
	}
	if b.Transactional && !b.IsControl() {
		producer, epoch := b.Producer()
		w.unfinished[segment.RestoredProducer(producer)] = lastBatch{epoch, b.Outcome == archive.TxnCommitted}
	}
	return w.append(b.Batch)
}

func (w *logWriter) append(b segment.Batch) error {
	w.scratch = append(w.scratch[:0], b.Bytes...)
	b.Bytes = w.scratch
	b.MarkRestored()
	if b.IsLegacy() { // releases must agree on where a replica's segments roll
		b.MaxTime = segment.None
	}
	w.maxTime = max(w.maxTime, b.MaxTime)
	return w.segments.append(b)
}

// endTransactions appends a marker for each one that is open. No coordinator
// knows of it, so it would hold up read_committed for good.
func (w *logWriter) endTransactions() error {
	if err := w.segments.roll(); err != nil {
		return err
	}
	for _, producer := range slices.Sorted(maps.Keys(w.segments.transactions.open)) {
		last := w.unfinished[producer]
		marker := segment.MarkerBatch(w.segments.end, w.maxTime, producer, last.producerEpoch, last.committed)
		if err := w.segments.append(marker); err != nil {
			return err
		}
	}
	return nil
}

// emptySnapshot says that no producer is known, which spares the broker a scan of the log.
func emptySnapshot() []byte {
	const version = 1
	producers := be.AppendUint32(nil, 0)
	crc := crc32.Checksum(producers, crc32.MakeTable(crc32.Castagnoli))
	return append(be.AppendUint32(be.AppendUint16(nil, version), crc), producers...)
}
