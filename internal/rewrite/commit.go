package rewrite

import (
	"context"
	"errors"
	"slices"

	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Commit makes all the replacements in one commit, which deletes the old objects. Only a listing
// shows whether that has worked. The error is [retention.ErrHeld] under a hold, and
// [manifest.ErrStale] if the caller is to load the manifest and plan again.
func (r *Rewriter) Commit(ctx context.Context, m *manifest.Manifest, replacements ...Replacement) (*manifest.Manifest, error) {
	if len(replacements) == 0 {
		return m, nil
	}
	if err := retention.CheckHolds(ctx, r.Archive, r.Topic); err != nil {
		r.Discard(ctx, replacements...)
		return nil, err
	}
	next, err := r.Partition.Update(ctx, m, func(edit *manifest.Edit) error {
		for _, replacement := range replacements {
			if err := replacement.apply(ctx, edit); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, manifest.ErrStale) {
		r.discardRefused(ctx, replacements)
	}
	return next, err
}

func (r Replacement) apply(ctx context.Context, edit *manifest.Edit) error {
	if r.Diverged {
		return edit.ReplaceDiverged(ctx, r.Old[0], r.New)
	}
	return edit.Replace(ctx, r.Old, r.New)
}

// Discard deletes replacements that were never given to [Rewriter.Commit].
func (r *Rewriter) Discard(ctx context.Context, replacements ...Replacement) {
	for _, replacement := range replacements {
		r.delete(ctx, replacement.New)
	}
}

// discardRefused does not wait for a sweep, since the writer who won may have erased records that these copies
// still have. An attempt whose answer was lost may have landed, or may yet, so it takes a manifest that rules both out.
func (r *Rewriter) discardRefused(ctx context.Context, replacements []Replacement) {
	m, err := r.Partition.Load(ctx)
	if err != nil {
		return
	}
	for _, replacement := range replacements {
		generation, _ := layout.Generation(replacement.New.LogName())
		if named, err := r.names(ctx, m, replacement.New); err == nil && !named && generation < m.Generation {
			r.delete(ctx, replacement.New)
		}
	}
}

// names reports whether any entry of m has e's .log.
func (r *Rewriter) names(ctx context.Context, m *manifest.Manifest, e manifest.Entry) (bool, error) {
	sameLog := func(other manifest.Entry) bool { return other.LogName() == e.LogName() }
	pages := slices.Clone(m.Pages)
	for _, d := range m.Diverged {
		pages = append(pages, d.Pages...)
	}
	for _, page := range pages {
		if page.Intersect(e.Range).Len() == 0 {
			continue
		}
		entries, err := r.Partition.ReadPage(ctx, page)
		if err != nil || slices.ContainsFunc(entries, sameLog) {
			return true, err
		}
	}
	return slices.ContainsFunc(m.Entries, sameLog), nil
}

func (r *Rewriter) delete(ctx context.Context, e manifest.Entry) {
	var keys []string
	for name := range e.Objects() {
		keys = append(keys, r.Partition.Key(name))
	}
	_ = r.Partition.Store().Delete(ctx, keys...) // a sweep deletes what is left
}
