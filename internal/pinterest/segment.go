package pinterest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"time"

	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// file is a segment in the bucket, as an [ingest.SegmentFile]. A segment's name does not
// say where it ends, and the next one's proves nothing, so it is examined before it is used.
type file struct {
	ctx    context.Context
	reader Reader
	// index has no key if there is none.
	log, index store.Object
	base       int64
	// positions stands in for an index that is missing or wrong.
	positions *segment.Positions

	// size leaves out a tail that is damaged, or was never committed.
	size int64
	// first and last are its batches at either end. They are zero if it has none.
	first, last segment.Header
	identities  []identity
	// damage is why the file ends early, if it does.
	damage *segment.DamageError
}

// Path implements [ingest.SegmentFile].
func (f *file) Path() string { return f.log.Key }

// Open implements [ingest.SegmentFile]. It makes no request.
func (f *file) Open() (ingest.OpenFile, error) {
	opened := f.open()
	opened.Modified = time.Now() // it stands in for the time of records that have none, so it must not be too early
	return opened, nil
}

func (f *file) open() ingest.OpenFile {
	data := &logReader{object: object{Object: f.log, ctx: f.ctx, reader: f.reader}, expected: f.identities}
	described := segment.File{Data: data, Size: f.size, Base: f.base, Limit: f.last.End, Positions: f.positions}
	if f.index.Size > 0 && f.log.Size > searchBytes {
		index := &indexReader{object: object{Object: f.index, ctx: f.ctx, reader: f.reader}}
		described.Index = io.NewSectionReader(index, 0, f.index.Size)
	}
	return ingest.OpenFile{File: described, Close: data.close}
}

func (f *file) offsets() manifest.Range {
	return manifest.Range{First: f.base, End: max(f.last.End, f.base)}
}

// examine returns the file with its first batch, and its last sound one that ends at or before an offset.
func (f file) examine(end int64) (*file, error) {
	f.first, f.last = segment.Header{}, segment.Header{}
	opened := f.open()
	defer opened.Close()
	for {
		err := f.readEnds(&opened.File, end)
		damage := ingest.AsDamage(err)
		if damage == nil {
			return &f, err
		}
		f.damage, opened.Size = damage, damage.Position
	}
}

// readEnds also shortens opened to the batches that end at or before an offset.
func (f *file) readEnds(opened *segment.File, end int64) (err error) {
	f.first, f.last, f.size = segment.Header{}, segment.Header{}, 0
	if opened.Size == 0 {
		return nil
	}
	f.identities = make([]identity, 2)
	if f.first, f.identities[0], err = readBatch(*opened, f.base); err != nil {
		return err
	}
	after, err := opened.Find(end)
	if err != nil {
		return err
	}
	opened.Size, f.size = after.Position, after.Position
	if after, err = opened.Find(math.MaxInt64); err != nil {
		return err
	}
	f.last, f.identities[1], err = readBatch(*opened, after.End-1)
	return err
}

// readBatch returns the first batch that has offset or a later one, once it has passed its checksum.
func readBatch(file segment.File, offset int64) (header segment.Header, id identity, _ error) {
	found, err := file.Find(offset)
	if err != nil {
		return header, id, err
	}
	id.position = found.Position
	if _, err := file.Data.ReadAt(id.bytes[:], id.position); err != nil {
		return header, id, err
	}
	walker, err := file.Walk(offset)
	if err == nil {
		header, err = walker.Next()
	}
	return header, id, err
}

// headers ends at damage, which the upload reports if it matters.
func (f *file) headers(from int64) iter.Seq2[segment.Header, error] {
	return func(yield func(segment.Header, error) bool) {
		if from >= f.last.First && from < f.last.End {
			yield(f.last, nil)
			return
		}
		for header, err := range walk(f, from) {
			if ingest.AsDamage(err) != nil || !yield(header, err) {
				return
			}
		}
	}
}

// walk yields those of a file's batches that end after an offset.
func walk(file ingest.SegmentFile, from int64) iter.Seq2[segment.Header, error] {
	return func(yield func(segment.Header, error) bool) {
		opened, err := file.Open()
		if err == nil {
			defer opened.Close()
			var walker *segment.Walker
			if walker, err = opened.Walk(from); err == nil {
				err = yieldAll(walker, yield)
			}
		}
		if err != nil {
			yield(segment.Header{}, fmt.Errorf("compare with %s: %w", file.Path(), err))
		}
	}
}

func yieldAll(batches segment.Headers, yield func(segment.Header, error) bool) error {
	for {
		header, err := batches.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || !yield(header, nil) {
			return err
		}
	}
}

func (f *file) span() span {
	return span{
		Range: f.offsets(), name: f.log.Key, headers: f.headers, firstEpoch: f.first.Epoch, lastEpoch: f.last.Epoch,
		oldest: min(f.first.FirstTime, f.last.FirstTime), newest: max(f.first.MaxTime, f.last.MaxTime),
	}
}
