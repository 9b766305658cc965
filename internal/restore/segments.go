package restore

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
)

const (
	// segmentSpan is Kafka's default segment.ms. Retention removes only whole segments.
	segmentSpan = 7 * 24 * time.Hour
	bufferBytes = 1 << 20
)

func segmentName(base int64, suffix string) string { return fmt.Sprintf("%020d%s", base, suffix) }

// segmentWriter splits batches into segments, and indexes those.
type segmentWriter struct {
	into     brokerDir
	maxBytes int64
	// end follows the last batch.
	end int64
	// transactions knows of the segments that are rolled.
	transactions txnIndex

	file                  *os.File // nil between segments
	buffer                *bufio.Writer
	base, size, firstTime int64
	// onlyErased means that the segment so far has only batches that an erasure has emptied.
	onlyErased bool
}

func newSegmentWriter(into brokerDir, start, maxBytes int64) segmentWriter {
	return segmentWriter{
		into: into, maxBytes: maxBytes, end: start,
		transactions: txnIndex{open: map[int64]int64{}}, buffer: bufio.NewWriterSize(nil, bufferBytes),
	}
}

func (w *segmentWriter) append(b segment.Batch) (err error) {
	size := int64(len(b.Bytes))
	if w.size+size > w.maxBytes || b.End-w.base > math.MaxInt32 ||
		w.firstTime >= 0 && b.MaxTime-w.firstTime > segmentSpan.Milliseconds() {
		if err := w.roll(); err != nil {
			return err
		}
	}
	if w.file == nil {
		w.base, w.size, w.firstTime = max(w.end, b.End-math.MaxInt32), 0, b.MaxTime
		if w.file, err = w.into.create(segmentName(w.base, layout.LogSuffix)); err != nil {
			return err
		}
		w.buffer.Reset(w.file)
	}
	if w.onlyErased { // those have no time to count from
		w.firstTime = b.MaxTime
	}
	w.onlyErased = (w.size == 0 || w.onlyErased) && b.IsEmpty() && b.MaxTime < 0
	w.size, w.end = w.size+size, b.End
	_, err = w.buffer.Write(b.Bytes)
	return err
}

// roll ends the open segment, if there is one. Reading it back for its indexes also checks it.
func (w *segmentWriter) roll() error {
	if w.file == nil {
		return nil
	}
	defer w.closeSegment()
	if err := w.buffer.Flush(); err != nil {
		return err
	}
	scanner, err := segment.File{Data: w.file, Size: w.size, Base: w.base}.Scan(w.base, math.MaxInt64, &w.transactions)
	if err == nil {
		_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, scanner, w.buffer.AvailableBuffer()[:bufferBytes])
	}
	if err != nil {
		return fmt.Errorf("read back %s: %w", w.file.Name(), err)
	}
	summary, _ := scanner.Result()
	if aborted := w.transactions.flush(); len(aborted) > 0 {
		err = w.into.write(segmentName(w.base, ".txnindex"), aborted)
	}
	return cmp.Or(err, w.file.Sync(), w.writeIndexes(w.base, summary))
}

func (w *segmentWriter) writeIndexes(base int64, s segment.Summary) error {
	return cmp.Or(w.into.write(segmentName(base, layout.IndexSuffix), s.Index),
		w.into.write(segmentName(base, layout.TimeIndexSuffix), s.TimeIndex))
}

// finish adds an empty segment for the broker to append to.
func (w *segmentWriter) finish() error {
	if err := w.roll(); err != nil {
		return err
	}
	return cmp.Or(w.into.write(segmentName(w.end, layout.LogSuffix), nil), w.writeIndexes(w.end, segment.Summary{}))
}

func (w *segmentWriter) closeSegment() {
	if w.file != nil {
		_ = w.file.Close() // it is synced, or of no use
		w.file = nil
	}
}
