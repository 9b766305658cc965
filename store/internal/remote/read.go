package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/keys"
)

// Room for a whole object is set aside only up to this, whatever the answer claims.
const maxPresize = 16 << 20

var errTruncated = errors.New("the answer ended early")

func (s *bucket) Get(ctx context.Context, key string) (data []byte, version store.Version, err error) {
	err = keys.Check(key)
	if err == nil {
		err = s.retries.Do(ctx, func() (err error) {
			data, version, err = s.readAll(ctx, key)
			return err
		})
	}
	return data, version, s.wrapError("get", key, err)
}

func (s *bucket) readAll(ctx context.Context, key string) ([]byte, store.Version, error) {
	content, err := s.service.Read(ctx, s.prefix+key, Span{})
	if err != nil {
		return nil, store.Absent, err
	}
	defer content.Body.Close()
	var data bytes.Buffer
	data.Grow(int(min(content.Span.Length, maxPresize)) + bytes.MinRead)
	n, err := data.ReadFrom(content.Body)
	switch {
	case err != nil:
		return nil, store.Absent, err
	case n < content.Span.Length:
		return nil, store.Absent, errTruncated
	case content.Version == store.Absent:
		return nil, store.Absent, errNoVersion
	}
	return data.Bytes(), content.Version, nil
}

func (s *bucket) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if err := keys.Check(key); err != nil {
		return nil, s.wrapError("get", key, err)
	}
	if offset < 0 || length < 0 || length > math.MaxInt64-offset {
		return nil, s.wrapError("get", key, fmt.Errorf("invalid range of %d bytes at %d", length, offset))
	}
	if length == 0 {
		return http.NoBody, nil
	}
	r := &rangeReader{ctx: ctx, bucket: s, key: key, left: Span{Offset: offset, Length: length}}
	if err := s.retries.Do(ctx, r.connect); err != nil {
		return nil, s.wrapError("get", key, err)
	}
	return r, nil
}

// rangeReader asks again for the rest when a body breaks off. Every byte that
// arrives resets the retries.
type rangeReader struct {
	ctx     context.Context
	bucket  *bucket
	key     string
	left    Span
	version store.Version
	body    io.ReadCloser
	err     error
}

func (r *rangeReader) connect() error {
	content, err := r.bucket.service.Read(r.ctx, r.bucket.prefix+r.key, r.left)
	if err != nil {
		return err
	}
	if err := r.check(content); err != nil {
		_ = content.Body.Close()
		return err
	}
	r.body, r.version = content.Body, content.Version
	return nil
}

func (r *rangeReader) check(content Content) error {
	failure := NewStatusError(http.StatusPartialContent)
	switch {
	case r.version != store.Absent && content.Version != r.version:
		failure.Reason = "from an object that was replaced during the read"
	case content.Span.Offset != r.left.Offset:
		failure.Reason = fmt.Sprintf("from byte %d instead of %d", content.Span.Offset, r.left.Offset)
	case content.Span.Length >= 0 && content.Span.Length < r.left.Length:
		failure.Kind = io.ErrUnexpectedEOF
		failure.Reason = fmt.Sprintf("with %d of %d bytes", content.Span.Length, r.left.Length)
	default:
		return nil
	}
	return failure
}

func (r *rangeReader) Read(p []byte) (int, error) {
	switch {
	case r.err != nil:
		return 0, r.err
	case r.left.Length == 0:
		return 0, io.EOF
	case len(p) == 0:
		return 0, nil
	}
	p = p[:min(int64(len(p)), r.left.Length)]
	n, err := Retry(r.ctx, r.bucket.retries, func() (int, error) { return r.readSome(p) })
	r.err = r.bucket.wrapError("get", r.key, err)
	return n, r.err
}

func (r *rangeReader) readSome(p []byte) (int, error) {
	if r.body == nil {
		if err := r.connect(); err != nil {
			return 0, err
		}
	}
	n, err := r.body.Read(p)
	r.left = Span{Offset: r.left.Offset + int64(n), Length: r.left.Length - int64(n)}
	if err != nil {
		r.disconnect()
	}
	switch {
	case n > 0:
		return n, nil
	case errors.Is(err, io.EOF):
		return 0, errTruncated
	}
	return 0, err
}

func (r *rangeReader) disconnect() {
	if r.body != nil {
		_ = r.body.Close() // Nothing was written, so nothing can be lost.
		r.body = nil
	}
}

func (r *rangeReader) Close() error {
	r.disconnect()
	r.err = http.ErrBodyReadAfterClose
	return nil
}

// SpanOf returns what an answer with these headers holds. Either may be nil.
func SpanOf(contentRange *string, contentLength *int64) Span {
	var first, last int64
	if contentRange != nil {
		if _, err := fmt.Sscanf(*contentRange, "bytes %d-%d/", &first, &last); err == nil {
			return Span{Offset: first, Length: last - first + 1}
		}
	}
	if contentLength != nil {
		return Span{Length: *contentLength}
	}
	return Span{Length: -1}
}
