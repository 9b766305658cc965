package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// commitAndSweep returns the copy's manifest as it leaves it.
func (t *transfer) commitAndSweep(ctx context.Context, base, next *manifest.Manifest) (*manifest.Manifest, error) {
	// If another run is the cause of a failure here, the commit says so.
	doomed, sweepErr := t.findDoomed(ctx, base, next)
	if errors.Is(sweepErr, errOvertaken) {
		return nil, sweepErr
	}
	if next.Floor > base.Floor || len(doomed) > 0 || sweepErr != nil {
		if err := t.checkHolds(ctx); err != nil {
			return nil, err
		}
	}
	next.Copy.Unswept = next.Copy.Unswept || len(doomed) > 0 || sweepErr != nil
	next, err := t.job.commit(ctx, base, *next)
	if err != nil || sweepErr != nil {
		return nil, cmp.Or(err, sweepErr)
	}
	if err := t.sweep(ctx, doomed); err != nil || !next.Copy.Unswept || len(t.losses) > 0 {
		return next, err
	}
	swept, mark := *next, *next.Copy
	mark.Unswept, swept.Copy = false, &mark
	return t.job.commit(ctx, next, swept)
}

// isLeftOver is for an object that the copy does not name. Another run may be copying a later manifest of the source's.
// What that adds is at least of the generation that this run saw, so only older objects are sure to be left over.
func (t *transfer) isLeftOver(generation int64) bool {
	// After a loss, the rest of the entry may be all that is left of it.
	return generation < t.sourceManifest.Generation && len(t.losses) == 0
}

// hasExpired is needed because expiry raises no generation. It spares what a backfill may yet add below a hidden log start.
func (t *transfer) hasExpired(o audit.Object, next *manifest.Manifest) bool {
	source := t.sourceManifest
	below := min(source.RemovedBelow(), next.Floor, next.Span().First)
	return !o.IsPage() && o.Generation == source.Generation && o.First() < below
}

// findDoomed returns what next stops naming, and what interrupted runs have left.
func (t *transfer) findDoomed(ctx context.Context, base, next *manifest.Manifest) ([]string, error) {
	var listed []string
	for name, o := range t.listing.Objects {
		if t.isLeftOver(o.Generation) || t.hasExpired(o, next) {
			listed = append(listed, name)
		}
	}
	// Most runs need not read the pages that were shared all along.
	changed := *next
	changed.Pages = slices.DeleteFunc(slices.Clone(next.Pages), func(p manifest.Page) bool {
		return slices.Contains(base.Pages, p) && slices.Contains(t.sourceManifest.Pages, p)
	})
	doomed, err := unnamed(ctx, t.job.target, &changed, slices.Concat(listed, t.named))
	// Such a page can name one of t.named only if a diverged entry shared its .log.
	if err == nil && (len(listed) > 0 || len(base.Diverged) > 0) {
		doomed, err = unnamed(ctx, t.job.target, next, doomed)
	}
	if err != nil {
		return nil, fmt.Errorf("in the copy: %w", err)
	}
	return doomed, t.checkLeftOver(ctx, doomed)
}

// checkLeftOver returns [errOvertaken] if the source has come to name a doomed object that the copy never
// named. A repair can take in an object of any generation, and another run may be about to commit it.
func (t *transfer) checkLeftOver(ctx context.Context, doomed []string) error {
	leftOver := without(slices.Clone(doomed), slices.Sorted(slices.Values(t.named)))
	if len(leftOver) == 0 {
		return nil
	}
	later, err := t.job.source.Load(ctx)
	if err != nil || later.Digest() == t.sourceManifest.Digest() {
		return err
	}
	unwanted, err := unnamed(ctx, t.job.source, later, leftOver)
	if err == nil && len(unwanted) < len(leftOver) {
		return errOvertaken
	}
	return err
}

// sweep comes after the commit.
func (t *transfer) sweep(ctx context.Context, doomed []string) error {
	target := t.job.target
	keys := make([]string, len(doomed))
	for i, name := range doomed {
		keys[i] = target.Key(name)
	}
	if len(keys) > 0 {
		if err := target.Store().Delete(ctx, keys...); err != nil {
			return fmt.Errorf("delete from the copy: %w", err)
		}
		t.job.result.Deleted += int64(len(keys))
	}
	if t.listing.Objects == nil {
		return nil
	}
	for upload, err := range target.Store().Unfinished(ctx, target.Key("")) {
		name := strings.TrimPrefix(upload.Key, target.Key(""))
		if generation, ours := layout.Generation(name); err == nil && ours && (t.isLeftOver(generation) || t.present[name]) {
			err = target.Store().Abort(ctx, upload)
		}
		if err != nil {
			return fmt.Errorf("abort the copy's unfinished uploads: %w", err)
		}
	}
	return nil
}

// unnamed returns, in order, those of names that m does not name.
func unnamed(ctx context.Context, p *manifest.Partition, m *manifest.Manifest, names []string) (rest []string, _ error) {
	if len(names) == 0 {
		return nil, nil
	}
	a := audit.Audit{Partition: p, Listing: audit.Listing{Objects: map[string]audit.Object{}}}
	for _, name := range names {
		a.Objects[name] = audit.Object{Name: name}
	}
	if err := a.Follow(ctx, m); err != nil {
		return nil, err
	}
	for _, object := range a.Unnamed() {
		rest = append(rest, object.Name)
	}
	return rest, nil
}
