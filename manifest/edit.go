package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

var (
	// ErrStale means that a change no longer fits the manifest, because another
	// writer has moved on. Load the manifest and plan again.
	ErrStale = errors.New("the manifest has moved on")
	// ErrTombstone means that the partition was purged.
	ErrTombstone = errors.New("the partition was purged from the archive")
)

// Edit gathers the changes of one commit. See [Partition.Update].
type Edit struct {
	partition   *Partition
	base        *Manifest
	next        Manifest // its pages and entries are in runs until the commit
	runs        []run
	truncations []truncation
	obsolete    []string // objects to delete once the commit has landed
	removed     []Entry  // encrypted entries whose .log goes too, unless another entry shares it
	changed     bool
}

// truncation is the entries that one Cut has taken out of the history.
type truncation struct {
	offset  int64
	time    time.Time
	entries []Entry
}

// Base returns the manifest that the edit started from.
func (e *Edit) Base() *Manifest { return e.base }

// Fence refuses the edit if a later leader has written the manifest, and
// otherwise makes a commit refuse earlier leaders.
func (e *Edit) Fence(leaderEpoch int32) error {
	if leaderEpoch < e.next.LeaderEpoch {
		return fmt.Errorf("%w: leader epoch %d has written it, and this is epoch %d", ErrStale, e.next.LeaderEpoch, leaderEpoch)
	}
	e.next.LeaderEpoch = leaderEpoch
	return nil
}

// Add puts an entry before the others, after them, or into a gap. t is the
// content of its .txn object. If the entry does not touch the others, Add
// records the offsets between as a gap, and returns them. An entry whose stem
// is there already was added by an earlier attempt, and is no error.
func (e *Edit) Add(ctx context.Context, entry Entry, t Transactions) (gap Range, err error) {
	if entry.Kind != Data {
		entry.First = max(entry.First, e.next.Floor)
	}
	if t.needsObject() != (entry.Txn.Size > 0) {
		return Range{}, fmt.Errorf("entry %d and its transactions disagree on whether there is a .txn object", entry.First)
	}
	if present, err := e.checkAdd(ctx, entry); present || err != nil {
		return Range{}, err
	}
	gap = between(e.span(), entry.Range)
	if gap.Len() == 0 {
		return Range{}, e.add(ctx, entry, t)
	}
	if err := e.add(ctx, Entry{Range: gap, Kind: Gap}, Transactions{}); err != nil {
		return Range{}, err
	}
	return gap, e.add(ctx, entry, t)
}

func (e *Edit) checkAdd(ctx context.Context, entry Entry) (present bool, err error) {
	if err := cmp.Or(e.checkWritable(), e.checkAboveJoint(entry.First)); err != nil {
		return false, err
	}
	if entry.End <= e.next.Floor {
		return false, fmt.Errorf("%w: offset %d is below the floor, %d", ErrStale, entry.End-1, e.next.Floor)
	}
	if err := entry.check(); err != nil {
		return false, err
	}
	if formatOf([]Entry{entry}) > e.next.Format {
		return false, fmt.Errorf("entry %d is compressed or encrypted, and the archive has format %d; %w",
			entry.First, e.next.Format, remedy{ErrNeedsUpgrade, e.partition.cluster})
	}
	existing, err := e.entriesIn(ctx, entry.Range)
	if err != nil {
		return false, err
	}
	if len(existing) == 1 && existing[0].Kind == entry.Kind && existing[0].Stem == entry.Stem &&
		existing[0].Intersect(entry.Range) == entry.Range {
		return true, nil
	}
	return false, cmp.Or(e.checkGeneration(entry), e.checkShared(entry))
}

// checkGeneration refuses a new entry whose objects a sweep may have deleted.
func (e *Edit) checkGeneration(entry Entry) error {
	if generation, _ := entry.generation(); entry.Kind == Data && generation != e.base.Generation {
		return fmt.Errorf("%w: %s is not of generation %d", ErrStale, entry.Stem, e.base.Generation)
	}
	return nil
}

func (e *Edit) add(ctx context.Context, entry Entry, t Transactions) (err error) {
	open, appends := e.next.Open, entry.First >= e.next.End
	if !appends {
		if open, err = e.openAt(ctx, entry.First); err != nil {
			return err
		}
	}
	entry = withAbandoned(entry, open)
	open = openAfter(open, entry, t)
	entry.Unstable = unstable(open, entry.End)
	insert := func(entries []Entry) ([]Entry, error) { return insertEntry(entries, entry) }
	if err := e.rewrite(ctx, entry.Range, insert); err != nil {
		return err
	}
	if entry.End >= e.next.End {
		e.next.End, e.next.Open = entry.End, open
	} else {
		if open, err = e.carry(ctx, open, entry.End); err != nil {
			return err
		}
		e.next.Open = union(e.next.Open, open)
	}
	if entry.LastEpoch() == NoEpoch {
		return nil
	}
	// Epochs can start again along a log, so the highest need not be the last.
	last, err := e.lastData(ctx)
	if last.Stem == entry.Stem {
		e.next.EndEpoch = entry.LastEpoch()
	}
	return err
}

