package repair

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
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
	// Entry describes them. It has the object's stem even if they are only a part of it,
	// unless it is a head that a manifest names.
	manifest.Entry
	// transactions leaves out those that were aborted, since only the .txn object needs them.
	transactions manifest.Transactions
	// sparse means that compaction has removed some of its offsets.
	sparse bool
	// mayBeErased means that an erasure would explain that too.
	mayBeErased bool
	// found is zero unless it has been searched for erased records.
	found searchResult

	object audit.Object
	// from and to are the positions between which it was read, and base the lowest offset there.
	from, to, base int64
	// inPlace means that a manifest can name it as it is: it is all of the object, or a head that has its indexes.
	inPlace bool
	// salvaged means that the object is damaged.
	salvaged bool

	// described means that the copy's manifest describes it, so that nothing was lost with the archive's own.
	described bool
	// borrowed means that the object is the copy's, and offered is then the stem of its entry there.
	borrowed bool
	offered  string
	// clean means that a borrowed object has no erased record at all.
	clean bool
	// tabled is set if it was described from that entry's table of batches.
	tabled *manifest.Entry
}

// hasErased reports whether it has erased records, so that only a copy without them may be named.
func (r logRange) hasErased() bool { return r.found.Dropped > 0 }

// needsCopy reports whether an entry for it takes a .log of its own.
func (r logRange) needsCopy() bool {
	return r.Kind == manifest.Data && (r.hasErased() || !r.inPlace && !r.canShare())
}

// canShare reports whether an entry for it can name the start of its object, as an agent's does at a truncation.
func (r logRange) canShare() bool {
	return r.Encrypted() && !r.salvaged && r.First == r.object.First() && (!r.borrowed || r.clean)
}

// before returns the part that lies before an offset, for a candidate. It may have no offsets.
func (r logRange) before(end int64) logRange {
	r.End, r.inPlace = min(r.End, end), false
	r.Epochs = slices.DeleteFunc(slices.Clone(r.Epochs), func(e manifest.Epoch) bool { return e.First >= r.End })
	return r
}

// scannedLog is what a .log object contains.
type scannedLog struct {
	object audit.Object
	// stored describes an encoded object as it is.
	stored manifest.Stored
	ranges []logRange
	// heads has, by stem, the named entries that share the start of the object, if it is intact.
	heads map[string]logRange
	// damage is the first that was met.
	damage error
	// undecodable means that the damage is to the object's encoding.
	undecodable bool
}

// withDamage returns the scan of an object that no readable entry may name.
func (s scannedLog) withDamage(damage error) scannedLog {
	s.damage, s.heads = damage, nil
	for i := range s.ranges {
		s.ranges[i].inPlace, s.ranges[i].salvaged = false, true
	}
	return s
}

// logFile reads one .log object.
type logFile struct {
	partition *manifest.Partition
	object    audit.Object
	content   *entry.Salvaged
	onRead    func(bytes int64)
}

// logOf returns an object as a log that only describes itself, since it may not be what any entry says.
func (p *partitionRepair) logOf(object audit.Object, keyring *keys.Keyring) entry.Log {
	return audit.Listing{}.EntryOf(object).Log(p.partition, keyring)
}

// openLog opens an object, of which recorded is what a manifest or a scan has said, or zero.
func (p *partitionRepair) openLog(ctx context.Context, object audit.Object, recorded manifest.Stored) (*logFile, error) {
	content, err := p.logOf(object, p.Keyring).Salvage(ctx, recorded)
	return &logFile{p.partition, object, content, func(int64) {}}, err
}

// ownerOf returns what reads a range's object: p, or the reader of the copy.
func (p *partitionRepair) ownerOf(r logRange) *partitionRepair {
	if r.borrowed {
		return p.refill.reader
	}
	return p
}

func (p *partitionRepair) openRange(ctx context.Context, r logRange) (*logFile, error) {
	return p.ownerOf(r).openLog(ctx, r.object, r.Stored)
}

func (f *logFile) close() { f.content.Close() }

func (f *logFile) section(from, to, base int64) segment.File {
	return segment.File{Data: io.NewSectionReader(f.content.Data, from, to-from), Size: to - from, Base: base}
}

