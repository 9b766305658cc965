package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// An object that no manifest names may have records that were erased. So each range that a plan
// would newly name is searched first, and the commit names a copy without them in its place.

// erasures is what the catalog says was erased in a partition.
type erasures struct {
	erasure.Survey
	// generation is that of the manifest that was read before them. An erasure raises it.
	generation int64
	// filter is loaded for the first range that it may cover.
	filter *erasure.Filter

	mu       sync.Mutex
	searched map[partKey]searchResult
}

// searchResult is what an erasure's filter makes of a range.
type searchResult struct {
	segment.Cleaned
	// refusal is why the range cannot be shown to have no erased record.
	refusal error
}

// surveyErasures follows each read of the manifest. It keeps what earlier searches found while the records are the same.
func (p *partitionRepair) surveyErasures(ctx context.Context, now stored) error {
	var generation int64
	if now.manifest != nil {
		generation = now.manifest.Generation
	}
	if p.erasures != nil && p.erasures.generation == generation {
		return nil
	}
	survey, err := erasure.SurveyOf(ctx, p.partition)
	if err != nil {
		return err
	}
	if survey.End > 0 {
		if err := p.archive.RequireFormat(ctx, manifest.Format2); err != nil {
			return fmt.Errorf("records were erased in it, so archive.json may be an older version: %w", err)
		}
	}
	if p.erasures == nil || !slices.Equal(survey.Keys, p.erasures.Keys) {
		p.erasures = &erasures{Survey: survey, searched: map[partKey]searchResult{}}
		clear(p.copies)
		p.forgetCopySearches()
	}
	p.erasures.generation = generation
	return nil
}

// erasedBelow returns an offset from which no erasure covers anything.
func (pl *planner) erasedBelow() int64 { return max(pl.repair.erasures.End, pl.stored.erasedBelow()) }

// checkErasures comes first, since it decides whether the stored entries are searched too.
func (pl *planner) checkErasures() {
	recorded, marked := pl.repair.erasures.End, pl.stored.erasedBelow()
	lacksMark := recorded > marked && recorded < math.MaxInt64
	switch {
	case recorded < marked:
		pl.note(Doubtful, "records were erased below offset %d, and the erasure's own record is lost; "+
			"run that erasure again, since no writer stores those offsets until then", marked)
	case lacksMark && !pl.lacksMetadata:
		pl.change(Rebuilt, "its manifest does not say that records were erased below offset %d, "+
			"so it may be an older version, or that erasure has not finished", recorded)
	}
	pl.searchesStored = recorded > 0 && (lacksMark || pl.wasPutBack())
}

// markErased sets the plan's mark. A damaged record may cover all that there is, and nothing that is written later.
func (pl *planner) markErased() {
	if pl.mark = pl.repair.erasures.End; pl.mark == math.MaxInt64 {
		pl.mark = 0
		if pl.lacksMetadata && len(pl.history) > 0 {
			pl.mark = pl.history[len(pl.history)-1].End
		}
	}
	pl.inheritMark()
}

// searchAll searches several ranges at once, and notes in each what it has found.
func (pl *planner) searchAll(ctx context.Context, ranges ...*logRange) error {
	p := pl.repair
	ranges = slices.DeleteFunc(slices.Clone(ranges), func(r *logRange) bool {
		return r.Kind != manifest.Data || r.borrowed && r.clean || !r.borrowed && r.First >= pl.erasedBelow()
	})
	var err error
	if slices.ContainsFunc(ranges, func(r *logRange) bool { return !r.borrowed }) && p.erasures.filter == nil {
		marked := pl.stored.erasedBelow()
		if pl.wasPutBack() && p.erasures.End == math.MaxInt64 {
			marked = 0 // it does not limit a record whose bounds are unknown
		}
		p.erasures.filter, err = erasure.Loader{Keyring: p.Keyring}.Load(ctx, p.partition, marked)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range ranges {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			break
		}
		if err = p.readers.Acquire(ctx, 1); err != nil {
			break
		}
		group.Go(func() (err error) {
			defer p.readers.Release(1)
			r.found, err = p.search(ctx, *r)
			return err
		})
	}
	return cmp.Or(group.Wait(), err)
}

