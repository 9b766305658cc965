package seekable

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// decoder is shared like the encoder. It never writes past the room that it is given.
var decoder = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, // only wrong options fail
		zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(2*MaxFrameSize))
	return d
})

// Decompressor is an object's content as a file, for one goroutine at a time. It
// reads whole frames, and keeps the last one of which only a part was asked for.
type Decompressor struct {
	table  *Table
	object io.ReaderAt

	kept     []byte
	keptFrom int64
}

// Open returns the content of the table's object.
func (t *Table) Open(object io.ReaderAt) *Decompressor {
	return &Decompressor{table: t, object: object}
}

// ReadAt implements [io.ReaderAt].
func (d *Decompressor) ReadAt(p []byte, position int64) (n int, err error) {
	for n < len(p) {
		at := position + int64(n)
		if at >= d.table.Size() {
			return n, io.EOF
		}
		if at >= d.keptFrom && at < d.keptFrom+int64(len(d.kept)) {
			n += copy(p[n:], d.kept[at-d.keptFrom:])
			continue
		}
		frame := d.table.FrameAt(at)
		size := int(frame.To - frame.From)
		if at == frame.From && size <= len(p)-n {
			if err := d.decode(frame, p[n:n+size]); err != nil {
				return n, err
			}
			n += size
			continue
		}
		d.kept = slices.Grow(d.kept[:0], size)
		if err := d.decode(frame, d.kept[:size]); err != nil {
			return n, err
		}
		d.kept, d.keptFrom = d.kept[:size], frame.From
	}
	return n, nil
}

// decode fills plain, which has the frame's stated size.
func (d *Decompressor) decode(frame Frame, plain []byte) error {
	buffer := borrow()
	defer buffers.Put(buffer)
	stored := buffer[:frame.StoredTo-frame.StoredFrom]
	if err := readFull(d.object, stored, frame.StoredFrom); err != nil {
		return err
	}
	// The decoder holds the content against the frame's checksum, and this holds that against the table's.
	var header zstd.Header
	if header.Decode(stored) != nil || !header.HasCheckSum ||
		binary.LittleEndian.Uint32(stored[len(stored)-checksumSize:]) != frame.checksum {
		return fmt.Errorf("the frame at position %d is not the one in its seek table", frame.From)
	}
	decoded, err := decoder().DecodeAll(stored, plain[:0:len(plain)])
	if err != nil {
		return fmt.Errorf("the frame at position %d: %w", frame.From, err)
	}
	if len(decoded) != len(plain) {
		return fmt.Errorf("the frame at position %d has %d bytes instead of %d", frame.From, len(decoded), len(plain))
	}
	copy(plain, decoded) // it costs nothing where the decoder has written in place
	return nil
}
