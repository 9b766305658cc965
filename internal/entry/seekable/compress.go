package seekable

import (
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// sampleSize is small, since the trial is all waste where it fails.
	sampleSize = 64 << 10
	// maxEncoders bounds the cores that compression takes from a broker.
	maxEncoders = 4
)

// encoder is shared, since its tables are large and hold nothing between frames.
var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, // only wrong options fail
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), maxEncoders)),
		zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(true))
	return e
})

// buffers are borrowed for one frame at a time, so that an upload that waits holds little.
var buffers = sync.Pool{New: func() any { return new([MaxFrameSize + frameOverhead]byte) }}

func borrow() *[MaxFrameSize + frameOverhead]byte {
	buffer, _ := buffers.Get().(*[MaxFrameSize + frameOverhead]byte)
	return buffer
}

// Source is what is to be compressed.
type Source interface {
	io.Reader
	// LastIndexed returns the last position so far at which a frame may best end.
	LastIndexed() int64
}

// Compressor yields a source in the seekable format.
type Compressor struct {
	source Source
	// OnFrame, if set, is told by how many bytes each frame has shrunk, before it is yielded.
	OnFrame func(saved int) error

	// unframed was read from the source, and starts at position framed.
	unframed []byte
	framed   int64
	ended    bool

	// pending is what is left to yield of buffer.
	pending, buffer []byte
	saved           int
	rows, table     []byte
}

// Sample reads the start of a source, of which at most limit bytes are left.
func Sample(source Source, limit int64) (*Compressor, error) {
	c := &Compressor{source: source}
	// One byte more shows whether that is all.
	sample, err := c.fill(make([]byte, min(limit+1, sampleSize)))
	c.unframed = sample
	return c, err
}

// Shrinks compresses the sample, and reports whether that saves at least a tenth.
// If so, go on with Read. If not, [Compressor.Unread] has the bytes that the source has lost.
func (c *Compressor) Shrinks() bool {
	scratch := borrow()
	defer buffers.Put(scratch)
	frame := encoder().EncodeAll(c.unframed, scratch[:0])
	if 10*(int64(len(frame))+TableSize(0)) > 9*int64(len(c.unframed)) {
		return false
	}
	if c.ended {
		c.buffer = slices.Clone(frame)
		c.addFrame(c.unframed, len(c.unframed))
	}
	return true
}

// Unread returns what was read from the source and is in no frame.
func (c *Compressor) Unread() []byte { return c.unframed }

// Limit returns the most bytes that Read will yield, if the source has at most so many left.
func (c *Compressor) Limit(left int64) int64 {
	return int64(len(c.pending)+len(c.rows)) + MaxSize(left+int64(len(c.unframed)))
}

// TableCRC32C returns the checksum of the seek table, once Read has returned [io.EOF].
func (c *Compressor) TableCRC32C() uint32 { return checksum(c.table) }

// Read implements [io.Reader].
func (c *Compressor) Read(p []byte) (int, error) {
	if len(c.pending) == 0 {
		if err := c.next(); err != nil {
			return 0, err
		}
	}
	if saved := c.saved; saved > 0 && c.OnFrame != nil {
		c.saved = 0
		if err := c.OnFrame(saved); err != nil {
			return 0, err
		}
	}
	n := copy(p, c.pending)
	c.pending = c.pending[n:]
	return n, nil
}

func (c *Compressor) next() error {
	switch {
	case c.table != nil:
		return io.EOF
	case c.ended:
		c.table = encodeTable(c.rows)
		c.pending = c.table
		return nil
	}
	buffer := borrow()
	defer buffers.Put(buffer)
	plain, err := c.fill(buffer[:MaxFrameSize])
	if err != nil {
		return err
	}
	if len(plain) == 0 {
		return c.next()
	}
	// A batch that fills all of the buffer is divided.
	size := len(plain)
	if end := c.source.LastIndexed() - c.framed; end > 0 && !c.ended {
		size = int(end)
	}
	// With no room at all, the encoder would allocate as much as it is given.
	c.buffer = encoder().EncodeAll(plain[:size], slices.Grow(c.buffer[:0], size/4))
	c.addFrame(plain, size)
	return nil
}

// fill returns as much of buffer as what is unframed and the source can fill.
func (c *Compressor) fill(buffer []byte) ([]byte, error) {
	filled := copy(buffer, c.unframed)
	for filled < len(buffer) && !c.ended {
		n, err := c.source.Read(buffer[filled:])
		filled, c.ended = filled+n, errors.Is(err, io.EOF)
		if err != nil && !c.ended {
			return nil, err
		}
	}
	return buffer[:filled], nil
}

// addFrame takes buffer as the frame of the first size bytes of plain, and keeps the rest for the next.
func (c *Compressor) addFrame(plain []byte, size int) {
	c.pending, c.saved = c.buffer, size-len(c.buffer)
	c.rows = appendRow(c.rows, c.buffer, size)
	c.unframed, c.framed = append(c.unframed[:0], plain[size:]...), c.framed+int64(size)
}
