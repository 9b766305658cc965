package entry

import (
	"context"
	"fmt"
	"io"

	"github.com/sediment-kafka/sediment/manifest"
)

const (
	streamBuffer = 256 << 10
	// lookBack is how far a reader of batches steps back, to a header that it has seen in part.
	lookBack = 4 << 10
	// longestSkip is about as much as can be read in the time of a new request.
	longestSkip = 1 << 20
)

// Stream is an object as a file, for one reader that mostly goes forward. That
// takes one request and little memory, however small the reads are.
type Stream struct {
	ctx   context.Context
	place *manifest.Partition
	name  string
	size  int64

	body io.ReadCloser
	// buffer has the bytes from position start up to where body goes on.
	buffer []byte
	start  int64
}

// NewStream returns a stream of one of a partition's objects. Close it after use.
func NewStream(ctx context.Context, place *manifest.Partition, name string, size int64) *Stream {
	return &Stream{ctx: ctx, place: place, name: name, size: size}
}

// ReadAt implements [io.ReaderAt], for one goroutine at a time.
func (s *Stream) ReadAt(p []byte, position int64) (n int, err error) {
	for n < len(p) {
		switch at := position + int64(n); {
		case at >= s.size:
			return n, io.EOF
		case at >= s.start && at < s.end():
			n += copy(p[n:], s.buffer[at-s.start:])
		default:
			if err := s.fill(at); err != nil {
				s.Close()
				return n, fmt.Errorf("read %s: %w", s.place.Key(s.name), err)
			}
		}
	}
	return n, nil
}

func (s *Stream) end() int64 { return s.start + int64(len(s.buffer)) }

// fill moves the buffer towards a position.
func (s *Stream) fill(position int64) error {
	if s.body == nil || position < s.start || position > s.end()+longestSkip {
		s.Close()
		body, err := s.place.Store().GetRange(s.ctx, s.place.Key(s.name), position, s.size-position)
		if err != nil {
			return err
		}
		s.body, s.start, s.buffer = body, position, make([]byte, 0, min(s.size+lookBack, streamBuffer))
	}
	kept := copy(s.buffer, s.buffer[max(len(s.buffer)-lookBack, 0):])
	s.start = s.end() - int64(kept)
	s.buffer = s.buffer[:min(int64(cap(s.buffer)), s.size-s.start)]
	_, err := io.ReadFull(s.body, s.buffer[kept:])
	return err
}

// Close ends the request. A later read makes a new one.
func (s *Stream) Close() {
	if s.body != nil {
		_ = s.body.Close() // what was read has been checked
	}
	s.body, s.buffer = nil, nil
}
