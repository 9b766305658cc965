package segment

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A read ahead starts small, since an index leads close to most offsets, and
// grows while a walk goes on. Small reads of a cold disk or a store are slow.
const (
	minReadAhead    = 16 << 10
	maxReadAhead    = 1 << 20
	readAheadGrowth = 8
)

// File is a log file, and what is known of it from outside.
type File struct {
	Data io.ReaderAt
	Size int64
	// Base is the offset in the file's name, a lower bound on its offsets.
	Base int64
	// Limit, if above 0, is an offset that no batch of the file reaches.
	Limit int64
	// EpochLimit, if above 0, is a leader epoch that no batch reaches.
	EpochLimit int32
	// MaxBatches, if above 0, is the most that one scan yields.
	MaxBatches int64
	// MaxBytes, if above 0, is the most that one scan yields, unless its first batch is larger.
	MaxBytes int64
	// Remote, if set, stands in for Data, Size and Base.
	Remote Remote
	// Index, if set, is the broker's offset index. It is only ever a hint.
	Index *io.SectionReader
	// Positions, if set, lets a search start where earlier ones have been.
	Positions *Positions
}

// reader reads a file for one search or scan, and keeps what it has read ahead,
// so that going forward reads no byte twice.
type reader struct {
	File
	// buffer has the bytes from position start on.
	buffer []byte
	start  int64
	// readAhead is the size of the last read ahead, or 0 after a direct read.
	readAhead int64
}

// buffered returns what has been read ahead, from a position on.
func (r *reader) buffered(position int64) []byte {
	if at := position - r.start; at >= 0 && at < int64(len(r.buffer)) {
		return r.buffer[at:]
	}
	return nil
}

// peek returns the bytes from a position on: at least peekSize, or all that
// the file has. They are valid until the next call. known is any that the caller has.
func (r *reader) peek(position int64, known []byte) ([]byte, error) {
	room := r.Size - position
	need := int(min(peekSize, room))
	if buffered := r.buffered(position); len(buffered) > len(known) {
		known = buffered
	}
	if len(known) >= need {
		return known, nil
	}
	r.readAhead = min(max(r.readAhead*readAheadGrowth, minReadAhead), maxReadAhead)
	size := min(int64(len(known))+r.readAhead, room)
	if int64(cap(r.buffer)) < size {
		r.buffer = make([]byte, min(peekSize+r.readAhead, room))
	}
	kept := copy(r.buffer[:size], known)
	n, err := r.read(r.buffer[kept:size], position+int64(kept))
	r.buffer, r.start = r.buffer[:kept+n], position
	if int64(len(r.buffer)) < min(peekSize, r.Size-position) {
		return nil, readError(position+int64(len(r.buffer)), err)
	}
	return r.buffer, nil
}

// read also learns the size of what a [Remote] gives, when it meets the end.
func (r *reader) read(p []byte, position int64) (int, error) {
	n, err := r.Data.ReadAt(p, position)
	if r.Remote != nil && errors.Is(err, io.EOF) {
		r.Size = min(r.Size, position+int64(n))
	}
	return n, err
}

// readAt fills p, as far as the file goes. What was not read ahead goes straight into it.
func (r *reader) readAt(p []byte, position int64) error {
	kept := copy(p, r.buffered(position))
	if kept == len(p) {
		return nil
	}
	if r.readAhead > minReadAhead {
		r.buffer = nil // a long upload must not hold on to it
	}
	r.readAhead = 0
	n, err := r.read(p[kept:], position+int64(kept))
	if int64(kept+n) < min(int64(len(p)), r.Size-position) {
		return readError(position+int64(kept+n), err)
	}
	return nil
}

// readError makes a file that has shrunk an error, not damage: a follower truncates in place.
func readError(position int64, err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("read at position %d: %w", position, err)
}

var errChecksum = errors.New("the checksum does not match")

// checkCRC reads a batch, and returns errChecksum if it is damaged.
func (r *reader) checkCRC(b *batch) error {
	var crc uint32
	for done := b.crcFrom; done < b.size; {
		data, err := r.peek(b.position+done, nil)
		if err != nil {
			return err
		}
		if len(data) == 0 {
			return errChecksum // a remote log has ended inside it
		}
		data = data[:min(int64(len(data)), b.size-done)]
		crc = crc32.Update(crc, b.crcTable, data)
		done += int64(len(data))
	}
	if crc != b.crc {
		return errChecksum
	}
	return nil
}
