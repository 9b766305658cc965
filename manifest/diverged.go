package manifest

import "context"

// Range returns the offsets that the cut took back.
func (d Divergence) Range() Range { return Range{d.Offset, d.Pages[len(d.Pages)-1].End} }

// Totals adds up the entries, without reading a page.
func (d Divergence) Totals() Totals {
	totals := total(nil)
	for _, page := range d.Pages {
		totals.add(page.Totals)
	}
	return totals
}

// DropDiverged removes the divergences that drop selects. Their objects are
// deleted after the commit.
func (e *Edit) DropDiverged(ctx context.Context, drop func(Divergence) bool) error {
	var kept []Divergence
	for _, d := range e.next.Diverged {
		if !drop(d) {
			kept = append(kept, d)
			continue
		}
		for _, page := range d.Pages {
			entries, err := e.partition.ReadPage(ctx, page)
			if err != nil {
				return err
			}
			e.markObsolete(entries)
			e.obsolete, e.changed = append(e.obsolete, page.Name), true
		}
	}
	e.next.Diverged = kept
	return nil
}
