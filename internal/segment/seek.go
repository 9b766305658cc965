package segment

import (
	"encoding/binary"
	"errors"
	"math"
	"sort"
)

// BatchPosition is where a search of a file ended.
type BatchPosition struct {
	// Position is the byte at which the batch starts, or the file's size.
	Position int64
	// First and End are the batch's offsets. At the end of the file both are
	// where its last batch ended.
	First, End int64
	// Epoch is the batch's leader epoch, or at the end of the file the last one.
	Epoch int32
}

// Find returns the first batch that has offset, or a later one. It checks
// headers, and no checksums.
func (f File) Find(offset int64) (BatchPosition, error) {
	if f.Remote != nil {
		return f.Remote.Find(offset)
	}
	c, err := f.seek(offset)
	if err != nil || c.atEnd() {
		return BatchPosition{c.position, c.offset, c.offset, c.epoch}, err
	}
	var b batch
	if err := c.peek(&b, nil); err != nil {
		return BatchPosition{c.position, c.offset, c.offset, c.epoch}, err
	}
	return BatchPosition{c.position, b.first, b.end, b.epoch}, nil
}

// EstimateSize returns the bytes of the batches from offset first up to end.
// It errs high where the answer would take a long walk, as without an index.
func (f File) EstimateSize(first, end int64) int64 {
	from, _ := f.seekWithin(first, minReadAhead) // any batch that it reached is early enough
	if end == math.MaxInt64 || f.Limit > 0 && end >= f.Limit {
		return f.Size - from.position
	}
	to, err := f.seekWithin(end, minReadAhead)
	if _, damaged := errors.AsType[*DamageError](err); err != nil && !damaged {
		return f.Size - from.position
	}
	return max(to.position-from.position, 0)
}

// seek returns a cursor past all batches that end at or before offset.
func (f File) seek(offset int64) (cursor, error) { return f.seekWithin(offset, f.Size) }

var errTooFar = errors.New("the offset is too far from any known position")

// seekWithin is seek that gives up after it has walked so many bytes.
func (f File) seekWithin(offset, maxBytes int64) (cursor, error) {
	c := (&reader{File: f}).cursorNear(offset)
	limit := c.position + maxBytes
	var b batch
	var passed knownBatch // only one that the next has borne out
	defer func() { f.Positions.add(passed) }()
	for !c.atEnd() && c.offset < offset {
		if c.position+min(peekSize, f.Size-c.position) > limit {
			return c, errTooFar
		}
		if err := c.peek(&b, nil); err != nil {
			return c, err
		}
		if c.previous.position/positionInterval > passed.position/positionInterval {
			f.Positions.add(passed)
		}
		passed = knownBatch{c.previous.position, c.previous.end}
		if b.end > offset {
			break
		}
		c.pass(&b)
	}
	return c, nil
}

// cursorNear returns a cursor shortly before offset, if a hint leads to a sound
// batch there, and otherwise one at the start of the file.
func (r *reader) cursorNear(offset int64) cursor {
	if offset <= r.Base {
		return newCursor(r, 0)
	}
	indexed, known := r.indexedBefore(offset), r.Positions.before(offset)
	for _, position := range []int64{max(indexed, known), min(indexed, known)} {
		c := newCursor(r, position)
		var b batch
		if position == 0 || c.atEnd() || c.peek(&b, nil) != nil || b.end > offset || r.checkCRC(&b) != nil {
			continue
		}
		c.pass(&b)
		c.offsetJump, c.epochJump = jump{}, jump{} // nothing came before it to jump from
		c.previous = batch{}                       // it was checked above
		c.earlierEpoch = c.epoch
		return c
	}
	return newCursor(r, 0)
}

// indexedBefore returns the position that the broker's index has for a batch
// below offset, or 0. The index may be padded, stale or another file's.
func (f *File) indexedBefore(offset int64) (position int64) {
	if f.Index == nil {
		return 0
	}
	var entry [indexEntrySize]byte
	sort.Search(int(f.Index.Size()/indexEntrySize), func(i int) bool {
		if _, err := f.Index.ReadAt(entry[:], int64(i)*indexEntrySize); err != nil {
			return true
		}
		relative, at := int64(binary.BigEndian.Uint32(entry[:])), int64(binary.BigEndian.Uint32(entry[4:]))
		if at == 0 || at >= f.Size || f.Base+relative >= offset {
			return true
		}
		position = at
		return false
	})
	return position
}
