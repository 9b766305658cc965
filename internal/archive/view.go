package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"sort"
	"time"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// immutable is the age up to which an object that never changes is good.
	immutable = time.Duration(math.MaxInt64)
	// entrySize is about the memory of a decoded entry, or of a page's reference.
	entrySize = 400
)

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
	Bounds
	reader   *Reader
	place    *manifest.Partition
	manifest *manifest.Manifest
	// branches is set where diverged entries are read.
	branches []branch
}

// view returns the partition by a manifest that is less than maxAge old.
func (r *Reader) view(ctx context.Context, p layout.Partition, maxAge time.Duration) (view, error) {
	place := r.archive.Partition(p)
	c, err := r.cache.get(ctx, cacheKey{object: place.Key(layout.ManifestName)}, maxAge, func(ctx context.Context) (content, error) {
		m, err := place.Load(ctx)
		if errors.Is(err, store.ErrNotFound) {
			return content{manifest: &manifest.Manifest{}}, place.CheckAbsence(ctx)
		}
		if err != nil {
			return content{}, err
		}
		c := content{manifest: m, size: int64(len(m.Entries)+len(m.Pages)+len(m.Diverged)) * entrySize}
		if r.options.Diverged != 0 {
			c.manifest, c.branches = divergedLayer(m, r.options.Diverged)
		}
		return c, nil
	})
	if err != nil {
		return view{}, err
	}
	m := c.manifest
	if m.Tombstone {
		return view{}, fmt.Errorf("%w: %s was purged from the archive", ErrUnknownTopic, p)
	}
	stable, err := r.stableOffset(ctx, place, m)
	if errors.Is(err, store.ErrNotFound) { // the store has a later manifest
		return r.view(ctx, p, 0)
	}
	if err != nil {
		return view{}, err
	}
	return view{Bounds{m.Start(), stable, m.End}, r, place, m, c.branches}, nil
}

// withView calls read with v, and again with a later view if a commit has
// removed an object that v names.
func withView[T any](ctx context.Context, v view, read func(view) (T, error)) (result T, err error) {
	for range reloads {
		if result, err = read(v); !errors.Is(err, store.ErrNotFound) {
			return result, err
		}
		later, reloadErr := v.later(ctx)
		if reloadErr != nil {
			return result, reloadErr
		}
		if later.manifest.Revision == v.manifest.Revision {
			return result, fmt.Errorf("%s is %w: its manifest names a missing object: %w", v.place, ErrDamaged, err)
		}
		v = later
	}
	return result, err
}

// later reloads the manifest. The first load may have begun before the caller
// did, so only a second proves that nothing has changed.
func (v view) later(ctx context.Context) (view, error) {
	later, err := v.reader.view(ctx, v.place.Partition, 0)
	if err == nil && later.manifest.Revision == v.manifest.Revision {
		return v.reader.view(ctx, v.place.Partition, 0)
	}
	return later, err
}

// entries yields, in order, the entries that end after offset.
func (v view) entries(ctx context.Context, offset int64) iter.Seq2[manifest.Entry, error] {
	return v.entriesOf(ctx, offset, func(manifest.Page) bool { return true })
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
	c, err := v.reader.cache.get(ctx, cacheKey{object: v.place.Key(page.Name)}, immutable, func(ctx context.Context) (content, error) {
		entries, err := v.place.ReadPage(ctx, page)
		return content{entries: entries, size: int64(len(entries)) * entrySize}, err
	})
	return c.entries, err
}
