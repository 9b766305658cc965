package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Aborted is a transaction that a reader of committed data must hide.
type Aborted struct {
	Producer int64
	// First is its first offset in the entry that was read.
	First int64
}

// aborted returns the transactions with data in e that overlap span, and were
// aborted or have lost their outcome. Clients end an aborted range only at a
// marker, so one more would hide committed records.
func (v view) aborted(ctx context.Context, e manifest.Entry, span manifest.Range) ([]Aborted, error) {
	t, err := v.transactions(ctx, e)
	if err != nil {
		return nil, err
	}
	var open []Aborted
	for _, o := range t.Open {
		// One that is still open has data below the stable offset only where the floor hides it.
		if o.First < span.End && !v.stillOpen(o) {
			open = append(open, Aborted{o.Producer, o.First})
		}
	}
	aborted, err := v.failed(ctx, open, e.End)
	if err != nil {
		return nil, err
	}
	for _, a := range t.Aborted {
		if a.First < span.End && a.Marker >= span.First {
			aborted = append(aborted, Aborted{a.Producer, a.First})
		}
	}
	slices.SortFunc(aborted, func(a, b Aborted) int { return cmp.Compare(a.First, b.First) })
	return aborted, nil
}

// failed returns those of the transactions open at offset that do not commit.
func (v view) failed(ctx context.Context, open []Aborted, offset int64) (failed []Aborted, _ error) {
	if len(open) == 0 || v.abandonedAt(offset) {
		return open, nil
	}
	for e, err := range v.entries(ctx, offset) {
		if err != nil {
			return nil, err
		}
		t, err := v.transactions(ctx, e)
		if err != nil {
			return nil, err
		}
		open = slices.DeleteFunc(open, func(o Aborted) bool {
			ended, committed := outcome(o.Producer, e, t)
			if ended && !committed {
				failed = append(failed, o)
			}
			return ended
		})
		if len(open) == 0 || v.abandonedAt(e.End) {
			return append(failed, open...), nil
		}
	}
	for _, o := range open {
		if !slices.ContainsFunc(v.manifest.Open, func(last manifest.OpenTransaction) bool {
			return last.Producer == o.Producer && last.Abandoned
		}) {
			return nil, damagedError(v.place.Key(layout.ManifestName),
				fmt.Errorf("the transaction at offset %d lies below the stable offset, and has no outcome", o.First))
		}
	}
	return append(failed, open...), nil
}

// stillOpen reports whether a transaction that an entry leaves open may yet get its marker.
func (v view) stillOpen(o manifest.OpenTransaction) bool {
	return o.First < v.Start && slices.ContainsFunc(v.manifest.Open, func(last manifest.OpenTransaction) bool {
		return last.Producer == o.Producer && last.First <= o.First && !last.Abandoned
	})
}

// outcome says what e makes of a producer's transaction that is open before it.
func outcome(producer int64, e manifest.Entry, t manifest.Transactions) (ended, committed bool) {
	if e.Kind == manifest.Gap || slices.Contains(e.Abandoned, producer) {
		return true, false
	}
	i := slices.IndexFunc(t.FirstMarkers, func(m manifest.Marker) bool { return m.Producer == producer })
	return i >= 0, i >= 0 && t.FirstMarkers[i].Commit
}

func (v view) transactions(ctx context.Context, e manifest.Entry) (manifest.Transactions, error) {
	if e.Txn.Size == 0 {
		return manifest.Transactions{}, nil
	}
	c, err := v.reader.cache.get(ctx, v.transactionsKey(e), immutable, v.transactionsLoader(e))
	return c.transactions, err
}

func (v view) transactionsKey(e manifest.Entry) cacheKey {
	return cacheKey{object: v.place.Key(e.Stem + layout.TxnSuffix)}
}

func (v view) transactionsLoader(e manifest.Entry) loader {
	return func(ctx context.Context) (content, error) {
		t, err := v.place.ReadTransactions(ctx, e)
		return content{transactions: t, size: e.Txn.Size}, err
	}
}
