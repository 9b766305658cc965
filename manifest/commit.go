package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// Update applies change to m and commits the result, provided that the stored
// manifest is still m. If it is not, Update applies change to the stored one,
// so change may run several times. A change that changes nothing writes nothing.
//
// After an error the commit may yet have landed. Never delete what it would
// have added: that is for the sweep.
func (p *Partition) Update(ctx context.Context, m *Manifest, change func(*Edit) error) (*Manifest, error) {
	for turns := newTurns(); ; {
		edit := &Edit{partition: p, base: m, next: *m, runs: runsOf(m)}
		next, err := edit.run(ctx, change)
		if err == nil {
			return next, nil
		}
		// A page or .txn that is gone is the mark of a later commit, and an aborted write that of a sweep.
		overtaken := errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrAborted)
		if !overtaken || !turns.wait(ctx) {
			return nil, err
		}
		stored, loadErr := p.Load(ctx)
		if loadErr != nil {
			return nil, loadErr
		}
		if stored.version == m.version && errors.Is(err, store.ErrNotFound) {
			return nil, fmt.Errorf("%w; %w", err, ErrNeedsRepair)
		}
		m = stored
	}
}

func (e *Edit) run(ctx context.Context, change func(*Edit) error) (*Manifest, error) {
	if err := change(e); err != nil {
		return nil, err
	}
	if !e.changed {
		return e.base, nil
	}
	if err := e.writePages(ctx); err != nil {
		return nil, err
	}
	next := e.next
	next.Revision++
	var err error
	if next.version, err = swap(ctx, e.partition.store, e.partition.Key(layout.ManifestName), &next, e.base.version); err != nil {
		return nil, err
	}
	keys := make([]string, len(e.unnamed))
	for i, name := range e.unnamed {
		keys[i] = e.partition.Key(name)
	}
	if len(keys) > 0 {
		// The commit stands whatever happens here. The sweep deletes, or
		// reports, what is left.
		_ = e.partition.store.Delete(ctx, keys...)
	}
	return &next, nil
}

// writePages stores the runs that changed, and completes e.next.
func (e *Edit) writePages(ctx context.Context) error {
	if err := e.seal(ctx); err != nil {
		return err
	}
	tail := len(e.runs) - 1
	e.next.Pages, e.next.Entries = nil, e.runs[tail].entries
	for _, r := range e.runs[:tail] {
		if r.stored() {
			e.next.Pages = append(e.next.Pages, r.page)
			continue
		}
		pages, err := e.partition.writePages(ctx, r.entries, e.next.Generation)
		if err != nil {
			return err
		}
		e.next.Pages = append(e.next.Pages, pages...)
	}
	for _, c := range e.cuts {
		pages, err := e.partition.writePages(ctx, c.entries, e.next.Generation)
		if err != nil {
			return err
		}
		e.next.Diverged = append(slices.Clip(e.next.Diverged), Divergence{Offset: c.offset, Time: c.time, Pages: pages})
	}
	return nil
}

// swap writes r if key is at the expected version. When the store's answer is
// lost, or is a conflict with the request's own first attempt, reading the key
// back shows what happened. [store.ErrConflict] then means "try again".
func swap(ctx context.Context, s store.Store, key string, r record, expected store.Version) (store.Version, error) {
	data, err := encode(r)
	if err != nil {
		return "", fmt.Errorf("%s: %w", key, err)
	}
	version, err := s.PutIf(ctx, key, data, expected)
	if err == nil {
		return version, nil
	}
	stored, version, readErr := s.Get(ctx, key)
	switch {
	case readErr == nil && bytes.Equal(stored, data):
		return version, nil
	case readErr == nil && version != expected:
		err = store.ErrConflict
	}
	return "", fmt.Errorf("commit %s: %w", key, err)
}
