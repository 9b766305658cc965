package archive

import (
	"context"
	"errors"
	"strings"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// Extent is what a reader that also has a broker needs to choose between the two.
type Extent struct {
	Bounds
	// Begun is false until a writer has taken the partition on, and after a purge.
	Begun bool
	// Epoch is the leader epoch of the last batch.
	Epoch int32
}

// Extent describes a partition to a reader at offset. The answer is at most
// [ReaderOptions.Refresh] old, unless the offset lies well inside it.
func (r *Reader) Extent(ctx context.Context, p layout.Partition, offset int64) (Extent, error) {
	v, err := r.view(ctx, p, historyRefreshes*r.options.Refresh)
	if err == nil && (offset < v.Start || offset >= v.Stable) {
		v, err = r.view(ctx, p, r.options.Refresh)
	}
	if errors.Is(err, ErrUnknownTopic) {
		return Extent{}, nil
	}
	if err != nil {
		return Extent{}, err
	}
	return Extent{Bounds: v.Bounds, Begun: v.manifest.Revision > 0, Epoch: v.manifest.EndEpoch}, nil
}

// Compacted reports whether the catalog has the partition's topic down as compacted.
func (r *Reader) Compacted(ctx context.Context, p layout.Partition) (bool, error) {
	// A topic's policy seldom changes, and each reload holds up its readers.
	const policyRefreshes = 60
	key := "policy " + p.Topic + "/" + p.TopicID
	compacted, _, err := getOrStale(ctx, r, key, policyRefreshes, func(ctx context.Context) (bool, int64, error) {
		t, err := r.archive.Topic(ctx, p.Topic, p.TopicID)
		if errors.Is(err, store.ErrNotFound) {
			err = nil
		}
		return strings.Contains(t.CleanupPolicy, "compact"), entrySize, err
	})
	return compacted, err
}
