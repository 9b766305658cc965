package erase

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// A step searches some entries at once, and replaces those that match in one commit.
	// These bound its memory, and the work that a kill or a lost race wastes.
	maxStepEntries, maxStepBytes = 256, 8 << 30
	// maxRaces is how often in a row other writers may undo a step.
	maxRaces = 20
)

// pass goes once through a partition's history, or through one divergence.
type pass struct {
	*run
	target *target
	set    *erasure.Set
	filter segment.Filter
	// divergence is nil for the history.
	divergence *divergenceID
	// cursor is the offset below which no entry has a match. It stays right whatever other writers merge or cut.
	cursor int64
}

func (r *run) eraseHistory(ctx context.Context, t *target, set *erasure.Set) error {
	return (&pass{run: r, target: t, set: set, filter: set.Below(t.bounds)}).erase(ctx)
}

// searchSource counts the matches in what a clone shows of its source.
func (r *run) searchSource(ctx context.Context, t *target, set *erasure.Set) error {
	first := t.Offsets.First
	return (&pass{run: r, target: t, set: set, filter: filterFrom{set.Below(t.bounds), first}, cursor: first}).erase(ctx)
}

// filterFrom spares the records below an offset.
type filterFrom struct {
	segment.Filter
	first int64
}

func (f filterFrom) Drops(b segment.Batch, r *segment.Record) bool {
	return r.Offset >= f.first && f.Filter.Drops(b, r)
}

// eraseDiverged reads the manifest afresh, since a cut may have moved entries there before the cursor reached them.
func (r *run) eraseDiverged(ctx context.Context, t *target, set *erasure.Set) error {
	if !t.archived {
		return nil
	}
	m, err := t.partition.Load(ctx)
	if err != nil {
		return err
	}
	t.damaged = nil
	// The last goes first: a twin that expires meanwhile moves the later ones to ids that are still to come.
	for i, d := range slices.Backward(m.Diverged) {
		if d.Damaged {
			t.damaged = slices.Insert(t.damaged, 0, d.Range())
			continue
		}
		p := pass{run: r, target: t, set: set, filter: set.Below(t.bounds), divergence: new(idOf(m, i))}
		if err := p.erase(ctx); err != nil {
			return fmt.Errorf("diverged entries: %w", err)
		}
	}
	return nil
}

func (p *pass) erase(ctx context.Context) error {
	if erasure.EndOf(p.target.bounds) == 0 {
		return nil
	}
	m, err := p.target.partition.Load(ctx)
	for races := 0; err == nil; {
		cursor := p.cursor
		// A shorter step is more likely to come between another writer's commits.
		next, stepErr := p.step(ctx, m, max(maxStepEntries>>(2*races), 1))
		if stepErr == nil && p.cursor == cursor {
			return nil
		}
		m, err, races = next, stepErr, races+1
		if p.cursor > cursor {
			races = 0
		}
		if mayBeRace(err) && races <= maxRaces {
			m, err = p.reload(ctx, m, err)
		}
	}
	return fmt.Errorf("stopped at offset %d: %w", p.cursor, err)
}

func mayBeRace(err error) bool {
	return errors.Is(err, manifest.ErrStale) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrAborted) ||
		errors.Is(err, manifest.ErrTombstone)
}

// reload tells a race from an object that is lost.
func (p *pass) reload(ctx context.Context, m *manifest.Manifest, cause error) (*manifest.Manifest, error) {
	later, err := p.target.partition.Load(ctx)
	if err == nil && later.Revision == m.Revision && errors.Is(cause, store.ErrNotFound) {
		err = lostError(p.target, cause)
	}
	return later, err
}

// step moves the cursor past the entries that come before the first failure. It returns the newest manifest that it knows.
func (p *pass) step(ctx context.Context, m *manifest.Manifest, limit int) (*manifest.Manifest, error) {
	entries, err := p.nextEntries(ctx, m, limit)
	if err != nil {
		return m, err
	}
	outcomes, failure := p.rewriteAll(ctx, m.Generation, entries)
	var replacements []rewrite.Replacement
	for _, o := range outcomes {
		if o.replacement != nil {
			replacements = append(replacements, *o.replacement)
		}
	}
	next, err := p.rewriter(p.target).Commit(ctx, m, replacements...)
	if err != nil {
		return m, err
	}
	for i, o := range outcomes {
		p.target.Add(o.counts)
		p.cursor = entries[i].End
	}
	return next, failure
}

// nextEntries returns data entries that end after the cursor, and start within the bounds.
func (p *pass) nextEntries(ctx context.Context, m *manifest.Manifest, limit int) (entries []manifest.Entry, _ error) {
	end, bytes := erasure.EndOf(p.target.bounds), int64(0)
	for e, err := range p.entries(ctx, m) {
		if err != nil || e.First >= end {
			return entries, err
		}
		if e.Kind != manifest.Data {
			continue
		}
		entries, bytes = append(entries, e), bytes+e.Log.Size
		if len(entries) == limit || bytes >= maxStepBytes {
			break
		}
	}
	return entries, nil
}

