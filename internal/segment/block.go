package segment

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"sort"
)

// Overlap is how many bytes past its end a [Block] needs, where the file has
// them. They hold the header against which its last batch is checked.
const Overlap = peekSize

// Archived is what an archive knows of a log file. That is under checksums, so
// it confirms the offsets and epochs, which no batch's own checksum covers.
type Archived struct {
	Size int64
	// End follows the last batch. Index.Base is at or below the first.
	End    int64
	Index  Index
	Epochs []Epoch
}

// Block is a part of an archived file, in memory.
type Block struct {
	Archived
	// From and To are positions. Each is an end of the file, or is in the index.
	From, To int64
	// Data is the bytes from From to To, and the [Overlap]. Bytes that a checksum has
	// covered as a whole need none.
	Data []byte
}

// Batches yields the batches that end after offset, as neighbouring parts of Data.
// Damage is a [*DamageError], and ends the sequence.
func (s *Block) Batches(offset int64) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		data := offsetReader{bytes.NewReader(s.Data), s.From}
		file := &reader{File: File{Data: data, Size: s.Size, Base: s.Index.Base, Limit: s.End}}
		if int64(len(s.Data)) == s.To-s.From {
			file.Size = s.To
		}
		start := max(s.From, s.Index.Find(offset))
		w := blockCursor{Block: s, cursor: newCursor(file, start), element: s.Index.From(start)}
		for w.cursor.position < s.To {
			b, err := w.next(offset)
			if err != nil {
				yield(Batch{}, err)
				return
			}
			if b.end > offset && !yield(b.withBytes(s.bytes(&b)), nil) {
				return
			}
		}
		if err := w.checkSkipped(offset); err != nil {
			yield(Batch{}, err)
		}
	}
}

func (s *Block) bytes(b *batch) []byte { return s.Data[b.position-s.From:][:b.size] }

// blockCursor is a cursor that also holds each batch against the index and the epochs.
type blockCursor struct {
	*Block
	cursor cursor
	// element is the next one of the index that a batch must match.
	element int
}

// next steps over a batch. One that ends at or before offset keeps its checksum
// unread, so that a reader can start after damage.
func (w *blockCursor) next(offset int64) (batch, error) {
	c := &w.cursor
	c.epoch = None // the manifest judges epochs, which may start again where a block lacks the neighbours to show it
	var b batch
	if err := c.peek(&b, w.Data[c.position-w.From:]); err != nil {
		return b, err
	}
	if problem := w.checkIndex(&b); problem != "" {
		return b, c.damage(jump{}, problem)
	}
	if b.end <= offset {
		c.pass(&b)
		return b, nil
	}
	if b.first > offset {
		if err := w.checkSkipped(offset); err != nil {
			return b, err
		}
	}
	if problem := w.checkContent(&b); problem != "" {
		return b, c.damage(jump{}, problem)
	}
	c.pass(&b)
	if c.offsetJump.made {
		return b, w.checkJump(&b)
	}
	return b, nil
}

// checkIndex returns why b does not fit the index, or "".
func (w *blockCursor) checkIndex(b *batch) string {
	if w.element < w.Index.Len() && w.Index.Position(w.element) == b.position {
		w.element++
		if w.Index.last(w.element-1) != b.end-1 {
			return fmt.Sprintf("its last offset is %d, and the index says %d", b.end-1, w.Index.last(w.element-1))
		}
	}
	switch after := b.position + b.size; {
	case w.element < w.Index.Len() && after > w.Index.Position(w.element):
		return "its length runs into a batch of the index"
	case after == w.Size && b.end != w.End:
		return fmt.Sprintf("the last batch ends at offset %d, and the manifest says %d", b.end, w.End)
	}
	return ""
}

// checkContent returns why b's content or epoch is not what was archived, or "".
func (w *blockCursor) checkContent(b *batch) string {
	if crc32.Checksum(w.bytes(b)[b.crcFrom:], b.crcTable) != b.crc {
		return errChecksum.Error()
	}
	i := sort.Search(len(w.Epochs), func(i int) bool { return w.Epochs[i].First > b.first })
	if b.epoch != None && (i == 0 || w.Epochs[i-1].Epoch != b.epoch) {
		return fmt.Sprintf("the manifest does not have its leader epoch, %d", b.epoch)
	}
	return ""
}

// checkJump holds a batch that follows a hole against the next header, since a
// corrupt offset looks like offsets that compaction removed.
func (w *blockCursor) checkJump(b *batch) error {
	c := &w.cursor
	if c.atEnd() {
		return nil
	}
	var next batch
	problem := next.parse(w.Data[c.position-w.From:], w.Size-c.position)
	indexed := w.element > 0 && w.Index.Position(w.element-1) == b.position
	if indexed || problem != "" || next.first >= b.end {
		return nil
	}
	return c.damage(c.offsetJump, fmt.Sprintf("offsets step back from %d to %d", b.end, next.first))
}

// checkSkipped returns damage if the batch that was last skipped only seems to end before offset.
func (w *blockCursor) checkSkipped(offset int64) error {
	if w.cursor.previous.end > offset {
		return nil
	}
	if w.cursor.position == w.To && !w.cursor.atEnd() {
		var next batch
		problem := next.parse(w.Data[w.To-w.From:], w.Size-w.To)
		if problem == "" && next.first <= offset {
			return nil
		}
	}
	return w.cursor.checkPrevious()
}

// offsetReader is the part of a file from a position on.
type offsetReader struct {
	part io.ReaderAt
	from int64
}

func (s offsetReader) ReadAt(p []byte, position int64) (int, error) {
	return s.part.ReadAt(p, position-s.from)
}
