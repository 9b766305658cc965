package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cenkalti/backoff/v5"

	"github.com/sediment-kafka/sediment/internal/versioned"
	"github.com/sediment-kafka/sediment/store"
)

// Update applies change to m and commits the result, provided that the stored
// manifest is still m. If it is not, Update applies change to the stored one,
// so change may run several times. A change that changes nothing writes nothing.
//
// After an error the commit may yet have landed. Never delete what it would
// have added: that is for the sweep.
func (p *Partition) Update(ctx context.Context, m *Manifest, change func(*Edit) error) (*Manifest, error) {
	var raceErr error // why the last attempt failed
	return versioned.Retry(ctx, func() (*Manifest, error) {
		if raceErr != nil {
			stored, err := p.Load(ctx)
			if err != nil {
				return nil, backoff.Permanent(err)
			}
			if stored.version == m.version && errors.Is(raceErr, store.ErrNotFound) {
				return nil, backoff.Permanent(fmt.Errorf("%w; %w", raceErr, NeedsRepair(p.cluster)))
			}
			m = stored
		}
		edit := &Edit{partition: p, base: m, next: *m, runs: runsOf(m)}
		edit.next.Format = max(m.Format, p.format)
		next, err := edit.commit(ctx, change)
		// A page or .txn that is gone is the mark of a later commit, and an aborted write that of a sweep.
		if errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrAborted) {
			raceErr = err
			return nil, err
		}
		return next, backoff.Permanent(err)
	})
}

func (e *Edit) commit(ctx context.Context, change func(*Edit) error) (*Manifest, error) {
	if err := change(e); err != nil {
		return nil, err
	}
	if !e.changed {
		return e.base, nil
	}
	if err := e.checkSealKept(); err != nil {
		return nil, err
	}
	if err := e.releaseLogs(ctx); err != nil {
		return nil, err
	}
	if err := e.writePages(ctx); err != nil {
		return nil, err
	}
	next := e.next
	next.Revision, next.Copy = next.Revision+1, nil
	if err := e.partition.save(ctx, &next, e.base.version); err != nil {
		return nil, err
	}
	keys := make([]string, len(e.obsolete))
	for i, name := range e.obsolete {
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
	if err := e.spillInline(ctx); err != nil {
		return err
	}
	tail := len(e.runs) - 1
	e.next.Pages, e.next.Entries = nil, e.runs[tail].entries
	for _, r := range e.runs[:tail] {
		if r.stored() {
			e.next.Pages = append(e.next.Pages, r.page)
			continue
		}
		pages, err := e.partition.WritePages(ctx, r.entries, e.next.Generation)
		if err != nil {
			return err
		}
		e.next.Pages = append(e.next.Pages, pages...)
	}
	for _, c := range e.truncations {
		pages, err := e.partition.WritePages(ctx, c.entries, e.next.Generation)
		if err != nil {
			return err
		}
		e.next.Diverged = append(slices.Clip(e.next.Diverged), Divergence{Offset: c.offset, Time: c.time, Pages: pages})
	}
	return nil
}
