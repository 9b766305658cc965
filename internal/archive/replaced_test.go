package archive

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/dev/replacetest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func (f *fixture) merge(t *testing.T, first, end int64) {
	replacetest.Merge(t, f.archive, f.id, first, end)
	f.cuts++
}

func (f *fixture) erase(t *testing.T, first, end int64) {
	replacetest.Erase(t, f.archive, f.id, first, end)
	f.cuts++
}

func TestAMarkerPastTheHorizonDecidesNothingOnceItIsMerged(t *testing.T) {
	t.Parallel()
	source := newFixture(t)
	source.add(0, st.Txn(1, 0, 1), st.Txn(2, 1, 2))
	source.add(2, st.Marker(2, 2, st.Commit), st.Txn(2, 3, 4), st.Records(4, 5))
	clone := source.restored("prod", "drill", 5, true)
	source.add(5, st.Marker(1, 5, st.Commit), st.Marker(2, 6, st.Commit))
	for _, first := range []int64{2, 0} {
		source.merge(t, first, 7)
		r := clone.reader(ReaderOptions{})
		require.Equal(t, []int64{0, 1, 3, 4}, source.readAll(r, 0, true))
		require.Equal(t, []int64{1, 4}, clone.readAll(r, 0, true))
		require.Equal(t, []int64{0, 1, 3, 4}, source.readAll(r, 0, true), "the two share a cache")
		clone.requireOutcomes(clone.wholeScan(), map[int64]TxnOutcome{1: TxnCommitted, 4: TxnCommitted})
	}
}

func TestAScanGoesOnThroughEntriesThatAreReplaced(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for first := int64(0); first < 40; first += 4 { // more commits than a scan that stood still would follow
		f.add(first, st.Marker(1, first, st.Commit), st.Records(first+1, first+2), st.Txn(1, first+2, first+4))
	}
	scan, r := f.wholeScan(), f.reader(ReaderOptions{})
	f.add(40, st.Marker(1, 40, st.Commit))
	var got, want []int64
	for b, err := range r.Batches(t.Context(), scan) {
		require.NoError(t, err)
		got = append(got, b.First)
		if b.First%4 == 1 {
			f.merge(t, b.First+3, b.First+11)
			r.Forget()
		}
	}
	for first := int64(0); first < 40; first += 4 {
		want = append(want, first, first+1, first+2)
	}
	require.Equal(t, want[:len(want)-1], got, "the last transaction was open when the scan began")
}

func TestAScanStillReportsAnObjectThatIsLostAfterAMerge(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Txn(1, 0, 1))
	f.add(1, st.Records(1, 2))
	last := f.add(2, st.Marker(1, 2, st.Commit))
	scan := f.wholeScan()
	f.merge(t, 0, 2)
	f.store.Remove(f.key(last, layout.TxnSuffix))
	_, err := f.outcomes(ReaderOptions{}, scan)
	var blamed *EntryError
	require.ErrorAs(t, err, &blamed)
	require.Equal(t, last.Range, blamed.Range)
}

func TestNoAnswerButTheLastHasOnlyEmptyBatches(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Run(0, 1000, 1)) // several blocks, even once it is emptied
	for first := int64(1000); first < 1100; first += 5 {
		f.add(first, st.Txn(first%2+1, first, first+2), st.Records(first+2, first+5))
	}
	f.erase(t, 1, 1052)
	f.erase(t, 1053, 1100)
	s := f.reader(ReaderOptions{CacheBytes: smallBlocks}).NewSession()
	defer s.Close()
	var answers [][]int64
	for offset := int64(0); offset < 1100; {
		got, err := s.Fetch(t.Context(), f.id, offset, 100, false)
		require.NoError(t, err)
		delivered, next := deliver(t, got, offset, false)
		answers, offset = append(answers, delivered), next
	}
	require.Equal(t, [][]int64{{0}, {1052}, nil}, answers)
}

