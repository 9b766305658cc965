package repair

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// plan is what a partition's manifest should be.
type plan struct {
	Result
	stored  stored
	history []slot
	// kept are the stored divergences that stay as they are, and setAside the new ones.
	kept     []storedDivergence
	setAside []branch
}

// planner makes a plan from a survey and the newest manifest. It writes nothing.
type planner struct {
	plan
	partition *partition
	survey    *survey

	// candidates are in order of offset, once they are all there.
	candidates []*candidate
	// gaps are the offsets that are known to have had records, or to be a gap.
	gaps []manifest.Range
	// strays are the objects that no entry of the plan names yet, by name.
	strays map[string]*stray
	// lacksMetadata means that the manifest or a page is lost, or that the manifest was put back.
	lacksMetadata bool
	traces        []trace
}

// trace is a .log object that is gone, and some of the offsets that it had.
type trace struct {
	name string
	manifest.Range
}

func (p *partition) plan(ctx context.Context, s *survey, now stored) (*plan, error) {
	pl := &planner{plan: plan{stored: now}, partition: p, survey: s, strays: map[string]*stray{}}
	pl.checkMetadata()
	pl.lacksMetadata = pl.Changed
	if err := pl.takeHistory(ctx); err != nil {
		return nil, err
	}
	if err := pl.takeDiverged(ctx); err != nil {
		return nil, err
	}
	pl.takeUnnamed()
	if err := pl.takeTraces(ctx); err != nil {
		return nil, err
	}
	if err := pl.layOut(ctx); err != nil {
		return nil, err
	}
	pl.describeHistory()
	return &pl.plan, pl.placeStrays(ctx)
}

// change notes a reason to write the manifest.
func (pl *planner) change(kind Kind, format string, args ...any) {
	pl.Changed = true
	pl.note(kind, format, args...)
}

func (pl *planner) key(name string) string { return pl.partition.place.Key(name) }

func (pl *planner) checkMetadata() {
	m := pl.stored.manifest
	if m == nil {
		pl.change(Rebuilt, "its manifest is missing or damaged; its floor is lost with it, so records that were trimmed "+
			"or had expired, and were not yet deleted, are served again")
		return
	}
	for _, page := range pl.stored.lostPages {
		pl.change(Rebuilt, "the page %s, for offsets %s, is missing or damaged", pl.key(page.Name), span(page.Range))
		if page.Gaps > 0 {
			pl.gaps = append(pl.gaps, page.Range)
		}
	}
	for _, object := range pl.survey.Objects {
		if object.Ahead(m) {
			pl.change(Rebuilt, "its manifest was put back to an older version; a floor that was raised since is lost")
			return
		}
	}
}

// contentOf returns what a named entry's .log holds, and whether it is as the entry says.
func (pl *planner) contentOf(ctx context.Context, e manifest.Entry) (_ scanned, sound bool, _ error) {
	name := logName(e)
	found, isScanned := pl.survey.logs[name]
	if !isScanned && pl.survey.before.named[name] == nil {
		// An agent has committed it since the survey.
		trusted, err := pl.partition.trust(ctx, e)
		found = scanned{object: trusted.object, pieces: []piece{trusted}}
		pl.survey.logs[name] = found
		return found, true, err
	}
	switch {
	case !isScanned:
		pl.change(Damaged, "%s, which had offsets %s, is missing or holds no record", pl.key(name), span(e.Range))
	case !found.is(e):
		pl.change(Damaged, "%s, which had offsets %s, is damaged: %v", pl.key(name), span(e.Range), found.damage)
	default:
		return found, true, nil
	}
	return found, false, nil
}

func (pl *planner) takeHistory(ctx context.Context) error {
	for _, e := range pl.stored.history {
		if e.Kind == manifest.Gap {
			pl.gaps = append(pl.gaps, e.Range)
		}
		if e.Kind != manifest.Data {
			continue
		}
		found, sound, err := pl.contentOf(ctx, e)
		if err != nil {
			return err
		}
		if sound {
			found.pieces[0].Entry = e // it has the times, and what only its writer knew
		} else {
			pl.gaps = append(pl.gaps, e.Range)
		}
		for i := range found.pieces {
			pl.candidates = append(pl.candidates, &candidate{piece: &found.pieces[i], named: sound, senior: true})
		}
		if found.object.Name != "" {
			pl.strays[found.object.Name] = &stray{scanned: found, offsets: e.Range, recorded: e.Log}
		}
	}
	return nil
}

