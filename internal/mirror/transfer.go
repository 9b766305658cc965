package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// damageMemory is how long a damaged object is not downloaded again. A repair may have refilled it by then.
	damageMemory = time.Hour
	// namedLosses is how many of a partition's lost objects an error names.
	namedLosses = 3
)

type damage struct {
	err   error
	found time.Time
}

// transfer moves the objects of one attempt.
type transfer struct {
	job            *partitionJob
	sourceManifest *manifest.Manifest
	policy         policy
	// listing is the copy's, from before the attempt. It has no map if none was needed.
	listing audit.Listing
	// named has the objects that the copy's manifest named outside the pages that it shares with the source's.
	named []string

	mu sync.Mutex
	// present has those, and the objects that the attempt has copied.
	present map[string]bool
	// losses are the source's objects that are missing or damaged, and that the copy lacks too.
	losses []error
}

func (t *transfer) noteNamed(entries []manifest.Entry) {
	for _, e := range entries {
		for name := range e.Objects() {
			t.named, t.present[name] = append(t.named, name), true
		}
	}
}

func (t *transfer) readTargetPage(ctx context.Context, base *manifest.Manifest, page manifest.Page) ([]manifest.Entry, error) {
	entries, err := t.job.target.ReadPage(ctx, page)
	if err != nil {
		if later, loadErr := t.job.target.Load(ctx); loadErr == nil && later.Revision != base.Revision {
			return nil, errOvertaken
		}
		return nil, fmt.Errorf("in the copy: %w", err)
	}
	t.named = append(t.named, page.Name)
	t.noteNamed(entries)
	return entries, nil
}

// readSourcePage returns no entries, and notes the loss, if the source has lost the page.
func (t *transfer) readSourcePage(ctx context.Context, page manifest.Page) ([]manifest.Entry, error) {
	entries, err := t.job.source.ReadPage(ctx, page)
	if isLoss(err) {
		return nil, t.noteLosses(ctx, map[string]error{page.Name: err})
	}
	return entries, err
}

func isLoss(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, manifest.ErrDamaged)
}

// noteLosses takes the failures to read some of the source's objects, by name. It returns
// [errOvertaken] if a commit has deleted any of them. Only what is still named is lost.
func (t *transfer) noteLosses(ctx context.Context, failures map[string]error) error {
	if len(failures) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(failures))
	later, err := t.job.source.Load(ctx)
	if err != nil {
		return err
	}
	if later.Digest() != t.sourceManifest.Digest() {
		// A partition with a loss may also be written to all the time, so a commit alone explains nothing.
		if dropped, err := unnamed(ctx, t.job.source, later, names); err != nil || len(dropped) > 0 {
			return errOvertaken
		}
	}
	for _, name := range names[:min(len(names), namedLosses)] {
		t.losses = append(t.losses, fmt.Errorf("could not be copied: %w", failures[name]))
	}
	if len(names) > namedLosses {
		t.losses = append(t.losses, fmt.Errorf("nor could %d more; 'sediment verify --deep' on the source names them", len(names)-namedLosses))
	}
	return nil
}

func (t *transfer) copyPage(ctx context.Context, page manifest.Page) error {
	err := entry.NewObject(t.job.source, page.Name, page.Object).CopyTo(ctx, t.job.target, nil)
	if errors.Is(err, store.ErrNotFound) { // it was read a moment ago
		return errOvertaken
	}
	return err
}

// fetch copies the objects that the copy lacks, oldest first, and returns the entries that it then has whole.
func (t *transfer) fetch(ctx context.Context, entries []manifest.Entry) ([]manifest.Entry, error) {
	type object struct {
		name     string
		recorded manifest.Object
	}
	var wanted []object
	var bytes int64
	for _, e := range entries {
		for name, recorded := range e.Objects() {
			if listed, ok := t.listing.Objects[name]; ok && listed.Size == recorded.Size { // it was checked on its way in
				t.present[name] = true
			}
			if !t.present[name] {
				wanted, bytes = append(wanted, object{name, recorded}), bytes+recorded.Size
			}
		}
	}
	copier, before := t.job.copier, t.job.result.Bytes
	copier.advance(0, bytes)
	defer func() { copier.advance(0, t.job.result.Bytes-before-bytes) }()

	failures := map[string]error{}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, o := range wanted {
		if copier.objects.Acquire(groupCtx, 1) != nil {
			break
		}
		group.Go(func() error {
			defer copier.objects.Release(1)
			err := panics.Recover(func() error { return t.copyEntryObject(groupCtx, o.name, o.recorded) })
			if !isLoss(err) {
				return err
			}
			t.mu.Lock()
			defer t.mu.Unlock()
			failures[o.name] = err
			return nil
		})
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return nil, err
	}
	if err := t.noteLosses(ctx, failures); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e manifest.Entry) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(e.Objects())), func(name string) bool { return !t.present[name] })
	}), nil
}

// copyEntryObject also counts the bytes, and remembers damage.
func (t *transfer) copyEntryObject(ctx context.Context, name string, recorded manifest.Object) error {
	state, copier := t.job.state, t.job.copier
	t.mu.Lock()
	known, isKnown := state.damaged[name]
	t.mu.Unlock()
	if isKnown && time.Since(known.found) < damageMemory {
		return known.err
	}
	var read int64
	err := entry.NewObject(t.job.source, name, recorded).CopyTo(ctx, t.job.target, func(bytes int) error {
		read += int64(bytes)
		copier.advance(int64(bytes), 0)
		return copier.quota.Wait(ctx, t.job.source.Key(""), bytes)
	})
	if err != nil {
		copier.advance(-read, 0)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if errors.Is(err, manifest.ErrDamaged) {
		state.damaged[name] = damage{err, time.Now()}
	}
	if err == nil {
		t.present[name] = true
		t.job.result.Objects, t.job.result.Bytes = t.job.result.Objects+1, t.job.result.Bytes+recorded.Size
	}
	return err
}
