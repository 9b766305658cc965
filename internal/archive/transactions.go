package archive

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// TxnOutcome is what became of a transaction.
type TxnOutcome int

const (
	// TxnOpen means that none of the entries that were looked at ends it.
	TxnOpen TxnOutcome = iota
	// TxnCommitted also stands for a batch outside any transaction.
	TxnCommitted
	// TxnAborted means that its marker aborts it.
	TxnAborted
	// TxnLost means that its marker is not in the archive, though its producer's later ones may be.
	TxnLost
)

// TxnEnd is how a transaction ends.
type TxnEnd struct {
	Outcome TxnOutcome
	// LaterMarker is the offset of its marker if a later entry has that, and otherwise [segment.None].
	LaterMarker int64
}

// followTransactions finds, by the steps in docs/format.md, the ends of the
// transactions that an entry leaves open. later yields the entries after it.
// A producer that is not in the result is still open after all of them.
func followTransactions(
	from Served, producers []int64, later iter.Seq2[Served, error], load func(Served) (manifest.Transactions, error),
) (map[int64]TxnEnd, error) {
	ends := map[int64]TxnEnd{}
	// apply reports whether all have ended.
	apply := func(e manifest.Entry, t manifest.Transactions) bool {
		for _, producer := range producers {
			if _, known := ends[producer]; known {
				continue
			}
			switch marker, ended := e.EndsTransaction(producer, t); {
			case !ended:
			case marker == nil:
				ends[producer] = TxnEnd{TxnLost, segment.None}
			case marker.Commit:
				ends[producer] = TxnEnd{TxnCommitted, marker.Offset}
			default:
				ends[producer] = TxnEnd{TxnAborted, marker.Offset}
			}
		}
		return len(ends) == len(producers)
	}
	// No marker after the end of a diverged log is of that log.
	endsLog := func(e Served) bool {
		return e.Last && apply(manifest.Entry{Kind: manifest.Gap}, manifest.Transactions{})
	}
	if len(producers) == 0 || endsLog(from) {
		return ends, nil
	}
	for e, err := range later {
		if err != nil {
			return nil, err
		}
		if apply(e.Entry, manifest.Transactions{}) { // a gap, or a list of abandoned ones, needs no read
			break
		}
		t, err := load(e)
		if err != nil {
			return nil, err
		}
		if apply(e.Entry, t) || endsLog(e) {
			break
		}
	}
	return ends, nil
}

// Aborted is a transaction that a reader of committed data must hide.
type Aborted struct {
	Producer int64
	// First is its first offset in the entry that was read.
	First int64
}

// aborted returns the transactions with data in e that overlap span, and were
// aborted or have lost their outcome. Clients end an aborted range only at a
// marker, so one more would hide committed records.
func (v view) aborted(ctx context.Context, e manifest.Entry, span manifest.Range) (aborted []Aborted, _ error) {
	load := func(e Served) (manifest.Transactions, error) { return v.transactions(ctx, e.Entry) }
	t, err := v.transactions(ctx, e)
	if err != nil {
		return nil, err
	}
	var open []manifest.OpenTransaction
	var producers []int64
	for _, o := range t.Open {
		// One that is still open has data below the stable offset only where the floor hides it.
		if o.First < span.End && !v.stillOpen(o) {
			open, producers = append(open, o), append(producers, o.Producer)
		}
	}
	ends, err := followTransactions(v.served(e), producers, v.servedFrom(ctx, e.End), load)
	if err != nil {
		return nil, err
	}
	for _, o := range open {
		outcome := ends[o.Producer].Outcome
		if outcome == TxnOpen && !v.abandonedAtEnd(o.Producer) {
			return nil, fmt.Errorf("%s is %w: the transaction at offset %d lies below the stable offset, and has no outcome",
				v.partition.Key(layout.ManifestName), ErrDamaged, o.First)
		}
		if outcome != TxnCommitted {
			aborted = append(aborted, Aborted{o.Producer, o.First})
		}
	}
	for _, a := range t.Aborted {
		if a.First < span.End && a.Marker >= span.First {
			aborted = append(aborted, Aborted{a.Producer, a.First})
		}
	}
	slices.SortFunc(aborted, func(a, b Aborted) int { return cmp.Compare(a.First, b.First) })
	return aborted, nil
}

// stillOpen reports whether a transaction that an entry leaves open may yet get its marker.
func (v view) stillOpen(o manifest.OpenTransaction) bool {
	return o.First < v.Start && slices.ContainsFunc(v.manifest.Open, func(last manifest.OpenTransaction) bool {
		return last.Producer == o.Producer && last.First <= o.First && !last.Abandoned
	})
}

// abandonedAtEnd reports whether a producer's transaction is open at the archive's end, and will get no marker.
func (v view) abandonedAtEnd(producer int64) bool {
	return slices.ContainsFunc(v.manifest.Open, func(last manifest.OpenTransaction) bool {
		return last.Producer == producer && last.Abandoned
	})
}

func (v view) transactions(ctx context.Context, e manifest.Entry) (manifest.Transactions, error) {
	if e.Txn.Size == 0 {
		return manifest.Transactions{}, nil
	}
	key, load := v.transactionsItem(e)
	return cache.Get(ctx, v.reader.cache, key, cache.Immutable, load)
}

func (v view) transactionsItem(e manifest.Entry) (cache.Key, cache.Loader[manifest.Transactions]) {
	key := cache.Key{Name: v.partition.Key(e.Stem + layout.TxnSuffix)}
	return key, func(ctx context.Context) (manifest.Transactions, int64, error) {
		t, err := v.partition.ReadTransactions(ctx, e)
		return t, e.Txn.Size, err
	}
}
