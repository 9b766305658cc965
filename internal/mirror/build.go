package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/manifest"
)

const refillAdvice = "refill the source with 'sediment repair --store SOURCE --from COPY'"

// refillAdviceFor is for a problem of the catalog, which has no [Result] to name its archive.
func refillAdviceFor(cluster string) string {
	return strings.Replace(refillAdvice, " --from", " --cluster="+cluster+" --from", 1)
}

// side is what one of two manifests has beyond the pages that they share.
type side struct {
	entries []manifest.Entry
	pages   []loadedPage
}

type loadedPage struct {
	manifest.Page
	entries []manifest.Entry
}

// build copies what the copy lacks, and returns the manifest that is to name it. findings are losses to report.
func (t *transfer) build(ctx context.Context, base *manifest.Manifest) (_ *manifest.Manifest, findings []error, _ error) {
	source, p := t.sourceManifest, t.policy
	old, err := t.readTarget(ctx, base)
	if err != nil {
		return nil, nil, err
	}
	fresh, shared, err := t.readSource(ctx, base)
	if err != nil {
		return nil, nil, err
	}
	freshData, freshFillers := splitData(fresh.entries)
	if freshData, err = t.fetch(ctx, freshData); err != nil {
		return nil, nil, err
	}

	if isUnsearched(base, source) {
		p.delay = 0
	}
	next := nextHeader(base, source, p)
	items := slices.Concat(shared, itemsOf(freshData))
	answered := coverageOf(items)
	oldData, oldFillers := splitData(old.entries)
	kept, aside, err := t.chooseOwn(ctx, oldData, answered, next.Floor)
	if err != nil {
		return nil, nil, err
	}
	items = append(items, itemsOf(kept)...)
	setEnd(next, base, kept)
	items = weave(items, spanOf(next, source, items), freshFillers, oldFillers)
	if err := t.writeHistory(ctx, next, items, fresh.pages, old.pages); err != nil {
		return nil, nil, err
	}
	if err := t.buildDiverged(ctx, next, base, aside, answered, p); err != nil {
		return nil, nil, err
	}

	setMarks(next, base, source, len(kept) > 0 || len(next.Copy.Extra) > 0)
	findings = slices.Concat(t.losses, describeOwn(kept, next, answered, floorOf(source, base), p))
	if len(findings) == 0 {
		next.Copy.Source = source.Digest()
	}
	return next, findings, nil
}

// readTarget also notes that the objects of those entries need no copying.
func (t *transfer) readTarget(ctx context.Context, base *manifest.Manifest) (old side, _ error) {
	for _, page := range base.Pages {
		if slices.Contains(t.sourceManifest.Pages, page) {
			continue
		}
		entries, err := t.readTargetPage(ctx, base, page)
		if err != nil {
			return side{}, err
		}
		old.pages, old.entries = append(old.pages, loadedPage{page, entries}), append(old.entries, entries...)
	}
	old.entries = append(old.entries, base.Entries...)
	t.noteNamed(base.Entries)
	for _, d := range base.Diverged {
		for _, page := range d.Pages {
			if namesDivergedPage(t.sourceManifest, page) {
				continue
			}
			if _, err := t.readTargetPage(ctx, base, page); err != nil {
				return side{}, err
			}
		}
	}
	return old, nil
}

// readSource leaves out the entries of a page that the source has lost.
func (t *transfer) readSource(ctx context.Context, base *manifest.Manifest) (fresh side, shared []item, _ error) {
	for _, page := range t.sourceManifest.Pages {
		if slices.Contains(base.Pages, page) {
			shared = append(shared, item{Range: page.Range, shared: &page})
			continue
		}
		entries, err := t.readSourcePage(ctx, page)
		if err != nil {
			return side{}, nil, err
		}
		if entries != nil {
			fresh.pages, fresh.entries = append(fresh.pages, loadedPage{page, entries}), append(fresh.entries, entries...)
		}
	}
	fresh.entries = append(fresh.entries, t.sourceManifest.Entries...)
	return fresh, shared, nil
}

