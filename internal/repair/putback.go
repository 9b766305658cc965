package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Before a partition is scanned, each missing or damaged object that a manifest describes is put back
// from the copy, as it is. That needs no commit, and no key unless an erasure covers the object.

// objectsShown is how many of a partition's objects are named, for each kind of note.
const objectsShown = 20

// refill is what a partition's repair knows of the copy.
type refill struct {
	// reader reads the partition in the copy. stored and listing are what it has found there.
	reader  *partitionRepair
	stored  stored
	listing audit.Listing
	// erasures is what the archive and the copy together say was erased. It is nil until an object needs it.
	erasures *erasure.Filter
	// noneInClear means that the topic is encrypted, and that a newer manifest may have replaced the entries that are not.
	noneInClear bool

	mu sync.Mutex
	// sound has the archive's .log objects that match their checksums, as do all their entries' other objects.
	sound map[string]bool
	// vouched has those of them that only the copy's manifest describes.
	vouched map[string]manifest.Entry
	// damaged has the named .log objects that are there, do not match their checksums, and were not put back.
	damaged map[string]bool
	// unopened has why each of those that no key opens could not be scanned.
	unopened map[string]error
	// withheld has the stems of named entries that may come back only as copies: without the erased records, or encrypted.
	withheld map[string]bool
	// offers has, by stem, the copy's entries that have been checked.
	offers map[string]offer
	// fetched has the generation of the attempt that has stored each borrowed object.
	fetched map[string]int64

	// lacksNamed means that an object which the manifest names is still missing or damaged.
	lacksNamed bool
	putBack    []string
	notes      []Note
	// blocked is why a named object cannot be put back, although the copy has it.
	blocked error
}

// loss is the entries of one .log object, and those of their objects that are missing or damaged.
type loss struct {
	log     string
	entries []manifest.Entry
	// named means that the archive's own manifest has the entries, and not only the copy's.
	named bool
	// spare means that the history has their offsets, so a sweep may be deleting them. Only a damaged .log then matters.
	spare   bool
	lacking map[string]manifest.Object
}

// refillObjects puts back what it can from the copy of the partition.
func (p *partitionRepair) refillObjects(ctx context.Context, copied *manifest.Partition) (err error) {
	f := &refill{
		reader: p.newPartitionRepair(p.topic, copied), sound: map[string]bool{}, vouched: map[string]manifest.Entry{},
		damaged: map[string]bool{}, unopened: map[string]error{}, withheld: map[string]bool{}, offers: map[string]offer{},
		fetched: map[string]int64{},
	}
	p.refill = f
	// The copy is read first, so that it cannot know of a commit that the archive's manifest lacks.
	if f.stored, err = f.reader.load(ctx); err == nil {
		f.listing, err = audit.List(ctx, copied)
	}
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	if p.topic.record.State == manifest.Purged {
		f.stored, f.listing = stored{}, audit.Listing{}
	}
	before, err := p.refillPages(ctx)
	if err != nil || before.manifest != nil && before.manifest.Tombstone {
		return err
	}
	f.lacksNamed = len(before.allLostPages()) > 0
	losses, err := p.findLosses(ctx, before)
	if err != nil || len(losses) == 0 {
		return err
	}
	// A commit may have deleted them since, and that may be an erasure's. So its records are read after this.
	now, err := p.load(ctx)
	if err != nil {
		return err
	}
	losses = slices.DeleteFunc(losses, func(l *loss) bool {
		l.entries = slices.DeleteFunc(l.entries, func(e manifest.Entry) bool { return l.named && !now.lists(e) })
		return len(l.entries) == 0
	})
	if err := p.loadCopyErasures(ctx, now); err != nil {
		return err
	}
	if err := inParallel(ctx, p.readers, losses, p.refillLoss); err != nil {
		return err
	}
	f.lacksNamed = f.lacksNamed || slices.ContainsFunc(losses, func(l *loss) bool { return l.named && !f.sound[l.log] })
	return f.blocked
}

// refillPages returns the manifest, with the pages that it has put back.
func (p *partitionRepair) refillPages(ctx context.Context) (stored, error) {
	before, err := p.load(ctx)
	if err != nil || len(before.allLostPages()) == 0 {
		return before, err
	}
	for _, page := range before.allLostPages() {
		if _, err := p.putBack(ctx, page.Name, page.Object); err != nil {
			return before, err
		}
	}
	p.last = stored{}
	return p.load(ctx)
}

