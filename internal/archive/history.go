package archive

import (
	"context"
	"errors"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// History is what a partition shows below its joint.
type History struct {
	// Start is the first offset of the whole log, whether or not any is adopted.
	Start int64
	// Parts are the predecessors that show any offset, the oldest first.
	Parts []Part
	// Err, if set, is why the offsets below Readable cannot be read. The later ones still can.
	Err      error
	Readable int64

	// revisions changes with each commit to any of the manifests on the way.
	revisions int64
}

// Part is a predecessor that shows some of a partition's offsets.
type Part struct {
	manifest.Ancestor
	// Cloned means that a link on the way is a clone's, so the partition has no say in how long this stays.
	Cloned bool
	// depth is the number of links that lead to it.
	depth int
}

// ReadHistory follows a manifest's link. It makes no request for a partition that shows no adopted offset.
func ReadHistory(ctx context.Context, p *manifest.Partition, m *manifest.Manifest) (History, error) {
	return readHistory(ctx, p, m, (*manifest.Partition).Load)
}

func readHistory(
	ctx context.Context, p *manifest.Partition, m *manifest.Manifest,
	load func(*manifest.Partition, context.Context) (*manifest.Manifest, error),
) (History, error) {
	ancestors, err := p.Ancestors(ctx, m, load)
	if err != nil && !breaksLink(err) {
		return History{}, err
	}
	h, floor, cloned := History{Start: m.Start()}, m.Floor, false
	for i, a := range ancestors {
		const spread = 1_000_003 // a plain sum could stay the same as one manifest changes and another drops out
		h.revisions = (h.revisions + a.Manifest.Revision) * spread
		floor, cloned = max(floor, a.Manifest.Floor), cloned || a.Link.Clone
		if a.Shown.Len() > 0 {
			h.Start, h.Parts = a.Shown.First, append(h.Parts, Part{a, cloned, i + 1})
		}
	}
	slices.Reverse(h.Parts)
	if err != nil {
		h.Err, h.Readable, h.Start = err, h.Start, min(floor, h.Start)
	}
	return h, nil
}

// breaksLink reports whether a predecessor's manifest stays unreadable however often it is asked for.
// A reader's credentials may reach only its own archive.
func breaksLink(err error) bool { return Lasting(err) || errors.Is(err, store.ErrDenied) }

// Gaps returns the gaps that the history shows.
func (h History) Gaps(ctx context.Context) (gaps []manifest.Range, _ error) {
	for _, part := range h.Parts {
		_, err := part.Reread(ctx, part.Manifest, func(m *manifest.Manifest) error {
			own, err := part.Gaps(ctx, m, part.Shown.First)
			gaps = append(gaps, rangesWithin(own, part.Shown)...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return gaps, nil
}

// rangesWithin returns what lies within a limit of each range.
func rangesWithin(ranges []manifest.Range, limit manifest.Range) (within []manifest.Range) {
	for _, r := range ranges {
		if r = r.Intersect(limit); r.Len() > 0 {
			within = append(within, r)
		}
	}
	return within
}

// ShownEntries returns the entries that have an offset which the part shows. The last may go on past the joint.
func (p Part) ShownEntries(ctx context.Context) (entries []manifest.Entry, _ error) {
	_, err := p.Reread(ctx, p.Manifest, func(m *manifest.Manifest) error {
		entries = nil
		for e, err := range p.Entries(ctx, m, p.Shown.First) {
			if err != nil || e.First >= p.Shown.End {
				return err
			}
			entries = append(entries, e)
		}
		return nil
	})
	return entries, err
}

// Totals adds up [Part.ShownEntries]. It reads only the pages that are partly shown.
func (p Part) Totals(ctx context.Context) (totals manifest.Totals, _ error) {
	hidden := func(r manifest.Range) bool { return r.Intersect(p.Shown).Len() == 0 }
	_, err := p.Reread(ctx, p.Manifest, func(m *manifest.Manifest) error {
		shown := manifest.Manifest{Entries: slices.Clone(m.Entries)}
		for _, page := range m.Pages {
			if page.Intersect(p.Shown) == page.Range {
				shown.Pages = append(shown.Pages, page)
			} else if !hidden(page.Range) {
				entries, err := p.ReadPage(ctx, page)
				if err != nil {
					return err
				}
				shown.Entries = append(shown.Entries, entries...)
			}
		}
		shown.Entries = slices.DeleteFunc(shown.Entries, func(e manifest.Entry) bool { return hidden(e.Range) })
		totals = shown.Totals()
		return nil
	})
	return totals, err
}
