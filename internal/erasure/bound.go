package erasure

import (
	"context"
	"math"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// Bound is a stretch of log that an erasure covers: the batches below End whose leader epoch
// is at most Epoch. The epoch spares what is written at the same offsets after a truncation.
type Bound struct {
	Partition int32 `json:"partition"`
	End       int64 `json:"end"`
	Epoch     int32 `json:"epoch"`
}

func covers(bounds []Bound, offset int64, epoch int32) bool {
	return slices.ContainsFunc(bounds, func(b Bound) bool { return offset < b.End && epoch <= b.Epoch })
}

// EndOf returns the highest end of some bounds, or 0.
func EndOf(bounds []Bound) (end int64) {
	for _, b := range bounds {
		end = max(end, b.End)
	}
	return end
}

// BoundsOf returns bounds that cover all that m has or lacks below its end, and its diverged
// entries. The error is [store.ErrNotFound] if a commit has replaced one of its pages.
func BoundsOf(ctx context.Context, partition *manifest.Partition, m *manifest.Manifest) ([]Bound, error) {
	history := newBoundsBuilder(partition)
	for e, err := range partition.Entries(ctx, m, 0) {
		if err != nil {
			return nil, err
		}
		history.add(e)
	}
	history.epoch = max(history.epoch, m.EndEpoch, m.LeaderEpoch) // that of a gap at the end
	if history.epoch == manifest.NoEpoch && m.Totals().Entries == 0 {
		history.epoch = math.MaxInt32 // Nothing tells what epochs an old disk has.
	}
	bounds := history.finish(m.End)
	for _, d := range m.Diverged {
		branch := newBoundsBuilder(partition)
		for _, page := range d.Pages {
			entries, err := partition.ReadPage(ctx, page)
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				branch.add(e)
			}
		}
		for _, b := range branch.finish(d.Range().End) {
			if !d.Damaged && !covers(bounds, b.End-1, b.Epoch) {
				bounds = append(bounds, b)
			}
		}
	}
	return bounds, nil
}

// boundsBuilder ends a bound wherever the leader epochs start again.
type boundsBuilder struct {
	partition int32
	epoch     int32
	bounds    []Bound
}

func newBoundsBuilder(partition *manifest.Partition) *boundsBuilder {
	return &boundsBuilder{partition: partition.Index, epoch: manifest.NoEpoch}
}

func (b *boundsBuilder) add(e manifest.Entry) {
	for _, next := range e.Epochs {
		if next.Epoch < b.epoch {
			b.bounds = b.finish(next.First)
		}
		b.epoch = next.Epoch
	}
}

func (b *boundsBuilder) finish(end int64) []Bound {
	return append(b.bounds, Bound{b.partition, end, b.epoch})
}
