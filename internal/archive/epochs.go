package archive

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// recentPages is how many pages are always searched for the end of an epoch.
const recentPages = 2

// Lineage is what a manifest says of its partition's leaders and truncations.
type Lineage struct {
	// LeaderEpoch is the highest that has written the manifest, and EndEpoch that of the last batch.
	LeaderEpoch, EndEpoch int32
	// Generation rises at each truncation, and at some other commits.
	Generation int64
	// Truncated is the time of the last truncation whose diverged entries are still kept.
	Truncated time.Time
}

// EpochEnd says where a leader epoch ends.
type EpochEnd struct {
	// Epoch is the newest up to the one that was asked about, or that one if none is found.
	Epoch int32
	// Offset is the first of a later epoch, or the archive's end.
	Offset int64
	// BeforeGaps is Offset, or the start of the gaps just before it, unless gaps are skipped.
	BeforeGaps int64
}

// HasEpochs is false for a reader of diverged entries, which are pieces of several logs.
func (r *Reader) HasEpochs() bool { return r.options.Diverged == 0 }

// Lineage goes by a manifest no older than any that an earlier call on r went by.
func (r *Reader) Lineage(ctx context.Context, p layout.Partition) (Lineage, error) {
	v, err := r.view(ctx, p, historyRefreshes*r.options.Refresh)
	if err != nil {
		return Lineage{}, err
	}
	m := v.manifest
	l := Lineage{LeaderEpoch: max(m.LeaderEpoch, m.EndEpoch), EndEpoch: m.EndEpoch, Generation: m.Generation}
	if n := len(m.Diverged); n > 0 {
		l.Truncated = m.Diverged[n-1].Time
	}
	return l, nil
}

// EpochAt returns the leader epoch at an offset, or at the end that of the last
// batch. It is [manifest.NoEpoch] in a gap, outside the archive and in old formats.
func (r *Reader) EpochAt(ctx context.Context, p layout.Partition, offset int64) (int32, error) {
	v, err := r.view(ctx, p, historyRefreshes*r.options.Refresh)
	if err != nil {
		return manifest.NoEpoch, err
	}
	return withView(ctx, v, func(v view) (int32, error) {
		switch {
		case !r.HasEpochs() || v.End == 0 || offset < v.Start || offset > v.End:
			return manifest.NoEpoch, nil
		case min(offset, v.End-1) < v.manifest.Adopted.Offset:
			return 0, nil // as adopted batches are served
		case offset == v.End:
			return v.manifest.EndEpoch, nil
		}
		e, err := v.entryAt(ctx, offset)
		for i, start := range slices.Backward(e.Epochs) {
			if start.First <= offset || i == 0 {
				return start.Epoch, err
			}
		}
		return manifest.NoEpoch, err
	})
}

// EpochEnd answers as a leader does to OffsetForLeaderEpoch. So that a reader of
// old history does not pay for every page, it searches only the recent ones, and
// back to the earliest truncation. An epoch that ends before those gets too high
// an offset, which tells its reader the truth: that nothing has diverged.
func (r *Reader) EpochEnd(ctx context.Context, p layout.Partition, epoch int32) (EpochEnd, error) {
	v, err := r.view(ctx, p, r.options.Refresh)
	if err != nil || !r.HasEpochs() {
		return EpochEnd{epoch, v.End, v.End}, err
	}
	return withView(ctx, v, func(v view) (EpochEnd, error) {
		var lowest int64
		if pages := v.manifest.Pages; len(pages) > recentPages {
			lowest = pages[len(pages)-recentPages].First
		}
		for _, truncation := range v.manifest.Diverged {
			lowest = min(lowest, truncation.Offset-1)
		}
		return v.findEpochEnd(ctx, epoch, lowest)
	})
}

// Shared returns the bounds of what a leader's log has too, given that it has no
// archived batch from offset end on, nor any of a later epoch than the given one.
//
// A transaction that is open where the two part has no outcome. Inside an entry
// only a scan could tell which those are, so all of that entry's count as open.
func (r *Reader) Shared(ctx context.Context, p layout.Partition, epoch int32, end int64) (Bounds, error) {
	v, err := r.view(ctx, p, historyRefreshes*r.options.Refresh)
	if err != nil {
		return Bounds{}, err
	}
	return withView(ctx, v, func(v view) (Bounds, error) {
		above, err := v.findEpochEnd(ctx, epoch, 0)
		end := min(end, above.Offset)
		if err != nil || end == v.End {
			return v.Bounds, err
		}
		stable, err := v.stableAt(ctx, end)
		return Bounds{min(v.Start, end), min(max(stable, v.Start), v.Stable, end), end}, err
	})
}

// findEpochEnd searches from the newest entry, so epochs that have started again
// never make the answer too low. It gives up at the entry that has offset lowest.
func (v view) findEpochEnd(ctx context.Context, epoch int32, lowest int64) (EpochEnd, error) {
	end := EpochEnd{Epoch: epoch, Offset: v.End, BeforeGaps: v.End}
	for e, err := range v.backward(ctx) {
		if err != nil || e.Kind == manifest.Data && len(e.Epochs) == 0 {
			return end, err
		}
		if e.Kind == manifest.Gap && !v.reader.options.SkipGaps {
			end.BeforeGaps = e.First
		}
		for _, start := range slices.Backward(e.Epochs) {
			if start.Epoch <= epoch {
				if start.Epoch != manifest.NoEpoch {
					end.Epoch = start.Epoch
				}
				return end, nil
			}
			end.Offset, end.BeforeGaps = start.First, start.First
		}
		if e.First <= lowest {
			break
		}
	}
	return end, nil
}

// stableAt returns an offset below which every transaction ends before end.
func (v view) stableAt(ctx context.Context, end int64) (int64, error) {
	for end > max(v.Start, v.manifest.Adopted.Offset) { // every adopted transaction has its outcome
		e, err := v.entryAt(ctx, end-1)
		if err != nil || e.End == end || e.Txn.Size == 0 {
			return min(end, e.End-e.Unstable), err
		}
		end = e.First
	}
	return end, nil
}

// backward yields the entries, the newest first.
func (v view) backward(ctx context.Context) iter.Seq2[manifest.Entry, error] {
	return func(yield func(manifest.Entry, error) bool) {
		entries, err := v.manifest.Entries, error(nil)
		for i := len(v.manifest.Pages); err == nil; i-- {
			for _, e := range slices.Backward(entries) {
				if !yield(e, nil) {
					return
				}
			}
			if i == 0 {
				return
			}
			entries, err = v.page(ctx, v.manifest.Pages[i-1])
		}
		yield(manifest.Entry{}, err)
	}
}

// CheckNotRewound returns [ErrRewound] if an agent has found the cluster to be
// behind this archive. The two then have different records at the same offsets.
func (r *Reader) CheckNotRewound(ctx context.Context) error {
	key := layout.ArchiveKey(r.archive.Cluster())
	rewound, _, err := getOrStale(ctx, r, key, historyRefreshes, func(ctx context.Context) (string, int64, error) {
		record, err := r.archive.Record(ctx)
		return record.Rewound, 0, err
	})
	if err == nil && rewound != "" {
		err = fmt.Errorf("archive %q is %w (%s); choose a new --cluster, and read this one without --brokers",
			r.archive.Cluster(), ErrRewound, rewound)
	}
	return err
}
