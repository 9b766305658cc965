package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Worth is what would be lost with a .log object that no manifest names.
type Worth int

// The worths, least first.
const (
	// Redundant means that each of its batches is below the floor, or in a named object, apart from erased records.
	Redundant Worth = iota
	// Uncompacted means that it also has records which compaction had removed
	// by the time that the archive's own copy was made, or which may have been erased.
	Uncompacted
	// Needed means that it has records that the archive lacks, or may have some.
	Needed
)

// Verdict is the worth of an unnamed .log object.
type Verdict struct {
	Object
	Worth Worth
	// Why says what the object has, unless it is redundant.
	Why string
}

// Prover finds out whether unnamed .log objects are safe to delete.
type Prover struct {
	Partition *manifest.Partition
	// Listing has the sizes of the objects, and tells which indexes can be used.
	Listing Listing
	Floor   int64
	// History is in order. Diverged has only the offsets that did diverge: see [From].
	History, Diverged []manifest.Entry
	// Keyring, if set, opens an encrypted object that has no table of its batches.
	Keyring *keys.Keyring
}

// From returns the entries of a divergence, less the offsets before its truncation.
// Those belong to the history, so a diverged entry is no safe place for them.
func From(truncation int64, entries []manifest.Entry) []manifest.Entry {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].First = max(entries[i].First, truncation)
	}
	return entries
}

// Prover returns a prover that goes by the audit's manifest.
func (a *Audit) Prover() Prover {
	return Prover{a.Partition, a.Listing, a.Manifest.RemovedBelow(), a.History, a.readable, nil}
}

// JudgeByName judges an object by its name and size alone. It reports false if those do not decide.
func (p Prover) JudgeByName(log Object) (Verdict, bool) {
	if log.Size < segment.MinBatchSize { // also with any encoding
		return Verdict{Object: log}, true
	}
	first := log.First()
	if first < p.Floor || len(p.entriesAt(first)) > 0 {
		return Verdict{}, false
	}
	return Verdict{log, Needed, fmt.Sprintf("the archive lacks its offsets, from %d on", first)}, true
}

// Judge reads an object, and compares each of its batches with the archive's.
// Nothing but its content says where an object ends. The error is
// [store.ErrNotFound] if a listed object has gone since.
func (p Prover) Judge(ctx context.Context, log Object) (Verdict, error) {
	if verdict, decided := p.JudgeByName(log); decided {
		return verdict, nil
	}
	unnamed := p.Listing.EntryOf(log).Log(p.Partition, p.Keyring)
	c := comparison{Prover: p, object: log, unnamed: unnamed, copies: map[entryID]*logReader{}, labels: map[string]keys.Label{}}
	defer c.closeUnless(nil)
	reader := &logReader{log: unnamed}
	defer reader.close()
	verdict := Verdict{Object: log}
	for offset := p.Floor; verdict.Worth != Needed; {
		batch, err := reader.from(ctx, offset)
		if errors.Is(err, io.EOF) {
			break
		}
		if errors.Is(err, entry.ErrNoKey) {
			verdict.Worth, verdict.Why, err = c.judgeByLabel(ctx)
			if err == nil {
				break
			}
		}
		if isDamage(err) {
			return Verdict{log, Needed, fmt.Sprintf("its offsets cannot be told: %v", err)}, nil
		}
		if err != nil {
			return verdict, err
		}
		worth, why, err := c.find(ctx, batch)
		if err != nil {
			return verdict, err
		}
		if worth > verdict.Worth {
			verdict.Worth, verdict.Why = worth, why
		}
		offset = batch.End
	}
	if verdict.Worth != Redundant {
		return verdict, nil
	}
	return c.confirm(ctx, verdict)
}

// IsDoubtful reports whether an entry is an empty range that may have had records which the archive needs.
func IsDoubtful(e manifest.Entry) bool {
	return e.Kind == manifest.Empty && e.Deletions == manifest.DeletionsMissing
}