// ForgetEpoch says that the last batch's leader epoch is none of the
// partition's own: it dates from before the epochs started again.
func (e *Edit) ForgetEpoch() { e.next.EndEpoch, e.changed = NoEpoch, true }

// Cut is the former name of [Edit.Truncate].
//
// Deprecated: Use Truncate.
func (e *Edit) Cut(ctx context.Context, offset int64, now time.Time) error {
	return e.Truncate(ctx, offset, now)
}

// Truncate takes back the offsets from offset on, and keeps their data as diverged.
// A data entry that offset falls inside goes whole: add an entry for its head in
// the same edit, unless that ends at or below the floor. The commit raises the
// generation, which voids the uploads that were planned before it.
func (e *Edit) Truncate(ctx context.Context, offset int64, now time.Time) (err error) {
	if err := cmp.Or(e.checkWritable(), e.checkAboveJoint(offset)); err != nil {
		return err
	}
	if offset >= e.next.End {
		return nil
	}
	end := offset
	var removed []Entry
	err = e.rewrite(ctx, Range{offset, math.MaxInt64}, func(entries []Entry) (kept []Entry, _ error) {
		kept, removed = splitAtOffset(entries, offset)
		return kept, nil
	})
	if err != nil {
		return err
	}
	if total(removed).Entries > 0 {
		e.truncations = append(e.truncations, truncation{offset, now, removed})
		end = min(end, removed[0].First)
	}
	e.next.Floor = min(e.next.Floor, offset)
	e.clampHidden(0)
	e.next.End = max(end, e.next.Floor)
	e.RaiseGeneration()
	if e.next.Open, err = e.openAt(ctx, e.next.End); err != nil {
		return err
	}
	last, err := e.lastData(ctx)
	e.next.EndEpoch = last.LastEpoch()
	return err
}

// lastData returns the last data entry, or the zero one.
func (e *Edit) lastData(ctx context.Context) (Entry, error) {
	for i := len(e.runs) - 1; i >= 0; i-- {
		entries, err := e.load(ctx, i, i)
		if err != nil {
			return Entry{}, err
		}
		for _, entry := range slices.Backward(entries) {
			if entry.Kind == Data {
				return entry, nil
			}
		}
	}
	return Entry{}, nil
}

// Expire raises the floor, and returns the totals of the entries that lie
// wholly below it. Their objects are deleted after the commit.
func (e *Edit) Expire(ctx context.Context, floor int64) (Totals, error) {
	if err := e.checkWritable(); err != nil {
		return Totals{}, err
	}
	return e.expire(ctx, floor)
}

func (e *Edit) expire(ctx context.Context, floor int64) (Totals, error) {
	if e.next.Tombstone {
		return Totals{}, ErrTombstone
	}
	e.clampHidden(floor)
	var expired []Entry
	if floor <= e.next.Floor {
		return total(expired), nil
	}
	if floor > e.span().First {
		err := e.rewrite(ctx, Range{0, floor}, func(entries []Entry) (kept []Entry, _ error) {
			expired, kept = expire(entries, floor)
			return kept, nil
		})
		if err != nil {
			return Totals{}, err
		}
	}
	e.markObsolete(expired)
	if floor > e.next.End {
		// Nothing is known of the offsets that the floor has skipped.
		e.next.End, e.next.EndEpoch, e.next.Open = floor, NoEpoch, nil
	}
	e.next.Floor, e.changed = floor, true
	return total(expired), e.dropExpired(ctx)
}

func (e *Edit) markObsolete(entries []Entry) {
	for _, entry := range entries {
		objects := entry.Objects()
		if entry.Encrypted() {
			delete(objects, entry.LogName())
			e.removed = append(e.removed, entry)
		}
		e.obsolete = slices.AppendSeq(e.obsolete, maps.Keys(objects))
	}
}

// RaiseGeneration voids every upload that has begun and is not yet committed.
// After the commit, an older object that the manifest does not name never will be.
func (e *Edit) RaiseGeneration() {
	e.next.Generation, e.changed = e.base.Generation+1, true
}

// Bury is the former name of [Edit.MarkPurged].
//
// Deprecated: Use MarkPurged.
func (e *Edit) Bury() { e.MarkPurged() }

// MarkPurged turns the manifest into a tombstone, which names no object and takes no
// entry. The objects stay until a sweep.
func (e *Edit) MarkPurged() {
	if e.next.Tombstone {
		return
	}
	e.next.Tombstone, e.next.Floor, e.next.Open, e.next.Diverged = true, e.next.End, nil, nil
	e.runs, e.truncations, e.next.BelowLogStart = []run{{}}, nil, Range{}
	e.RaiseGeneration()
}
