package repair

import (
	"context"
	"slices"

	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/manifest"
)

// This file takes from the copy what is to be kept apart from the history.

// addCopiedDiverged sets aside those of the copy's diverged entries that the archive has lost with its manifest,
// and copies of its own that have erased records.
func (pl *planner) addCopiedDiverged(ctx context.Context) error {
	f, divergences := pl.repair.refill, pl.stored.diverged
	isWanted := func(e manifest.Entry) bool { return f.withheld[e.Stem] }
	if pl.stored.manifest == nil {
		divergences = f.cuts()
		isWanted = func(e manifest.Entry) bool {
			own, isScanned := pl.scan.logs[e.LogName()]
			return e.Kind == manifest.Data && (!isScanned || own.damage != nil)
		}
	}
	for i, d := range divergences {
		entries := slices.DeleteFunc(slices.Clone(d.entries), func(e manifest.Entry) bool { return d.Damaged || !isWanted(e) })
		if err := pl.divergeCopied(ctx, entries, lowestCut(divergences[i:])); err != nil {
			return err
		}
	}
	return nil
}

func (pl *planner) divergeCopied(ctx context.Context, entries []manifest.Entry, from manifest.Divergence) error {
	if err := pl.checkOffers(ctx, entries); err != nil {
		return err
	}
	for _, e := range entries {
		o := pl.repair.refill.offers[e.Stem]
		if !o.usable || o.found.refusal != nil {
			pl.noteRefused(o)
			continue
		}
		pl.divergeIntact(orphan{scannedLog: scannedLog{ranges: []logRange{o.logRange}}, from: &from}, "")
		pl.change(Refilled, "the copy's offsets %s are kept as diverged", offsets.Format(e.Range))
	}
	return nil
}

// divergeOtherLog keeps as diverged what the copy has of another log, where the history has a gap. That also
// tells a later repair where the logs part, once the gap has taken the place of the entries that showed it.
func (pl *planner) divergeOtherLog(ctx context.Context) error {
	gaps, limit := pl.plannedGaps(), pl.lineage.limit
	other := slices.DeleteFunc(pl.repair.refill.history(), func(e manifest.Entry) bool {
		e.First = max(e.First, limit)
		return e.Kind != manifest.Data || !meetsAny(gaps, e.Range)
	})
	if len(other) == 0 {
		return nil
	}
	pl.note(Diverged, "the copy's offsets from %d on fill no gap, since they may be of a log that the cluster has left", limit)
	f := pl.repair.refill
	theirs := spansOf(f.history())
	tells := func(d storedDivergence) bool {
		return !d.Damaged && limit <= d.Offset && d.Offset <= max(limit, other[0].First) && !hasFollowed(d, theirs, f.cuts())
	}
	if !pl.Changed || slices.ContainsFunc(pl.plannedDivergences(), tells) {
		return nil
	}
	for i, e := range other {
		other[i] = f.whole(e)
	}
	// With the present time, a clone would take this for a truncation of its source.
	return pl.divergeCopied(ctx, other, manifest.Divergence{Offset: limit, Time: other[0].Uploaded})
}

func (p *plan) plannedDivergences() []storedDivergence {
	all := slices.Clone(p.kept)
	for _, b := range p.setAside {
		d := storedDivergence{Divergence: manifest.Divergence{Offset: b.offset, Time: b.time, Damaged: b.damaged}}
		for _, r := range b.ranges {
			d.entries = append(d.entries, r.Entry)
		}
		all = append(all, d)
	}
	return all
}
