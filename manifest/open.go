package manifest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sediment-kafka/sediment/store"
)

// EndsTransaction reports whether e, whose .txn object is t, ends a producer's
// transaction that is open before it. The marker is nil if the transaction has
// lost its outcome: it was abandoned, or e is a gap that may have had its marker.
func (e Entry) EndsTransaction(producer int64, t Transactions) (marker *Marker, ended bool) {
	if e.Kind == Gap || slices.Contains(e.Abandoned, producer) {
		return nil, true
	}
	if i := slices.IndexFunc(t.FirstMarkers, func(m Marker) bool { return m.Producer == producer }); i >= 0 {
		return &t.FirstMarkers[i], true
	}
	return nil, false
}

// surviving returns those of the transactions open before e that are open after it.
func surviving(open []OpenTransaction, e Entry, t Transactions) (after []OpenTransaction) {
	for _, o := range open {
		if _, ended := e.EndsTransaction(o.Producer, t); !ended {
			after = append(after, o)
		}
	}
	return after
}

// openAfter returns the transactions open after e, given those open before it.
func openAfter(open []OpenTransaction, e Entry, t Transactions) []OpenTransaction {
	begun := slices.Clone(t.Open)
	for i := range begun {
		begun[i].Since = e.Uploaded
	}
	return union(surviving(open, e, t), begun)
}

// union keeps each producer's oldest transaction, oldest first.
func union(a, b []OpenTransaction) []OpenTransaction {
	all := slices.Concat(a, b)
	slices.SortStableFunc(all, func(a, b OpenTransaction) int { return cmp.Compare(a.First, b.First) })
	seen := map[int64]bool{}
	return slices.DeleteFunc(all, func(o OpenTransaction) bool {
		repeat := seen[o.Producer]
		seen[o.Producer] = true
		return repeat
	})
}

// OpenAt returns the transactions that an entry which starts at offset would find open.
func (e *Edit) OpenAt(ctx context.Context, offset int64) ([]OpenTransaction, error) {
	if offset == e.next.End {
		return slices.Clone(e.next.Open), nil
	}
	return e.openAt(ctx, offset)
}

// openAt works out the transactions open at an offset where an entry ends. It
// reads back only as far as that entry says the oldest began.
func (e *Edit) openAt(ctx context.Context, offset int64) ([]OpenTransaction, error) {
	last, err := e.entriesIn(ctx, Range{offset - 1, offset})
	if err != nil || len(last) == 0 {
		return nil, err
	}
	entries, err := e.entriesIn(ctx, Range{last[0].End - last[0].Unstable, offset})
	if err != nil {
		return nil, err
	}
	var open []OpenTransaction
	for _, entry := range entries {
		t, err := e.partition.ReadTransactions(ctx, entry)
		if err != nil {
			return nil, err
		}
		open = openAfter(open, entry, t)
	}
	return open, nil
}

// carry returns those of the transactions open at offset that no later entry
// ends. The entries that they pass through learn of them, for openAt's sake.
func (e *Edit) carry(ctx context.Context, open []OpenTransaction, offset int64) ([]OpenTransaction, error) {
	for len(open) > 0 && offset < e.next.End {
		entries, err := e.entriesIn(ctx, Range{offset, offset + 1})
		if err != nil {
			return nil, err
		}
		entry := entries[0]
		t, err := e.partition.ReadTransactions(ctx, entry)
		if err != nil {
			return nil, err
		}
		open, offset = surviving(open, entry, t), entry.End
		if unstable(open, entry.End) <= entry.Unstable {
			continue
		}
		entry.Unstable = unstable(open, entry.End)
		replace := func(entries []Entry) ([]Entry, error) { return amend(entries, entry), nil }
		if err := e.rewrite(ctx, entry.Range, replace); err != nil {
			return nil, err
		}
	}
	return open, nil
}

// Abandon says that a transaction which is open at the end will get no marker.
// Its records count as aborted. It stays among the open ones until the next
// entry lists its producer, since earlier releases know only of that list.
func (e *Edit) Abandon(producer int64) {
	i := slices.IndexFunc(e.next.Open, func(o OpenTransaction) bool { return o.Producer == producer })
	if i < 0 || e.next.Open[i].Abandoned {
		return
	}
	e.next.Open = slices.Clone(e.next.Open)
	e.next.Open[i].Abandoned, e.changed = true, true
}

// withAbandoned returns the entry that follows open, with the producers of the abandoned ones listed.
func withAbandoned(e Entry, open []OpenTransaction) Entry {
	for _, o := range open {
		if o.Abandoned && e.Kind != Gap && !slices.Contains(e.Abandoned, o.Producer) {
			e.Abandoned = append(slices.Clip(e.Abandoned), o.Producer)
		}
	}
	return e
}

// dropExpired makes each open transaction whose first entry has expired begin in
// the next entry that has its data, and forgets those that have none left.
func (e *Edit) dropExpired(ctx context.Context) error {
	span := e.span()
	kept := slices.IndexFunc(e.next.Open, func(o OpenTransaction) bool { return o.First >= span.First })
	if kept < 0 {
		kept = len(e.next.Open)
	}
	expired, open := slices.Clone(e.next.Open[:kept]), e.next.Open[kept:]
	for i := 0; i < len(e.runs) && len(expired) > 0; i++ {
		entries, err := e.load(ctx, i, i)
		if err != nil {
			return unlessDamage(err)
		}
		for j := 0; j < len(entries) && len(expired) > 0; j++ {
			t, err := e.partition.ReadTransactions(ctx, entries[j])
			if err != nil {
				return unlessDamage(err)
			}
			for _, later := range openAfter(nil, entries[j], t) {
				k := slices.IndexFunc(expired, func(o OpenTransaction) bool { return o.Producer == later.Producer })
				if k >= 0 {
					later.Abandoned = expired[k].Abandoned
					open, expired = union(open, []OpenTransaction{later}), slices.Delete(expired, k, k+1)
				}
			}
		}
	}
	e.next.Open = open
	return nil
}

// unlessDamage keeps a damaged object from stopping an expiry. A transaction
// that stays open for too long only holds up readers.
func unlessDamage(err error) error {
	if errors.Is(err, ErrDamaged) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// unstable returns how far before end the oldest open transaction began.
func unstable(open []OpenTransaction, end int64) int64 {
	if len(open) == 0 {
		return 0
	}
	return end - open[0].First
}
