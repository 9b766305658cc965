package entry

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// longestSkip is about as much as can be read in the time of a new request.
const longestSkip = 1 << 20

// Throttle bounds a reader's requests. It counts bytes as they are stored.
type Throttle interface {
	// Admit waits until a request may be made for some of the bytes that are wanted. Call done when it has ended.
	Admit(ctx context.Context, key string, wanted int64) (allowed int64, done func(), err error)
}

// download is a stored object as a file, for one goroutine that mostly goes
// forward. That takes one request, for all up to end, unless a throttle divides it.
type download struct {
	ctx    context.Context
	object Object
	end    int64

	body io.ReadCloser
	done func()
	// position is where body goes on, up to bodyEnd.
	position, bodyEnd int64
}

func (o Object) download(ctx context.Context, end int64) *download {
	return &download{ctx: ctx, object: o, end: end}
}

// ReadAt implements [io.ReaderAt], for bytes that the object should have.
func (d *download) ReadAt(p []byte, position int64) (n int, err error) {
	for n < len(p) {
		at := position + int64(n)
		if err := d.seek(at, position+int64(len(p))); err != nil {
			return n, err
		}
		part := p[n:][:min(int64(len(p)-n), d.bodyEnd-at)]
		if _, err := io.ReadFull(d.body, part); err != nil {
			return n, d.fail(err)
		}
		n, d.position = n+len(part), at+int64(len(part))
		if d.position == d.bodyEnd {
			d.close()
		}
	}
	return n, nil
}

// seek leaves a request open whose next byte is at a position. A new one reaches at least to end, if it may.
func (d *download) seek(position, end int64) error {
	if d.body != nil && position >= d.position && position < min(d.bodyEnd, d.position+longestSkip) {
		_, err := io.CopyN(io.Discard, d.body, position-d.position)
		d.position = position
		return d.fail(err)
	}
	d.close()
	length := max(d.end, end) - position
	var err error
	if d.object.throttle != nil {
		if length, d.done, err = d.object.throttle.Admit(d.ctx, d.object.Key, length); err != nil {
			return err
		}
	}
	body, err := d.object.store.GetRange(d.ctx, d.object.Key, position, length)
	if err == nil {
		d.body, d.position, d.bodyEnd = body, position, position+length
	}
	return d.fail(err)
}

// fail tells an object that is too short, which is damage, from a connection
// that broke, which gives the same error. It passes on nil.
func (d *download) fail(cause error) error {
	if cause == nil {
		return nil
	}
	d.close()
	o := d.object
	if errors.Is(cause, io.EOF) { // a caller would take it for the end of the file
		cause = io.ErrUnexpectedEOF
	}
	if errors.Is(cause, io.ErrUnexpectedEOF) {
		for listed, err := range o.store.List(d.ctx, o.Key) {
			if err == nil && listed.Key == o.Key && listed.Size < o.Size {
				return o.Damaged(fmt.Errorf("it ends after %d bytes", listed.Size))
			}
		}
	}
	return fmt.Errorf("read %s: %w", o.Key, cause)
}

// close ends the request. A later read makes a new one.
func (d *download) close() {
	if d.body != nil {
		_ = d.body.Close() // what was read has been checked
	}
	if d.done != nil {
		d.done()
	}
	d.body, d.done = nil, nil
}
