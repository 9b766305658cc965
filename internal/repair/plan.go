package repair

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// plan is what a partition's manifest should be.
type plan struct {
	Result
	stored  stored
	history []historyEntry
	// kept are the stored divergences that stay as they are, and setAside the new ones.
	kept     []storedDivergence
	setAside []branch
	adopted  manifest.Adopted
	sealed   bool
	// horizon is the offset up to which a successor relies on the partition.
	horizon int64
	// mark is the least that the manifest's ErasedBelow is to be.
	mark int64
	// refused are left unnamed, since they may have erased records.
	refused []logRange
}

// planner makes a plan from a scan and the newest manifest. It writes nothing.
type planner struct {
	plan
	repair *partitionRepair
	scan   *partitionScan

	// candidates are in order of offset, once they are all there.
	candidates []*candidate
	// lost are the history's entries that have no intact object. They still tell which log is the cluster's.
	lost []*candidate
	// gaps are the offsets that are known to have had records, or to be a gap.
	gaps []manifest.Range
	// orphans are the objects and heads that no entry of the plan names yet, by [orphanKey].
	orphans map[string]*orphan
	// lacksMetadata means that the manifest or a page is lost, or that the manifest was put back.
	lacksMetadata bool
	missingLogs   []missingLog
	// searchesStored means that the stored entries too may have erased records, since the manifest is from before an erasure.
	searchesStored bool
	// lineage is that of the copy, if there is one.
	lineage lineage
}

// missingLog is a .log object that is gone, and some of the offsets that it had.
type missingLog struct {
	name string
	manifest.Range
}

func (p *partitionRepair) plan(ctx context.Context, s *partitionScan, now stored) (*plan, error) {
	pl := &planner{plan: plan{stored: now}, repair: p, scan: s, orphans: map[string]*orphan{}}
	pl.checkMetadata()
	pl.lacksMetadata = pl.Changed
	if p.refill != nil {
		pl.inheritFloor()
	}
	pl.checkErasures()
	pl.checkLinks()
	if err := pl.addHistory(ctx); err != nil {
		return nil, err
	}
	if err := pl.addDiverged(ctx); err != nil {
		return nil, err
	}
	pl.addUnnamed()
	if err := pl.findMissingLogs(ctx); err != nil {
		return nil, err
	}
	if err := pl.searchCandidates(ctx); err != nil {
		return nil, err
	}
	if p.refill != nil {
		pl.addCopied()
	}
	if err := pl.buildHistory(ctx); err != nil {
		return nil, err
	}
	pl.describeHistory()
	if p.refill != nil {
		pl.describeBorrowed()
	}
	pl.markErased()
	if err := pl.divergeOrphans(ctx); err != nil {
		return nil, err
	}
	if p.refill != nil {
		if err := pl.finishBorrowing(ctx); err != nil {
			return nil, err
		}
	}
	err := pl.searchPlanned(ctx)
	pl.noteEndOfCopying()
	return &pl.plan, err
}

// change notes a reason to write the manifest.
func (pl *planner) change(kind Kind, format string, args ...any) {
	pl.Changed = true
	pl.note(kind, format, args...)
}

func (pl *planner) key(name string) string { return pl.repair.partition.Key(name) }

func (pl *planner) checkMetadata() {
	m := pl.stored.manifest
	if m == nil && pl.repair.refill != nil && pl.repair.refill.stored.manifest != nil {
		pl.change(Rebuilt, "its manifest is missing or damaged; a floor that was raised after the copy was made is lost with it")
		return
	}
	if m == nil {
		pl.change(Rebuilt, "its manifest is missing or damaged; its floor is lost with it, so records that were trimmed "+
			"or had expired, and were not yet deleted, are served again")
		return
	}
	for _, page := range pl.stored.lostPages {
		pl.change(Rebuilt, "the page %s, for offsets %s, is missing or damaged", pl.key(page.Name), offsets.Format(page.Range))
		if page.Gaps > 0 {
			pl.gaps = append(pl.gaps, page.Range)
		}
	}
	if pl.wasPutBack() {
		pl.change(Rebuilt, "its manifest was put back to an older version; a floor that was raised since is lost")
	}
}

func (pl *planner) wasPutBack() bool { return pl.stored.wasPutBack(pl.scan.Listing) }