// chooseOwn is [sortOwn], without the entries that a cut has taken back.
func (t *transfer) chooseOwn(
	ctx context.Context, own []manifest.Entry, covered offsets.Set, floor int64,
) (kept []manifest.Entry, aside []asideEntry, _ error) {
	source := t.sourceManifest
	own = slices.DeleteFunc(own, func(e manifest.Entry) bool { return covered.Has(e.Range) })
	cuts, err := t.findCuts(ctx, own)
	if err != nil {
		return nil, nil, err
	}
	own = slices.DeleteFunc(own, func(e manifest.Entry) bool {
		offset, cut := cuts[e.Stem]
		if head := covered.Holes(manifest.Range{First: max(e.First, floor), End: offset}); cut && len(head) > 0 {
			aside = append(aside, asideEntry{e, head[len(head)-1].End})
		}
		return cut
	})
	kept, overlapping := sortOwn(own, covered, floor)
	// Epochs never fall, so a tail from before the source's last epoch was cut, although its divergence has gone.
	kept = slices.DeleteFunc(kept, func(e manifest.Entry) bool {
		void := e.First >= source.End && !source.Tombstone && len(e.Epochs) > 0 && e.Epochs[0].Epoch < source.EndEpoch
		if void {
			aside = append(aside, asideEntry{e, e.End})
		}
		return void
	})
	return kept, append(aside, overlapping...), nil
}

// findCuts returns, by stem, the lowest offset at which the source has cut any of the entries.
func (t *transfer) findCuts(ctx context.Context, entries []manifest.Entry) (map[string]int64, error) {
	cuts := map[string]int64{}
	for _, d := range t.sourceManifest.Diverged {
		for _, page := range d.Pages {
			if d.Damaged || !slices.ContainsFunc(entries, func(e manifest.Entry) bool { return e.Intersect(page.Range).Len() > 0 }) {
				continue
			}
			diverged, err := t.readSourcePage(ctx, page)
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				if lowest, known := cuts[e.Stem]; (!known || d.Offset < lowest) && wasCut(e, d.Offset, diverged) {
					cuts[e.Stem] = d.Offset
				}
			}
		}
	}
	return cuts, nil
}

// setEnd lets the copy end later than a source that has lost its tail.
func setEnd(next, base *manifest.Manifest, kept []manifest.Entry) {
	if n := len(kept); n > 0 && kept[n-1].End > next.End {
		next.End, next.EndEpoch, next.Open = base.End, base.EndEpoch, base.Open
	}
	next.End = max(next.End, next.Floor)
}

// spanOf returns the offsets that the entries of next are to cover.
func spanOf(next, source *manifest.Manifest, items []item) manifest.Range {
	first := source.Span().First
	if source.Tombstone && len(items) == 0 {
		first = next.End
	}
	for _, it := range items {
		first = min(first, it.First)
	}
	if next.Floor < next.Adopted.Offset { // a reader goes on from the joint
		first = next.Adopted.Offset
	}
	return manifest.Range{First: first, End: next.End}
}

// describeOwn reports what only the copy has, unless that merely waits for its delay.
func describeOwn(kept []manifest.Entry, next *manifest.Manifest, answered offsets.Set, sourceFloor int64, p policy) (findings []error) {
	if lost := offsets.Within(coverageOf(itemsOf(kept)), manifest.Range{First: sourceFloor, End: next.End}); len(lost) > 0 {
		findings = append(findings, fmt.Errorf("the source has lost offsets %s, which the copy keeps; %s", offsets.Format(lost...), refillAdvice))
	}
	extras := next.Diverged[len(next.Diverged)-len(next.Copy.Extra):]
	for i, extra := range next.Copy.Extra {
		for _, r := range answered.Holes(manifest.Range{First: max(extras[i].Offset, sourceFloor), End: extra.Until}) {
			findings = append(findings, fmt.Errorf("the source lacks offsets %s, which the copy keeps as diverged", offsets.Format(r)))
		}
	}
	if next.Copy.Unsearched {
		why := "the source has lost them"
		if p.held {
			why = "the copy is on hold"
		}
		findings = append(findings, fmt.Errorf("the copy may still have erased records: "+
			"it keeps entries that an erasure has not searched, because %s", why))
	}
	return findings
}
