package pinterest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// A .log is asked for in three steps: enough for a search, enough for a large batch, and all the rest.
	searchBytes, batchBytes = 64 << 10, 4 << 20
	// longestSkip is about as much as can be read in the time of a new request.
	longestSkip = 1 << 20
	// indexBytes is how much of an index is in memory.
	indexBytes = 256 << 10
)

// errChanged means that the uploader has deleted or replaced an object since it was listed.
var errChanged = fmt.Errorf("was deleted or replaced while it was read, so %w", manifest.ErrStale)

// object is one that is being read, by one goroutine.
type object struct {
	store.Object
	ctx    context.Context
	reader Reader

	// window has the bytes from position start on.
	window []byte
	start  int64
}

func (o *object) fillWindow(start, length int64) error {
	o.start = min(max(start, 0), max(o.Size-length, 0))
	window := make([]byte, min(length, o.Size))
	body, err := o.reader.GetRange(o.ctx, o.Key, o.start, int64(len(window)))
	if err == nil {
		defer body.Close()
		_, err = io.ReadFull(body, window)
	}
	if o.window = window; err != nil {
		o.window = nil
	}
	return o.describe(err)
}

func (o *object) fromWindow(position int64) []byte {
	if at := position - o.start; at >= 0 && at < int64(len(o.window)) {
		return o.window[at:]
	}
	return nil
}

// describe passes on nil.
func (o *object) describe(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrNotFound), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return fmt.Errorf("%s %w", o.Key, errChanged)
	}
	return fmt.Errorf("read %s: %w", o.Key, err)
}

// indexReader serves a binary search. An index is only a hint, so its errors are passed over.
type indexReader struct {
	object
	err error
}

// ReadAt implements [io.ReaderAt].
func (r *indexReader) ReadAt(p []byte, position int64) (int, error) {
	if r.err == nil && len(r.fromWindow(position)) < len(p) {
		r.err = r.fillWindow(position-indexBytes/2, indexBytes)
	}
	return copy(p, r.fromWindow(position)), r.err
}

// identity is the start of a batch, up to its checksum, and where in the file that is.
type identity struct {
	position int64
	bytes    [21]byte
}

// logReader reads a .log. The further a read goes on from the one before, the more it asks for.
type logReader struct {
	object
	// expected is what the object had when it was examined. Another leader's uploader may overwrite it.
	expected []identity

	body io.ReadCloser
	// The last request was for so many bytes, up to position end. body goes on at next.
	asked, next, end int64
}

// ReadAt implements [io.ReaderAt].
func (r *logReader) ReadAt(p []byte, position int64) (n int, _ error) {
	for n < len(p) {
		read, err := r.readSome(p[n:], position+int64(n))
		if err != nil {
			return 0, err
		}
		n += read
	}
	for _, want := range r.expected {
		first, end := max(position, want.position), min(position+int64(n), want.position+int64(len(want.bytes)))
		if first < end && !bytes.HasPrefix(want.bytes[first-want.position:], p[first-position:end-position]) {
			return 0, fmt.Errorf("%s %w", r.Key, errChanged)
		}
	}
	return n, nil
}

func (r *logReader) readSome(p []byte, position int64) (int, error) {
	if kept := r.fromWindow(position); len(kept) > 0 {
		return copy(p, kept), nil
	}
	goesOn := r.asked > 0 && position >= r.next && position < r.next+longestSkip
	switch {
	case position >= r.Size:
		return 0, io.EOF
	case !goesOn:
		r.close()
		err := r.fillWindow(position, searchBytes)
		r.asked, r.next = searchBytes, r.start+int64(len(r.window))
		return 0, err
	case r.body == nil || position >= r.end:
		return 0, r.request(position)
	}
	p = p[:min(int64(len(p)), r.end-position)]
	_, err := io.CopyN(io.Discard, r.body, position-r.next)
	if err == nil {
		_, err = io.ReadFull(r.body, p)
	}
	if r.next = position + int64(len(p)); err != nil {
		r.close()
	}
	return len(p), r.describe(err)
}

func (r *logReader) request(position int64) error {
	r.close()
	length := r.Size - position
	if r.asked <= searchBytes {
		length = min(length, batchBytes)
	}
	body, err := r.reader.GetRange(r.ctx, r.Key, position, length)
	if err == nil {
		r.body, r.asked, r.next, r.end = body, length, position, position+length
	}
	return r.describe(err)
}

func (r *logReader) close() {
	if r.body != nil {
		_ = r.body.Close() // it was only read
		r.body = nil
	}
}
