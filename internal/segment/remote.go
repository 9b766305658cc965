package segment

import (
	"encoding/binary"
	"io"
	"math"
)

// Remote is a log that is read by offset and only forward, as from a broker. It has no
// positions: those of each scan count from its first batch.
type Remote interface {
	// From returns the batches from the one that has offset first, at least up to offset end, and a lower bound
	// on their offsets. A read gives [io.EOF] with the last bytes. Each call ends the reader of the one before.
	From(first, end int64) (data io.ReaderAt, base int64, _ error)
	// Find is [File.Find], without a position.
	Find(offset int64) (BatchPosition, error)
}

// unknownSize stands for the size of what is read from a [Remote], until a read has met its end.
const unknownSize = math.MaxInt64 / 2

// open returns a cursor past all batches that end at or before offset first, for a read up to offset end.
func (f File) open(first, end int64) (_ cursor, err error) {
	if f.Remote == nil {
		return f.seek(first)
	}
	f.Size = unknownSize
	if f.Data, f.Base, err = f.Remote.From(first, end); err != nil {
		return cursor{}, err
	}
	r := &reader{File: f}
	_, err = r.peek(0, nil) // there may be no batch at all
	return newCursor(r, 0), err
}

// Answer is one partition's batches in a Fetch response, for a reader that keeps their bytes as they are.
// Only their headers have been read.
type Answer struct {
	// Data is whole batches, unless Broken is set. It is empty if the response has no whole batch.
	Data []byte
	// First is the first batch, and End where the last one ends.
	First Header
	End   int64
	// Broken, if set, is why the batches end at End. Data then has the rest too, for a scan to blame the right one.
	Broken *DamageError
	// Cleaned means that compaction has been at work here. A response is of one
	// segment, so offsets that are missing inside it cannot be those of a lost one.
	Cleaned bool
	// Partial is the size of a batch of which the response has only the start, or 0.
	Partial int64
}

// ParseAnswer describes the batches of data that end after offset. It leaves out a last one that
// follows missing offsets: no checksum covers its offset, and only the next batch can bear that out.
func ParseAnswer(data []byte, offset int64) Answer {
	a := Answer{End: offset}
	var b batch
	var size int64 // of the batches so far
	var unconfirmed jump
	for rest := data; len(rest) >= prefixSize; rest = rest[b.size:] {
		if stated := prefixSize + int64(binary.BigEndian.Uint32(rest[lengthAt:])); stated > int64(len(rest)) {
			a.Partial = stated
			break
		}
		problem := b.parse(rest, int64(len(rest)))
		if b.wrapper && b.end > a.End {
			b.first = a.End
		}
		if problem == "" && size > 0 && b.first < a.End {
			problem = "offsets step back"
		}
		if problem != "" {
			a.Data, a.Broken = data, &DamageError{Position: size, Offset: a.End, Reason: problem}
			return a
		}
		if b.end <= offset {
			data = data[b.size:]
			continue
		}
		if size == 0 {
			a.First = b.header(int64(b.crc))
		}
		a.Cleaned = a.Cleaned || unconfirmed.made || !b.wrapper && b.records < b.end-b.first
		unconfirmed = jump{size > 0 && b.first > a.End, size, a.End}
		size, a.End = size+b.size, b.end
	}
	if unconfirmed.made {
		size, a.End = unconfirmed.position, unconfirmed.offset
	}
	a.Data = data[:size]
	return a
}
