package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// chunkBytes is how much is taken at a time from a codec that has no blocks of its own to give.
const chunkBytes = 64 << 10

// framing is how compressed records are cut into chunks.
type framing int

const (
	gzipStream framing = iota
	snappyBlock
	xerialBlocks
	lz4Blocks
	zstdWhole
	zstdStream
)

// stream is compressed records.
type stream struct {
	framing framing
	// data follows any header that the framing has.
	data []byte
	// need is the size of its largest block, or of the window that its decoder keeps.
	need int64
	// blockTrailer is how many bytes follow each block of lz4.
	blockTrailer int64
}

// inspect finds from headers alone how much memory it takes to decompress data.
func inspect(codec kgo.CompressionCodecType, data []byte) (stream, error) {
	switch codec {
	case kgo.CodecGzip:
		return stream{framing: gzipStream, data: data, need: chunkBytes}, nil
	case kgo.CodecSnappy:
		return inspectSnappy(data)
	case kgo.CodecLz4:
		return inspectLz4(data)
	case kgo.CodecZstd:
		return inspectZstd(data)
	}
	return stream{}, fmt.Errorf("unknown compression codec %d", codec)
}

// The Java client frames snappy as the xerial library does. Most others write one raw block.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = 16
	// maxSnappyRatio is above what the format can reach, which is 64 bytes from 3.
	maxSnappyRatio = 22
)

func inspectSnappy(data []byte) (s stream, err error) {
	if len(data) < xerialHeaderSize || !bytes.HasPrefix(data, []byte(xerialMagic)) {
		s = stream{framing: snappyBlock, data: data}
		s.need, err = snappySize(data)
		return s, err
	}
	s = stream{framing: xerialBlocks, data: data[xerialHeaderSize:]}
	for f := (fields{data: s.data}); len(f.data) > 0; {
		size, err := snappySize(f.int32Bytes())
		if err != nil {
			return s, err
		}
		s.need = max(s.need, size)
	}
	return s, nil
}

func snappySize(block []byte) (int64, error) {
	size, err := s2.DecodedLen(block)
	if err == nil && size/maxSnappyRatio > len(block) {
		err = fmt.Errorf("a snappy block of %d bytes claims to hold %d", len(block), size)
	}
	return int64(size), err
}

// inspectLz4 reads a frame's header as a broker does: there is one frame, of
// independent blocks. Its checksums are left unread. The batch's covers the same
// bytes, and in format 0 Kafka wrote a wrong one, which the library would refuse.
func inspectLz4(data []byte) (stream, error) {
	const (
		magic                           = "\x04\x22\x4d\x18"
		hasBlockChecksums, hasTotalSize = 1 << 4, 1 << 3
	)
	f := fields{data: data}
	head := f.bytes(int64(len(magic)) + 2)
	if !bytes.HasPrefix(head, []byte(magic)) {
		return stream{}, errors.New("no lz4 frame")
	}
	flags, sizeCode := head[4], head[5]>>4&7
	if flags&hasTotalSize != 0 {
		f.bytes(8)
	}
	if f.bytes(1); f.short || sizeCode < 4 {
		return stream{}, errors.New("a bad lz4 frame header")
	}
	s := stream{framing: lz4Blocks, data: f.data, need: 1 << (8 + 2*sizeCode)}
	if flags&hasBlockChecksums != 0 {
		s.blockTrailer = 4
	}
	// Some clients state blocks of 4 MiB for every batch, and lz4 expands less than 256 times.
	s.need = min(s.need, 256*int64(len(data)))
	return s, nil
}

const (
	zstdBlockBytes = 128 << 10
	// zstdWholeBytes is how much is decompressed in one piece, which is faster, whatever the window.
	zstdWholeBytes = 2 << 20
	// zstdSlack is the room past the end that the library's fast path wants.
	zstdSlack = 64
)

// inspectZstd goes by the content if that is smaller than the window. A producer
// at a high level states a window of up to 128 MiB for the smallest batch.
func inspectZstd(data []byte) (stream, error) {
	var window, content int64
	for f := (fields{data: data}); len(f.data) > 0; {
		var h zstd.Header
		if err := h.Decode(f.data); err != nil {
			return stream{}, err
		}
		f.bytes(int64(h.HeaderSize) + int64(h.SkippableSize))
		if !h.Skippable {
			size := passZstdBlocks(&f)
			if h.HasFCS && h.FrameContentSize > uint64(size) {
				return stream{}, fmt.Errorf("a zstd frame of at most %d bytes claims to hold %d", size, h.FrameContentSize)
			}
			if h.HasFCS {
				size = int64(h.FrameContentSize)
			}
			if h.SingleSegment {
				h.WindowSize = h.FrameContentSize
			}
			window, content = max(window, int64(h.WindowSize)), content+size
		}
		if h.HasCheckSum {
			f.bytes(4)
		}
		if f.short {
			return stream{}, io.ErrUnexpectedEOF
		}
	}
	if content <= max(window, zstdWholeBytes) {
		return stream{framing: zstdWhole, data: data, need: content}, nil
	}
	return stream{framing: zstdStream, data: data, need: window}, nil
}

