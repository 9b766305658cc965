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
	// firstFrameSize is small, since that frame is also the trial of whether to compress at all.
	firstFrameSize = 256 << 10
	// maxEncoders bounds the cores that compression takes from a broker.
	maxEncoders = 4
)

// encoder is shared, since its tables are large and hold nothing between frames.
var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, // only wrong options fail
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), maxEncoders)),
		zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(true))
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
	sample, err := c.fill(make([]byte, min(limit+1, firstFrameSize)))
	c.unframed = sample
	return c, err
}

// Shrinks compresses the sample, and reports whether that saves at least a tenth.
// If so, go on with Read. If not, [Compressor.Unread] has the bytes that the source has lost.
func (c *Compressor) Shrinks() bool {
	sample := c.unframed
	c.addFrame(sample)
	if size := int(c.framed); 10*(len(c.pending)+int(TableSize(0))) <= 9*size {
		return true
	}
	c.unframed, c.pending, c.buffer = sample, nil, nil
	return false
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
	c.addFrame(plain)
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

// addFrame compresses plain, up to the last place where a frame may end. A batch that fills all of it is divided.
func (c *Compressor) addFrame(plain []byte) {
	size := int64(len(plain))
	if end := c.source.LastIndexed() - c.framed; end > 0 && !c.ended {
		size = end
	}
	scratch := borrow()
	defer buffers.Put(scratch)
	c.buffer = append(c.buffer[:0], encoder().EncodeAll(plain[:size], scratch[:0])...)
	c.pending, c.saved = c.buffer, int(size)-len(c.buffer)
	c.rows = appendRow(c.rows, c.buffer, int(size))
	c.unframed, c.framed = slices.Clone(plain[size:]), c.framed+size
}