func (p *partitionRepair) search(ctx context.Context, r logRange) (searchResult, error) {
	x, key := p.erasures, partKey{r.object.Name, r.Range, r.borrowed}
	x.mu.Lock()
	result, done := x.searched[key]
	x.mu.Unlock()
	if done {
		return result, nil
	}
	file, err := p.openRange(ctx, r)
	if err != nil {
		return result, err
	}
	defer file.close()
	batches, err := file.batches(r, r.Range)
	if err == nil {
		result.Cleaned, err = p.cleaner(r).Measure(ctx, batches, r.First)
	}
	if errors.Is(err, erasure.ErrUnreadable) || errors.Is(err, segment.ErrMalformed) || errors.Is(err, segment.ErrTooLarge) {
		result, err = searchResult{refusal: err}, nil
	}
	if err != nil {
		return result, fmt.Errorf("search %s for erased records: %w", p.partition.Key(r.object.Name), err)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.searched[key] = result
	return result, nil
}

func (p *partitionRepair) cleaner(r logRange) segment.Cleaner {
	if r.borrowed {
		return segment.Cleaner{Decoder: p.decoder, Filter: p.refill.erasures}
	}
	return segment.Cleaner{Decoder: p.decoder, Filter: p.erasures.filter}
}

// searchCandidates leaves out of the plan the objects that it cannot search.
func (pl *planner) searchCandidates(ctx context.Context) error {
	var ranges []*logRange
	for _, c := range pl.candidates {
		if !c.fillOnly && !c.named || pl.stored.named[c.object.Name] == nil || c.named && pl.searchesStored {
			ranges = append(ranges, c.logRange)
		}
	}
	if err := pl.searchAll(ctx, ranges...); err != nil {
		return err
	}
	for _, c := range pl.candidates {
		name := c.object.Name
		switch {
		case c.found.refusal == nil:
		case pl.stored.named[name] != nil: // to leave it out would take records from readers, or the chance to save them
			return pl.cannotSearch(*c.logRange)
		default:
			pl.gaps = append(pl.gaps, c.Range)
			pl.refused = append(pl.refused, *c.logRange)
			delete(pl.orphans, name)
		}
	}
	return nil
}

func (pl *planner) cannotSearch(r logRange) error {
	return fmt.Errorf("it is left as it is, since %s must be searched for erased records and cannot be: %w",
		pl.key(r.object.Name), r.found.refusal)
}

// searchPlanned searches what the plan names anew. Most of that was searched as a candidate.
func (pl *planner) searchPlanned(ctx context.Context) error {
	var ranges []*logRange
	for _, s := range pl.history {
		if !s.known || pl.searchesStored {
			ranges = append(ranges, s.logRange)
		}
	}
	for _, b := range pl.setAside {
		for i := range b.ranges {
			if !b.damaged {
				ranges = append(ranges, &b.ranges[i])
			}
		}
	}
	if err := pl.searchAll(ctx, ranges...); err != nil {
		return err
	}
	for _, r := range ranges {
		if r.found.refusal != nil {
			return pl.cannotSearch(*r)
		}
		if r.hasErased() && r.borrowed {
			pl.change(Erased, "the copy's %s has erased records at offsets %s, so only the others come back",
				pl.key(r.object.Name), offsets.Format(r.Range))
		} else if r.hasErased() {
			pl.change(Erased, "%s has erased records at offsets %s, so a copy without them is used; %s",
				pl.key(r.object.Name), offsets.Format(r.Range), howItGoes)
		}
	}
	return nil
}

const howItGoes = "once the hold is released, a sweep deletes the original, or else running the erasure again does"

// refusedErr names the objects that the plan has left out. It is nil if there are none.
func (p *partitionRepair) refusedErr(pl *plan) error {
	if len(pl.refused) == 0 {
		return nil
	}
	first, others := pl.refused[0], ""
	if len(pl.refused) > 1 {
		others = fmt.Sprintf(", and so are %d more", len(pl.refused)-1)
	}
	key := p.partition.Key(first.object.Name)
	if first.borrowed {
		return fmt.Errorf("the copy's %s, which has offsets %s, is left out%s, since it must first be searched for "+
			"erased records and cannot be: %w", key, offsets.Format(first.Range), others, first.found.refusal)
	}
	return fmt.Errorf("%s, which has offsets %s, is left out%s: %w",
		key, offsets.Format(first.Range), others, first.found.refusal)
}

// copyCleaned stores a range without its erased records, and reads that back.
func (p *partitionRepair) copyCleaned(ctx context.Context, file *logFile, part logRange) (manifest.Entry, error) {
	source := &segment.Replay{Open: func() (io.ReadCloser, error) {
		batches, err := file.batches(part, part.Range)
		return io.NopCloser(p.cleaner(part).Reader(ctx, batches, part.First)), err
	}}
	defer source.Close()
	batches, err := entry.Scan(segment.File{Data: source, Size: part.found.Size, Base: part.First, Limit: part.End}, part.Range)
	if err != nil {
		return manifest.Entry{}, err
	}
	batches.LastEpoch = new(part.LastEpoch())
	opener := new(keys.Keyring)
	made, err := p.writeCopy(ctx, batches, part, opener)
	if err == nil {
		err = source.CheckEnd(part.found.Size)
	}
	if err == nil && made.Range != part.Range {
		err = fmt.Errorf("the copy has offsets %s", offsets.Format(made.Range))
	}
	if err == nil {
		err = errors.Join(entry.Verify(ctx, p.partition, made, opener)...)
	}
	return made, err
}
