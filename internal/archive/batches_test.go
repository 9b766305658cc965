package archive

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// wholeScan is of the partition as it is now.
func (f *fixture) wholeScan() Scan {
	_, entries, err := f.reader(ReaderOptions{}).Served(f.t.Context(), f.id)
	require.NoError(f.t, err)
	return Scan{Partition: f.id, Range: manifest.Range{End: math.MaxInt64}, Entries: entries}
}

// outcomes returns that of each batch of records, by its first wanted offset.
func (f *fixture) outcomes(options ReaderOptions, scan Scan) (map[int64]TxnOutcome, error) {
	outcomes := map[int64]TxnOutcome{}
	for b, err := range f.reader(options).Batches(f.t.Context(), scan) {
		if err != nil {
			return outcomes, err
		}
		if !b.IsControl() {
			outcomes[b.Wanted.First] = b.Outcome
		}
	}
	return outcomes, nil
}

func (f *fixture) requireOutcomes(scan Scan, want map[int64]TxnOutcome) {
	got, err := f.outcomes(ReaderOptions{}, scan)
	require.NoError(f.t, err)
	require.Equal(f.t, want, got)
}

func TestBatchesAreCommittedOnesUnlessOthersAreAskedFor(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Records(0, 2), st.Txn(1, 2, 3), st.Marker(1, 3, st.Abort), st.Txn(1, 4, 5), st.Txn(2, 5, 6), st.Txn(3, 6, 7))
	f.add(7, st.Records(7, 8))
	f.add(8, st.Marker(1, 8, st.Commit), st.Marker(2, 9, st.Abort), st.Records(10, 12))
	scan := f.wholeScan()
	f.add(12, st.Marker(3, 12, st.Commit)) // too late for the scan
	scan.First = 1
	f.requireOutcomes(scan, map[int64]TxnOutcome{1: TxnCommitted, 4: TxnCommitted, 7: TxnCommitted, 10: TxnCommitted})
	scan.Uncommitted, scan.End = true, 7
	f.requireOutcomes(scan, map[int64]TxnOutcome{1: TxnCommitted, 2: TxnAborted, 4: TxnCommitted, 5: TxnAborted, 6: TxnOpen})
	for range f.reader(ReaderOptions{}).Batches(t.Context(), scan) {
		break // a further call of the loop's body would panic
	}
}

func TestAGapStopsBatchesUnlessItIsSkipped(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Txn(1, 0, 1))
	f.add(5, st.Txn(1, 5, 6), st.Marker(1, 6, st.Commit))
	scan := f.wholeScan()
	scan.Uncommitted = true
	_, err := f.outcomes(ReaderOptions{}, scan)
	require.ErrorIs(t, err, ErrGap)
	want := map[int64]TxnOutcome{0: TxnLost, 5: TxnCommitted}
	got, err := f.outcomes(ReaderOptions{SkipGaps: true}, scan)
	require.NoError(t, err)
	require.Equal(t, want, got)

	f.add(1, st.Marker(1, 1, st.Commit), st.Records(2, 5))
	scan.Entries, scan.Gaps = f.wholeScan().Entries, []manifest.Range{{First: 1, End: 5}}
	f.requireOutcomes(scan, want)
}

func TestBatchesBlameTheEntryThatHasLostAMarker(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Txn(1, 0, 1))
	middle := f.add(1, st.Marker(1, 1, st.Abort), st.Txn(1, 2, 3))
	f.add(3, st.Marker(1, 3, st.Commit), st.Records(4, 5))
	f.store.Write(f.key(middle, layout.TxnSuffix), []byte("{}"))
	scan := f.wholeScan()
	_, err := f.outcomes(ReaderOptions{}, scan)
	require.ErrorIs(t, err, ErrDamaged)
	blamed, _ := errors.AsType[*EntryError](err)
	require.Equal(t, []any{middle.Range, middle.First}, []any{blamed.Range, blamed.Offset})

	scan.Damaged, scan.Uncommitted = []manifest.Range{blamed.Range}, true
	f.requireOutcomes(scan, map[int64]TxnOutcome{0: TxnLost, 4: TxnCommitted})
}
