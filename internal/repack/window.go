package repack

import (
	"context"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// window is the entries that one step looks at.
type window struct {
	manifest *manifest.Manifest
	// entries start where a page does, or else they are the manifest's own. pages are those before them.
	entries []manifest.Entry
	pages   []manifest.Page
	// ahead is those of the entries that end after the cursor.
	ahead []manifest.Entry
}

// readWindow reads on until it has so many entries that end after offset from.
func readWindow(ctx context.Context, p *manifest.Partition, m *manifest.Manifest, from int64, count int) (window, error) {
	w := window{manifest: m, pages: m.Pages}
	start := int64(0)
	for i, page := range m.Pages {
		if page.End > from {
			w.pages = m.Pages[:i]
			break
		}
		start = page.End
	}
	behind := 0
	for e, err := range p.Entries(ctx, m, start) {
		if err != nil {
			return window{}, err
		}
		if w.entries = append(w.entries, e); e.End <= from {
			behind++
		}
		if len(w.entries)-behind == count {
			break
		}
	}
	w.ahead = w.entries[behind:]
	return w, nil
}

func (w window) reachesEnd() bool {
	return len(w.entries) == 0 || w.entries[len(w.entries)-1].End == w.manifest.End
}

// after returns the manifest up to the window's end, with other entries in place of those that have their offsets.
func (w window) after(replacements ...manifest.Entry) *manifest.Manifest {
	m := *w.manifest
	m.Pages, m.Entries, m.End = w.pages, slices.Clone(w.entries), w.entries[len(w.entries)-1].End
	for _, with := range replacements {
		first := slices.IndexFunc(m.Entries, func(e manifest.Entry) bool { return e.First == with.First })
		last := slices.IndexFunc(m.Entries, func(e manifest.Entry) bool { return e.End == with.End })
		m.Entries = slices.Replace(m.Entries, first, last+1, with)
	}
	return &m
}
