// Package repack decides which entries to rewrite without changing their records: it merges small neighbours, and
// stores old entries as today's settings ask. A [Merger] takes one step at a time, and a [Job] does it all.
package repack

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/manifest"
)

// Merger merges the small entries of one partition. It keeps no state.
type Merger struct {
	// Rewriter's topic may be a little out of date: a step reads the record afresh before
	// it writes. Without a keyring, encrypted entries stay as they are, and that is no error.
	Rewriter *rewrite.Rewriter
	// Encoding is that of the new entries. One is also compressed if any of its parts was.
	Encoding entry.Encoding
	// Cold, if set, is asked about the entries that would be rewritten. Those that are cold stay. See [ColdIn].
	Cold ColdFunc
	// OnDemand is for a command. It takes larger steps, writes several entries at once, and waits for no further uploads.
	OnDemand bool
	// Clock, if set, stands in for this machine's.
	Clock func() time.Time

	// settled has the offsets that a job has left alone, or would have rewritten already.
	settled offsetSet
}

// Cursor is how far merging has got in a partition. The zero value is the start. Go back to
// that after a backfill or a repair: a step finds out by itself only that the log was truncated.
type Cursor struct {
	Offset int64
	// skipped has the ends, by stem, of the entries from there on that are cold or unreadable.
	skipped map[string]int64
}

// Result is what a step did, and when to take the next.
type Result struct {
	// Manifest is the one that the step has committed, or else the one that it was given.
	Manifest *manifest.Manifest
	Next     Cursor
	Outlook
	Change
	// Cold and Unreadable are entries that stay as they are. Later steps from Next do not report them again.
	Cold       []manifest.Entry
	Unreadable []Unreadable
}

// Step merges what is due from the cursor on, in at most one commit. That raises the generation, and so voids the
// partition's uploads that are under way. If nothing is due, it reads only the pages that end after the cursor.
//
// After an error, go on from the same cursor: with a fresh manifest if it is [manifest.ErrStale], and much
// later if it is [retention.ErrHeld], [ingest.ErrEncrypted] or [manifest.ErrNeedsUpgrade].
func (g *Merger) Step(ctx context.Context, m *manifest.Manifest, from Cursor) (Result, error) {
	s, err := g.planStep(ctx, m, from)
	if err == nil && len(s.runs) > 0 {
		err = s.merge(ctx)
	}
	if err != nil {
		return Result{Manifest: m, Next: from}, staleIfOvertaken(ctx, g.Rewriter.Partition, m, err)
	}
	return s.result(), nil
}

// step is the work of one call of [Merger.Step].
type step struct {
	plan
	merger   *Merger
	topic    manifest.Topic
	limits   limits
	verdicts verdicts
	skipped  map[string]int64
	done     Result
}

func (g *Merger) now() time.Time {
	if g.Clock != nil {
		return g.Clock()
	}
	return time.Now()
}

// planStep writes nothing.
func (g *Merger) planStep(ctx context.Context, m *manifest.Manifest, from Cursor) (*step, error) {
	r, now := g.Rewriter, g.now()
	if from.Offset > m.End {
		from = Cursor{}
	}
	s := &step{merger: g, skipped: map[string]int64{}, done: Result{Manifest: m}}
	maps.Copy(s.skipped, from.skipped)
	if m.Tombstone {
		s.Entries = 2
		return s, nil
	}
	var err error
	if s.limits, err = g.readLimits(ctx, r.Topic, now); err != nil {
		return nil, err
	}
	// That is room for a step's runs, the last of which may be as long as all before it, and for what follows them.
	w, err := readWindow(ctx, r.Partition, m, from.Offset, 3*s.limits.parts)
	if err != nil {
		return nil, err
	}
	replan := func() {
		p := planner{limits: s.limits, now: now, usable: s.usable, missing: s.verdicts.missing}
		s.plan = p.plan(w.ahead, from.Offset, w.reachesEnd())
	}
	if replan(); len(s.runs) == 0 {
		return s, nil
	}

	if s.topic, err = checkTopic(ctx, r.Archive, r.Topic, g.Encoding); err != nil {
		return nil, err
	}
	if s.limits, err = g.readLimits(ctx, s.topic, now); err != nil {
		return nil, err
	}
	if s.verdicts, err = readVerdicts(ctx, s.topic, r.Partition, w); err != nil {
		return nil, err
	}
	for asked, again := map[string]bool{}, true; again; {
		replan()
		if again, err = s.skipCold(ctx, asked); err != nil {
			return nil, err
		}
	}
	s.runs, err = s.verdicts.harmless(ctx, s.runs)
	return s, err
}

