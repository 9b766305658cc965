// Package deleted finds the keys that have been deleted from a compacted topic, and that its archive still has.
package deleted

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// defaultMaxKeys is about 90 MiB.
const defaultMaxKeys = 1 << 20

// Finder finds deleted keys. It is safe for concurrent use.
type Finder struct {
	Reader *archive.Reader
	Salt   erasure.Salt
	// Live is a client of the archive's cluster, or nil.
	Live *kgo.Client
	// MaxKeys is how many keys of a partition are tracked at once. More take further passes. Zero means about a million.
	MaxKeys int
}

// Find calls each with the digests of deleted keys, and an offset below which all their records may go.
//
// A key is deleted if its last committed record in the archive is a tombstone. With a live topic, a key
// that has a value there is never deleted, and one is deleted if compaction has taken its last value.
// It is an error if the live topic is another log than the archive's.
func (f Finder) Find(ctx context.Context, id layout.Partition, each func(digests []erasure.Digest, end int64) error) error {
	truncated, err := f.lastTruncation(ctx, id)
	if err != nil {
		return err
	}
	bounds, err := f.Reader.Bounds(ctx, id)
	within := manifest.Range{First: bounds.Start, End: bounds.Stable}
	if err != nil || within.Len() == 0 {
		return err
	}
	gaps, err := f.Reader.Gaps(ctx, id, within)
	if err != nil {
		return err
	}
	for share, more := (digestRange{0, math.MaxUint64}), true; more; share, more = share.next() {
		p := pass{finder: f, id: id, share: share, keys: map[erasure.Digest]keyState{}, logStart: math.MaxInt64}
		if err := p.run(ctx, within, gaps); err != nil {
			return fmt.Errorf("find the deleted keys of %s: %w", id, err)
		}
		// A truncation may have taken back a tombstone.
		if later, err := f.lastTruncation(ctx, id); err != nil || !later.Equal(truncated) {
			return cmp.Or(err, fmt.Errorf("%s was truncated during the search for its deleted keys; run the erasure again", id))
		}
		byEnd := p.deleted(within, gaps)
		for _, end := range slices.Sorted(maps.Keys(byEnd)) {
			if err := each(byEnd[end], end); err != nil {
				return err
			}
		}
		share = p.share
	}
	return nil
}

func (f Finder) lastTruncation(ctx context.Context, id layout.Partition) (time.Time, error) {
	m, err := f.Reader.Archive().Partition(id).Load(ctx)
	if errors.Is(err, store.ErrNotFound) || err == nil && len(m.Diverged) == 0 {
		return time.Time{}, nil
	}
	if err != nil {
		return time.Time{}, err
	}
	return m.Diverged[len(m.Diverged)-1].Time, nil
}

// digestRange is the digests whose first eight bytes lie from first to last.
type digestRange struct{ first, last uint64 }

func (r digestRange) has(d erasure.Digest) bool {
	top := binary.BigEndian.Uint64(d[:])
	return r.first <= top && top <= r.last
}

// next returns the range after r. It is as wide, since digests spread evenly.
func (r digestRange) next() (digestRange, bool) {
	first := r.last + 1
	return digestRange{first, first + min(r.last-r.first, math.MaxUint64-first)}, r.last < math.MaxUint64
}

// pass reads a partition once, for the keys of one share.
type pass struct {
	finder Finder
	id     layout.Partition
	share  digestRange
	keys   map[erasure.Digest]keyState
	// lastEnd and lastEpoch are those of the archive's last batch that has a record or a marker.
	lastEnd   int64
	lastEpoch int32
	// logStart is the live topic's, once that has been read.
	logStart int64
}

// keyState is a key's last record in the archive, and its last in the live topic.
type keyState struct {
	offset         int64
	archived, live recordKind
	// doubted, if above 0, is the offset of a later value whose transaction has lost its outcome.
	doubted int64
}

type recordKind uint8

const (
	noRecord recordKind = iota
	value
	tombstone
)

func kindOf(r *segment.Record) recordKind {
	if r.Value == nil {
		return tombstone
	}
	return value
}

// run reads the live topic last, so that it has all that the archive had.
func (p *pass) run(ctx context.Context, within manifest.Range, gaps []manifest.Range) (err error) {
	if err := p.readArchive(ctx, within, gaps); err != nil || p.finder.Live == nil || len(p.keys) == 0 {
		return err
	}
	live := &livePartition{client: p.finder.Live, id: p.id, offset: earliestOffset}
	if p.logStart, err = p.readLive(ctx, live, within.End); err != nil {
		return err
	}
	return p.checkLineage(ctx, live)
}

func (p *pass) addArchived(r *segment.Record) {
	d := p.finder.Salt.Key(r.Key)
	switch kind := kindOf(r); {
	case !p.share.has(d):
	case kind == value && p.finder.Live == nil:
		delete(p.keys, d)
	default:
		p.keys[d] = keyState{offset: r.Offset, archived: kind}
	}
	for len(p.keys) > cmp.Or(p.finder.MaxKeys, defaultMaxKeys) && p.share.first < p.share.last {
		p.share.last = p.share.first + (p.share.last-p.share.first)/2
		maps.DeleteFunc(p.keys, func(d erasure.Digest, _ keyState) bool { return !p.share.has(d) })
	}
}

func (p *pass) addDoubted(r *segment.Record) {
	d := p.finder.Salt.Key(r.Key)
	if state, tracked := p.keys[d]; tracked && kindOf(r) == value {
		state.doubted = r.Offset
		p.keys[d] = state
	}
}

// addLive reports whether the record is its key's last in the archive.
func (p *pass) addLive(r *segment.Record) bool {
	d := p.finder.Salt.Key(r.Key)
	state, tracked := p.keys[d]
	if tracked {
		state.live = kindOf(r)
		p.keys[d] = state
	}
	return tracked && state.offset == r.Offset
}

// lastOffsets returns, in order, where the archive has each key's last record.
func (p *pass) lastOffsets() []int64 {
	offsets := make([]int64, 0, len(p.keys))
	for _, state := range p.keys {
		offsets = append(offsets, state.offset)
	}
	slices.Sort(offsets)
	return offsets
}

// isDeleted does not count a key whose last value lies below the log start: retention, or offloading, has taken that.
func (s keyState) isDeleted(logStart int64) bool {
	if s.doubted > 0 && s.doubted < logStart { // It may have been committed, as a backfill would show.
		return s.live == tombstone
	}
	return s.live != value && (s.live == tombstone || s.archived == tombstone || s.offset >= logStart)
}

// deleted groups the deleted keys by the offset up to which that is certain. A later gap may hide a new value.
func (p *pass) deleted(within manifest.Range, gaps []manifest.Range) map[int64][]erasure.Digest {
	byEnd := map[int64][]erasure.Digest{}
	for d, state := range p.keys {
		if !state.isDeleted(p.logStart) {
			continue
		}
		end := within.End
		if i := slices.IndexFunc(gaps, func(gap manifest.Range) bool { return gap.First > state.offset }); i >= 0 {
			end = gaps[i].First
		}
		byEnd[end] = append(byEnd[end], d)
	}
	p.keys = nil
	return byEnd
}
