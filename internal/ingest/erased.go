package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// A broker's disk still has the records that were erased from the archive. So a range that starts below the
// manifest's ErasedBelow is searched first, and uploaded without them. An erasure that begins meanwhile raises
// the generation, and so voids the upload.

// agentErasureBytes is the most of a partition's erasure records that an agent reads: some 48,000 keys.
const agentErasureBytes = 1 << 20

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

// warnOfRefusals warns once for each erasure of a partition. A job with a loader of its own reports them itself.
func (p *Partition) warnOfRefusals() {
	if len(p.refusals) == 0 || p.job.Erasures != nil || !p.engine.firstRefusal(p.job.ID, p.planned.ErasedBelow) {
		return
	}
	p.job.Log.Warn().Err(p.refusals[0].Err).Int64("first", p.refusals[0].First).Int64("end", p.refusals[len(p.refusals)-1].End).
		Msg("left out offsets that may have erased records; 'sediment backfill --identity-file' copies the other records")
}

func (p *Partition) erasureLoader() erasure.Loader {
	if p.job.Erasures != nil {
		return *p.job.Erasures
	}
	return erasure.Loader{MaxBytes: agentErasureBytes}
}

// loadErasures makes no request, and returns nil, unless a range needs them.
func (p *Partition) loadErasures(ctx context.Context, ranges []SegmentRange) (*erasure.Filter, error) {
	if !slices.ContainsFunc(ranges, func(r SegmentRange) bool { return p.mayHaveErased(r.Range) }) {
		return nil, nil
	}
	if p.engine != nil { // Decoding a record takes several times the memory of its filter.
		if err := p.engine.loading.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer p.engine.loading.Release(1)
	}
	return p.erasureLoader().Load(ctx, p.archived, p.planned.ErasedBelow)
}

func (p *Partition) mayHaveErased(r manifest.Range) bool { return r.First < p.planned.ErasedBelow }

// ErasedBelow returns the mark for a manifest that is yet to be created, or 0. An erasure whose record
// is damaged may cover all that the source has now, and nothing that is written later.
func ErasedBelow(ctx context.Context, archived *manifest.Partition, segments Segments) (int64, error) {
	survey, err := erasure.SurveyOf(ctx, archived)
	if err != nil || survey.End < math.MaxInt64 {
		return survey.End, err
	}
	last, found := segments.At(math.MaxInt64)
	if !found {
		return 0, nil
	}
	batch, err := last.Find(math.MaxInt64)
	if AsDamage(err) != nil { // nothing after it in this segment is uploaded
		err = nil
	}
	return batch.End, err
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

// watchedFilter remembers the batch that a search has got to.
type watchedFilter struct {
	*erasure.Filter
	current manifest.Range
}

func (f *watchedFilter) Covers(b segment.Batch) (bool, error) {
	f.current = manifest.Range{First: b.First, End: b.End}
	return f.Filter.Covers(b)
}

// writeErased is [Partition.writeEntry] for a range that may have erased records.
func (p *Partition) writeErased(
	ctx context.Context, w entry.Writer, file segment.File, r manifest.Range,
) (*entry.Written, segment.Stop, error) {
	scanner, err := file.Scan(r.First, r.End, nil)
	if err != nil {
		return nil, 0, err
	}
	first, watched := scanner.First(), &watchedFilter{Filter: p.erasures}
	cleaner := segment.Cleaner{Decoder: p.engine.decoder, Filter: watched}
	cleaned, err := cleaner.Measure(ctx, pacedReader{ctx, scanner, p.engine.quota, p.archived.Key("")}, first)
	switch {
	case errors.Is(err, erasure.ErrUnreadable):
		return nil, 0, refusedError{Refusal{watched.current, err}}
	case errors.Is(err, segment.ErrMalformed), errors.Is(err, segment.ErrTooLarge):
		err = fmt.Errorf("records were erased at these offsets, and a batch cannot be searched for them: %w", err)
		return nil, 0, refusedError{Refusal{watched.current, err}}
	case err != nil:
		return nil, 0, err
	case cleaned.Dropped == 0:
		return p.writeEntry(ctx, w, file, r)
	}
	source, stop := scanner.Result()
	if err := p.checkStart(first, r); err != nil {
		return nil, 0, err
	}
	replay := &segment.Replay{Open: func() (io.ReadCloser, error) {
		again, err := file.Scan(r.First, r.End, nil)
		return io.NopCloser(cleaner.Reader(ctx, again, first)), err
	}}
	defer replay.Close()
	offsets := manifest.Range{First: first, End: source.End}
	batches, err := entry.Scan(segment.File{Data: replay, Size: cleaned.Size, Base: first, Limit: source.End}, offsets)
	if err != nil {
		return nil, 0, err
	}
	batches.LastEpoch = new(manifest.NoEpoch)
	if n := len(source.Epochs); n > 0 {
		batches.LastEpoch = &source.Epochs[n-1].Epoch
	}
	written, err := write(ctx, w, batches)
	if err == nil {
		err = replay.CheckEnd(cleaned.Size)
	}
	if err == nil && written.Range != offsets {
		err = fmt.Errorf("offsets [%d, %d) have changed on disk while they were read", first, source.End)
	}
	written.Erased = cleaned.Dropped
	if written.MaxTimestamp == segment.None && source.MaxTime != segment.None {
		written.Modified = time.UnixMilli(source.MaxTime).UTC()
	}
	return &written, stop, err
}

// pacedReader keeps a search within the rate that bounds an upload's use of the disk.
type pacedReader struct {
	ctx    context.Context
	source io.Reader
	quota  *quota.Quota
	key    string
}

func (r pacedReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p[:min(len(p), r.quota.Step())])
	if waitErr := cmp.Or(r.ctx.Err(), r.quota.Wait(r.ctx, r.key, n)); waitErr != nil {
		return 0, waitErr
	}
	return n, err
}
