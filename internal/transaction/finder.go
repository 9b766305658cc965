// Package transaction finds the open transaction at which readers of committed
// records must stop. A manifest alone can tell only if it began above the floor.
package transaction

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Finder searches one partition. It remembers how far it has got, so that a
// later manifest costs only its new entries. The zero value is ready, and is
// safe for concurrent use.
type Finder struct {
	mu sync.Mutex
	// A truncation raises the generation, and an expiry the start. Either voids the searches.
	generation, start int64
	searches          map[int64]*search // by producer
}

// search is for a producer's first batch above the floor.
type search struct {
	// next is the offset below which there is none.
	next  int64
	found bool
}

// NeedsSearch reports whether [Finder.Oldest] may have to read from the store.
func NeedsSearch(m *manifest.Manifest) bool {
	return slices.ContainsFunc(m.Open, func(o manifest.OpenTransaction) bool {
		return !o.Abandoned && o.First < m.Start()
	})
}

// Oldest returns the oldest transaction that has records above the floor and no
// outcome, or nil. Its First is the stable offset. A transaction may have
// records in an entry that is damaged, so the search ends there.
//
// The error is [store.ErrNotFound] only if a later manifest has replaced m.
func (f *Finder) Oldest(
	ctx context.Context, partition *manifest.Partition, m *manifest.Manifest,
) (oldest *manifest.OpenTransaction, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.generation != m.Generation || f.start != m.Start() || !NeedsSearch(m) {
		f.generation, f.start, f.searches = m.Generation, m.Start(), nil
	}
	for _, o := range m.Open {
		if o.Abandoned {
			continue
		}
		if o.First < m.Start() {
			first, err := f.firstAboveFloor(ctx, partition, m, o.Producer)
			if err != nil {
				return nil, err
			}
			o.First = first
		}
		if o.First < m.End && (oldest == nil || o.First < oldest.First) {
			oldest = &o
		}
	}
	return oldest, nil
}

// firstAboveFloor returns at least m.End if the producer has no batch there.
func (f *Finder) firstAboveFloor(
	ctx context.Context, partition *manifest.Partition, m *manifest.Manifest, producer int64,
) (int64, error) {
	if f.searches == nil {
		f.searches = map[int64]*search{}
	}
	if f.searches[producer] == nil {
		f.searches[producer] = &search{next: m.Start()}
	}
	s := f.searches[producer]
	err := s.advance(ctx, partition, m, producer)
	if isDamage(ctx, partition, m, err) {
		s.found, err = true, nil
	}
	return s.next, err
}

// advance can take any batch of the producer for the transaction's: that is
// open at the end, so no marker of the producer follows its start.
func (s *search) advance(ctx context.Context, partition *manifest.Partition, m *manifest.Manifest, producer int64) error {
	if s.found {
		return nil
	}
	for e, err := range partition.Entries(ctx, m, s.next) {
		if err != nil {
			return err
		}
		t, err := partition.ReadTransactions(ctx, e)
		if err != nil {
			return err
		}
		first := e.End
		if i := slices.IndexFunc(t.Open, func(o manifest.OpenTransaction) bool { return o.Producer == producer }); i >= 0 {
			first = t.Open[i].First
		}
		if first < s.next {
			first, err = scan(ctx, partition, e, s.next, producer)
			if err != nil {
				return err
			}
		}
		s.next, s.found = first, first < e.End
		if s.found {
			break
		}
	}
	return nil
}

// scan returns the producer's first offset in e from floor on, or e.End. A .txn
// object says where a transaction begins, and not where its other batches are.
func scan(ctx context.Context, partition *manifest.Partition, e manifest.Entry, floor, producer int64) (int64, error) {
	headers, done, err := entry.NewLog(partition, e, nil).Headers(ctx, floor)
	defer done()
	for err == nil {
		var batch segment.Header
		if batch, err = headers.Next(); err == nil && batch.Producer == producer {
			return max(batch.First, floor), nil
		}
	}
	if errors.Is(err, io.EOF) {
		return e.End, nil
	}
	return 0, err
}

// isDamage reports whether reading again, by the newest manifest, would fail the same way.
func isDamage(ctx context.Context, partition *manifest.Partition, m *manifest.Manifest, err error) bool {
	if errors.Is(err, store.ErrNotFound) {
		stored, loadErr := partition.Load(ctx)
		return loadErr == nil && stored.Revision == m.Revision
	}
	_, inLog := errors.AsType[*segment.DamageError](err)
	return inLog || errors.Is(err, manifest.ErrDamaged)
}
