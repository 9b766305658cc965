package repair

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// stored is what can be read of a partition's manifest and pages.
type stored struct {
	// manifest is nil if it is lost or damaged, which failure then tells.
	manifest *manifest.Manifest
	failure  error
	// history lacks the entries of the pages that are lost.
	history   []manifest.Entry
	lostPages []manifest.Page
	diverged  []storedDivergence
	// named has the data entries of both, by the name of their .log. Several share one after a truncation.
	named map[string][]*manifest.Entry
	// inheritedFloor is a higher one than the manifest's, which a plan has taken from the copy, or 0.
	inheritedFloor int64
}

type storedDivergence struct {
	manifest.Divergence
	entries   []manifest.Entry
	lostPages []manifest.Page
}

func isLost(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, manifest.ErrDamaged)
}

// load reads the manifest, and the pages that it has not read before. A page
// counts as lost only if no commit has replaced it meanwhile.
func (p *partitionRepair) load(ctx context.Context) (stored, error) {
	var lost []manifest.Page
	for range attempts {
		s, err := p.loadOnce(ctx)
		if err != nil || len(s.allLostPages()) == 0 || slices.Equal(s.allLostPages(), lost) {
			p.last = s
			return s, err
		}
		lost = s.allLostPages()
	}
	return stored{}, errRescan
}

func (s stored) allLostPages() []manifest.Page {
	lost := slices.Clone(s.lostPages)
	for _, d := range s.diverged {
		lost = append(lost, d.lostPages...)
	}
	return lost
}

func (p *partitionRepair) loadOnce(ctx context.Context) (s stored, err error) {
	s.manifest, s.failure = p.rebuilder.Load(ctx)
	if s.failure != nil {
		if isLost(s.failure) {
			return s, nil
		}
		return s, s.failure
	}
	if last := p.last.manifest; last != nil && reflect.DeepEqual(last, s.manifest) {
		return p.last, nil
	}
	if s.history, s.lostPages, err = p.readPages(ctx, s.manifest.Pages); err != nil {
		return s, err
	}
	s.history = append(s.history, s.manifest.Entries...)
	s.named = map[string][]*manifest.Entry{}
	s.addNames(s.history)
	for _, d := range s.manifest.Diverged {
		entries, lost, err := p.readPages(ctx, d.Pages)
		if err != nil {
			return s, err
		}
		s.diverged = append(s.diverged, storedDivergence{d, entries, lost})
		s.addNames(entries)
	}
	return s, nil
}

func (p *partitionRepair) readPages(
	ctx context.Context, pages []manifest.Page,
) (all []manifest.Entry, lost []manifest.Page, _ error) {
	for _, page := range pages {
		entries, err := p.pages[page.Name], error(nil)
		if entries == nil {
			entries, err = p.partition.ReadPage(ctx, page)
		}
		switch {
		case isLost(err):
			lost = append(lost, page)
		case err != nil:
			return nil, nil, err
		default:
			p.pages[page.Name], all = entries, append(all, entries...)
		}
	}
	return all, lost, nil
}

func (s stored) floor() int64 {
	if s.manifest == nil {
		return s.inheritedFloor
	}
	return max(s.manifest.Floor, s.inheritedFloor)
}

func (s stored) erasedBelow() int64 {
	if s.manifest == nil {
		return 0
	}
	return s.manifest.ErasedBelow
}

// removedBelow returns the offset below which a sweep takes records to be unwanted.
func (s stored) removedBelow() int64 {
	if s.manifest == nil {
		return s.inheritedFloor
	}
	return max(s.manifest.RemovedBelow(), s.inheritedFloor)
}

func (s stored) addNames(entries []manifest.Entry) {
	for i, e := range entries {
		if e.Kind == manifest.Data {
			s.named[e.LogName()] = append(s.named[e.LogName()], &entries[i])
		}
	}
}

// isHead reports whether an entry has only the start of another's .log.
func isHead(e manifest.Entry) bool { return e.Stored.Stem != "" }

// owner returns the entry that has the whole of a .log object.
func (s stored) owner(name string) (manifest.Entry, bool) {
	for _, e := range s.named[name] {
		if !isHead(*e) {
			return *e, true
		}
	}
	return manifest.Entry{}, false
}

// recorded returns what the entries that name a .log object say of it, or zero.
func (s stored) recorded(name string) (recorded manifest.Stored) {
	if entries := s.named[name]; entries != nil {
		recorded = entries[0].Stored
		recorded.Stem = ""
	}
	return recorded
}

// lists reports whether the manifest has an entry.
func (s stored) lists(e manifest.Entry) bool {
	return slices.ContainsFunc(s.named[e.LogName()], func(other *manifest.Entry) bool { return other.Stem == e.Stem })
}

// isUnclaimed reports whether no entry accounts for the whole of an object. One that only
// heads name is accounted for, since the rest of it has expired, unless a lost page may have had that rest.
func (s stored) isUnclaimed(object audit.Object) bool {
	if _, owned := s.owner(object.Name); owned {
		return false
	}
	return s.named[object.Name] == nil || slices.ContainsFunc(s.diverged, func(d storedDivergence) bool {
		return slices.ContainsFunc(d.lostPages, func(page manifest.Page) bool {
			return page.First <= object.First() && object.First() < page.End
		})
	})
}

// isDamaged reports whether an earlier repair has found a .log object damaged.
func (s stored) isDamaged(name string) bool {
	return slices.ContainsFunc(s.diverged, func(d storedDivergence) bool {
		return d.Damaged && d.entries != nil && d.entries[0].LogName() == name
	})
}

// hasDiverged reports whether a diverged entry that readers get has a .log object.
func (s stored) hasDiverged(name string) bool {
	return s.named[name] != nil && slices.ContainsFunc(s.diverged, func(d storedDivergence) bool {
		return !d.Damaged && slices.ContainsFunc(d.entries, func(e manifest.Entry) bool { return e.LogName() == name })
	})
}

// readableDiverged returns the diverged entries that readers get.
func (s stored) readableDiverged() (entries []manifest.Entry) {
	for _, d := range s.diverged {
		if !d.Damaged {
			entries = append(entries, audit.From(d.Offset, d.entries)...)
		}
	}
	return entries
}

// wasPutBack reports whether an object shows that the manifest is an older version.
func (s stored) wasPutBack(listing audit.Listing) bool {
	for _, object := range listing.Objects {
		if s.manifest != nil && object.Ahead(s.manifest) {
			return true
		}
	}
	return false
}

// follows reports whether s can have come from earlier by commits alone.
func (s stored) follows(earlier stored) bool {
	if s.manifest == nil || earlier.manifest == nil {
		return s.manifest == earlier.manifest
	}
	return s.manifest.Revision >= earlier.manifest.Revision
}

// has reports whether the stored history has data at an offset.
func (s stored) has(offset int64) bool {
	return slices.ContainsFunc(s.history, func(e manifest.Entry) bool {
		return e.Kind == manifest.Data && e.First <= offset && offset < e.End
	})
}
