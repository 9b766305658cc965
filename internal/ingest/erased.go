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
	}
	source, stop := scanner.Result()
	if stop == segment.AtCapacity { // A remote log may be compacted before the second read, which would then get further.
		r.End = source.End
	}
	if cleaned.Dropped == 0 {
		written, ended, err := p.writeEntry(ctx, w, file, r)
		if stop == segment.AtCapacity {
			ended = stop
		}
		return written, ended, err
	}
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
