package repair

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/manifest"
)

// Offsets that no object of the archive has any more are borrowed from the copy's own entries. Those
// are candidates like any other. Only the ones that a hole needs are read, and the commit fetches what it names.

// offer is one of the copy's entries, once it has been checked.
type offer struct {
	logRange
	// usable is false if an object of it is missing or damaged.
	usable bool
}

// addCopied makes a candidate of each of the copy's entries that is of the archive's log.
func (pl *planner) addCopied() {
	f := pl.repair.refill
	copied := f.history()
	found := compareLogs(pl.stored, copied, f.cuts())
	pl.limitOwn(copied, found.limit)
	if pl.hasFinalEnd() {
		found.limit = min(found.limit, pl.stored.manifest.End)
	}
	pl.lineage = found
	offered := map[string]bool{}
	for _, e := range pl.stored.history {
		if f.withheld[e.Stem] {
			c := &candidate{logRange: &logRange{Entry: e, borrowed: true}, preferred: true, copied: e}
			pl.candidates, offered[e.Stem] = append(pl.candidates, c), true
		}
	}
	for _, e := range copied {
		if e.Kind != manifest.Empty && e.First < found.limit {
			pl.gaps = extend(pl.gaps, e.Intersect(manifest.Range{End: found.limit}))
		}
		own := pl.scan.logs[e.LogName()]
		isOwn := e.Kind == manifest.Data && !isHead(e) && own.damage == nil && own.ranges != nil &&
			!pl.stored.hasDiverged(e.LogName())
		if e.Kind == manifest.Gap || audit.IsDoubtful(e) || isOwn || offered[e.Stem] || e.First >= found.limit {
			continue
		}
		r := logRange{Entry: e, borrowed: true}
		if e.End > found.limit {
			r = r.before(found.limit)
		}
		pl.candidates = append(pl.candidates, &candidate{logRange: &r, preferred: found.newer, copied: f.whole(e)})
	}
}

// limitOwn ends at limit the archive's unnamed objects that are of the copy's log, such as one that has just been put back.
func (pl *planner) limitOwn(copied []manifest.Entry, limit int64) {
	ofCopy := map[string]bool{}
	for _, e := range copied {
		ofCopy[e.LogName()] = e.Kind == manifest.Data
	}
	pl.candidates = slices.DeleteFunc(pl.candidates, func(c *candidate) bool {
		s, isOrphan := pl.orphans[c.object.Name]
		if !isOrphan || c.preferred || c.fillOnly || c.End <= limit || !ofCopy[c.object.Name] {
			return false
		}
		s.divergesAt, c.logRange = new(max(limit, c.First)), new(c.before(limit))
		return c.Len() == 0
	})
}

// checkCopied follows the choice of a log. It leaves of the copy's candidates those that a hole needs, and that can be used.
func (pl *planner) checkCopied(ctx context.Context) error {
	own := []manifest.Range{{End: pl.stored.floor()}}
	for _, c := range pl.candidates {
		if !c.borrowed && !c.salvaged && !c.fillOnly && c.found.refusal == nil {
			own = append(own, manifest.Range{First: c.First, End: c.agreesUntil})
		}
	}
	for _, e := range pl.stored.history {
		if e.Kind == manifest.Empty && !audit.IsDoubtful(e) && !pl.lineage.newer {
			own = append(own, e.Range)
		}
	}
	has, left := offsets.NewSet(own), false
	var needed []*candidate
	pl.candidates = slices.DeleteFunc(pl.candidates, func(c *candidate) bool {
		if !c.borrowed {
			return false
		}
		// An empty range has no epoch of its own to show that it follows records which the cluster has left.
		left = left || c.agreesUntil < c.End
		if c.Kind == manifest.Empty && left || has.Has(manifest.Range{First: c.First, End: c.agreesUntil}) {
			return true
		}
		needed = append(needed, c)
		return false
	})
	var entries []manifest.Entry
	for _, c := range needed {
		entries = append(entries, c.copied)
	}
	if err := pl.checkOffers(ctx, entries); err != nil {
		return err
	}
	for _, c := range needed {
		o, end := pl.repair.refill.offers[c.Stem], c.End
		switch {
		case c.Kind != manifest.Data:
			c.sparse, c.mayBeErased = true, true // any record is better
		case !o.usable || o.found.refusal != nil:
			c.agreesUntil = c.First
			pl.noteRefused(o)
		case end < o.End:
			*c.logRange = o.before(end)
		default:
			*c.logRange = o.logRange
		}
	}
	return nil
}

