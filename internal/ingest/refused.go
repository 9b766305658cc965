package ingest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// A writer that cannot read an erasure's record leaves out the batches that it covers, and uploads the others.

// Refusal is offsets that were not stored, because they may have erased records.
type Refusal struct {
	manifest.Range
	Err error
}

// addRefusal keeps refusals in order, and joins those that touch.
func addRefusal(all []Refusal, r Refusal) []Refusal {
	all = append(all, r)
	slices.SortFunc(all, func(a, b Refusal) int { return cmp.Compare(a.First, b.First) })
	joined := all[:1]
	for _, next := range all[1:] {
		if last := &joined[len(joined)-1]; next.First <= last.End {
			last.End = max(last.End, next.End)
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}

// Refusals returns what the job has left out so far.
func (p *Partition) Refusals() []Refusal { return p.refusals }

func (p *Partition) noteRefusals(results []uploadResult) {
	for _, result := range results {
		for _, r := range result.refusals {
			p.refusals = addRefusal(p.refusals, r)
		}
	}
}

// refusalMemory keeps an agent from reading, and warning of, the same offsets again. The zero value is ready.
type refusalMemory struct {
	mu  sync.Mutex
	all map[layout.Partition]pastRefusals
}

// pastRefusals hold for one mark, and for one leader's log.
type pastRefusals struct {
	erasedBelow int64
	epoch       int32
	refusals    []Refusal
}

func (m *refusalMemory) get(id layout.Partition, erasedBelow int64, epoch int32) []Refusal {
	m.mu.Lock()
	defer m.mu.Unlock()
	if past := m.all[id]; past.erasedBelow == erasedBelow && past.epoch == epoch {
		return slices.Clone(past.refusals)
	}
	return nil
}

func (m *refusalMemory) set(id layout.Partition, past pastRefusals) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.all == nil {
		m.all = map[layout.Partition]pastRefusals{}
	}
	m.all[id] = past
}

// earlierRefusals returns nothing for a job with a loader of its own, which reports them itself.
func (p *Partition) earlierRefusals() []Refusal {
	if p.engine == nil || p.job.Erasures != nil || p.planned.ErasedBelow == 0 {
		return nil
	}
	return p.engine.refused.get(p.job.ID, p.planned.ErasedBelow, p.job.Fence.Epoch())
}

// withoutEarlierRefusals leaves out of a plan what the agent has left as a gap before.
func (p *Partition) withoutEarlierRefusals(ranges []SegmentRange) []SegmentRange {
	for _, refusal := range p.earlierRefusals() {
		ranges = slices.DeleteFunc(ranges, func(r SegmentRange) bool {
			return r.End <= p.current.End && refusal.Intersect(r.Range) == r.Range
		})
	}
	return ranges
}

// rememberRefusals warns of an agent's first ones.
func (p *Partition) rememberRefusals() {
	if len(p.refusals) == 0 || p.job.Erasures != nil {
		return
	}
	all := p.earlierRefusals()
	if len(all) == 0 {
		first, last := p.refusals[0], p.refusals[len(p.refusals)-1]
		p.job.Log.Warn().Err(first.Err).Int64("first", first.First).Int64("end", last.End).
			Msg("left out offsets that may have erased records; a backfill with --identity-file copies the other records")
	}
	for _, r := range p.refusals {
		all = addRefusal(all, r)
	}
	p.engine.refused.set(p.job.ID, pastRefusals{p.planned.ErasedBelow, p.job.Fence.Epoch(), all})
}

// SplitRefused is for a dry run. It returns the parts of a plan that would be uploaded, and those that would not.
func (p *Partition) SplitRefused(ctx context.Context, plan Plan) (allowed []SegmentRange, refusals []Refusal, _ error) {
	filter, err := p.loadErasures(ctx, plan.Ranges)
	if filter == nil {
		return plan.Ranges, nil, err
	}
	for _, r := range plan.Ranges {
		refused, err := r.refusals(filter)
		if err != nil {
			return nil, nil, err
		}
		for _, refusal := range refused {
			allowed = append(allowed, SegmentRange{manifest.Range{First: r.First, End: refusal.First}, r.Segment})
			refusals, r.First = addRefusal(refusals, refusal), refusal.End
		}
		allowed = append(allowed, r)
	}
	return slices.DeleteFunc(allowed, func(r SegmentRange) bool { return r.Len() == 0 }), refusals, nil
}

func (r SegmentRange) refusals(filter *erasure.Filter) (refusals []Refusal, _ error) {
	file, err := r.Segment.File.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for {
		refusal, err := firstRefusal(file.File, r.Range, filter)
		if err != nil || refusal.Len() == 0 {
			return refusals, err
		}
		refusals, r.First = append(refusals, refusal), refusal.End
	}
}

// firstRefusal returns the first run of r's batches that an unreadable erasure covers. It may have no offsets.
// It ends at damage, which the upload of what follows reports.
func firstRefusal(file segment.File, r manifest.Range, filter *erasure.Filter) (refusal Refusal, _ error) {
	if r.Len() == 0 || filter.Check(r.First, manifest.NoEpoch) == nil {
		return refusal, nil
	}
	refusal.Range = manifest.Range{First: r.First, End: r.First}
	walker, err := file.Walk(r.First)
	for err == nil && refusal.End < r.End {
		var batch segment.Header
		if batch, err = walker.Next(); err != nil || batch.End > r.End {
			break
		}
		cause := filter.Check(batch.First, batch.Epoch)
		switch {
		case cause != nil:
			refusal.End, refusal.Err = batch.End, cmp.Or(refusal.Err, cause)
		case refusal.Err != nil || filter.Check(batch.End, manifest.NoEpoch) == nil:
			return refusal, nil
		default:
			refusal.Range = manifest.Range{First: batch.End, End: batch.End}
		}
	}
	if errors.Is(err, io.EOF) || AsDamage(err) != nil {
		err = nil
	}
	return refusal, err
}

// refusedError ends a search at a batch that cannot be shown to have no erased record.
type refusedError struct{ Refusal }

func (e refusedError) Error() string { return e.Err.Error() }

// uploadAllowed is [Partition.uploadEntries] around the batches that are refused.
func (p *Partition) uploadAllowed(ctx context.Context, w entry.Writer, file OpenFile, r manifest.Range, result *uploadResult) error {
	for {
		err := p.uploadEntries(ctx, w, file, r, result)
		refused, isRefused := errors.AsType[refusedError](err)
		if !isRefused {
			return err
		}
		before := manifest.Range{First: max(r.First, result.reached()), End: refused.First}
		if err := p.uploadEntries(ctx, w, file, before, result); err != nil {
			return err
		}
		refusal := refused.Refusal
		run, err := firstRefusal(file.File, manifest.Range{First: refusal.First, End: r.End}, p.erasures)
		if err != nil {
			return err
		}
		if run.First <= refusal.End && run.Len() > 0 {
			refusal.End = max(refusal.End, run.End)
		}
		refusal.First = max(refusal.First, r.First)
		result.refusals, r.First = append(result.refusals, refusal), refusal.End
		if p.job.Fence.Leads() && refusal.First >= p.planned.End { // or the archive's end would wait there for a later record
			result.entries = append(result.entries, entry.Written{Entry: manifest.Entry{Range: refusal.Range, Kind: manifest.Gap}})
		}
	}
}