func isDamage(err error) bool {
	_, is := errors.AsType[*segment.DamageError](err)
	return is || errors.Is(err, manifest.ErrDamaged)
}

// entriesAt returns the entries that account for an offset, the history's first.
func (p Prover) entriesAt(offset int64) (entries []manifest.Entry) {
	i := sort.Search(len(p.History), func(i int) bool { return p.History[i].End > offset })
	for _, candidates := range [][]manifest.Entry{p.History[i:min(i+1, len(p.History))], p.Diverged} {
		for _, e := range candidates {
			if e.First <= offset && offset < e.End && e.Kind != manifest.Gap && !IsDoubtful(e) {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// comparison looks for the batches of one object, in order, among the named ones.
type comparison struct {
	Prover
	object  Object
	unnamed entry.Log
	copies  map[entryID]*logReader // the named entries that are open
	labels  map[string]keys.Label  // those that have been read, by key
	// unread are the encrypted entries that it has relied on. Their headers do not come from their .log.
	unread []manifest.Entry
}

// entryID tells entries apart. In a repair's plan, several parts of one object have its stem.
type entryID struct {
	stem string
	end  int64
}

func idOf(e manifest.Entry) entryID { return entryID{e.Stem, e.End} }

// confirm upholds a verdict of [Redundant] only if the objects that it rests on are sound.
func (c *comparison) confirm(ctx context.Context, verdict Verdict) (Verdict, error) {
	for _, e := range c.unread {
		err := entry.StoredLog(c.Partition, e).VerifyChecksum(ctx)
		if c.isLost(e, err) {
			return Verdict{verdict.Object, Needed, unusable(e.First)}, nil
		}
		if err != nil {
			return Verdict{Object: verdict.Object, Worth: Needed}, err
		}
	}
	return verdict, nil
}

// isLost reports whether a failure to read a named entry will last.
func (c *comparison) isLost(e manifest.Entry, err error) bool {
	return isDamage(err) || errors.Is(err, store.ErrNotFound) && !c.Listing.HasAll(e)
}

func (c *comparison) find(ctx context.Context, batch segment.Header) (_ Worth, why string, _ error) {
	entries := c.entriesAt(batch.End - 1)
	c.closeUnless(entries)
	// A batch that an erasure has emptied is all that keeps its offsets from being a gap.
	if batch.Records == 0 && batch.MaxTime != segment.None {
		return Redundant, "", nil
	}
	least, why := Needed, fmt.Sprintf("the archive lacks its offsets, from %d on", max(batch.First, c.Floor))
	for i, e := range entries {
		worth, reason, err := c.compare(ctx, batch, e)
		if err != nil {
			return Needed, "", err
		}
		if worth == Redundant {
			return worth, "", nil
		}
		if i == 0 || worth < least {
			least, why = worth, reason
		}
	}
	return least, why, nil
}

// compare checks a batch against what one entry has at its offsets.
func (c *comparison) compare(ctx context.Context, batch segment.Header, e manifest.Entry) (_ Worth, why string, _ error) {
	compacted := fmt.Sprintf("it has records from offset %d on that compaction removed from the archive's copy", batch.First)
	if e.Kind == manifest.Empty && batch.Records == 0 {
		return Redundant, "", nil
	}
	if e.Kind == manifest.Empty {
		return Uncompacted, compacted, nil
	}
	archived, usable, err := c.archivedAt(ctx, e, batch.First)
	if !usable {
		return Needed, unusable(batch.First), err
	}
	sameEnd := archived.End == batch.End && archived.Epoch == batch.Epoch
	// Compaction takes records from a batch, or marks it, and leaves its offsets and epoch. So does an erasure.
	// An old compressed message does not say where it starts.
	sameOrigin := sameEnd && (archived.First == batch.First || batch.Epoch == segment.None && (hasHoles(archived) || hasHoles(batch)))
	onlyMarked := (archived.Cleaned || batch.Cleaned) && archived.Records == batch.Records && archived.MaxTime == batch.MaxTime
	switch {
	case batch.Records == 0, archived.SameBatch(batch), sameOrigin && (archived.Records > batch.Records || onlyMarked):
		return Redundant, "", nil
	case sameOrigin && c.isOnlyTrimmed(e, archived):
		return Redundant, "", nil
	case archived.First >= batch.End, sameOrigin && hasHoles(archived):
		if e.Erased > 0 {
			worth, why := judgeErased(e, batch.First)
			return worth, why, nil
		}
		return Uncompacted, compacted, nil
	case sameEnd && archived.Size == batch.Size && isFormat0(archived) && isFormat0(batch) && min(archived.CRC, batch.CRC) == segment.None:
		// A table has too little to tell two of these apart.
		if copied, err := c.eitherIsCopy(ctx, e); copied || err != nil {
			return Redundant, "", err
		}
	}
	return Needed, fmt.Sprintf("it has other records at offset %d than the archive has", batch.First), nil
}

func hasHoles(b segment.Header) bool { return b.Records < b.End-b.First }

// isOnlyTrimmed reports whether an entry's batch lacks nothing but records from below the floor.
func (c *comparison) isOnlyTrimmed(e manifest.Entry, b segment.Header) bool {
	return b.First < c.Floor && hasHoles(b) && b.Records >= b.End-c.Floor && e.Deletions == manifest.DeletionsKept
}

func isFormat0(b segment.Header) bool { return b.Epoch == segment.None && b.MaxTime == segment.None }

// judgeErased is for an object that has records which an entry lacks, and an erasure may have taken out of it.
func judgeErased(e manifest.Entry, offset int64) (_ Worth, why string) {
	if e.Deletions == manifest.DeletionsKept { // so none of them is a tombstone that compaction removed
		return Redundant, ""
	}
	return Uncompacted, fmt.Sprintf("it may have erased records from offset %d on, or ones that compaction removed "+
		"from the archive's copy; running the erasure again removes the erased ones", offset)
}

func unusable(offset int64) string {
	return fmt.Sprintf("the archive's own copy of offset %d is missing or damaged", offset)
}

// archivedAt returns a data entry's first batch that ends after offset. Offsets may only rise.
func (c *comparison) archivedAt(ctx context.Context, e manifest.Entry, offset int64) (_ segment.Header, usable bool, _ error) {
	if c.Listing.state(e.LogName(), e.StoredLog()) == wrongSize {
		return segment.Header{}, false, nil
	}
	if c.copies[idOf(e)] == nil {
		e.First = Object{Name: e.Stem}.First() // [From] may have raised it
		c.copies[idOf(e)] = &logReader{log: entry.NewLog(c.Partition, e, c.Keyring)}
		if e.Encrypted() {
			c.unread = append(c.unread, e)
		}
	}
	archived, err := c.copies[idOf(e)].from(ctx, offset)
	if errors.Is(err, io.EOF) || c.isLost(e, err) {
		return archived, false, nil
	}
	return archived, err == nil, err
}

func (c *comparison) closeUnless(entries []manifest.Entry) {
	for id, archived := range c.copies {
		if !slices.ContainsFunc(entries, func(e manifest.Entry) bool { return idOf(e) == id }) {
			archived.close()
			delete(c.copies, id)
		}
	}
}

// logReader goes once through the headers of a log's batches.
type logReader struct {
	log     entry.Log
	headers segment.Headers
	done    func()
	current segment.Header
	err     error
}

// from returns the first batch that ends after offset, or [io.EOF]. Offsets may only rise.
func (r *logReader) from(ctx context.Context, offset int64) (segment.Header, error) {
	if r.done == nil {
		r.headers, r.done, r.err = r.log.Headers(ctx, offset)
	}
	for r.err == nil && r.current.End <= offset {
		r.current, r.err = r.headers.Next()
	}
	return r.current, r.err
}

func (r *logReader) close() {
	if r.done != nil {
		r.done()
	}
}
