package chaos

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// listInterval keeps those who wait for the archive from running "ls" all the time.
const listInterval = time.Second

// watch follows the archive during a run, past the proxies.
type watch struct {
	commands commands

	mu       sync.Mutex
	latest   extents
	listedAt time.Time
	// broken is what any two listings in a row have shown to be wrong.
	broken atomic.Pointer[error]
}

// since returns a listing that was begun after a moment.
func (w *watch) since(ctx context.Context, moment time.Time) (extents, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.listedAt.After(moment) {
		return w.latest, nil
	}
	began := time.Now()
	now, err := w.commands.extents(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkGrowth(w.latest, now); err != nil {
		w.broken.CompareAndSwap(nil, &err)
	}
	w.latest, w.listedAt = now, began
	return now, nil
}

func (w *watch) recent(ctx context.Context) (extents, error) {
	return w.since(ctx, time.Now().Add(-listInterval))
}

// check lists the archive now, and returns the first violation of the run.
func (w *watch) check(ctx context.Context) error {
	_, err := w.since(ctx, time.Now())
	return errors.Join(err, w.violation())
}

func (w *watch) violation() error {
	if err := w.broken.Load(); err != nil {
		return *err
	}
	return nil
}

// waitCovered waits until the archive has every offset below each end.
func (w *watch) waitCovered(ctx context.Context, ends map[partition]int64) error {
	return until(ctx, "the archive has caught up", func(ctx context.Context) error {
		archive, err := w.recent(ctx)
		if err != nil {
			return err
		}
		return checkCovered(archive, ends)
	})
}