// usable leaves out an entry that the floor lies in, since its hidden records would stay for longer.
func (s *step) usable(e manifest.Entry) bool {
	_, skipped := s.skipped[e.Stem]
	locked := e.Encrypted() && (s.merger.Rewriter.Keyring == nil || s.merger.Encoding.EncryptTo.IsZero())
	return !skipped && !locked && !s.merger.settled.overlaps(e.Range) && e.First >= s.done.Manifest.RemovedBelow()
}

// skipCold reports whether it has found a cold entry among the planned ones.
func (s *step) skipCold(ctx context.Context, asked map[string]bool) (found bool, _ error) {
	var entries []manifest.Entry
	for _, r := range s.runs {
		for _, e := range r.parts {
			if e.Kind == manifest.Data && !asked[e.Stem] {
				entries, asked[e.Stem] = append(entries, e), true
			}
		}
	}
	if s.merger.Cold == nil || len(entries) == 0 {
		return false, nil
	}
	cold, err := s.merger.Cold(ctx, entries)
	if err != nil {
		return false, fmt.Errorf("find the storage classes of %s: %w", s.merger.Rewriter.Partition, err)
	}
	for i, e := range entries {
		if i < len(cold) && cold[i] {
			s.done.Cold, s.skipped[e.Stem], found = append(s.done.Cold, e), e.End, true
		}
	}
	return found, nil
}

func (s *step) merge(ctx context.Context) error {
	r, parallel := s.merger.Rewriter, 1
	if s.merger.OnDemand {
		parallel = parallelEntries
	}
	if err := noteRecipients(ctx, r.Archive, s.topic, s.merger.Encoding); err != nil {
		return err
	}
	written, unreadable := make([]rewrite.Replacement, len(s.runs)), make([][]Unreadable, len(s.runs))
	err := forEach(ctx, len(s.runs), parallel, func(ctx context.Context, i int) (err error) {
		written[i], unreadable[i], err = s.write(ctx, s.runs[i])
		return err
	})
	if s.done.Manifest, s.done.Change, err = commit(ctx, r, s.done.Manifest, written, err); err != nil {
		return err
	}
	for i, found := range unreadable {
		s.skipUnreadable(s.runs[i], found)
	}
	return nil
}

// write returns either the new entry, or the parts that stand in its way.
func (s *step) write(ctx context.Context, run run) (rewrite.Replacement, []Unreadable, error) {
	r, m := s.merger.Rewriter, s.done.Manifest
	encoding, err := encodingFor(s.merger.Encoding, run.parts...)
	if err != nil {
		return rewrite.Replacement{}, nil, err
	}
	parts := make([]rewrite.Part, len(run.parts))
	for i, e := range run.parts {
		parts[i] = rewrite.Whole(s.verdicts.freeze(e))
	}
	written, writeErr := r.Write(ctx, m.Generation, encoding, parts...)
	if !isUnreadable(writeErr) {
		if run.hidesAge(s.limits) {
			written.New.Merges = maxMerges
		}
		return written, nil, writeErr
	}
	unreadable, err := s.findUnreadable(ctx, run, func(e manifest.Entry) error {
		_, err := r.Search(ctx, e, nil, 0)
		return err
	})
	if err == nil && len(unreadable) == 0 { // It was the new copy.
		err = writeErr
	}
	return rewrite.Replacement{}, unreadable, err
}

func (s *step) findUnreadable(ctx context.Context, run run, check func(manifest.Entry) error) (all []Unreadable, _ error) {
	for _, e := range run.parts {
		if e.Kind != manifest.Data {
			continue
		}
		err := check(e)
		if isUnreadable(err) {
			all = append(all, Unreadable{e, err})
			err = checkCurrent(ctx, s.merger.Rewriter, s.done.Manifest, e, err)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// skipUnreadable makes the next step merge the rest of a run.
func (s *step) skipUnreadable(run run, found []Unreadable) {
	for _, u := range found {
		s.done.Unreadable, s.skipped[u.Entry.Stem] = append(s.done.Unreadable, u), u.Entry.End
		s.resume, s.More = min(s.resume, run.offsets().First), true
	}
}

func (s *step) result() Result {
	maps.DeleteFunc(s.skipped, func(_ string, end int64) bool { return end <= s.resume })
	s.done.Next, s.done.Outlook = Cursor{s.resume, s.skipped}, s.Outlook
	return s.done
}
