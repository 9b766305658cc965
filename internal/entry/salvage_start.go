package entry

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/sediment-kafka/sediment/internal/entry/seekable"
)

// Both age and the seekable format need an object's end to read in its middle. Without that, it is decoded from its start.

// openWithoutEnd returns the content up to the first frame or chunk that cannot be decoded.
func (s *Salvaged) openWithoutEnd() (io.ReaderAt, int64, error) {
	content, err := s.decodeFromStart()
	var size int64
	if err == nil {
		size, _ = io.Copy(io.Discard, content) // it ends with the damage, or with the store's failure
	}
	return &forward{salvaged: s}, size, s.stored.failure
}

func (s *Salvaged) decodeFromStart() (content io.Reader, err error) {
	content = io.NewSectionReader(s.stored, 0, s.log.Stored.Size)
	if s.log.entry.Encrypted() {
		content, err = age.Decrypt(content, s.log.fileKey)
	}
	if s.log.entry.Compressed() {
		// Only wrong options fail. It starts no goroutine, and so needs no closing.
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*seekable.MaxFrameSize))
		content = &frameReader{source: bufio.NewReader(content), decoder: decoder}
	}
	return content, err
}

// forward is the content as a file. A step back starts again from the beginning.
type forward struct {
	salvaged *Salvaged
	content  io.Reader
	position int64
}

// ReadAt implements [io.ReaderAt], for bytes that have been decoded once. So no error of it is damage.
func (f *forward) ReadAt(p []byte, position int64) (n int, err error) {
	if f.content == nil || position < f.position {
		f.position = 0
		f.content, err = f.salvaged.decodeFromStart()
	}
	if err == nil {
		_, err = io.CopyN(io.Discard, f.content, position-f.position)
	}
	if err == nil {
		n, err = io.ReadFull(f.content, p)
	}
	f.position = position + int64(n)
	if err != nil {
		f.content = nil
		return n, cmp.Or(f.salvaged.stored.failure, errors.New("the object has changed while it was read"))
	}
	return n, nil
}

const (
	blockHeaderSize, frameChecksumSize = 3, 4
	// repeatBlock is the type of a block that stores one byte, whatever size it states.
	repeatBlock = 1
)

var errNoFrame = errors.New("no sound frame starts here")

// frameReader decompresses frames that follow each other. Unlike zstd's own
// reader, it yields nothing of a frame that has not passed its checksum.
type frameReader struct {
	source  *bufio.Reader
	decoder *zstd.Decoder
	frame   bytes.Buffer
	// pending is what is left to yield of plain.
	plain, pending []byte
}

// Read implements [io.Reader].
func (r *frameReader) Read(p []byte) (n int, err error) {
	for len(r.pending) == 0 {
		if err := r.readFrame(); err != nil {
			return 0, err
		}
		if r.plain, err = r.decoder.DecodeAll(r.frame.Bytes(), r.plain[:0]); err != nil {
			return 0, err
		}
		r.pending = r.plain
	}
	n = copy(p, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}

// readFrame finds a frame's end by the sizes of its blocks, as in RFC 8878.
func (r *frameReader) readFrame() error {
	r.frame.Reset()
	start, _ := r.source.Peek(zstd.HeaderMaxSize) // too few bytes are no header
	var header zstd.Header
	if header.Decode(start) != nil || header.Skippable || !header.HasCheckSum {
		return errNoFrame
	}
	for size, last := int64(header.HeaderSize), false; ; {
		following := int64(blockHeaderSize)
		if last {
			following = frameChecksumSize
		}
		if int64(r.frame.Len())+size > 2*seekable.MaxFrameSize {
			return errNoFrame
		}
		if _, err := io.CopyN(&r.frame, r.source, size+following); err != nil || last {
			return err
		}
		b := r.frame.Bytes()[r.frame.Len()-blockHeaderSize:]
		block := int64(b[0]) | int64(b[1])<<8 | int64(b[2])<<16
		size, last = block>>3, block&1 == 1
		if block>>1&3 == repeatBlock {
			size = 1
		}
	}
}
