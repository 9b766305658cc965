package archive

import (
	"context"
	"errors"
	"slices"

	"github.com/sediment-kafka/sediment/internal/offsets"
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
	h, floor := History{Start: m.Start()}, m.Floor
	for i, a := range ancestors {
		const spread = 1_000_003 // a plain sum could stay the same as one manifest changes and another drops out
		h.revisions = (h.revisions + a.Manifest.Revision) * spread
		floor = max(floor, a.Manifest.Floor)
		if a.Shown.Len() > 0 {
			h.Start, h.Parts = a.Shown.First, append(h.Parts, Part{a, i + 1})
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
		own, err := reread(ctx, part, func(a manifest.Ancestor, ctx context.Context) ([]manifest.Range, error) {
			return a.Gaps(ctx, a.Manifest, a.Shown.First)
		})
		if err != nil {
			return nil, err
		}
		gaps = append(gaps, offsets.Within(own, part.Shown)...)
	}
	return gaps, nil
}

// ReadEntries collects [manifest.Ancestor.ShownEntries].
func (p Part) ReadEntries(ctx context.Context) ([]manifest.Entry, error) {
	return reread(ctx, p, func(a manifest.Ancestor, ctx context.Context) (entries []manifest.Entry, _ error) {
		for e, err := range a.ShownEntries(ctx) {
			if err != nil {
				return nil, err
			}
			entries = append(entries, e)
		}
		return entries, nil
	})
}

// ReadTotals returns [manifest.Ancestor.ShownTotals].
func (p Part) ReadTotals(ctx context.Context) (manifest.Totals, error) {
	return reread(ctx, p, manifest.Ancestor.ShownTotals)
}

// reread calls read again if an expiry has replaced one of the part's pages meanwhile.
func reread[T any](
	ctx context.Context, p Part, read func(manifest.Ancestor, context.Context) (T, error),
) (result T, err error) {
	_, err = p.Reread(ctx, p.Manifest, func(m *manifest.Manifest) (err error) {
		p.Manifest = m
		result, err = read(p.Ancestor, ctx)
		return err
	})
	return result, err
}
