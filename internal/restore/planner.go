package restore

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const skipAdvice = "--on-gap skip restores the rest"

// makePlan makes a topic's plan, and finds what can be known to be missing without reading the data.
func (j *job) makePlan(ctx context.Context, t *Topic, how method) error {
	t.plan = plan{
		Format: planFormat, Method: how, Topic: t.Source.Name, TopicID: t.Source.ID,
		From: j.From, Until: j.Until, Diverged: j.Reader.Diverged, Partitions: make([]partitionPlan, t.Source.Partitions),
	}
	if err := j.checkLayers(ctx, t); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for index := range t.Source.Partitions {
		group.Go(func() (err error) {
			t.plan.Partitions[index], err = j.planPartition(ctx, t.Source.Partition(index))
			return err
		})
	}
	return group.Wait()
}

// checkLayers refuses a layer of diverged entries that no partition has.
func (j *job) checkLayers(ctx context.Context, t *Topic) error {
	layer, most := j.Reader.Diverged, 0
	for index := int32(0); layer > 0 && index < t.Source.Partitions; index++ {
		layers, err := j.reader.DivergedLayers(ctx, t.Source.Partition(index))
		if err != nil {
			return err
		}
		most = max(most, layers)
	}
	if most < layer {
		return fmt.Errorf("nothing of topic %s has diverged in layer %d", t.Source.Name, layer)
	}
	if most > layer {
		t.note("cuts overlap, so some offsets have further records; --diverged=%d restores those", layer+1)
	}
	return nil
}

func (j *job) planPartition(ctx context.Context, p layout.Partition) (partitionPlan, error) {
	bounds, entries, err := j.reader.Served(ctx, p)
	x := partitionPlan{Range: manifest.Range{First: bounds.Start, End: bounds.End}, Horizon: bounds.End}
	if err == nil && j.Until.Text != "" {
		x.End, err = j.offsetAt(ctx, p, j.Until, x.End)
	}
	if err == nil && j.From.Text != "" {
		x.First, err = j.offsetAt(ctx, p, j.From, x.End)
	}
	if err != nil {
		return x, err
	}
	for _, e := range entries {
		if e.Kind != manifest.Gap || e.End <= x.First {
			continue
		}
		x.Gaps = append(x.Gaps, e.Shown)
		if e.Shown.Intersect(x.Range).Len() > 0 && !j.Reader.SkipGaps {
			return x, fmt.Errorf("%s has a %w at offsets [%d, %d), which Kafka dropped before they were archived; %s",
				p, archive.ErrGap, e.Shown.First, e.End, skipAdvice)
		}
	}
	x.Bytes = bytesIn(entries, x.Range)
	x.Damaged, err = j.unreadable(ctx, j.archive.Partition(p), entries, x.Range)
	return x, err
}

// offsetAt returns the offset of the first record at or after a time, but no more than end.
func (j *job) offsetAt(ctx context.Context, p layout.Partition, at Time, end int64) (int64, error) {
	found, err := j.reader.OffsetAt(ctx, p, at.Timestamp, false)
	if err != nil || found.Offset < 0 {
		return end, err
	}
	return min(found.Offset, end), nil
}

// bytesIn takes the offsets of an entry to be of one size.
func bytesIn(entries []archive.Served, r manifest.Range) (bytes int64) {
	for _, e := range entries {
		if e.Kind == manifest.Data {
			bytes += e.Log.Size * e.Shown.Intersect(r).Len() / e.Len()
		}
	}
	return bytes
}

// unreadable returns the entries in r with an object that is gone or has another size.
func (j *job) unreadable(
	ctx context.Context, partition *manifest.Partition, entries []archive.Served, r manifest.Range,
) (damaged []manifest.Range, _ error) {
	listing, err := audit.List(ctx, partition)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		switch name := listing.Unreadable(e.Entry); {
		case name == "" || e.Shown.Intersect(r).Len() == 0:
		case j.Reader.SkipGaps:
			damaged = append(damaged, e.Shown)
		default:
			return nil, fmt.Errorf("%s is %w at offsets [%d, %d): %s is missing, or does not have %d bytes; %s",
				partition, manifest.ErrDamaged, e.Shown.First, e.End, partition.Key(name), e.Objects()[name].Size, skipAdvice)
		}
	}
	return damaged, nil
}
