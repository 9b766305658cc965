package repair

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// largestIndex is more than the index of the largest entry.
	largestIndex = 8 << 20
	// batchPrefix is the offset and the length with which a batch starts.
	batchPrefix = 12
)

// logRange is sound batches that follow each other in one .log object.
type logRange struct {
	// Entry describes them. It has the object's stem, even if they are only a part of it.
	manifest.Entry
	// transactions leaves out those that were aborted, since only the .txn object needs them.
	transactions manifest.Transactions
	// sparse means that compaction has removed some of its offsets.
	sparse bool

	object audit.Object
	// from and to are the positions between which it was read, and base the lowest offset there.
	from, to, base int64
	// inPlace means that it is all of the object, which a manifest can name as it is.
	inPlace bool
}

// scannedLog is what a .log object contains.
type scannedLog struct {
	object audit.Object
	ranges []logRange
	// damage is the first that was met.
	damage error
}

// logFile reads one .log object.
type logFile struct {
	partition *manifest.Partition
	object    audit.Object
	data      io.ReaderAt
	close     func()
	onRead    func(bytes int64)
}

func openLog(ctx context.Context, partition *manifest.Partition, object audit.Object, onRead func(int64)) *logFile {
	// A log with no encoding opens without a request, and so without an error.
	stream, _ := entry.Unnamed{Stem: object.Stem(), LogSize: object.Size}.Log(partition, nil).Stream(ctx)
	return &logFile{partition, object, stream.Data, stream.Close, onRead}
}

func (f *logFile) section(from, to, base int64) segment.File {
	return segment.File{Data: io.NewSectionReader(f.data, from, to-from), Size: to - from, Base: base}
}

// batches returns those with the offsets r, of the section that p was read from.
func (f *logFile) batches(p logRange, r manifest.Range) (*entry.Batches, error) {
	return entry.Scan(f.section(p.from, p.to, p.base), r)
}

// describeRange reads the offsets r of the section that p was read from, and describes them.
func (f *logFile) describeRange(p logRange, r manifest.Range) (logRange, entry.Indexes, segment.Stop, error) {
	batches, err := f.batches(p, r)
	if err == nil {
		err = batches.Discard(f.onRead)
	}
	if err != nil {
		return p, nil, 0, err
	}
	described, indexes, err := batches.Describe(f.object.Stem())
	p.Entry, p.sparse = withDeletions(described)
	p.transactions = described.Transactions
	p.transactions.Aborted = nil
	p.inPlace = p.Log.Size == f.object.Size && p.First == f.object.First()
	_, stop := batches.Result()
	return p, indexes, stop, err
}

// withDeletions notes that an entry lacks no tombstone, if markers explain all its offsets without a record.
func withDeletions(w entry.Written) (_ manifest.Entry, sparse bool) {
	sparse = w.Records+w.Markers < w.Len()
	if !sparse && w.Records < w.Len() {
		w.Deletions = manifest.DeletionsKept
	}
	return w.Entry, sparse
}

// scan finds every stretch of sound batches. It returns the indexes of an object that is sound as a whole.
func (f *logFile) scan(ctx context.Context) (s scannedLog, indexes entry.Indexes, _ error) {
	s.object = f.object
	next := logRange{object: f.object, to: f.object.Size, base: f.object.First()}
	for next.from < f.object.Size {
		p, built, damage, err := f.readUntilDamage(next)
		if err != nil {
			return s, nil, err
		}
		if p.Log.Size > 0 {
			s.ranges, next.base = append(s.ranges, p), p.End
		}
		if p.inPlace {
			indexes = built
		}
		if damage == nil {
			break
		}
		if s.damage == nil {
			s.damage = damage
		}
		if next, err = f.resume(ctx, next, next.from+damage.Position); err != nil {
			return s, nil, err
		}
	}
	return s, indexes, nil
}

// readUntilDamage returns the batches of a section that come before any damage.
func (f *logFile) readUntilDamage(section logRange) (_ logRange, _ entry.Indexes, damage *segment.DamageError, _ error) {
	for section.to > section.from {
		p, indexes, stop, err := f.describeRange(section, manifest.Range{First: section.base, End: math.MaxInt64})
		if err == nil && stop == segment.AtCapacity {
			err = &segment.DamageError{Position: p.Log.Size, Offset: p.End, Reason: "the object is larger than an entry can be"}
		}
		found, isDamage := errors.AsType[*segment.DamageError](err)
		if !isDamage {
			return p, indexes, damage, err
		}
		damage, section.to = found, section.from+min(found.Position, section.to-section.from-1)
	}
	return logRange{}, nil, damage, nil
}

// resume returns the section from the first sound batch after a damaged one. It
// goes by that one's length, and then by the stored index.
func (f *logFile) resume(ctx context.Context, section logRange, damaged int64) (logRange, error) {
	var positions []int64
	var prefix [batchPrefix]byte
	if _, err := f.data.ReadAt(prefix[:], damaged); err == nil {
		positions = append(positions, damaged+batchPrefix+int64(binary.BigEndian.Uint32(prefix[8:])))
	} else if !errors.Is(err, io.EOF) {
		return section, err
	}
	data, _, err := f.partition.Store().Get(ctx, f.partition.Key(f.object.Stem()+layout.IndexSuffix))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return section, fmt.Errorf("read the index of %s: %w", f.object.Name, err)
	}
	for index, i := (segment.Index{Data: data}), 0; i < index.Len() && len(data) <= largestIndex; i++ {
		positions = append(positions, index.Position(i))
	}
	for _, position := range positions {
		if position <= damaged || position >= f.object.Size {
			continue
		}
		batch, err := firstBatch(f.section(position, f.object.Size, section.base))
		if _, isDamage := errors.AsType[*segment.DamageError](err); isDamage {
			continue
		}
		// A compressed message of an old format does not say where it starts.
		if err != nil || batch.Epoch != segment.None {
			section.from, section.base = position, batch.First
			return section, err
		}
	}
	section.from = f.object.Size
	return section, nil
}

func firstBatch(file segment.File) (segment.Header, error) {
	walker, err := file.Walk(0)
	if err != nil {
		return segment.Header{}, err
	}
	return walker.Next()
}
