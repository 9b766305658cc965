package webhdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
)

const (
	// smallBlock is the least block size that HDFS takes by default.
	smallBlock = 1 << 20
	// shortBody fits in a socket's buffer, so it is sent before any answer comes.
	shortBody = 16 << 10
	// A DataNode creates its file some time after it gets the request. So a request that is no longer
	// wanted gets this long to end by itself, or the file could appear after it was cleaned up.
	abandonAfter = 2 * time.Second
)

func (s *service) Write(ctx context.Context, key string, data *parts.Part) error {
	return s.writePart(ctx, newWrite(key, unconditional), data)
}

func (s *service) WriteIf(
	ctx context.Context, key string, data *parts.Part, expected store.Version,
) (store.Version, error) {
	w := newWrite(key, conditional)
	w.expected = expected
	if err := s.writePart(ctx, w, data); err != nil {
		return store.Absent, err
	}
	return w.version, nil
}

func (s *service) writePart(ctx context.Context, w *write, data *parts.Part) error {
	w.size = data.Len()
	err := s.upload(ctx, w, content{body: data.Open(), size: w.size, blockSize: s.blockSizeFor(ctx, w)})
	if err == nil {
		err = s.commit(ctx, w)
	}
	if err != nil {
		s.discard(ctx, w)
	}
	return err
}

// blockSizeFor gives records small blocks. HDFS counts a whole block against the quota while it is
// written, so once entries are refused there is still room for the commit that must precede a deletion.
func (s *service) blockSizeFor(ctx context.Context, w *write) int64 {
	if s.onlyDefaultBlocks.Load() || !isConditional(w.id) && !store.MayUseReserve(ctx) {
		return 0
	}
	return (w.size/smallBlock + 1) * smallBlock
}

// WriteParts sends all parts in one request, which lets HDFS cut the file into whole blocks. The DataNode
// that takes it outlasts the failure of a NameNode or of another DataNode. If it fails itself after the
// first part, what it was sent is gone, and the caller must write again.
func (s *service) WriteParts(ctx context.Context, key string, first *parts.Part, rest *parts.Stream) error {
	var w *write
	var body *partReader
	err := s.retryWhile(ctx, func(error) bool { return body.canRestart() }, func() error {
		w, body = newWrite(key, unconditional), newPartReader(ctx, first, rest)
		return s.uploadParts(ctx, w, body)
	})
	if err != nil {
		return err
	}
	isQueued := func(err error) bool { return !errors.Is(err, store.ErrAborted) }
	err = s.retryWhile(ctx, isQueued, func() error { return s.commit(ctx, w) })
	if err != nil {
		s.discard(ctx, w)
	}
	return err
}

func (s *service) uploadParts(ctx context.Context, w *write, body *partReader) error {
	err := s.upload(ctx, w, content{body: body, size: -1})
	body.release()
	w.size = body.size
	if err == nil && body.err == nil {
		return nil
	}
	s.discard(ctx, w)
	if body.err == nil && !body.canRestart() && !isFinal(err) {
		return fmt.Errorf("%w: the upload broke off after %d bytes: %w", store.ErrUnavailable, body.size, err)
	}
	return cmp.Or(body.err, err)
}

// upload makes w's temporary file.
func (s *service) upload(ctx context.Context, w *write, c content) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	lingering, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(abandonAfter, abandon) })()

	err := s.files.create(lingering, w.temp(), c)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && c.blockSize != 0 && strings.Contains(err.Error(), "min-block-size"):
		s.onlyDefaultBlocks.Store(true)
		return fmt.Errorf("the cluster takes no small blocks: %s", err.Error()) // Unwrapped, so that it is retried.
	case errors.Is(err, store.ErrNotFound):
		return errTempGone
	case err != nil && (c.size < 0 || c.size > shortBody) && !isAnswer(err):
		return cmp.Or(s.findRefusal(ctx, w, c.blockSize), err)
	}
	return err
}

// findRefusal writes one byte beside w. A DataNode that refuses a long body
// closes the connection while it is being sent, which can lose its reason.
func (s *service) findRefusal(ctx context.Context, w *write, blockSize int64) error {
	probe := w.sibling()
	defer s.discard(ctx, probe)
	err := s.files.create(ctx, probe.temp(), content{body: strings.NewReader("?"), size: 1, blockSize: blockSize})
	if isFinal(err) {
		return err
	}
	return nil
}

// isAnswer reports whether HDFS itself has given err.
func isAnswer(err error) bool {
	_, ok := errors.AsType[*remoteException](err)
	return ok || isFinal(err)
}

// isFinal reports whether a write has failed for a reason that callers tell apart.
func isFinal(err error) bool {
	return errors.Is(err, store.ErrFull) || errors.Is(err, store.ErrDenied) || errors.Is(err, store.ErrAborted)
}

// discard also keeps a rename that is still on its way from landing.
func (s *service) discard(ctx context.Context, w *write) {
	s.retries.CleanUp(ctx, func(ctx context.Context) error { return s.removeUpload(ctx, w.temp()) })
}

// retryWhile gives up early at an error for which mayRepeat is false.
func (s *service) retryWhile(ctx context.Context, mayRepeat func(error) bool, attempt func() error) error {
	var final error
	err := s.retries.Do(ctx, func() error {
		err := attempt()
		if err != nil && !mayRepeat(err) {
			final, err = err, nil
		}
		return err
	})
	return cmp.Or(err, final)
}

// partReader joins parts again, and holds one at a time. A failure looks like the end to its reader,
// so that the DataNode closes the file and answers, and is kept in err.
type partReader struct {
	ctx         context.Context
	first, part *parts.Part
	rest        *parts.Stream
	reader      io.Reader
	size        int64
	err         error
}

func newPartReader(ctx context.Context, first *parts.Part, rest *parts.Stream) *partReader {
	return &partReader{ctx: ctx, first: first, part: first, rest: rest, reader: first.Open()}
}

func (r *partReader) Read(p []byte) (int, error) {
	for r.err == nil {
		n, err := r.reader.Read(p)
		r.size += int64(n)
		switch {
		case r.ctx.Err() != nil:
			r.err = context.Cause(r.ctx)
		case err != nil && !errors.Is(err, io.EOF):
			r.err = err
		case n > 0 || err == nil:
			return n, nil
		case r.rest.Done():
			return 0, io.EOF
		default:
			r.err = r.advance()
		}
	}
	return 0, io.EOF
}

func (r *partReader) advance() error {
	r.part.Release()
	next, err := r.rest.Next(r.ctx)
	if err != nil {
		return err
	}
	r.part, r.reader = next, next.Open()
	return nil
}

// canRestart reports whether nothing has been lost of what was read.
func (r *partReader) canRestart() bool { return r.part == r.first && r.err == nil }

// release leaves the first part to its owner.
func (r *partReader) release() {
	if r.part != r.first {
		r.part.Release()
	}
}
