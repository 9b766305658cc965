package archive

import (
	"context"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/internal/transaction"
	"github.com/sediment-kafka/sediment/manifest"
)

// stableOffset returns where a reader of committed records stops. It is above
// the manifest's own where the floor hides the start of an open transaction.
func (r *Reader) stableOffset(ctx context.Context, partition *manifest.Partition, m *manifest.Manifest) (int64, error) {
	if !transaction.NeedsSearch(m) {
		return m.StableOffset(), nil
	}
	finder, err := cache.Get(ctx, r.cache, cache.Key{Name: "finder " + partition.Key("")}, cache.Immutable,
		func(context.Context) (*transaction.Finder, int64, error) { return new(transaction.Finder), 0, nil })
	if err != nil {
		return 0, err
	}
	key := cache.Key{Name: "stable " + partition.Key(""), From: m.Revision, To: m.End}
	return cache.Get(ctx, r.cache, key, cache.Immutable, func(ctx context.Context) (stable, size int64, _ error) {
		oldest, err := finder.Oldest(ctx, partition, m)
		if oldest == nil {
			return m.End, 0, err
		}
		return oldest.First, 0, err
	})
}
