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
	// LaterMarker is the offset of its marker if a later entry shows that, and otherwise [segment.None].
	LaterMarker int64
}

// followTransaction finds, by the steps in docs/format.md, the end of a producer's
// transaction that an entry leaves open. later yields the entries after it, less
// any that are known not to end the transaction.
//
// passed is where the last of them that does not end it ends, or 0. It holds even with an error.
func followTransaction(
	from Served, producer int64, later iter.Seq2[Served, error], load func(Served) (manifest.Transactions, error),
) (_ TxnEnd, passed int64, _ error) {
	lost := TxnEnd{TxnLost, segment.None}
	if from.Last { // no marker after the end of a diverged log is of that log
		return lost, 0, nil
	}
	for e, err := range later {
		if err != nil {
			return TxnEnd{}, passed, err
		}
		// A gap, or a list of abandoned ones, needs no read.
		if _, ended := e.EndsTransaction(producer, manifest.Transactions{}); ended {
			return lost, passed, nil
		}
		t, err := load(e)
		if err != nil {
			return TxnEnd{}, passed, err
		}
		switch marker, ended := e.EndsTransaction(producer, t); {
		case marker != nil && marker.Commit:
			return TxnEnd{TxnCommitted, marker.Offset}, passed, nil
		case marker != nil:
			return TxnEnd{TxnAborted, marker.Offset}, passed, nil
		case ended || e.Last:
			return lost, passed, nil
		}
		passed = e.counted.End
	}
	return TxnEnd{TxnOpen, segment.None}, passed, nil
}

// outcome follows a transaction that e leaves open, from where the last such walk stopped.
func (v view) outcome(ctx context.Context, e manifest.Entry, producer int64) (TxnOutcome, error) {
	load := func(e Served) (manifest.Transactions, error) { return v.transactions(ctx, e) }
	key := walkKey{prefix: v.partition.Key(""), generation: v.manifest.Generation, producer: producer}
	if v.branches != nil {
		key.revision = v.manifest.Revision
	}
	resume := v.reader.walks.resume(key, v.manifest.Revision, e.End)
	end, passed, err := followTransaction(v.served(e), producer, v.untilHorizon(ctx, resume), load)
	if passed > resume {
		v.reader.walks.add(key, walk{manifest.Range{First: e.End, End: passed}, v.manifest.Revision})
	}
	return end.Outcome, err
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
func (v view) aborted(ctx context.Context, e manifest.Entry, span manifest.Range) (aborted, lost []Aborted, _ error) {
	t, err := v.transactions(ctx, v.served(e))
	if err != nil {
		return nil, nil, err
	}
	for _, o := range t.Open {
		// One that is still open has data below the stable offset only where the floor hides it.
		if o.First >= span.End || v.stillOpen(o) {
			continue
		}
		outcome, err := v.outcome(ctx, e, o.Producer)
		if err != nil {
			return nil, nil, err
		}
		if outcome == TxnOpen && v.link.depth == 0 && !v.abandonedAtEnd(o.Producer) {
			return nil, nil, fmt.Errorf("%s is %w: the transaction at offset %d lies below the stable offset, and has no outcome",
				v.partition.Key(layout.ManifestName), ErrDamaged, o.First)
		}
		if outcome != TxnCommitted {
			aborted = append(aborted, Aborted{v.link.producer(o.Producer), o.First})
		}
		if outcome != TxnCommitted && outcome != TxnAborted && v.link.depth == 0 { // a restore aborts those of adopted history
			lost = append(lost, Aborted{o.Producer, o.First})
		}
	}
	for _, a := range t.Aborted {
		if a.First < span.End && a.Marker >= span.First {
			aborted = append(aborted, Aborted{v.link.producer(a.Producer), a.First})
		}
	}
	slices.SortFunc(aborted, func(a, b Aborted) int { return cmp.Compare(a.First, b.First) })
	return aborted, lost, nil
}

// stillOpen reports whether a transaction that an entry leaves open may yet get its marker.
func (v view) stillOpen(o manifest.OpenTransaction) bool {
	return o.First < v.Start && v.link.depth == 0 && slices.ContainsFunc(v.manifest.Open, func(last manifest.OpenTransaction) bool {
		return last.Producer == o.Producer && last.First <= o.First && !last.Abandoned
	})
}

// abandonedAtEnd reports whether a producer's transaction is open at the archive's end, and will get no marker.
func (v view) abandonedAtEnd(producer int64) bool {
	return slices.ContainsFunc(v.manifest.Open, func(last manifest.OpenTransaction) bool {
		return last.Producer == producer && last.Abandoned
	})
}

// transactions returns those of the offsets that count. A .txn object
// describes a whole entry, so for a part of one they come from its batches' headers.
func (v view) transactions(ctx context.Context, e Served) (manifest.Transactions, error) {
	if e.Txn.Size == 0 {
		return manifest.Transactions{}, nil
	}
	key, load := v.transactionsItem(e.Entry)
	if e.counted != e.Range {
		key.From, key.To = e.counted.First, e.counted.End
		load = func(ctx context.Context) (manifest.Transactions, int64, error) {
			t, err := v.openLog(e.Entry).object.Transactions(ctx, e.counted)
			return t, e.Txn.Size, err
		}
	}
	return cache.Get(ctx, v.reader.cache, key, cache.Immutable, load)
}

func (v view) transactionsItem(e manifest.Entry) (cache.Key, cache.Loader[manifest.Transactions]) {
	key := cache.Key{Name: v.partition.Key(e.Stem + layout.TxnSuffix)}
	return key, func(ctx context.Context) (manifest.Transactions, int64, error) {
		t, err := v.partition.ReadTransactions(ctx, e)
		return t, e.Txn.Size, err
	}
}