// scanOf returns what a named entry's .log has of it, and whether that is as the entry says.
func (pl *planner) scanOf(ctx context.Context, e manifest.Entry) (_ scannedLog, intact bool, _ error) {
	name := e.LogName()
	found, isScanned := pl.scan.logs[name]
	_, described := found.rangeOf(e)
	isNew := !isScanned && pl.scan.before.named[name] == nil ||
		isScanned && found.damage == nil && e.Encrypted() && !pl.scan.before.lists(e) && (isHead(e) || found.ranges == nil)
	if isNew && !described {
		// An agent has committed it since the scan.
		recorded, err := pl.repair.rangeFromEntry(ctx, e)
		if err != nil {
			return found, false, err
		}
		found.add(recorded)
		pl.scan.logs[name], isScanned = found, true
	}
	r, intact := found.rangeOf(e)
	switch {
	case !isScanned:
		pl.change(Damaged, "%s, which had offsets %s, is missing or holds no record", pl.key(name), offsets.Format(e.Range))
	case !intact:
		pl.change(Damaged, "%s, which had offsets %s, is damaged: %v", pl.key(name), offsets.Format(e.Range), found.damage)
	default:
		r.Entry = e // it has the times, and what only its writer knew
		r.sparse = r.sparse && !onlyRewritten(e, pl.stored.floor())
		found.ranges = []logRange{r}
		return found, true, nil
	}
	return found, false, nil
}

func (pl *planner) addHistory(ctx context.Context) error {
	for _, e := range pl.stored.history {
		if e.Kind == manifest.Gap {
			pl.gaps = append(pl.gaps, e.Range)
		}
		if e.Kind != manifest.Data {
			continue
		}
		found, intact, err := pl.scanOf(ctx, e)
		if err != nil {
			return err
		}
		if !intact {
			pl.gaps = append(pl.gaps, e.Range)
			lost := logRange{Entry: e, object: audit.Object{Generation: generationOf(e.LogName())}}
			pl.lost = append(pl.lost, &candidate{logRange: &lost, named: true, preferred: true})
		}
		for _, r := range found.ranges {
			if !intact && e.Encoding != "" {
				r = r.before(e.End) // what follows a head has diverged
			}
			if r.Len() > 0 {
				pl.candidates = append(pl.candidates, &candidate{logRange: &r, named: intact, preferred: true})
			}
		}
		if found.object.Name != "" {
			pl.orphans[orphanKey(e, intact)] = &orphan{scannedLog: found, offsets: e.Range, recorded: e.Log}
		}
	}
	return nil
}

// addDiverged keeps the divergences that are whole, and takes the others apart.
func (pl *planner) addDiverged(ctx context.Context) error {
	for i, d := range pl.stored.diverged {
		for _, page := range d.lostPages {
			pl.change(Rebuilt, "the page %s, for the diverged offsets %s, is missing or damaged",
				pl.key(page.Name), offsets.Format(page.Range))
		}
		if d.Damaged {
			pl.addDamaged(d)
			continue
		}
		cut := lowestCut(pl.stored.diverged[i:])
		whole, orphans := len(d.lostPages) == 0, map[string]*orphan{}
		for _, e := range d.entries {
			if e.Kind != manifest.Data {
				continue
			}
			found, intact, err := pl.scanOf(ctx, e)
			if err != nil {
				return err
			}
			if intact {
				pl.addHead(found.ranges[0], cut)
			}
			if intact && pl.searchesStored {
				if err := pl.searchAll(ctx, &found.ranges[0]); err != nil {
					return err
				}
				whole = whole && !found.ranges[0].hasErased()
			}
			whole = whole && intact
			if found.object.Name != "" {
				orphans[orphanKey(e, intact)] = &orphan{scannedLog: found, offsets: e.Range, recorded: e.Log, from: &cut}
			}
		}
		if whole {
			pl.kept = append(pl.kept, d)
			continue
		}
		maps.Copy(pl.orphans, orphans)
		for j, earlier := range pl.kept {
			pl.kept[j].Divergence = cutAgain(earlier.Divergence, d.Offset)
		}
	}
	return nil
}

// lowestCut returns the first of some divergences, with the offset from which the history has left it by now.
// A repair stores it so wherever the later ones may not stay behind it, or a later repair would fill a hole from it.
func lowestCut(divergences []storedDivergence) manifest.Divergence {
	first := divergences[0].Divergence
	for _, later := range divergences[1:] {
		if !later.Damaged {
			first = cutAgain(first, later.Offset)
		}
	}
	return first
}

func cutAgain(d manifest.Divergence, offset int64) manifest.Divergence {
	if !d.Damaged {
		d.Offset = min(d.Offset, max(offset, d.Pages[0].First))
	}
	return d
}

// addHead offers the part of a diverged entry that lies before a cut.
func (pl *planner) addHead(whole logRange, cut manifest.Divergence) {
	head := whole.before(cut.Offset)
	if head.Len() > 0 {
		pl.candidates = append(pl.candidates, &candidate{logRange: &head, fillOnly: true})
	}
}

