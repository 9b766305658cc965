package mirror

import (
	"context"
	"slices"

	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/manifest"
)

// buildDiverged gives next the source's divergences, and then those that only the copy has.
func (t *transfer) buildDiverged(
	ctx context.Context, next, base *manifest.Manifest, aside []asideEntry, answered offsets.Set, p policy,
) error {
	next.Diverged = nil
	var uncopied []manifest.Divergence
	for _, d := range t.sourceManifest.Diverged {
		if d.Damaged { // it names an object that the source has lost, and the copy may have whole
			continue
		}
		whole, err := t.fetchDivergence(ctx, base, d)
		if err != nil {
			return err
		}
		if whole {
			next.Diverged = append(next.Diverged, d)
		} else {
			uncopied = append(uncopied, d)
		}
	}
	copied := slices.Clone(next.Diverged)
	for _, d := range base.Diverged {
		isSame := func(other manifest.Divergence) bool { return other.Range() == d.Range() && other.Time.Equal(d.Time) }
		if slices.ContainsFunc(copied, isSame) {
			continue
		}
		extra := manifest.ExtraDivergence{Page: d.Pages[0].Name, Seen: p.stamp()}
		if i := slices.IndexFunc(base.Copy.Extra, func(e manifest.ExtraDivergence) bool { return e.Page == extra.Page }); i >= 0 {
			extra = base.Copy.Extra[i]
		}
		if extra.Seen.IsZero() && answered.Has(manifest.Range{First: max(d.Offset, next.Floor), End: extra.Until}) &&
			extra.Until > next.Floor {
			extra = manifest.ExtraDivergence{Page: extra.Page, Seen: p.stamp()} // the source has those offsets again
		}
		due := extra.Seen.IsZero() && extra.Until <= next.Floor || !extra.Seen.IsZero() && p.isDue(extra.Seen)
		if !due || slices.ContainsFunc(uncopied, isSame) {
			next.Diverged, next.Copy.Extra = append(next.Diverged, d), append(next.Copy.Extra, extra)
		}
	}
	for _, a := range aside {
		pages, err := t.job.target.WritePages(ctx, []manifest.Entry{a.Entry}, next.Generation)
		if err != nil {
			return err
		}
		// With the present time, a clone would take this for a truncation of its source.
		next.Diverged = append(next.Diverged, manifest.Divergence{Offset: a.First, Time: a.Uploaded, Pages: pages})
		next.Copy.Extra = append(next.Copy.Extra, manifest.ExtraDivergence{Page: pages[0].Name, Until: a.until})
	}
	return nil
}

// fetchDivergence reports whether the copy now has all of d.
func (t *transfer) fetchDivergence(ctx context.Context, base *manifest.Manifest, d manifest.Divergence) (whole bool, _ error) {
	for _, page := range d.Pages {
		if namesDivergedPage(base, page) {
			continue
		}
		entries, err := t.readSourcePage(ctx, page)
		if err != nil || entries == nil {
			return false, err
		}
		data, _ := splitData(entries)
		fetched, err := t.fetch(ctx, data)
		if err != nil || len(fetched) < len(data) {
			return false, err
		}
		if err := t.copyPage(ctx, page); err != nil {
			return false, err
		}
	}
	return true, nil
}

func namesDivergedPage(m *manifest.Manifest, page manifest.Page) bool {
	return slices.ContainsFunc(m.Diverged, func(d manifest.Divergence) bool { return slices.Contains(d.Pages, page) })
}