func TestAnEmptiedEntryDoesNotStandBetweenAGapAndATime(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Records(0, 5))
	f.add(10, st.Records(10, 15))
	f.add(15, st.Records(15, 20))
	f.erase(t, 10, 15)
	for range 2 {
		r := f.reader(ReaderOptions{})
		_, err := r.OffsetAt(t.Context(), f.id, st.BaseTime+7000, false)
		require.ErrorIs(t, err, ErrGap)
		found, err := r.OffsetAt(t.Context(), f.id, st.BaseTime+16000, false)
		require.NoError(t, err)
		require.EqualValues(t, 16, found.Offset)
		f.merge(t, 10, 20)
	}
}

func TestDeletionsAfterErasingAndMerging(t *testing.T) {
	t.Parallel()
	missing := func(entries ...manifest.Entry) []manifest.Range {
		check := NewDeletionCheck(&manifest.Topic{CleanupPolicy: "compact"})
		for i, e := range entries {
			e.Kind, e.Range = manifest.Data, manifest.Range{First: int64(i) * 10, End: int64(i+1) * 10}
			e.Uploaded = time.Unix(int64(i)*1e6, 0) // each is copied late
			check.Add(e)
		}
		return check.Missing()
	}
	whole := manifest.Entry{Records: 10}
	require.Empty(t, missing(whole, manifest.Entry{Records: 4, Erased: 6}))
	require.Empty(t, missing(whole, manifest.Entry{Records: 1, Erased: 6, Txn: manifest.Object{Size: 1}}), "the rest may be markers")
	require.Len(t, missing(whole, manifest.Entry{Records: 3, Erased: 6}), 1)
	require.Len(t, missing(manifest.Entry{Records: 5, Merges: 1, Deletions: manifest.DeletionsMissing}), 1)
}

func TestAFetchThatHasWaitedLongLearnsOfAnErasure(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(0, st.Records(0, 3))
		r := f.reader(ReaderOptions{})
		f.store.After(memstoretest.Once(memstoretest.GetRange, layout.LogSuffix, func() error {
			f.erase(t, 1, 2)
			time.Sleep(historyRefreshes * defaultRefresh)
			return nil
		}))
		require.Equal(t, []int64{0, 2}, f.readAll(r, 0, false))
	})
}

func (f *fixture) problemsOfACheck(o VerifyOptions) (problems []error) {
	topic, err := f.archive.Topic(f.t.Context(), f.id.Topic, f.id.TopicID)
	require.NoError(f.t, err)
	for verdict := range Verify(f.t.Context(), f.archive, []manifest.Topic{topic}, o) {
		problems = append(problems, verdict.Problems...)
	}
	return problems
}

func TestVerifyFindsNoDamageInEntriesThatKeepBeingReplaced(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Records(0, 100))
	var erased int64
	var erasing bool
	f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.GetRange && strings.HasSuffix(key, layout.LogSuffix) && !erasing {
			erasing = true
			f.erase(t, erased, erased+1)
			erasing, erased = false, erased+1
		}
		return nil
	})
	require.Empty(t, f.problemsOfACheck(VerifyOptions{Deep: true}))
	require.Greater(t, erased, int64(reloads))
}

func TestVerifyFindsNothingStrandedByAMergeDuringItsListing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Records(0, 5))
	f.add(5, st.Records(5, 10))
	f.store.Write(f.partition.Key(layout.Stem(0, 1, 99)+layout.IndexSuffix), nil) // so that it reads the manifest again
	f.store.Before(memstoretest.Fail(memstoretest.Delete, "", context.Canceled))
	f.store.After(memstoretest.Once(memstoretest.List, f.partition.Key(""), func() error {
		f.merge(t, 0, 10)
		// The listing lacks the merged entry, and that is gone before the old ones are compared with it.
		f.store.Before(memstoretest.Once(memstoretest.GetRange, layout.LogSuffix, func() error {
			f.merge(t, 0, 10)
			return nil
		}))
		return nil
	}))
	require.Empty(t, f.problemsOfACheck(VerifyOptions{}))
	require.True(t, slices.Contains(f.store.Keys(""), f.key(f.entries[0], layout.LogSuffix)))
	require.EqualValues(t, 2, f.cuts)
}
