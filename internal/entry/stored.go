package entry

import (
	"context"
	"errors"
	"hash/crc32"
	"io"

	"github.com/sediment-kafka/sediment/manifest"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// storedFile is an object as a file, of which only what lies between an open
// log's head and tail is downloaded. It is for one goroutine.
type storedFile struct {
	*download
	head, tail []byte
	// failure is that of the last download, which the decoders on top may not pass on as it is.
	failure error

	// crc is that of the first summed bytes, if summing is set.
	summing bool
	crc     uint32
	summed  int64
}

// newStoredFile returns the object, for reads up to position end.
func (o *OpenLog) newStoredFile(ctx context.Context, end int64) *storedFile {
	end = min(end, o.Stored.Size-int64(len(o.tail)))
	return &storedFile{download: o.Stored.download(ctx, end), head: o.head, tail: o.tail}
}

// connect makes the request for the bytes from a position on, if they need one.
func (f *storedFile) connect(position int64) error {
	if position = max(position, int64(len(f.head))); position < f.end {
		return f.seek(position, f.end)
	}
	return nil
}

// ReadAt implements [io.ReaderAt].
func (f *storedFile) ReadAt(p []byte, position int64) (n int, err error) {
	tailStart := f.object.Size - int64(len(f.tail))
	for n < len(p) && err == nil {
		switch at, rest := position+int64(n), p[n:]; {
		case at >= f.object.Size:
			err = io.EOF
		case at < int64(len(f.head)):
			n += copy(rest, f.head[at:])
		case at >= tailStart:
			n += copy(rest, f.tail[at-tailStart:])
		default:
			var read int
			read, err = f.download.ReadAt(rest[:min(int64(len(rest)), tailStart-at)], at)
			n, f.failure = n+read, err
		}
	}
	if f.summing && position <= f.summed && f.summed < position+int64(n) {
		f.crc, f.summed = crc32.Update(f.crc, castagnoli, p[f.summed-position:n]), position+int64(n)
	}
	return n, err
}

// blame returns the store's failure if there was one, and otherwise takes a decoder's error for damage.
func (f *storedFile) blame(err error) error {
	if failure := f.failure; failure != nil {
		f.failure = nil
		return failure
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return f.object.Damaged(err)
}

// checksum reads what reads from the start on have left out, and returns the checksum of the whole object.
func (f *storedFile) checksum() (uint32, error) {
	f.summing = true
	for buffer := make([]byte, min(f.object.Size-f.summed, streamBuffer)); f.summed < f.object.Size; {
		if _, err := f.ReadAt(buffer[:min(int64(len(buffer)), f.object.Size-f.summed)], f.summed); err != nil {
			return 0, err
		}
	}
	return f.crc, nil
}

// describeStored describes an encoded object as it is. It downloads what reads of f from the start on have not.
func (o *OpenLog) describeStored(f *storedFile) (stored manifest.Stored, err error) {
	if !o.Encoded() {
		return stored, nil
	}
	if o.entry.Encrypted() {
		stored.Header = manifest.Describe(o.header.Bytes)
	} else if o.frames != nil {
		stored.SeekTableCRC32C = o.frames.CRC32C
	}
	stored.Size, stored.Stem = o.Stored.Size, o.entry.Stored.Stem
	stored.CRC32C, err = f.checksum()
	return stored, err
}

// Checksum reads the whole object, and describes it as it is. That needs no key.
func (o Object) Checksum(ctx context.Context) (manifest.Object, error) {
	file := storedFile{download: o.download(ctx, o.Size)}
	defer file.close()
	crc, err := file.checksum()
	return manifest.Object{Size: o.Size, CRC32C: crc}, err
}
