package archive

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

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
		above, err := v.firstAbove(ctx, epoch)
		end := min(end, above)
		if err != nil || end == v.End {
			return v.Bounds, err
		}
		stable, err := v.stableAt(ctx, end)
		return Bounds{min(v.Start, end), min(max(stable, v.Start), v.Stable, end), end}, err
	})
}

// firstAbove returns the first offset of a later epoch, or the end.
func (v view) firstAbove(ctx context.Context, epoch int32) (int64, error) {
	first := v.End
	for e, err := range v.backward(ctx) {
		if err != nil || e.Kind == manifest.Data && len(e.Epochs) == 0 {
			return first, err
		}
		for _, start := range slices.Backward(e.Epochs) {
			if start.Epoch <= epoch {
				return first, nil
			}
			first = start.First
		}
	}
	return first, nil
}

// stableAt returns an offset below which every transaction ends before end.
func (v view) stableAt(ctx context.Context, end int64) (int64, error) {
	for end > v.Start {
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
