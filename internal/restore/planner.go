package restore

import (
	"context"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const skipAdvice = "--on-gap skip restores the rest"

// makePlan makes a topic's plan, and finds what can be known to be missing without reading the data.
func (j *job) makePlan(ctx context.Context, t *Topic, how method) error {
	t.plan = j.newPlan(t, how)
	if err := j.checkLayers(ctx, t); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for index := range t.Source.Partitions {
		group.Go(func() (err error) {
			t.plan.Partitions[index], _, _, err = j.planPartition(ctx, t.plan, t.Source.Partition(index))
			return err
		})
	}
	return group.Wait()
}

func (j *job) newPlan(t *Topic, how method) plan {
	return plan{
		Format: planFormat, Method: how, Topic: t.Source.Name, TopicID: t.Source.ID,
		From: j.From, Until: j.Until, Diverged: j.Reader.Diverged, Partitions: make([]partitionPlan, t.Source.Partitions),
	}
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

// planPartition also returns the bounds that it went by, and the entries from the first offset to restore on.
func (j *job) planPartition(
	ctx context.Context, asked plan, p layout.Partition,
) (x partitionPlan, bounds archive.Bounds, entries []archive.Served, err error) {
	if bounds, _, err = j.reader.ServedFrom(ctx, p, math.MaxInt64, 0); err != nil {
		return x, bounds, nil, err
	}
	x = partitionPlan{Start: bounds.Start, Horizon: bounds.End, Oldest: math.MaxInt64}
	if x.Range, err = j.planRange(ctx, asked, p, bounds); err != nil {
		return x, bounds, nil, err
	}
	if x.First < x.Horizon {
		if _, entries, err = j.reader.ServedFrom(ctx, p, x.First, time.Minute); err != nil {
			return x, bounds, nil, err
		}
	}
	for _, e := range entries {
		wanted := e.Shown.Intersect(x.Range).Len() > 0
		switch {
		case e.Kind == manifest.Data && wanted && (e.Records > 0 || e.FirstTimestamp >= 0):
			x.Oldest = min(x.Oldest, max(e.FirstTimestamp, 0))
		case e.Kind == manifest.Gap && wanted && !j.Reader.SkipGaps:
			return x, bounds, nil, fmt.Errorf("%s has a %w at offsets [%d, %d), which Kafka dropped before they were archived; %s",
				p, archive.ErrGap, e.Shown.First, e.Shown.End, skipAdvice)
		case e.Kind == manifest.Gap:
			x.Gaps = append(x.Gaps, e.Shown)
		}
	}
	if x.Bytes = bytesIn(entries, x.Range); x.Oldest == math.MaxInt64 {
		x.Oldest = segment.None
	}
	x.Erased = erasedIn(entries)
	x.Damaged, err = j.unreadable(ctx, p, entries, x)
	return x, bounds, entries, err
}

func (j *job) planRange(ctx context.Context, asked plan, p layout.Partition, bounds archive.Bounds) (r manifest.Range, err error) {
	r = manifest.Range{First: bounds.Start, End: bounds.End}
	var until time.Time
	if asked.Until.Text != "" {
		until = time.UnixMilli(asked.Until.Timestamp)
		if r.End, err = j.offsetAt(ctx, p, asked.Until, r.End); err != nil {
			return r, err
		}
	}
	switch {
	case asked.From.Text != "":
		r.First, err = j.offsetAt(ctx, p, asked.From, r.End)
	case asked.Local != nil && *asked.Local == 0:
		r.First = r.End
	case asked.Local != nil:
		r.First, err = j.reader.TailStart(ctx, p, r.End, until, asked.Local.Duration())
	}
	return r, err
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

func erasedIn(entries []archive.Served) (records int64) {
	for _, e := range entries {
		records += e.Erased
	}
	return records
}

// unreadable returns the planned entries with an object that is gone or has another size.
func (j *job) unreadable(
	ctx context.Context, p layout.Partition, entries []archive.Served, x partitionPlan,
) (damaged []manifest.Range, _ error) {
	var listed *manifest.Partition
	var listing audit.Listing
	// named has the stems that are still there after the listing. It is read only if an object is missing.
	var named map[string]bool
	for _, e := range entries {
		if e.Kind != manifest.Data || e.Shown.Intersect(x.Range).Len() == 0 {
			continue
		}
		if e.Partition != listed { // adopted history lies elsewhere
			var err error
			if listing, err = listPlanned(ctx, e.Partition, entries, x); err != nil {
				return nil, err
			}
			listed, named = e.Partition, nil
		}
		name := listing.Unreadable(e.Entry)
		if name != "" && named == nil {
			var err error
			if named, err = j.stemsNow(ctx, p, x.First); err != nil {
				return nil, err
			}
		}
		switch {
		case name == "", !named[e.Stem]: // a merge or an erasure has replaced it
		case j.Reader.SkipGaps:
			damaged = append(damaged, e.Shown)
		default:
			return nil, fmt.Errorf("%s is %w at offsets [%d, %d): %s is missing, or does not have %d bytes; %s",
				listed, manifest.ErrDamaged, e.Shown.First, e.Shown.End, listed.Key(name), e.Objects()[name].Size, skipAdvice)
		}
	}
	return damaged, nil
}

func (j *job) stemsNow(ctx context.Context, p layout.Partition, from int64) (map[string]bool, error) {
	_, entries, err := j.reader.ServedNow(ctx, p, from)
	stems := map[string]bool{}
	for _, e := range entries {
		stems[e.Stem] = true
	}
	return stems, err
}

// listPlanned does not list the history before a tail.
func listPlanned(ctx context.Context, p *manifest.Partition, entries []archive.Served, x partitionPlan) (audit.Listing, error) {
	if x.First == x.Start {
		return audit.List(ctx, p)
	}
	var planned []manifest.Entry
	for _, e := range entries {
		if e.Partition == p && e.Kind == manifest.Data && e.First < x.End {
			planned = append(planned, e.Entry)
		}
	}
	return audit.ListAround(ctx, p, planned)
}
