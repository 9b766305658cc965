package repair

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// stray is a .log object that the planned history may have no place for.
type stray struct {
	scanned
	offsets manifest.Range
	// recorded is what the stored manifest says of it, if anything.
	recorded manifest.Object
	// from is the stored divergence that it was part of.
	from *manifest.Divergence
	// parted is the offset from which its leader epochs are not the history's.
	parted *int64
}

// branch is a new divergence.
type branch struct {
	offset int64
	// time is zero unless it is that of a stored divergence.
	time    time.Time
	pieces  []piece
	damaged bool
}

// placeStrays makes a diverged entry of each object that a sweep would have to
// keep. That gives it a name, so that age or a trim can remove it.
func (pl *planner) placeStrays(ctx context.Context) error {
	for _, s := range pl.history {
		if s.inPlace {
			delete(pl.strays, s.object.Name)
		}
	}
	if len(pl.strays) == 0 {
		return nil
	}
	prover := audit.Prover{Place: pl.partition.place, Listing: pl.survey.Listing, Floor: pl.stored.removedBelow()}
	for _, s := range pl.history {
		e := s.Entry
		e.Log.Size = s.object.Size // a part that is yet to be copied is read where it is
		prover.History = append(prover.History, e)
	}
	prover.Diverged = stored{diverged: pl.kept}.soundDiverged()
	for _, name := range slices.Sorted(maps.Keys(pl.strays)) {
		s := *pl.strays[name]
		if s.object.Size < segment.MinBatchSize {
			continue
		}
		if _, onlyShort := errors.AsType[sizeError](s.damage); s.damage != nil && (!onlyShort || s.from != nil) {
			pl.setAsideDamaged(s)
			continue
		}
		why := ""
		if s.from == nil {
			verdict, err := pl.partition.judge(ctx, prover, s.object)
			if err != nil {
				return err
			}
			if why = verdict.Why; verdict.Worth == audit.Redundant {
				continue
			}
		}
		if len(s.pieces) != 1 || !s.pieces[0].inPlace {
			pl.setAsideDamaged(s)
			continue
		}
		cut := pl.setAsideSound(s, why)
		prover.Diverged = append(prover.Diverged, audit.From(cut, []manifest.Entry{s.pieces[0].Entry})...)
	}
	return nil
}

// setAsideSound returns the offset from which the object counts as diverged.
func (pl *planner) setAsideSound(s stray, why string) (cut int64) {
	p := s.pieces[0]
	b := branch{offset: p.First, pieces: []piece{p}}
	switch {
	case s.from != nil:
		b.offset, b.time = max(s.from.Offset, p.First), s.from.Time
	case s.parted != nil:
		b.offset = *s.parted
		pl.change(Diverged, "%s has offsets %s of a leader epoch that the history has left; it is kept as diverged",
			pl.key(s.object.Name), span(manifest.Range{First: b.offset, End: p.End}))
	default:
		pl.change(Doubtful, "%s is kept as diverged, since %s, and leader epochs do not tell which copy is right",
			pl.key(s.object.Name), why)
	}
	// One branch keeps the outcome of a transaction that spans its entries.
	for i := len(pl.setAside) - 1; i >= 0 && b.offset == p.First; i-- {
		earlier := &pl.setAside[i]
		last := earlier.pieces[len(earlier.pieces)-1]
		if !earlier.damaged && earlier.time.Equal(b.time) && last.End == p.First && lastEpoch(last.Entry) <= lastEpoch(p.Entry) {
			earlier.pieces = append(earlier.pieces, p)
			return b.offset
		}
	}
	pl.setAside = append(pl.setAside, b)
	return b.offset
}

// setAsideDamaged names an object that readers cannot use, and that may still hold records.
func (pl *planner) setAsideDamaged(s stray) {
	s.offsets.End = min(s.offsets.End, s.offsets.First+math.MaxInt32)
	e := manifest.Entry{
		Range: s.offsets, Kind: manifest.Data, Stem: s.object.Stem(), Log: manifest.Object{Size: s.object.Size},
		FirstTimestamp: segment.None, MaxTimestamp: segment.None,
	}
	if s.recorded.Size == s.object.Size {
		e.Log = s.recorded // only that checksum shows some damage, and shows when the object has been put right
	}
	pl.setAside = append(pl.setAside, branch{offset: e.First, pieces: []piece{{Entry: e, object: s.object}}, damaged: true})
	pl.change(Diverged, "%s is kept among the diverged entries, where no reader uses it", pl.key(s.object.Name))
}
