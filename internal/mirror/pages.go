package mirror

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// maxInline is how many entries a copy's manifest lists itself. That is more than any source's does.
	maxInline = 128
	// leastOwnPage is the size below which a page that only the copy has is joined with its neighbours.
	leastOwnPage = 256
)

// writeHistory spreads items over pages, and next's own list. It uses the source's pages
// wherever the copy has their very entries, so that the next run need not read them.
func (t *transfer) writeHistory(ctx context.Context, next *manifest.Manifest, items []item, fresh, old []loadedPage) error {
	next.Pages, next.Entries = nil, nil
	var loose []manifest.Entry
	flush := func() error {
		pages, err := t.writeOwnPages(ctx, loose, old, next.Generation)
		next.Pages, loose = append(next.Pages, pages...), nil
		return err
	}
	for len(items) > 0 {
		page, length := items[0].shared, 1
		if found, ok := pageAt(items, fresh); ok {
			page, length = &found.Page, len(found.entries)
			if err := t.copyPage(ctx, found.Page); err != nil {
				return err
			}
		}
		if page == nil {
			loose, items = append(loose, items[0].entry), items[1:]
			continue
		}
		if err := flush(); err != nil {
			return err
		}
		next.Pages, items = append(next.Pages, *page), items[length:]
	}
	inline := len(loose)
	if inline > maxInline {
		inline = min(len(t.sourceManifest.Entries), inline)
	}
	loose, next.Entries = loose[:len(loose)-inline], slices.Clone(loose[len(loose)-inline:])
	return flush()
}

// writeOwnPages keeps those of the old pages that still fit, and are large or need no neighbour.
func (t *transfer) writeOwnPages(
	ctx context.Context, entries []manifest.Entry, old []loadedPage, generation int64,
) (pages []manifest.Page, _ error) {
	items := itemsOf(entries)
	for first, at := 0, 0; first < len(entries); {
		found, ok := pageAt(items[at:], old)
		reuse := ok && (len(found.entries) >= leastOwnPage || at == first && at+len(found.entries) == len(entries))
		if !reuse && at < len(entries) {
			at++
			continue
		}
		written, err := t.job.target.WritePages(ctx, entries[first:at], generation)
		if err != nil {
			return nil, err
		}
		pages = append(pages, written...)
		if reuse {
			pages, at = append(pages, found.Page), at+len(found.entries)
		}
		first = at
	}
	return pages, nil
}

// pageAt returns the page that has just the first of items. pages are in order.
func pageAt(items []item, pages []loadedPage) (loadedPage, bool) {
	if len(items) == 0 {
		return loadedPage{}, false
	}
	i, found := slices.BinarySearchFunc(pages, items[0].First, func(p loadedPage, first int64) int { return cmp.Compare(p.First, first) })
	if !found || len(pages[i].entries) > len(items) {
		return loadedPage{}, false
	}
	same := func(e manifest.Entry, it item) bool { return reflect.DeepEqual(e, it.entry) }
	return pages[i], slices.EqualFunc(pages[i].entries, items[:len(pages[i].entries)], same)
}
