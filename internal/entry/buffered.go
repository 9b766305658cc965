package entry

import "io"

const (
	streamBuffer = 256 << 10
	// lookBack is how far a reader may step back without a new request, as one that searches for a sound batch does.
	lookBack = 16 << 10
)

// buffered reads a file in large steps, for one goroutine that mostly goes forward in small ones.
type buffered struct {
	source io.ReaderAt
	size   int64

	// buffer has the bytes from position start on.
	buffer []byte
	start  int64
}

// ReadAt implements [io.ReaderAt].
func (b *buffered) ReadAt(p []byte, position int64) (n int, err error) {
	for n < len(p) {
		switch at := position + int64(n); {
		case at >= b.size:
			return n, io.EOF
		case at >= b.start && at < b.end():
			n += copy(p[n:], b.buffer[at-b.start:])
		default:
			if err := b.fill(at); err != nil {
				return n, err
			}
		}
	}
	return n, nil
}

func (b *buffered) end() int64 { return b.start + int64(len(b.buffer)) }

// fill moves the buffer towards a position.
func (b *buffered) fill(position int64) error {
	if b.buffer == nil {
		b.start, b.buffer = position, make([]byte, 0, min(b.size+lookBack, streamBuffer))
	}
	if position < b.start || position > b.end()+longestSkip {
		b.start, b.buffer = position, b.buffer[:0]
	}
	kept := copy(b.buffer, b.buffer[max(len(b.buffer)-lookBack, 0):])
	b.start = b.end() - int64(kept)
	b.buffer = b.buffer[:min(int64(cap(b.buffer)), b.size-b.start)]
	_, err := b.source.ReadAt(b.buffer[kept:], b.start+int64(kept))
	if err != nil {
		b.buffer = nil
	}
	return err
}