// takeDiverged keeps the divergences that are whole, and takes the others apart.
func (pl *planner) takeDiverged(ctx context.Context) error {
	for i, d := range pl.stored.diverged {
		for _, page := range d.lostPages {
			pl.change(Rebuilt, "the page %s, for the diverged offsets %s, is missing or damaged",
				pl.key(page.Name), span(page.Range))
		}
		if d.Damaged {
			pl.takeDamaged(d)
			continue
		}
		whole, strays := len(d.lostPages) == 0, map[string]*stray{}
		for _, e := range d.entries {
			if e.Kind != manifest.Data {
				continue
			}
			found, sound, err := pl.contentOf(ctx, e)
			if err != nil {
				return err
			}
			if sound {
				found.pieces[0].Entry = e
				pl.takeHead(found.pieces[0], pl.stored.diverged[i:])
			}
			if whole = whole && sound; found.object.Name != "" {
				strays[found.object.Name] = &stray{scanned: found, offsets: e.Range, recorded: e.Log, from: &d.Divergence}
			}
		}
		if whole {
			pl.kept = append(pl.kept, d)
		} else {
			maps.Copy(pl.strays, strays)
		}
	}
	return nil
}

// takeHead offers the part of a diverged entry that lies before its own cut, and before each later one.
func (pl *planner) takeHead(head piece, cuts []storedDivergence) {
	for _, d := range cuts {
		if !d.Damaged {
			head.End = min(head.End, d.Offset)
		}
	}
	if head.Len() == 0 {
		return
	}
	head.inPlace = false
	head.Epochs = slices.DeleteFunc(slices.Clone(head.Epochs), func(e manifest.Epoch) bool { return e.First >= head.End })
	pl.candidates = append(pl.candidates, &candidate{piece: &head, spare: true})
}

// takeDamaged looks again at an object that an earlier repair found damaged. It may have been put right since.
func (pl *planner) takeDamaged(d storedDivergence) {
	for name, e := range byLogName(d.entries) {
		found, isScanned := pl.survey.logs[name]
		switch {
		case pl.survey.before.named[name] == nil, isScanned && found.damage != nil && pl.survey.hasAll(*e):
			pl.kept = append(pl.kept, d)
		case !isScanned:
			pl.change(Damaged, "%s, which was damaged, is gone", pl.key(name))
		default:
			pl.change(Rebuilt, "%s has changed since it was found damaged", pl.key(name))
			pl.takeObject(found)
		}
	}
}

func (pl *planner) takeUnnamed() {
	for _, name := range slices.Sorted(maps.Keys(pl.survey.logs)) {
		if pl.stored.named[name] == nil && !pl.partition.released[name] {
			pl.takeObject(pl.survey.logs[name])
		}
	}
}

// takeTraces finds the .log objects of which only indexes are left. Where no
// sound metadata says what became of them, their offsets are lost.
func (pl *planner) takeTraces(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(pl.survey.Objects)) {
		index := pl.survey.Objects[name]
		log := index.Stem() + layout.LogSuffix
		_, hasLog := pl.survey.Objects[log]
		if index.IsPage() || hasLog || pl.stored.named[log] != nil || pl.partition.released[log] || !pl.lacksMetadata {
			continue
		}
		offsets := manifest.Range{First: index.First(), End: index.First() + 1}
		pl.gaps = append(pl.gaps, offsets)
		if !strings.HasSuffix(name, layout.TimeIndexSuffix) {
			continue
		}
		data, _, err := pl.partition.place.Store().Get(ctx, pl.key(name))
		if err != nil {
			return fmt.Errorf("read %s: %w", pl.key(name), err)
		}
		// Its last element is at the end of a batch, and usually of the last.
		offsets.End = segment.SeekTime(data, offsets.First, math.MaxInt64)
		pl.traces = append(pl.traces, trace{log, offsets})
	}
	return nil
}

func (pl *planner) takeObject(found scanned) {
	offsets := manifest.Range{First: found.object.First(), End: found.object.First() + 1}
	newer := pl.stored.manifest != nil && found.object.Ahead(pl.stored.manifest)
	for i, p := range found.pieces {
		pl.candidates, offsets.End = append(pl.candidates, &candidate{piece: &found.pieces[i], senior: newer}), p.End
	}
	if found.damage != nil {
		pl.note(Damaged, "%s is damaged: %v", pl.key(found.object.Name), found.damage)
		pl.gaps = append(pl.gaps, manifest.Range{First: offsets.First, End: offsets.End + 1})
	}
	pl.strays[found.object.Name] = &stray{scanned: found, offsets: offsets}
}
