package repair

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/layout"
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
	// named has the data entries of both, by the name of their .log.
	named map[string]*manifest.Entry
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
	s.named = byLogName(s.history)
	for _, d := range s.manifest.Diverged {
		entries, lost, err := p.readPages(ctx, d.Pages)
		if err != nil {
			return s, err
		}
		s.diverged = append(s.diverged, storedDivergence{d, entries, lost})
		maps.Copy(s.named, byLogName(entries))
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
		return 0
	}
	return s.manifest.Floor
}

// removedBelow returns the offset below which a sweep takes records to be unwanted.
func (s stored) removedBelow() int64 {
	if s.manifest == nil {
		return 0
	}
	return s.manifest.RemovedBelow()
}

// entry returns the entry that names a .log object.
func (s stored) entry(name string) (manifest.Entry, bool) {
	if e := s.named[name]; e != nil {
		return *e, true
	}
	return manifest.Entry{}, false
}

func byLogName(entries []manifest.Entry) map[string]*manifest.Entry {
	named := map[string]*manifest.Entry{}
	for i, e := range entries {
		if e.Kind == manifest.Data {
			named[logName(e)] = &entries[i]
		}
	}
	return named
}

func logName(e manifest.Entry) string { return e.Stem + layout.LogSuffix }

// readableDiverged returns the diverged entries that readers get.
func (s stored) readableDiverged() (entries []manifest.Entry) {
	for _, d := range s.diverged {
		if !d.Damaged {
			entries = append(entries, audit.From(d.Offset, d.entries)...)
		}
	}
	return entries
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