func (p *partitionRepair) findLosses(ctx context.Context, before stored) ([]*loss, error) {
	listing, err := audit.List(ctx, p.partition)
	if err != nil {
		return nil, err
	}
	if before.wasPutBack(listing) && !p.isBeingCopied(before) {
		if p.refill.noneInClear, err = p.topic.isEncrypted(ctx); err != nil {
			return nil, err
		}
	}
	var losses []*loss
	for name, entries := range before.named {
		if !before.isDamaged(name) {
			l := &loss{log: name, named: true}
			for _, e := range entries {
				l.entries = append(l.entries, *e)
			}
			losses = append(losses, l)
		}
	}
	// What the copy says of an unnamed object spares the scan, which may need a key.
	accounted := wholeRanges(before, listing)
	for name := range listing.Objects {
		e, described := p.refill.stored.owner(name)
		unnamed := before.named[name] == nil && !p.isBeingCopied(before)
		if described && !p.refill.stored.isDamaged(name) && (unnamed || before.isDamaged(name)) {
			losses = append(losses, &loss{log: name, entries: []manifest.Entry{e}, spare: unnamed && accounted.Has(e.Range)})
		}
	}
	slices.SortFunc(losses, func(a, b *loss) int { return cmp.Compare(a.log, b.log) })
	err = inParallel(ctx, p.readers, losses, func(ctx context.Context, l *loss) error { return p.checkObjects(ctx, l, listing) })
	return slices.DeleteFunc(losses, func(l *loss) bool {
		_, lacksLog := l.lacking[l.log]
		return len(l.lacking) == 0 || l.spare && !lacksLog
	}), err
}

// wholeRanges returns the offsets that lie below the floor, or in entries that have all their objects.
func wholeRanges(s stored, listing audit.Listing) offsets.Set {
	ranges := []manifest.Range{{End: s.floor()}}
	for _, e := range s.history {
		if e.Kind == manifest.Data && listing.HasAll(e) {
			ranges = append(ranges, e.Range)
		}
	}
	return offsets.NewSet(ranges)
}

// checkObjects fills in what the entries lack.
func (p *partitionRepair) checkObjects(ctx context.Context, l *loss, listing audit.Listing) error {
	objects := map[string]manifest.Object{}
	deep := !p.Quick || !l.named
	for _, e := range l.entries {
		maps.Copy(objects, e.Objects())
		deep = deep || !listing.HasAll(e)
	}
	l.lacking = map[string]manifest.Object{}
	for name, recorded := range objects {
		found, listed := listing.Objects[name]
		if !listed || found.Size != recorded.Size {
			l.lacking[name] = recorded
			continue
		}
		if recorded.Size == 0 || !deep && !strings.HasSuffix(name, layout.TxnSuffix) { // even a quick repair reads those
			continue
		}
		switch err := entry.NewObject(p.partition, name, recorded).VerifyChecksum(ctx); {
		case isAbsent(err) && !l.named: // a sweep has just deleted it
			l.lacking = nil
			return nil
		case isUnsound(err):
			l.lacking[name] = recorded
		case err != nil:
			return err
		}
	}
	if deep && len(l.lacking) == 0 {
		p.advance(listing.Objects[l.log].Size)
	}
	f := p.refill
	f.mu.Lock()
	defer f.mu.Unlock()
	_, listed := listing.Objects[l.log]
	_, lacksLog := l.lacking[l.log]
	f.damaged[l.log] = l.named && listed && lacksLog
	if deep && len(l.lacking) == 0 {
		f.noteSound(l)
	}
	return nil
}

func (f *refill) noteSound(l *loss) {
	f.sound[l.log] = true
	if !l.named {
		f.vouched[l.log] = l.entries[0]
	}
}

// isSound and vouchesFor are for the scan, which follows. f may be nil.
func (f *refill) isSound(log string) bool { return f != nil && f.sound[log] }

func (f *refill) vouchesFor(log string) (e manifest.Entry, vouches bool) {
	if f != nil {
		e, vouches = f.vouched[log]
	}
	return e, vouches
}

// refillLoss puts back no index without its .log.
func (p *partitionRepair) refillLoss(ctx context.Context, l *loss) error {
	f := p.refill
	if recorded, lacksLog := l.lacking[l.log]; lacksLog {
		if !f.has(l.log, recorded) {
			return nil
		}
		if allowed, err := p.mayPutBack(ctx, l); err != nil || !allowed {
			return err
		}
		if done, err := p.putBack(ctx, l.log, recorded); err != nil || !done {
			return err
		}
		delete(l.lacking, l.log)
	}
	whole := true
	for name, recorded := range l.lacking {
		done, err := p.putBack(ctx, name, recorded)
		if err != nil {
			return err
		}
		whole = whole && done
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.damaged, l.log)
	if whole {
		f.noteSound(l)
	}
	return nil
}

