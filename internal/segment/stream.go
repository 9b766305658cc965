package segment

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// batchReadBytes is how much a [BatchReader] comes to read at a time.
const batchReadBytes = 256 << 10

// BatchReader cuts the bytes that a [Scanner] yields into batches.
type BatchReader struct {
	checked io.Reader
	// unread is the end of buffer, from the batch at offset next on.
	buffer, unread []byte
	next           int64
	err            error
}

// NewBatchReader returns a reader of batches that have the offsets from first on.
func NewBatchReader(checked io.Reader, first int64) *BatchReader {
	return &BatchReader{checked: checked, next: first}
}

// Next returns a batch, whose bytes last until the next call, or [io.EOF].
func (r *BatchReader) Next() (Batch, error) {
	for {
		var b batch
		if b.parse(r.unread, int64(len(r.unread))) == "" {
			if b.wrapper {
				b.first = r.next
			}
			whole := b.withBytes(r.unread[:b.size])
			r.unread, r.next = r.unread[b.size:], b.end
			return whole, nil
		}
		if errors.Is(r.err, io.EOF) && len(r.unread) > 0 {
			return Batch{}, fmt.Errorf("read the batch after offset %d: %w", r.next, io.ErrUnexpectedEOF)
		}
		if r.err != nil {
			return Batch{}, r.err
		}
		r.fill()
	}
}

// fill grows the buffer only as bytes arrive, since a damaged length can claim any size.
func (r *BatchReader) fill() {
	if len(r.unread) < len(r.buffer) {
		r.buffer = append(r.buffer[:0], r.unread...)
	}
	kept := len(r.buffer)
	if cap(r.buffer) < batchReadBytes || kept > cap(r.buffer)/2 {
		r.buffer = slices.Grow(r.buffer, max(2*cap(r.buffer), minReadAhead)-kept)
	}
	var n int
	n, r.err = r.checked.Read(r.buffer[kept:cap(r.buffer)])
	r.buffer = r.buffer[:kept+n]
	r.unread = r.buffer
}

// Replay is a stream as the data of a [File]. A scan goes forward, except where leader
// epochs step back. A read that lies behind the last one opens the stream again.
type Replay struct {
	// Open returns the stream at its start.
	Open func() (io.ReadCloser, error)

	stream   io.ReadCloser
	position int64
}

// ReadAt implements [io.ReaderAt], for one goroutine.
func (r *Replay) ReadAt(p []byte, position int64) (int, error) {
	if r.stream == nil || position < r.position {
		r.Close()
		stream, err := r.Open()
		if err != nil {
			return 0, err
		}
		r.stream, r.position = stream, 0
	}
	skipped, err := io.CopyN(io.Discard, r.stream, position-r.position)
	r.position += skipped
	if err != nil {
		return 0, err
	}
	n, err := io.ReadFull(r.stream, p)
	r.position += int64(n)
	return n, err
}

// CheckEnd returns an error unless the stream ends after size bytes. A stream may find damage only there.
func (r *Replay) CheckEnd(size int64) error {
	n, err := r.ReadAt(make([]byte, 1), size)
	switch {
	case n > 0, errors.Is(err, io.EOF) && r.position != size:
		return fmt.Errorf("the batches do not end at byte %d, as they did when they were measured", size)
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

// Close ends the stream.
func (r *Replay) Close() {
	if r.stream != nil {
		_ = r.stream.Close() // it was only read
		r.stream = nil
	}
}
