package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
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
// [ReaderOptions.Refresh] old, unless the offset lies well inside it. The error is
// [manifest.ErrRestoring] while a restore has yet to link the partition to its history.
func (r *Reader) Extent(ctx context.Context, p layout.Partition, offset int64) (Extent, error) {
	v, err := r.view(ctx, p, historyRefreshes*r.options.Refresh)
	if err == nil && (offset < v.Start || offset >= v.Stable) {
		v, err = r.view(ctx, p, r.options.Refresh)
	}
	if err == nil && v.manifest.Revision == 0 {
		v, err = r.viewOnceRestored(ctx, p)
	}
	if errors.Is(err, ErrUnknownTopic) {
		return Extent{}, nil
	}
	if err != nil {
		return Extent{}, err
	}
	return Extent{Bounds: v.Bounds, Begun: v.manifest.Revision > 0, Epoch: v.manifest.EndEpoch}, nil
}

// viewOnceRestored is for a partition that the brokers have, and that had no manifest a moment ago. A client that
// was told so would skip its adopted history. A restore links before it ends, so the manifest is read last.
func (r *Reader) viewOnceRestored(ctx context.Context, p layout.Partition) (view, error) {
	key := cache.Key{Name: "restored " + p.Topic + "/" + p.TopicID}
	state, err := cache.Get(ctx, r.cache, key, r.options.Refresh, func(ctx context.Context) (restoreState, int64, error) {
		record, err := readRecord(ctx, r.downloads, r.archive.Record)
		return restoreState{record.Succession != nil, slices.Contains(record.Succeeds().Restoring, p.Topic), time.Now()}, 0, err
	})
	if err != nil {
		return view{}, err
	}
	v, err := r.view(ctx, p, r.options.Refresh)
	for err == nil && state.wasTarget && v.manifest.Revision == 0 && v.asked.Before(state.read) {
		v, err = r.view(ctx, p, 0)
	}
	if err == nil && state.restoring && v.manifest.Revision == 0 {
		err = fmt.Errorf("%w with topic %s, so its history cannot be read yet", manifest.ErrRestoring, p.Topic)
	}
	return v, err
}

// restoreState is what the archive's record said of restores, and of one topic's, when it was read.
type restoreState struct {
	wasTarget, restoring bool
	read                 time.Time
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