func (p *pass) entries(ctx context.Context, m *manifest.Manifest) iter.Seq2[manifest.Entry, error] {
	if p.divergence == nil {
		return p.target.partition.Entries(ctx, m, p.cursor)
	}
	var branch manifest.Manifest // which stays empty if the divergence has expired
	for i, d := range m.Diverged {
		if idOf(m, i) == *p.divergence {
			branch.Pages = d.Pages
		}
	}
	return p.target.partition.Entries(ctx, &branch, p.cursor)
}

// divergenceID follows a divergence to later manifests, in which its pages may have been replaced.
type divergenceID struct {
	offsets manifest.Range
	time    int64
	damaged bool
	// twin tells apart those that are alike in all else, as a repair can make them.
	twin int
}

func idOf(m *manifest.Manifest, index int) divergenceID {
	identify := func(d manifest.Divergence) divergenceID {
		return divergenceID{d.Range(), d.Time.UnixNano(), d.Damaged, 0}
	}
	id, twins := identify(m.Diverged[index]), 0
	for _, earlier := range m.Diverged[:index] {
		if identify(earlier) == id {
			twins++
		}
	}
	id.twin = twins
	return id
}

// outcome is what became of one entry.
type outcome struct {
	counts      Counts
	replacement *rewrite.Replacement
	err         error
}

// rewriteAll returns the outcomes of the entries before the first that fails, and that failure.
func (p *pass) rewriteAll(ctx context.Context, generation int64, entries []manifest.Entry) ([]outcome, error) {
	outcomes := make([]outcome, len(entries))
	var group sync.WaitGroup
	var failed atomic.Bool
	for i, e := range entries {
		if failed.Load() {
			break
		}
		if err := p.workers.Acquire(ctx, 1); err != nil {
			outcomes[i].err = err
			break
		}
		group.Go(func() {
			defer p.workers.Release(1)
			o, err := p.rewriteOne(ctx, generation, e)
			o.err = err
			outcomes[i] = o
			if err != nil {
				failed.Store(true)
			}
		})
	}
	group.Wait()
	first := slices.IndexFunc(outcomes, func(o outcome) bool { return o.err != nil })
	if first < 0 {
		return outcomes, nil
	}
	for _, o := range outcomes[first:] {
		if o.replacement != nil {
			p.rewriter(p.target).Discard(ctx, *o.replacement)
		}
	}
	return outcomes[:first], outcomes[first].err
}

func (p *pass) rewriteOne(ctx context.Context, generation int64, e manifest.Entry) (o outcome, _ error) {
	t, rewriter := p.target, p.rewriter(p.target)
	// With no floor, it searches what a floor only hides too.
	part, err := rewriter.Search(ctx, e, p.filter, 0)
	if err != nil {
		return o, err
	}
	p.advance(e.Log.Size)
	o.counts = Counts{Entries: 1, Bytes: e.Log.Size, Records: part.Cleaned.Searched, Matched: part.Cleaned.Dropped}
	if t.Role == CloneSource {
		return o, nil
	}
	matches := part.Cleaned.Changed()
	if !matches && e.Stored.Stem != "" {
		matches, err = p.sharedObjectMatches(ctx, e)
	}
	if !matches || err != nil {
		return o, err
	}
	o.counts.Rewritten = 1
	encoding, err := p.encodingOf(ctx, t, e)
	if err != nil || p.DryRun {
		return o, err
	}
	replacement, err := rewriter.Write(ctx, generation, encoding, part)
	if err != nil {
		return o, err
	}
	replacement.Diverged = p.divergence != nil
	o.replacement = &replacement
	return o, nil
}

// sharedObjectMatches searches all of an object of which e has only the head. It sets
// no bounds: the entry that had the tail may have expired, and a copy of the head loses nothing.
func (p *pass) sharedObjectMatches(ctx context.Context, e manifest.Entry) (bool, error) {
	t := p.target
	whole, err := p.describe(ctx, t, entry.Unnamed{Stem: e.Stored.Stem, Encoding: e.Encoding, First: e.First, LogSize: e.Stored.Size})
	if err != nil {
		return false, err
	}
	part, err := p.rewriter(t).Search(ctx, whole, p.set.Below(everything(t.Index, math.MaxInt64)), 0)
	return part.Cleaned.Changed(), err
}

func (r *run) rewriter(t *target) *rewrite.Rewriter {
	return &rewrite.Rewriter{
		Archive: t.topic.archive, Topic: t.topic.Topic, Partition: t.partition,
		Keyring: r.Keyring, Encrypter: &r.encrypter, Decoder: r.decoder,
	}
}