// passZstdBlocks passes the blocks of a frame, and returns the most that they can hold.
func passZstdBlocks(f *fields) (most int64) {
	const raw, repeated = 0, 1
	for last := false; !last; {
		head := f.bytes(3)
		if f.short {
			break
		}
		bits := int64(head[0]) | int64(head[1])<<8 | int64(head[2])<<16
		stored, size := bits>>3, bits>>3
		switch bits >> 1 & 3 {
		case raw:
		case repeated:
			stored = 1
		default:
			size = zstdBlockBytes
		}
		f.bytes(stored)
		most, last = most+size, bits&1 != 0
	}
	return most
}

// workspace is the memory in which one batch after another is decompressed.
type workspace struct {
	// charge is its share of the budget.
	charge int64
	stream stream
	// rest is the blocks still to come. source is the same for a codec that takes a reader.
	rest   fields
	source bytes.Reader
	ended  bool

	chunk, record []byte
	gzip          gzip.Reader
	zstd          *zstd.Decoder
	// window is the largest that zstd has made room for.
	window int64
}

func (w *workspace) size() int64 { return int64(cap(w.chunk)+cap(w.record)) + w.window }

// forgetBatch lets go of the batch's bytes, which are part of a larger block.
func (w *workspace) forgetBatch() {
	w.stream, w.rest = stream{}, fields{}
	w.source.Reset(nil)
	if w.zstd != nil {
		// A stream that was not read to its end keeps the one block decoder, for which DecodeAll would wait.
		_ = w.zstd.Reset(nil) // it fails only after Close
	}
}

// start goes to the stream's first chunk.
func (w *workspace) start() (err error) {
	w.rest, w.ended = fields{data: w.stream.data}, false
	w.source.Reset(w.stream.data)
	if w.zstd == nil && (w.stream.framing == zstdWhole || w.stream.framing == zstdStream) {
		// With a concurrency of 1 it starts no goroutine, and needs no closing. Windows have been checked.
		w.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(1<<41))
	}
	switch {
	case err != nil:
		return err
	case w.stream.framing == gzipStream:
		return w.gzip.Reset(&w.source)
	case w.stream.framing == zstdStream:
		w.window = max(w.window, w.stream.need)
		return w.zstd.Reset(&w.source)
	}
	return nil
}

// next returns a chunk, which may be empty and lasts until the next call, or [io.EOF].
func (w *workspace) next() ([]byte, error) {
	if w.ended {
		return nil, io.EOF
	}
	switch w.stream.framing {
	case gzipStream:
		return w.read(&w.gzip)
	case zstdStream:
		return w.read(w.zstd)
	case lz4Blocks:
		return w.nextLz4()
	case zstdWhole:
		w.ended, w.chunk = true, resize(w.chunk, w.stream.need+zstdSlack)
		return w.zstd.DecodeAll(w.stream.data, w.chunk[:0])
	case snappyBlock:
		w.ended, w.chunk = true, resize(w.chunk, w.stream.need)
		return s2.Decode(w.chunk, w.stream.data)
	}
	if len(w.rest.data) == 0 {
		return nil, io.EOF
	}
	w.chunk = resize(w.chunk, w.stream.need)
	return s2.Decode(w.chunk, w.rest.int32Bytes())
}

func (w *workspace) read(codec io.Reader) ([]byte, error) {
	w.chunk = resize(w.chunk, chunkBytes)
	n, err := codec.Read(w.chunk)
	if errors.Is(err, io.EOF) {
		w.ended, err = true, nil
	}
	return w.chunk[:n], err
}

func (w *workspace) nextLz4() ([]byte, error) {
	const notCompressed = 1 << 31
	head := w.rest.bytes(4)
	if w.rest.short {
		return nil, io.ErrUnexpectedEOF
	}
	length := binary.LittleEndian.Uint32(head)
	if w.ended = length == 0; w.ended {
		return nil, io.EOF
	}
	block := w.rest.bytes(int64(length &^ notCompressed))
	if w.rest.bytes(w.stream.blockTrailer); w.rest.short {
		return nil, io.ErrUnexpectedEOF
	}
	if length&notCompressed != 0 {
		return block, nil
	}
	w.chunk = resize(w.chunk, w.stream.need)
	n, err := lz4.UncompressBlock(block, w.chunk)
	if err != nil {
		return nil, err
	}
	return w.chunk[:n], nil
}

// resize returns a buffer of a size, and keeps no content. It rounds up, so that
// sizes which differ a little share one.
func resize(buffer []byte, size int64) []byte {
	if int64(cap(buffer)) < size {
		return make([]byte, size, (size+chunkBytes-1)/chunkBytes*chunkBytes)
	}
	return buffer[:size]
}
