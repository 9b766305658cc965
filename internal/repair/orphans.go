package repair

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// orphan is a .log object that the planned history may leave out.
type orphan struct {
	scannedLog
	offsets manifest.Range
	// recorded is what the stored manifest says of it, if anything.
	recorded manifest.Object
	// from is the stored divergence that it was part of.
	from *manifest.Divergence
	// divergesAt is the offset from which its leader epochs are not the history's.
	divergesAt *int64
}

// orphanKey is the name of an entry's .log. An intact head goes by the name that it would have with an object of its own.
func orphanKey(e manifest.Entry, intact bool) string {
	if intact {
		return layout.LogName(e.Stem, e.Encoding)
	}
	return e.LogName()
}

// branch is a new divergence.
type branch struct {
	offset int64
	// time is zero unless it is that of a stored divergence.
	time    time.Time
	ranges  []logRange
	damaged bool
}

// divergeOrphans makes a diverged entry of each object that a sweep would have to
// keep. That gives it a name, so that age or a trim can remove it.
func (pl *planner) divergeOrphans(ctx context.Context) error {
	for _, s := range pl.history {
		if s.inPlace && (!s.borrowed || !s.hasErased()) {
			delete(pl.orphans, orphanKey(s.Entry, true))
		}
	}
	if len(pl.orphans) == 0 {
		return nil
	}
	prover := pl.prover()
	for _, name := range slices.Sorted(maps.Keys(pl.orphans)) {
		s := *pl.orphans[name]
		if s.object.Size < segment.MinBatchSize {
			continue
		}
		if _, onlyShort := errors.AsType[sizeError](s.damage); s.damage != nil && (!onlyShort || s.from != nil) {
			pl.divergeDamaged(s)
			continue
		}
		why := ""
		if s.from == nil {
			verdict, err := pl.repair.classify(ctx, prover, s.object)
			if err != nil {
				return err
			}
			why = verdict.Why
			// All that it has beyond the history was erased, or removed by compaction.
			erased := verdict.Worth != audit.Needed && slices.ContainsFunc(s.ranges, logRange.hasErased)
			if erased && !slices.ContainsFunc(pl.history, func(e historyEntry) bool { return e.object == s.object }) {
				pl.note(Erased, "%s has erased records, and is not used; %s", pl.key(s.object.Name), howItGoes)
			}
			if erased || verdict.Worth == audit.Redundant {
				continue
			}
		}
		if len(s.ranges) != 1 || !s.ranges[0].inPlace {
			pl.divergeDamaged(s)
			continue
		}
		divergesFrom := pl.divergeIntact(s, why)
		prover.Diverged = append(prover.Diverged, audit.From(divergesFrom, []manifest.Entry{pl.withStoredTable(s.ranges[0].Entry)})...)
	}
	return nil
}

// prover returns one that goes by the plan.
func (pl *planner) prover() audit.Prover {
	prover := audit.Prover{
		Partition: pl.repair.partition, Listing: pl.scan.Listing, Floor: pl.stored.removedBelow(),
		Diverged: stored{diverged: pl.kept}.readableDiverged(), Keyring: pl.repair.Keyring,
	}
	prover.Listing.Objects = maps.Clone(prover.Listing.Objects)
	maps.DeleteFunc(prover.Listing.Objects, func(name string, _ audit.Object) bool {
		return pl.scan.rebuilt[name] != "" && strings.HasSuffix(name, layout.BatchesSuffix)
	})
	pl.lendBorrowed(prover.Listing)
	for _, s := range pl.history {
		e := s.Entry
		switch {
		case s.tabled != nil:
			e = *s.tabled
			e.End = s.End
		case e.Kind != manifest.Data || s.inPlace:
		case e.Encoding == "": // a part that is yet to be copied is read where it is
			e.Log.Size = s.object.Size
		default:
			e.Log.Size, e.Stored.Stem, e.Batches = s.to, e.Stem, manifest.Object{}
		}
		prover.History = append(prover.History, pl.withStoredTable(e))
	}
	for i, e := range prover.Diverged {
		prover.Diverged[i] = pl.withStoredTable(e)
	}
	return prover
}

// withStoredTable leaves out a table of batches that the scan has rebuilt, since a dry run has not stored it.
func (pl *planner) withStoredTable(e manifest.Entry) manifest.Entry {
	if pl.scan.rebuilt[e.Stem+layout.BatchesSuffix] != "" {
		e.Batches = manifest.Object{}
	}
	return e
}

// divergeIntact returns the offset from which the object counts as diverged.
func (pl *planner) divergeIntact(s orphan, why string) (divergesFrom int64) {
	p := s.ranges[0]
	b := branch{offset: p.First, ranges: []logRange{p}}
	switch {
	case s.from != nil:
		b.offset, b.time = max(s.from.Offset, p.First), s.from.Time
	case s.divergesAt != nil:
		b.offset = *s.divergesAt
		pl.change(Diverged, "%s has offsets %s of a leader epoch that the history has left; it is kept as diverged",
			pl.key(s.object.Name), offsets.Format(manifest.Range{First: b.offset, End: p.End}))
	case pl.hasFinalEnd() && p.End > pl.stored.manifest.End:
		pl.change(Diverged, "%s has offsets past the end at which a restore has sealed the partition; it is kept as diverged",
			pl.key(s.object.Name))
	default:
		pl.change(Doubtful, "%s is kept as diverged, since %s, and leader epochs do not tell which copy is right",
			pl.key(s.object.Name), why)
	}
	// One branch keeps the outcome of a transaction that spans its entries.
	for i := len(pl.setAside) - 1; i >= 0 && b.offset == p.First; i-- {
		earlier := &pl.setAside[i]
		last := earlier.ranges[len(earlier.ranges)-1]
		if !earlier.damaged && earlier.time.Equal(b.time) && last.End == p.First &&
			last.LastEpoch() <= p.LastEpoch() {
			earlier.ranges = append(earlier.ranges, p)
			return b.offset
		}
	}
	pl.setAside = append(pl.setAside, b)
	return b.offset
}

// divergeDamaged names an object that readers cannot use, and that may still have records.
func (pl *planner) divergeDamaged(s orphan) {
	s.offsets.End = min(s.offsets.End, s.offsets.First+math.MaxInt32)
	e := manifest.Entry{
		Range: s.offsets, Kind: manifest.Data, Stem: s.object.Stem(), Log: manifest.Object{Size: s.object.Size},
		FirstTimestamp: segment.None, MaxTimestamp: segment.None,
	}
	if e.Encoding = s.object.Encoding(); e.Encoding != "" {
		// The checksum shows, with no key, when the object has changed. The rest shows whether it is then the right one.
		e.Stored = pl.stored.recorded(s.object.Name)
		e.Stored.Object = s.stored.Object
		if e.Stored.Header.Size > e.Stored.Size {
			e.Stored.Header = manifest.Object{}
		}
	} else if s.recorded.Size == s.object.Size {
		e.Log = s.recorded // only that checksum shows some damage, and shows when the object has been put right
	}
	pl.setAside = append(pl.setAside, branch{offset: e.First, ranges: []logRange{{Entry: e, object: s.object}}, damaged: true})
	pl.change(Diverged, "%s is kept among the diverged entries, where no reader uses it", pl.key(s.object.Name))
}
