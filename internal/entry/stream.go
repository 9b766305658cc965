package entry

import (
	"context"
	"io"
)

const (
	streamBuffer = 256 << 10
	// lookBack is how far a reader may step back without a new request, as one that searches for a sound batch does.
	lookBack = 16 << 10
	// longestSkip is about as much as can be read in the time of a new request.
	longestSkip = 1 << 20
)

// stream is an object as a file, for one reader that mostly goes forward. That
// takes one request and little memory, however small the reads are.
type stream struct {
	ctx    context.Context
	object Object

	body io.ReadCloser
	// buffer has the bytes from position start up to where body goes on.
	buffer []byte
	start  int64
}

// ReadAt implements [io.ReaderAt], for one goroutine at a time.
func (s *stream) ReadAt(p []byte, position int64) (n int, err error) {
	for n < len(p) {
		switch at := position + int64(n); {
		case at >= s.object.Size:
			return n, io.EOF
		case at >= s.start && at < s.end():
			n += copy(p[n:], s.buffer[at-s.start:])
		default:
			if err := s.fill(at); err != nil {
				s.close()
				return n, s.object.readError(s.ctx, err)
			}
		}
	}
	return n, nil
}

func (s *stream) end() int64 { return s.start + int64(len(s.buffer)) }

// fill moves the buffer towards a position.
func (s *stream) fill(position int64) error {
	if s.body == nil || position < s.start || position > s.end()+longestSkip {
		s.close()
		body, err := s.object.store.GetRange(s.ctx, s.object.Key, position, s.object.Size-position)
		if err != nil {
			return err
		}
		s.body, s.start, s.buffer = body, position, make([]byte, 0, min(s.object.Size+lookBack, streamBuffer))
	}
	kept := copy(s.buffer, s.buffer[max(len(s.buffer)-lookBack, 0):])
	s.start = s.end() - int64(kept)
	s.buffer = s.buffer[:min(int64(cap(s.buffer)), s.object.Size-s.start)]
	_, err := io.ReadFull(s.body, s.buffer[kept:])
	return err
}

// close ends the request. A later read makes a new one.
func (s *stream) close() {
	if s.body != nil {
		_ = s.body.Close() // what was read has been checked
	}
	s.body, s.buffer = nil, nil
}