// addDamaged looks again at an object that an earlier repair found damaged. It may have been put right since.
func (pl *planner) addDamaged(d storedDivergence) {
	for _, e := range d.entries {
		name := e.LogName()
		found, isScanned := pl.scan.logs[name]
		switch {
		case pl.scan.before.named[name] == nil, isScanned && found.damage != nil && pl.scan.HasAll(e):
			pl.kept = append(pl.kept, d)
		case !isScanned:
			pl.change(Damaged, "%s, which was damaged, is gone", pl.key(name))
		default:
			pl.change(Rebuilt, "%s has changed since it was found damaged", pl.key(name))
			pl.addObject(found)
		}
	}
}

func (pl *planner) addUnnamed() {
	for _, name := range slices.Sorted(maps.Keys(pl.scan.logs)) {
		found := pl.scan.logs[name]
		if pl.stored.isUnclaimed(found.object) && !pl.repair.dropped[name] {
			pl.addObject(found)
		}
	}
}

// findMissingLogs finds the .log objects of which only indexes are left. Where no
// sound metadata says what became of them, their offsets are lost.
func (pl *planner) findMissingLogs(ctx context.Context) error {
	if !pl.lacksMetadata {
		return nil
	}
	explained, shareable := maps.Clone(pl.repair.dropped), map[int64][]audit.Object{}
	for _, object := range pl.scan.Objects {
		if object.IsLog() {
			explained[object.Stem()] = true
		}
		if object.IsLog() && isEncrypted(object) {
			shareable[object.First()] = append(shareable[object.First()], object)
		}
	}
	for _, entries := range pl.stored.named {
		for _, e := range entries {
			explained[e.Stem] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pl.scan.Objects)) {
		index := pl.scan.Objects[name]
		if index.IsPage() || explained[index.Stem()] {
			continue
		}
		offsets := manifest.Range{First: index.First(), End: index.First() + 1}
		isTimeIndex := strings.HasSuffix(name, layout.TimeIndexSuffix)
		if isTimeIndex {
			lost := manifest.Entry{Stem: index.Stem(), TimeIndex: manifest.Object{Size: index.Size}}
			data, err := entry.TimeIndex(pl.repair.partition, lost).ReadAll(ctx)
			if err != nil {
				return err
			}
			// Its last element is at the end of a batch, and usually of the last.
			offsets.End = segment.SeekTime(data, offsets.First, math.MaxInt64)
		}
		if slices.ContainsFunc(shareable[offsets.First], func(log audit.Object) bool { return pl.mayHaveHead(log, offsets) }) {
			continue
		}
		pl.gaps = append(pl.gaps, manifest.Range{First: offsets.First, End: offsets.First + 1})
		if isTimeIndex {
			log := index.Stem() + layout.LogSuffix
			if pl.repair.archive.Format() >= manifest.Format2 {
				log += "*" // nothing that is left tells its encoding
			}
			pl.missingLogs = append(pl.missingLogs, missingLog{log, offsets})
		}
	}
	return nil
}

// mayHaveHead reports whether indexes of some offsets may be those of a head of log, which never had a .log of its own.
func (pl *planner) mayHaveHead(log audit.Object, offsets manifest.Range) bool {
	found := pl.scan.logs[log.Name]
	if n := len(found.ranges); n > 0 {
		return offsets.End <= found.ranges[n-1].End
	}
	return found.damage == nil // other entries have all its records
}

// hasFinalEnd reports whether a seal has fixed the stored history's end. An upload past it was refused, and not lost.
func (pl *planner) hasFinalEnd() bool { return !pl.lacksMetadata && pl.stored.manifest.Sealed }

func (pl *planner) addObject(found scannedLog) {
	offsets := manifest.Range{First: found.object.First(), End: found.object.First() + 1}
	newer := pl.stored.manifest != nil && found.object.Ahead(pl.stored.manifest)
	cut := pl.repair.refill.cutOf(found.object.Name)
	if cut != nil && pl.lacksMetadata && found.damage == nil && len(found.ranges) == 1 {
		pl.addHead(found.ranges[0], *cut)
		pl.orphans[found.object.Name] = &orphan{scannedLog: found, offsets: found.ranges[0].Range, from: cut}
		return
	}
	for i, p := range found.ranges {
		c := &candidate{logRange: &found.ranges[i], preferred: newer, fillOnly: pl.hasFinalEnd()}
		pl.candidates, offsets.End = append(pl.candidates, c), p.End
	}
	if found.damage != nil {
		pl.note(Damaged, "%s is damaged: %v", pl.key(found.object.Name), found.damage)
		pl.gaps = append(pl.gaps, manifest.Range{First: offsets.First, End: offsets.End + 1})
	}
	pl.orphans[found.object.Name] = &orphan{scannedLog: found, offsets: offsets}
}
