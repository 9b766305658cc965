package parts

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"

	"golang.org/x/sync/semaphore"
)

// ErrOverLimit means that a body yielded more than its caller said it could.
var ErrOverLimit = errors.New("the body is longer than its limit")

// checksummer is a body that takes a CRC32C anyway. It returns that of the bytes it
// has yielded since the last call.
type checksummer interface{ CutCRC32C() uint32 }

// Stream cuts a body into parts. One goroutine reads it; any may release.
type Stream struct {
	pool   *Pool
	body   io.Reader
	pace   pace
	group  string
	window *semaphore.Weighted
	left   int64
	small  bool
	done   bool
}

// Stream returns the parts of body, which yields at most limit bytes. When
// memory is short, the directories of the keys take turns.
func (p *Pool) Stream(key string, body io.Reader, limit int64) *Stream {
	return &Stream{
		pool: p, body: body, pace: paceOf(body), group: path.Dir(key),
		left: max(limit, 0), small: limit <= chunkSize, window: semaphore.NewWeighted(p.window),
	}
}

// Window returns how many of the stream's parts can exist at once.
func (s *Stream) Window() int { return int(s.pool.window) }

// Done reports whether the body has ended, without an error.
func (s *Stream) Done() bool { return s.done }

// Left returns the most that the body may still yield.
func (s *Stream) Left() int64 { return s.left }

// Next waits for memory and reads a part, which the caller releases. The part
// that makes [Stream.Done] true may be short or empty.
func (s *Stream) Next(ctx context.Context) (*Part, error) {
	if s.small {
		return s.readSmall(ctx)
	}
	want := min(s.left, Size)
	reserved := chunksFor(want)
	if err := s.reserve(ctx, reserved); err != nil {
		return nil, fmt.Errorf("wait for memory: %w", err)
	}
	part := &Part{pace: s.pace}
	err := s.fill(ctx, part, want, func() []byte { return s.pool.arena.get()[:] })
	s.pool.budget.Release(reserved - int64(len(part.chunks)))
	part.free = func() { s.free(part.chunks) }
	if err != nil {
		part.Release()
		return nil, fmt.Errorf("read the body: %w", err)
	}
	return part, nil
}

// readSmall reads a small body into a buffer of its own size.
func (s *Stream) readSmall(ctx context.Context) (*Part, error) {
	size := s.left
	if s.pool.small.Acquire(ctx, size) != nil {
		return nil, fmt.Errorf("wait for memory: %w", context.Cause(ctx))
	}
	part := &Part{pace: s.pace, free: func() { s.pool.small.Release(size) }}
	if err := s.fill(ctx, part, size, func() []byte { return make([]byte, size) }); err != nil {
		part.Release()
		return nil, fmt.Errorf("read the body: %w", err)
	}
	return part, nil
}

func (s *Stream) reserve(ctx context.Context, chunks int64) error {
	if err := s.window.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	if err := s.pool.reserve(ctx, s.group, chunks); err != nil {
		s.window.Release(1)
		return context.Cause(ctx)
	}
	return nil
}

func (s *Stream) free(chunks [][]byte) {
	s.pool.arena.put(chunks)
	s.pool.budget.Release(int64(len(chunks)))
	s.window.Release(1)
}

func (s *Stream) fill(ctx context.Context, part *Part, want int64, take func() []byte) error {
	body, sums := s.body.(checksummer)
	for part.size < want && !s.done {
		buffer := take()[:min(want-part.size, chunkSize)]
		n, err := s.read(ctx, buffer)
		part.chunks = append(part.chunks, buffer[:n])
		if !sums {
			part.crc = crc32.Update(part.crc, castagnoli, buffer[:n]) // while it is in the cache
		}
		part.size += int64(n)
		s.left -= int64(n)
		if err != nil {
			return err
		}
	}
	if sums {
		part.crc = body.CutCRC32C()
	}
	if s.left == 0 && !s.done {
		return s.expectEnd(ctx)
	}
	return nil
}

// expectEnd reads past the limit, because a body that checks itself may report
// damage only after its last byte.
func (s *Stream) expectEnd(ctx context.Context) error {
	n, err := s.read(ctx, make([]byte, 1))
	if err == nil && n > 0 {
		return ErrOverLimit
	}
	return err
}

// read is not io.ReadFull, which would confuse a short body with one that
// fails with io.ErrUnexpectedEOF, and drops an error that comes with the last
// bytes.
func (s *Stream) read(ctx context.Context, buffer []byte) (int, error) {
	filled := 0
	for filled < len(buffer) {
		if ctx.Err() != nil {
			return filled, context.Cause(ctx)
		}
		n, err := s.body.Read(buffer[filled:])
		filled += n
		if err == io.EOF { // A wrapped EOF is a failure, not the end.
			s.done = true
			break
		}
		if err != nil {
			return filled, err
		}
	}
	return filled, nil
}
