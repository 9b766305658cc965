package ingest

import (
	"context"
	"math"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// SegmentRange is offsets of one segment.
type SegmentRange struct {
	manifest.Range
	Segment Segment
}

// Plan is what the archive lacks and the source has.
type Plan struct {
	// Ranges are in the order in which they commit.
	Ranges []SegmentRange
	bound  int64
	// complete is the offset below which nothing is left to do once those are archived.
	complete int64
}

// Plan plans the offsets in within that the archive has neither stored nor removed on purpose.
func (p *Partition) Plan(ctx context.Context, within manifest.Range) (Plan, error) {
	m := p.current
	gaps, err := p.archived.Gaps(ctx, m, within.First)
	if err != nil {
		return Plan{}, p.staleIfReplaced(ctx, err)
	}
	before, after := manifest.Range{End: m.Start()}, manifest.Range{First: m.End, End: math.MaxInt64}
	// See logstart.go for why the log start limits only the archive's start.
	allowed := manifest.Range{First: max(within.First, m.Floor, min(p.job.LogStart, m.Start())), End: math.MaxInt64}
	plan := Plan{bound: within.End, complete: math.MaxInt64}
	var wanted []manifest.Range
	for _, lacking := range slices.Concat([]manifest.Range{before}, gaps, []manifest.Range{after}) {
		lacking = lacking.Intersect(allowed)
		if lacking.Len() > 0 && lacking.End > within.End {
			plan.complete = min(plan.complete, max(lacking.First, within.End))
		}
		wanted = append(wanted, lacking.Intersect(within))
	}
	plan.Ranges = p.withoutEarlierRefusals(p.job.Source.Segments().Cover(m.Start(), wanted...))
	return plan, nil
}

// Cover returns the ranges that have the wanted offsets. Those before the archive's
// start go newest first, so that each touches what is there and an interruption leaves no gap.
func (segments Segments) Cover(archiveStart int64, wanted ...manifest.Range) []SegmentRange {
	var before, after []SegmentRange
	for _, want := range wanted {
		for _, s := range segments {
			switch r := (SegmentRange{s.Intersect(want), s}); {
			case r.Len() == 0:
			case r.End <= archiveStart:
				before = append(before, r)
			default:
				after = append(after, r)
			}
		}
	}
	slices.Reverse(before)
	return append(before, after...)
}

// Size returns the range's bytes. Where that cannot be told, it errs high.
func (r SegmentRange) Size() int64 {
	file, err := r.Segment.File.Open()
	if err != nil {
		return 0
	}
	defer file.Close()
	if file.Remote != nil {
		return r.countBytes()
	}
	from, to := int64(0), file.Size
	if batch, err := file.Find(r.First); err == nil {
		from = batch.Position
	}
	if r.End < r.Segment.End {
		if batch, err := file.Find(r.End); err == nil || AsDamage(err) != nil {
			to = batch.Position
		}
	}
	return max(to-from, 0)
}

// countBytes is for a log without positions. Past maxCountedBytes, it stops reading.
func (r SegmentRange) countBytes() int64 {
	var counter batchCounter
	_, err := counter.scan(r, func() bool { return counter.bytes > maxCountedBytes })
	if err != nil || counter.bytes > maxCountedBytes {
		return math.MaxInt32
	}
	return counter.bytes
}

// IsEmpty reports whether the range is known to have no batch.
func (r SegmentRange) IsEmpty() bool {
	if !r.Segment.isRemote() {
		return r.Size() == 0
	}
	batch, err := r.Segment.Find(r.First)
	return err == nil && (batch.First >= r.End || batch.First == batch.End)
}

// Estimate returns the range's bytes and those of its indexes, with a few small
// reads. Without the broker's index it errs high.
func (r SegmentRange) Estimate() (size, indexBytes int64) {
	// The two indexes take 20 bytes for each 4 KiB at most, and the broker's offset index takes 8 of those.
	if s := r.Segment; r.Range == s.Range && s.Rolled && s.Size/4096*20 < smallIndex {
		return s.Size, s.Size / 4096 * 20
	}
	file, err := r.Segment.File.Open()
	if err != nil {
		return 0, 0 // the upload reports it
	}
	defer file.Close()
	size = r.Segment.Size
	if file.Remote == nil {
		size = file.EstimateSize(r.First, r.End)
	}
	indexBytes = size / 4096 * 20
	if file.Index != nil && file.Index.Size() > 0 {
		indexBytes = min(indexBytes, file.Index.Size()/8*20)
	}
	return size, indexBytes
}
