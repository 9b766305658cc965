package manifest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/layout"
)

// OpenTransaction is a transaction whose marker has not been seen.
type OpenTransaction struct {
	Producer      int64 `json:"producer_id"`
	ProducerEpoch int16 `json:"producer_epoch"`
	First         int64 `json:"first"`
	// Since is when its first entry was uploaded. Only a manifest has it.
	Since time.Time `json:"since,omitzero"`
	// Abandoned means that it will get no marker. Only a manifest has it, and
	// only until the next entry records it. See [Edit.Abandon].
	Abandoned bool `json:"abandoned,omitzero"`
}

// AbortedTransaction is a producer's data from First up to its abort marker.
type AbortedTransaction struct {
	Producer int64 `json:"producer_id"`
	First    int64 `json:"first"`
	Marker   int64 `json:"marker"`
}

// Marker is the end of a producer's transaction.
type Marker struct {
	Producer int64 `json:"producer_id"`
	Offset   int64 `json:"offset"`
	Commit   bool  `json:"commit"`
}

// Transactions is the content of a .txn object. It describes its own entry
// alone, so entries can be archived in any order.
type Transactions struct {
	header
	// Aborted has the transactions with data and an abort marker in this entry.
	Aborted []AbortedTransaction `json:"aborted,omitempty"`
	// FirstMarkers ends the transactions that earlier entries left open.
	FirstMarkers []Marker `json:"first_markers,omitempty"`
	// Open has the transactions that this entry leaves open.
	Open []OpenTransaction `json:"open,omitempty"`
}

func (t *Transactions) check() error {
	for _, a := range t.Aborted {
		if a.Marker <= a.First {
			return fmt.Errorf("a transaction from offset %d is aborted at %d", a.First, a.Marker)
		}
	}
	return nil
}

// needsObject can ignore Aborted, since an abort implies a first marker.
func (t Transactions) needsObject() bool { return len(t.FirstMarkers)+len(t.Open) > 0 }

// Encode returns the .txn object, or nil where the entry needs none.
func (t Transactions) Encode() ([]byte, error) {
	if !t.needsObject() {
		return nil, nil
	}
	t.Format = Format1 // no format has changed it
	return transactionsCodec.Encode(&t)
}

// ReadTransactions returns the content of an entry's .txn object, if it has one.
func (p *Partition) ReadTransactions(ctx context.Context, e Entry) (Transactions, error) {
	if e.Txn.Size <= 0 {
		return Transactions{}, nil
	}
	return readObject(ctx, p, transactionsCodec, e.Stem+layout.TxnSuffix, e.Txn)
}

// TransactionRecorder builds [Transactions] from an entry's transactional
// batches, given in order. The zero value is ready.
type TransactionRecorder struct {
	result Transactions
	open   map[int64]OpenTransaction
	marked map[int64]bool
	// markers counts all of them, and not only each producer's first.
	markers int64
}

// Data records a batch of a transaction.
func (r *TransactionRecorder) Data(producer int64, producerEpoch int16, offset int64) {
	if r.open == nil {
		r.open = map[int64]OpenTransaction{}
	}
	if _, ok := r.open[producer]; !ok {
		r.open[producer] = OpenTransaction{Producer: producer, ProducerEpoch: producerEpoch, First: offset}
	}
}

// Marker records the end of a transaction.
func (r *TransactionRecorder) Marker(producer, offset int64, commit bool) {
	if r.marked == nil {
		r.marked = map[int64]bool{}
	}
	r.markers++
	if !r.marked[producer] {
		r.marked[producer] = true
		r.result.FirstMarkers = append(r.result.FirstMarkers, Marker{producer, offset, commit})
	}
	if open, ok := r.open[producer]; ok && !commit {
		r.result.Aborted = append(r.result.Aborted, AbortedTransaction{producer, open.First, offset})
	}
	delete(r.open, producer)
}

// Markers returns how many markers have been recorded.
func (r *TransactionRecorder) Markers() int64 { return r.markers }

// Transactions returns what has been recorded.
func (r *TransactionRecorder) Transactions() Transactions {
	t := r.result
	for _, open := range r.open {
		t.Open = append(t.Open, open)
	}
	slices.SortFunc(t.Open, func(a, b OpenTransaction) int { return cmp.Compare(a.First, b.First) })
	return t
}