// mayPutBack reports whether the copy's .log object is known to have no erased record, and to need no encryption.
func (p *partitionRepair) mayPutBack(ctx context.Context, l *loss) (bool, error) {
	f := p.refill
	// The entry that has the whole object answers for its heads too.
	whole := l.entries[max(slices.IndexFunc(l.entries, func(e manifest.Entry) bool { return !isHead(e) }), 0)]
	if owner, found := f.stored.owner(l.log); found && isHead(whole) {
		whole = owner
	}
	found, err := p.searchCopy(ctx, whole)
	found.clean = found.clean && (whole.Encrypted() || !l.named || !f.noneInClear)
	if isUnsound(err) {
		f.noteUnsound(p.partition.Key(l.log))
		return false, nil
	}
	if err != nil || found.clean || !l.named {
		return found.clean, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if found.refusal != nil {
		f.blocked = cmp.Or(f.blocked, fmt.Errorf("%s is missing or damaged, and is not put back, since the copy's "+
			"must first be searched for erased records and cannot be: %w; the manifest is left as it is",
			p.partition.Key(l.log), found.refusal))
		return false, nil
	}
	for _, e := range l.entries {
		// The copy lacks the indexes of a head from a later cut. Its own entry has those offsets.
		f.withheld[e.Stem] = f.listing.HasAll(e)
	}
	return false, nil
}

func (f *refill) has(name string, recorded manifest.Object) bool {
	found, listed := f.listing.Objects[name]
	return listed && found.Size == recorded.Size
}

// putBack reports false if the copy has no such object, or a damaged one.
func (p *partitionRepair) putBack(ctx context.Context, name string, recorded manifest.Object) (done bool, err error) {
	f := p.refill
	if !f.has(name, recorded) {
		return false, nil
	}
	object := entry.NewObject(f.reader.partition, name, recorded)
	if p.DryRun {
		err = object.VerifyChecksum(ctx)
	} else {
		err = object.CopyTo(ctx, p.partition, nil)
	}
	if isUnsound(err) {
		f.noteUnsound(object.Key)
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("put back %s from the copy: %w", object.Key, err)
	}
	if p.DryRun {
		p.overlay.lend(object.Key, object.Size)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.putBack = append(f.putBack, object.Key)
	return true, nil
}

// isUnsound reports whether a read has failed for a fault of the object itself.
func isUnsound(err error) bool { return isLost(err) || errors.Is(err, io.ErrUnexpectedEOF) }

func (f *refill) noteUnsound(key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notes = append(f.notes, Note{Damaged, key + " is missing or damaged in the copy too"})
}

// report adds what was put back, and what could not be, to a result. f may be nil.
func (f *refill) report(result *Result) {
	if f == nil {
		return
	}
	var notes Result
	slices.Sort(f.putBack)
	for _, key := range f.putBack[:min(len(f.putBack), objectsShown)] {
		notes.note(Refilled, "%s was missing or damaged, and is put back from the copy", key)
	}
	if more := len(f.putBack) - objectsShown; more > 0 {
		notes.note(Refilled, "%d more objects are put back from the copy", more)
	}
	slices.SortFunc(f.notes, func(a, b Note) int { return cmp.Compare(a.Text, b.Text) })
	result.Notes = slices.Concat(notes.Notes, slices.Compact(f.notes), result.Notes)
	result.Changed = result.Changed || len(f.putBack) > 0
}

// refillPredecessors puts back the objects of the adopted history that this run does not otherwise repair.
func (p *partitionRepair) refillPredecessors(ctx context.Context, result *Result) error {
	m, err := p.partition.Load(ctx)
	if isLost(err) { // in a dry run
		m, err = &manifest.Manifest{Adopted: p.topic.links.adopted(p.partition.Index), End: math.MaxInt64}, nil
	}
	if err != nil {
		return err
	}
	// What is wrong with a link is for the repair of the predecessor's own archive.
	ancestors, err := p.partition.Ancestors(ctx, m, (*manifest.Partition).Load)
	if !errors.Is(err, manifest.ErrDamaged) && err != nil {
		return err
	}
	for _, a := range ancestors {
		if a.Cluster() == p.archive.Cluster() && p.chosen(a.Partition.Partition) {
			continue
		}
		other := p.newPartitionRepair(p.topic, a.Partition)
		err := other.refillObjects(ctx, p.refill.reader.partition.Predecessor(a.Link.Link))
		other.refill.report(result)
		p.overlay.release(a.Key(""))
		if err != nil {
			return &manifest.LinkError{Predecessor: a.Link.TopicRef, Err: err}
		}
		if other.refill.lacksNamed {
			result.note(Linked, "%s still lacks objects; repair it with --cluster=%s --topic-id=%s and --from",
				a.Link.TopicRef, a.Cluster(), a.TopicID)
		}
	}
	return nil
}
