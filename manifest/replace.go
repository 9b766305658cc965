package manifest

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Replace puts one data entry in place of a run of the history's entries, which has no gap. The new entry
// must have their batches, apart from erased records and from what lies below the floor. The commit raises
// the generation, and then deletes the old objects. A seal does not stop it.
//
// The error is [ErrStale] if another writer has changed the run, or has raised the generation.
func (e *Edit) Replace(ctx context.Context, old []Entry, with Entry) error {
	if err := e.checkReplacement(old, with); err != nil {
		return err
	}
	current, err := e.entriesIn(ctx, spanOf(old))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(current, with.isSame) { // An earlier attempt has landed, and may have deleted nothing.
		e.retire(old)
		return nil
	}
	if !slices.EqualFunc(current, old, Entry.isSame) {
		return fmt.Errorf("%w: offsets [%d, %d) have other entries now", ErrStale, with.First, with.End)
	}
	if removed := e.next.RemovedBelow(); with.First > max(old[0].First, removed) {
		return fmt.Errorf("%w: the new entry starts at offset %d, and the floor is %d", ErrStale, with.First, removed)
	}
	if err := e.checkGeneration(with); err != nil {
		return err
	}
	// A backfill may have changed this since the run was read.
	with.Unstable, with.Abandoned = current[len(current)-1].Unstable, current[0].Abandoned
	err = e.rewrite(ctx, spanOf(old), func(entries []Entry) ([]Entry, error) {
		first := slices.IndexFunc(entries, old[0].isSame)
		return slices.Replace(entries, first, first+len(old), with), nil
	})
	e.retire(old)
	return err
}

// ReplaceDiverged is [Edit.Replace] for one diverged entry, whose offsets all stay.
func (e *Edit) ReplaceDiverged(ctx context.Context, old, with Entry) error {
	if err := e.checkReplacement([]Entry{old}, with); err != nil {
		return err
	}
	if with.Range != old.Range {
		return fmt.Errorf("the diverged entry [%d, %d) must keep its offsets", old.First, old.End)
	}
	with.Unstable, with.Abandoned = old.Unstable, old.Abandoned
	for i, d := range e.next.Diverged {
		for j, page := range d.Pages {
			if d.Damaged || page.Intersect(old.Range).Len() == 0 {
				continue
			}
			entries, err := e.partition.ReadPage(ctx, page)
			switch {
			case err != nil:
				return err
			case slices.ContainsFunc(entries, with.isSame):
				e.retire([]Entry{old})
				return nil
			case slices.ContainsFunc(entries, old.isSame):
				if err := e.checkGeneration(with); err != nil {
					return err
				}
				e.retire([]Entry{old})
				return e.replaceDivergedPage(ctx, i, j, amend(entries, with))
			}
		}
	}
	return fmt.Errorf("%w: the diverged entry %s has gone", ErrStale, old.Stem)
}

func (e *Edit) replaceDivergedPage(ctx context.Context, divergence, page int, entries []Entry) error {
	pages, err := e.partition.WritePages(ctx, entries, e.next.Generation)
	if err != nil {
		return err
	}
	e.next.Diverged = slices.Clone(e.next.Diverged)
	d := &e.next.Diverged[divergence]
	e.obsolete = append(e.obsolete, d.Pages[page].Name)
	d.Pages = slices.Concat(d.Pages[:page], pages, d.Pages[page+1:])
	return nil
}

func (e Entry) isSame(other Entry) bool {
	return e.Range == other.Range && e.Kind == other.Kind && e.Stem == other.Stem
}

func (e *Edit) retire(entries []Entry) {
	e.markObsolete(entries)
	e.RaiseGeneration()
}

func (e *Edit) checkReplacement(old []Entry, with Entry) error {
	if err := e.checkRewritable(); err != nil {
		return err
	}
	if len(old) == 0 || with.Kind != Data || with.Stored.Stem != "" || with.First < old[0].First || with.End != spanOf(old).End {
		return fmt.Errorf("entry [%d, %d) does not have the offsets of those that it is to replace", with.First, with.End)
	}
	for i, part := range old {
		switch {
		case part.Kind == Gap:
			return fmt.Errorf("entry [%d, %d) would hide the gap at offset %d", with.First, with.End, part.First)
		case i > 0 && len(part.Abandoned) > 0:
			return fmt.Errorf("entry [%d, %d) would lose the end of a transaction at offset %d", with.First, with.End, part.First)
		case part.Stem == with.Stem:
			return fmt.Errorf("entry %s cannot replace itself", with.Stem)
		}
	}
	return with.check()
}

func (e *Edit) checkRewritable() error {
	switch {
	case e.next.Tombstone:
		return ErrTombstone
	case e.next.Format < Format2:
		return fmt.Errorf("%s has format %d, whose entries cannot be replaced; %w",
			e.partition, e.next.Format, remedy{ErrNeedsUpgrade, e.partition.cluster})
	}
	return nil
}

// MarkErased tells later writers that erasure records cover offsets below end. The
// commit raises the generation, which voids the uploads of those who have not read them.
func (e *Edit) MarkErased(end int64) error {
	if err := e.checkRewritable(); err != nil {
		return err
	}
	e.next.ErasedBelow = max(e.next.ErasedBelow, end)
	e.RaiseGeneration()
	return nil
}

// NoteErasure tells the partition's copies that an erasure begins or has ended. What they keep beyond
// this manifest was not searched. That holds of a partition that was purged meanwhile, too.
func (e *Edit) NoteErasure(now time.Time) {
	next := e.next.LastErasure.Add(time.Millisecond) // another host's clock may have been ahead
	if now.After(next) {
		next = now
	}
	e.next.LastErasure, e.changed = next.UTC(), true
}
