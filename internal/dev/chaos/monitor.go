package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// listInterval keeps those who wait for the archive from running "ls" all the time.
const listInterval = time.Second

// monitor follows the archive during a run, past the proxies.
type monitor struct {
	commands commands
	// expirable is asked after each listing. See [allowance].
	expirable func() map[partition]int64

	mu          sync.Mutex
	latest      extents
	listedAt    time.Time
	truncations map[partition][][2]int64
	// firstViolation is what any two listings in a row have shown to be wrong.
	firstViolation atomic.Pointer[error]
}

// since returns a listing that was begun after a moment.
func (m *monitor) since(ctx context.Context, moment time.Time) (extents, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.listedAt.After(moment) {
		return m.latest, nil
	}
	began := time.Now()
	now, err := m.commands.extents(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkGrowth(m.latest, now, allowance{m.expirable(), m.truncations}); err != nil {
		m.firstViolation.CompareAndSwap(nil, &err)
	}
	m.latest, m.listedAt = now, began
	return now, nil
}

// expectTruncation announces that the cluster is about to lose these archived offsets.
func (m *monitor) expectTruncation(p partition, offsets [2]int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.truncations == nil {
		m.truncations = map[partition][][2]int64{}
	}
	m.truncations[p] = append(m.truncations[p], offsets)
}

func (m *monitor) expectedTruncations() map[partition][][2]int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.truncations)
}

func (m *monitor) recent(ctx context.Context) (extents, error) {
	return m.since(ctx, time.Now().Add(-listInterval))
}

// check lists the archive now, and returns the first violation of the run.
func (m *monitor) check(ctx context.Context) error {
	_, err := m.since(ctx, time.Now())
	return errors.Join(err, m.violation())
}

func (m *monitor) violation() error {
	if err := m.firstViolation.Load(); err != nil {
		return *err
	}
	return nil
}

// waitCovered waits until the archive has reached each end, with no gap.
func (m *monitor) waitCovered(ctx context.Context, ends map[partition]int64) error {
	return waitUntil(ctx, "the archive has caught up", func(ctx context.Context) error {
		archive, err := m.recent(ctx)
		if err != nil {
			return err
		}
		return checkCovered(archive, ends)
	})
}

// waitDiverged waits until the archive has set these offsets aside.
func (m *monitor) waitDiverged(ctx context.Context, p partition, offsets [2]int64) error {
	return waitUntil(ctx, "the archive has followed the truncation", func(ctx context.Context) error {
		archive, err := m.recent(ctx)
		if err == nil && !slices.Contains(archive[p].Diverged, offsets) {
			err = fmt.Errorf("%s has %v as diverged, and not %v", p, archive[p].Diverged, offsets)
		}
		return err
	})
}