func (pl *planner) noteRefused(o offer) {
	if o.usable {
		pl.refused = append(pl.refused, o.logRange)
	}
}

// checkOffers reads those of some entries of the copy that it has not read before.
func (pl *planner) checkOffers(ctx context.Context, entries []manifest.Entry) error {
	p, f := pl.repair, pl.repair.refill
	entries = slices.DeleteFunc(slices.Clone(entries), func(e manifest.Entry) bool {
		_, checked := f.offers[e.Stem]
		return checked || e.Kind != manifest.Data
	})
	if len(entries) == 0 {
		return nil
	}
	if err := p.loadCopyErasures(ctx, pl.stored); err != nil {
		return err
	}
	encrypted, err := p.topic.isEncrypted(ctx)
	if err != nil {
		return err
	}
	return inParallel(ctx, p.readers, entries, func(ctx context.Context, e manifest.Entry) error {
		r, err := p.readOffer(ctx, e)
		if isUnsound(err) {
			f.noteUnsound(p.partition.Key(e.LogName()))
		} else if err != nil {
			return fmt.Errorf("--from: %w", err)
		}
		// Only a copy in the topic's encryption may be named.
		r.inPlace = r.inPlace && (e.Encrypted() || !encrypted)
		if pl.scan.logs[e.LogName()].damage != nil { // The plan keeps the archive's own object of that name as damaged.
			r.inPlace, r.salvaged = false, true
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.offers[e.Stem] = offer{r, err == nil}
		return nil
	})
}

func (p *partitionRepair) readOffer(ctx context.Context, e manifest.Entry) (logRange, error) {
	f := p.refill
	if e.Encoding != "" || e.Erased > 0 || e.Merges > 0 {
		if err := p.archive.RequireFormat(ctx, manifest.Format2); err != nil {
			return logRange{}, fmt.Errorf("the copy has entries of format 2, so archive.json may be an older version: %w", err)
		}
	}
	for name, recorded := range e.Objects() {
		if !f.has(name, recorded) {
			return logRange{}, manifest.ErrDamaged
		}
	}
	if problems := entry.VerifyChecksums(ctx, f.reader.partition, e); len(problems) > 0 {
		return logRange{}, problems[0]
	}
	r, err := f.reader.rangeFromCopy(ctx, e)
	if err != nil {
		return r, err
	}
	found, err := p.searchCopy(ctx, e)
	r.borrowed, r.offered, r.clean, r.found = true, e.Stem, found.clean, found.searchResult
	r.inPlace = found.clean || r.hasErased()
	return r, err
}

// rangeFromCopy is [partitionRepair.rangeFromEntry] for an entry that the copy's manifest describes.
func (p *partitionRepair) rangeFromCopy(ctx context.Context, e manifest.Entry) (logRange, error) {
	r, err := p.rangeFromEntry(ctx, e)
	r.sparse, r.described = r.sparse && e.Deletions != manifest.DeletionsKept, true
	return r, err
}

func meetsAny(ranges []manifest.Range, r manifest.Range) bool {
	return slices.ContainsFunc(ranges, func(other manifest.Range) bool { return other.Intersect(r).Len() > 0 })
}

func (p *plan) plannedGaps() (gaps []manifest.Range) {
	for _, s := range p.history {
		if s.Kind == manifest.Gap {
			gaps = append(gaps, s.Range)
		}
	}
	return gaps
}

// finishBorrowing follows the building of the history, and of the archive's own divergences.
func (pl *planner) finishBorrowing(ctx context.Context) error {
	if err := pl.checkUnopened(pl.plannedGaps()); err != nil {
		return err
	}
	if err := pl.addCopiedDiverged(ctx); err != nil {
		return err
	}
	err := pl.divergeOtherLog(ctx)
	pl.noteUnsearched()
	return err
}

// lendBorrowed lets a prover read the copy's objects that the plan is to name. One that is damaged here stays so.
func (pl *planner) lendBorrowed(listing audit.Listing) {
	for _, r := range pl.borrowedRanges() {
		for name, object := range pl.repair.refill.offers[r.offered].Objects() {
			if _, listed := listing.Objects[name]; !listed {
				listing.Objects[name] = audit.Object{Name: name, Size: object.Size, Generation: generationOf(name)}
				pl.repair.overlay.lend(pl.key(name), object.Size)
			}
		}
	}
}

func (p *plan) borrowedRanges() (ranges []logRange) {
	for _, s := range p.history {
		ranges = append(ranges, *s.logRange)
	}
	for _, b := range p.setAside {
		ranges = append(ranges, b.ranges...)
	}
	return slices.DeleteFunc(ranges, func(r logRange) bool { return !r.borrowed || r.Kind != manifest.Data })
}

// describeBorrowed notes what the copy has given.
func (pl *planner) describeBorrowed() {
	var borrowed []manifest.Range
	own := slices.Clone(pl.stored.history)
	var ownEnd int64
	for _, s := range pl.history {
		switch {
		case s.borrowed:
			borrowed = extend(borrowed, s.Range)
		case s.Kind == manifest.Data:
			own, ownEnd = append(own, s.Entry), s.End
		}
	}
	theirs := spansOf(pl.repair.refill.history())
	unconfirmed := manifest.Range{First: agreedEnd(spansOf(own), theirs), End: ownEnd}
	for _, r := range borrowed {
		pl.change(Refilled, "offsets %s come from the copy's entries", offsets.Format(r))
		if doubtful := r.Intersect(unconfirmed); doubtful.Len() > 0 && len(theirs) > 0 && !pl.lineage.newer {
			pl.note(Doubtful, "no later record of the archive has the leader epoch of offsets %s, "+
				"so an unclean election may have replaced them after they were copied", offsets.Format(doubtful))
		}
	}
	m := pl.stored.manifest
	if len(borrowed) > 0 && pl.history[0].borrowed && (m == nil || max(borrowed[0].First, pl.stored.floor()) < m.Start()) {
		pl.note(Doubtful, "it starts at offset %d again; if the records there were trimmed or had expired, trim them again",
			max(borrowed[0].First, pl.stored.floor()))
	}
}

// checkUnopened fails unless the copy makes up for each damaged object that no key opens. A missing key never causes a gap.
func (pl *planner) checkUnopened(gaps []manifest.Range) error {
	unopened := pl.repair.refill.unopened
	for _, name := range slices.Sorted(maps.Keys(unopened)) {
		for _, e := range pl.stored.named[name] {
			if meetsAny(gaps, e.Range) || pl.stored.hasDiverged(name) {
				return fmt.Errorf("it is left as it is, since an object must be read and cannot be: %w", unopened[name])
			}
		}
	}
	return nil
}

// fetchBorrowed stores the copy's objects that a plan names as they are.
func (p *partitionRepair) fetchBorrowed(ctx context.Context, pl *plan) error {
	if p.refill == nil {
		return nil
	}
	objects := map[string]manifest.Object{}
	for _, r := range pl.borrowedRanges() {
		switch {
		case r.needsCopy():
		case r.inPlace:
			maps.Copy(objects, r.Objects())
		default: // it shares the start of the object
			objects[r.object.Name] = r.Stored.Object
		}
	}
	f := p.refill
	maps.DeleteFunc(objects, func(name string, _ manifest.Object) bool { return f.fetched[name] == p.generation })
	names := slices.Sorted(maps.Keys(objects))
	err := inParallel(ctx, p.readers, names, func(ctx context.Context, name string) error {
		return entry.NewObject(f.reader.partition, name, objects[name]).CopyTo(ctx, p.partition, nil)
	})
	if err != nil {
		return fmt.Errorf("fetch from the copy: %w", err)
	}
	for _, name := range names {
		f.fetched[name] = p.generation
	}
	return nil
}
