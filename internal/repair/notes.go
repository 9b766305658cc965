package repair

import (
	"slices"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/manifest"
)

// describeHistory notes how the planned history differs from the stored one.
func (pl *planner) describeHistory() {
	var recovered, emptied, storedGaps []manifest.Range
	for _, e := range pl.stored.history {
		if e.Kind == manifest.Gap {
			storedGaps = extend(storedGaps, e.Range)
		}
	}
	var gaps []manifest.Range
	for _, s := range pl.history {
		within := func(gap manifest.Range) bool { return gap.Intersect(s.Range) == s.Range }
		switch {
		case s.known, s.borrowed:
		case s.Kind != manifest.Gap && !audit.IsDoubtful(s.Entry):
			recovered = extend(recovered, s.Range)
		case s.Kind == manifest.Empty:
			emptied = extend(emptied, s.Range)
		case !slices.ContainsFunc(storedGaps, within):
			gaps = append(gaps, s.Range)
		}
	}
	for _, r := range recovered {
		pl.change(Recovered, "offsets %s", offsets.Format(r))
	}
	cure := "a backfill from a replica that has them fills the gap"
	if pl.repair.refill == nil {
		cure += ", and so does a repair with --from, from a copy of the archive"
	}
	for _, r := range gaps {
		pl.change(Lost, "no sound object has offsets %s; %s", offsets.Format(r), cure)
	}
	for _, r := range emptied {
		pl.change(Doubtful, "no object has offsets %s; the partition is compacted, so they count as compacted away, "+
			"unless --holes-as-gaps is given", offsets.Format(r))
	}
	for _, lost := range pl.missingLogs {
		has := func(r manifest.Range) bool { return r.First <= lost.First && lost.First < r.End }
		isBack := slices.ContainsFunc(recovered, has) || pl.borrows(lost.First)
		if lost.First >= pl.stored.floor() && !isBack && !pl.stored.has(lost.First) {
			pl.note(Damaged, "%s, which had the offsets from %d on, is missing; only its indexes are left",
				pl.key(lost.name), lost.First)
		}
	}
	if slices.ContainsFunc(pl.history, func(s historyEntry) bool { return !s.known && s.sparse && !s.keepsDeletions() }) {
		pl.note(Doubtful, "the record of where compaction removed tombstones before they were archived is lost, "+
			"so a restore may bring deleted keys back without a warning")
	}
	pl.describeTransactions()
}

func (p *plan) borrows(offset int64) bool {
	return slices.ContainsFunc(p.history, func(s historyEntry) bool { return s.borrowed && s.First <= offset && offset < s.End })
}

// keepsDeletions reports whether the copy still tells where compaction removed tombstones.
func (r logRange) keepsDeletions() bool { return r.described && r.inPlace }

// extend adds r to ranges that are in order, as part of the last if it touches that.
func extend(ranges []manifest.Range, r manifest.Range) []manifest.Range {
	if n := len(ranges); n > 0 && ranges[n-1].End == r.First {
		ranges[n-1].End = r.End
		return ranges
	}
	return append(ranges, r)
}

// describeTransactions notes where only the lost metadata knew whether a
// transaction's marker was compacted away before it was archived.
func (pl *planner) describeTransactions() {
	for i := 1; i < len(pl.history); i++ {
		before, s := pl.history[i-1], pl.history[i]
		unknown := !s.known && !s.keepsDeletions()
		if unknown && len(before.transactions.Open) > 0 && !before.sparse && (s.sparse || s.Kind == manifest.Empty) {
			pl.note(Doubtful, "a transaction is open at offset %d, where compaction has removed records; "+
				"if it removed the marker too, the transaction takes the outcome of its producer's next one", s.First)
		}
	}
}

// unconfirmedTail returns the recovered offsets at the end that no later epoch
// follows, and their epoch. An election may have taken them back unseen.
func (p *plan) unconfirmedTail() (tail manifest.Range, epoch int32) {
	epoch = manifest.NoEpoch
	for _, s := range slices.Backward(p.history) {
		if s.known {
			break
		}
		if s.Kind != manifest.Data {
			continue
		}
		if tail.Len() == 0 {
			tail, epoch = s.Range, s.LastEpoch()
		}
		if s.LastEpoch() != epoch {
			break
		}
		tail.First = s.First
		if n := len(s.Epochs); n > 1 {
			tail.First = s.Epochs[n-1].First
			break
		}
	}
	return tail, epoch
}
