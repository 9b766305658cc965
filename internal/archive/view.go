package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sort"
	"time"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// entrySize is about the memory of a decoded entry, or of a page's reference.
const entrySize = 400

// Bounds is the offsets that the archive answers for. All are 0 for a partition
// of which nothing is archived.
type Bounds struct {
	// Start <= Stable <= End. Every transaction below Stable has an outcome.
	Start, Stable, End int64
}

// Limit returns where a reader stops: Stable if it reads committed data, else End.
func (b Bounds) Limit(committed bool) int64 {
	if committed {
		return b.Stable
	}
	return b.End
}

// Bounds returns a partition's bounds, at most [ReaderOptions.Refresh] old.
func (r *Reader) Bounds(ctx context.Context, p layout.Partition) (Bounds, error) {
	v, err := r.view(ctx, p, r.options.Refresh)
	return v.Bounds, err
}

// view is a partition as one manifest describes it.
type view struct {
	// Bounds take in the adopted history. Those of a predecessor are what is shown of its own offsets.
	Bounds
	reader    *Reader
	partition *manifest.Partition
	manifest  *manifest.Manifest
	// asked is when the store was asked for the manifest.
	asked time.Time
	// branches is set where diverged entries are read.
	branches []branch
	// adopted is the history below the manifest's joint.
	adopted adoptedHistory
	// link is set in the view of a predecessor.
	link link
}

// view returns the partition by a manifest that is less than maxAge old.
func (r *Reader) view(ctx context.Context, p layout.Partition, maxAge time.Duration) (view, error) {
	// The key leaves out the entropy, which each fetch would pay for each of its partitions.
	key := cache.Key{Name: "manifest " + p.Topic + "/" + p.TopicID, From: int64(p.Index)}
	v, err := cache.Get(ctx, r.cache, key, maxAge, func(ctx context.Context) (view, int64, error) {
		partition := r.archive.Partition(p)
		v := view{reader: r, partition: partition, manifest: &manifest.Manifest{}, asked: time.Now()}
		m, err := readRecord(ctx, r.downloads, partition.Load)
		if errors.Is(err, store.ErrNotFound) {
			return v, 0, partition.CheckAbsence(ctx)
		}
		if err != nil {
			return v, 0, err
		}
		v.manifest = m
		if r.options.Diverged != 0 {
			v.manifest, v.branches = divergedLayer(m, r.options.Diverged)
		}
		return v, manifestSize(m), nil
	})
	if err != nil {
		return view{}, err
	}
	m := v.manifest
	if m.Tombstone {
		return view{}, fmt.Errorf("%w: %s was purged from the archive", ErrUnknownTopic, p)
	}
	stable, err := r.stableOffset(ctx, v.partition, m)
	if errors.Is(err, store.ErrNotFound) { // the store has a later manifest
		return r.view(ctx, p, 0)
	}
	if err != nil {
		return view{}, err
	}
	v.Bounds = Bounds{m.Start(), stable, m.End}
	if m.HasAdopted() {
		return v.withAdopted(ctx, maxAge)
	}
	return v, nil
}

func manifestSize(m *manifest.Manifest) int64 {
	return int64(len(m.Entries)+len(m.Pages)+len(m.Diverged)) * entrySize
}

// withView calls read with v, and again with a later view if a commit has
// removed an object that v names.
func withView[T any](ctx context.Context, v view, read func(view) (T, error)) (result T, err error) {
	for range reloads {
		result, err = read(v)
		if !errors.Is(err, store.ErrNotFound) {
			return result, err
		}
		later, reloadErr := v.reload(ctx)
		if reloadErr != nil {
			return result, reloadErr
		}
		if later.revision() == v.revision() {
			return result, fmt.Errorf("%s is %w: its manifest names a missing object: %w", v.partition, ErrDamaged, err)
		}
		v = later
	}
	return result, err
}

// reload reads the manifest again. The first load may have begun before the caller
// did, so only a second proves that nothing has changed.
func (v view) reload(ctx context.Context) (view, error) {
	later, err := v.reader.view(ctx, v.partition.Partition, 0)
	if err == nil && later.revision() == v.revision() {
		return v.reader.view(ctx, v.partition.Partition, 0)
	}
	return later, err
}

// entries yields, in order, the manifest's own entries that end after offset.
func (v view) entries(ctx context.Context, offset int64) iter.Seq2[manifest.Entry, error] {
	return v.entriesOf(ctx, offset, func(manifest.Page) bool { return true })
}

// knownEntry is an entry, and the revision of a manifest that has it.
type knownEntry struct {
	*manifest.Entry
	revision int64
	// depth tells that manifest from those of its predecessors and its successors.
	depth int
}

// entriesAfterKnown is like entries, and reads no page for an entry that is known.
func (v view) entriesAfterKnown(ctx context.Context, known knownEntry, offset int64) iter.Seq2[manifest.Entry, error] {
	if known.Entry == nil || known.revision != v.manifest.Revision || known.depth != v.link.depth ||
		offset < known.First || offset >= known.End || v.branches != nil {
		return v.entries(ctx, offset)
	}
	return func(yield func(manifest.Entry, error) bool) {
		if yield(*known.Entry, nil) {
			v.entries(ctx, known.End)(yield)
		}
	}
}

// entriesOf is like entries, and leaves out the pages that are not wanted.
func (v view) entriesOf(ctx context.Context, offset int64, wanted func(manifest.Page) bool) iter.Seq2[manifest.Entry, error] {
	return func(yield func(manifest.Entry, error) bool) {
		each := func(entries []manifest.Entry) bool {
			for _, e := range entries[sort.Search(len(entries), func(i int) bool { return entries[i].End > offset }):] {
				if !yield(e, nil) {
					return false
				}
			}
			return true
		}
		for _, page := range v.manifest.Pages {
			if page.End <= offset || !wanted(page) {
				continue
			}
			entries, err := v.page(ctx, page)
			if err != nil {
				yield(manifest.Entry{}, err)
			}
			if err != nil || !each(entries) {
				return
			}
		}
		each(v.manifest.Entries)
	}
}

func (v view) page(ctx context.Context, page manifest.Page) ([]manifest.Entry, error) {
	key := cache.Key{Name: v.partition.Key(page.Name)}
	return cache.Get(ctx, v.reader.cache, key, cache.Immutable, func(ctx context.Context) ([]manifest.Entry, int64, error) {
		entries, err := readRecord(ctx, v.reader.downloads, func(ctx context.Context) ([]manifest.Entry, error) {
			return v.partition.ReadPage(ctx, page)
		})
		return entries, int64(len(entries)) * entrySize, err
	})
}
