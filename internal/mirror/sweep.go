package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// isLeftOver is for an object that the copy does not name. Another run may be copying a later manifest of the source's.
// What that adds is at least of the generation that this run saw, so only older objects are sure to be left over.
func (t *transfer) isLeftOver(generation int64) bool {
	// After a loss, the rest of the entry may be all that is left of it.
	return generation < t.sourceManifest.Generation && len(t.losses) == 0
}

// hasExpired is needed because expiry raises no generation. Nothing in the present one can be added below both the
// floor and the first entry.
func (t *transfer) hasExpired(o audit.Object, next *manifest.Manifest) bool {
	digits, _, _ := strings.Cut(o.Name, ".")
	first, err := strconv.ParseInt(digits, 10, 64) // a page has none
	source := t.sourceManifest
	return err == nil && o.Generation == source.Generation && first < min(source.RemovedBelow(), next.Floor, next.Span().First)
}

// findDoomed returns what next stops naming, and what interrupted runs have left.
func (t *transfer) findDoomed(ctx context.Context, base, next *manifest.Manifest) ([]string, error) {
	candidates := maps.Clone(t.listing.Objects)
	maps.DeleteFunc(candidates, func(_ string, o audit.Object) bool {
		return !t.isLeftOver(o.Generation) && !t.hasExpired(o, next)
	})
	doomed, err := t.unnamed(ctx, base, next, candidates)
	if err != nil {
		return nil, fmt.Errorf("in the copy: %w", err)
	}
	return doomed, nil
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

// unnamed returns those of the listed objects, and of those that base named, that next does not name.
func (t *transfer) unnamed(
	ctx context.Context, base, next *manifest.Manifest, listed map[string]audit.Object,
) (names []string, _ error) {
	objects := map[string]audit.Object{}
	maps.Copy(objects, listed)
	for _, name := range t.named {
		objects[name] = audit.Object{Name: name}
	}
	// A page that was shared all along can name one of the latter only if a diverged entry shared its .log.
	changed := *next
	if len(listed) == 0 && len(base.Diverged) == 0 {
		changed.Pages = slices.DeleteFunc(slices.Clone(next.Pages), func(p manifest.Page) bool {
			return slices.Contains(base.Pages, p) && slices.Contains(t.sourceManifest.Pages, p)
		})
	}
	a := audit.Audit{Partition: t.job.target, Listing: audit.Listing{Objects: objects}}
	if err := a.Follow(ctx, &changed); err != nil {
		return nil, err
	}
	for _, object := range a.Unnamed() {
		names = append(names, object.Name)
	}
	return names, nil
}
