package archive

import (
	"context"

	"github.com/sediment-kafka/sediment/internal/transaction"
	"github.com/sediment-kafka/sediment/manifest"
)

// stableOffset returns where a reader of committed records stops. It is above
// the manifest's own where the floor hides the start of an open transaction.
func (r *Reader) stableOffset(ctx context.Context, place *manifest.Partition, m *manifest.Manifest) (int64, error) {
	if !transaction.NeedsSearch(m) {
		return m.StableOffset(), nil
	}
	kept, err := r.cache.get(ctx, cacheKey{object: "finder " + place.Key("")}, immutable,
		func(context.Context) (content, error) { return content{finder: new(transaction.Finder)}, nil })
	if err != nil {
		return 0, err
	}
	key := cacheKey{object: "stable " + place.Key(""), from: m.Revision, to: m.End}
	c, err := r.cache.get(ctx, key, immutable, func(ctx context.Context) (content, error) {
		oldest, err := kept.finder.Oldest(ctx, place, m)
		if oldest == nil {
			return content{stable: m.End}, err
		}
		return content{stable: oldest.First}, err
	})
	return c.stable, err
}