// batches returns those with the offsets r, of the section that p was read from.
func (f *logFile) batches(p logRange, r manifest.Range) (*entry.Batches, error) {
	return entry.Scan(f.section(p.from, p.to, p.base), r)
}

// describeRange reads the offsets r of the section that p was read from, and describes them as an entry with a stem.
func (f *logFile) describeRange(p logRange, r manifest.Range, stem string) (logRange, entry.Indexes, segment.Stop, error) {
	batches, err := f.batches(p, r)
	if err == nil && isEncrypted(f.object) {
		batches.KeepTable()
	}
	if err == nil {
		err = batches.Discard(f.onRead)
	}
	if err != nil {
		return p, nil, 0, err
	}
	described, indexes, err := batches.Describe(stem)
	described.SetStored(f.object.Encoding(), p.Stored)
	described.Stored.Stem = ""
	if stem != f.object.Stem() {
		described.Stored.Stem = f.object.Stem()
	}
	p.Entry, p.sparse = withDeletions(described)
	p.transactions = described.Transactions
	p.transactions.Aborted = nil
	p.inPlace = p.Log.Size == f.content.Size && p.First == f.object.First()
	_, stop := batches.Result()
	return p, indexes, stop, err
}

func isEncrypted(log audit.Object) bool { return manifest.Entry{Encoding: log.Encoding()}.Encrypted() }

// withDeletions notes that an entry lacks no tombstone, if markers explain all its offsets without a record.
func withDeletions(w entry.Written) (_ manifest.Entry, sparse bool) {
	sparse = w.Records+w.Markers < w.Len()
	if !sparse && w.Records < w.Len() {
		w.Deletions = manifest.DeletionsKept
	}
	return w.Entry, sparse
}

// scan finds every stretch of sound batches. It returns the indexes of an object that is sound as a whole.
func (f *logFile) scan(ctx context.Context) (s scannedLog, indexes entry.Indexes, err error) {
	s.object = f.object
	next := logRange{object: f.object, to: f.content.Size, base: f.object.First()}
	for next.from < f.content.Size {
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
	if s.stored, err = f.content.Stored(); err != nil {
		return s, nil, err
	}
	for i := range s.ranges {
		s.ranges[i].Stored = s.stored
	}
	s.undecodable = f.content.Damage() != nil
	if damage := cmp.Or(f.content.Damage(), s.damage); damage != nil {
		return s.withDamage(damage), nil, nil
	}
	return s, indexes, nil
}

// readUntilDamage returns the batches of a section that come before any damage.
func (f *logFile) readUntilDamage(section logRange) (_ logRange, _ entry.Indexes, damage *segment.DamageError, _ error) {
	for section.to > section.from {
		all := manifest.Range{First: section.base, End: math.MaxInt64}
		p, indexes, stop, err := f.describeRange(section, all, f.object.Stem())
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
// goes by that one's length, then by the stored index, and then by the frames of a compressed object.
func (f *logFile) resume(ctx context.Context, section logRange, damaged int64) (logRange, error) {
	var positions []int64
	var prefix [batchPrefix]byte
	if _, err := f.content.Data.ReadAt(prefix[:], damaged); err == nil {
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
	// Trying one position can show a further frame to be damaged, and so add another.
	for i := 0; i < len(positions)+len(f.content.Resumable()); i++ {
		var position int64
		if i < len(positions) {
			position = positions[i]
		} else {
			position = f.content.Resumable()[i-len(positions)]
		}
		if position <= damaged || position >= f.content.Size {
			continue
		}
		batch, err := firstBatch(f.section(position, f.content.Size, section.base))
		if _, isDamage := errors.AsType[*segment.DamageError](err); isDamage {
			continue
		}
		// A compressed message of an old format does not say where it starts.
		if err != nil || batch.Epoch != segment.None {
			section.from, section.base = position, batch.First
			return section, err
		}
	}
	section.from = f.content.Size
	return section, nil
}

func firstBatch(file segment.File) (segment.Header, error) {
	walker, err := file.Walk(0)
	if err != nil {
		return segment.Header{}, err
	}
	return walker.Next()
}
