package entry_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func newPartition(t *testing.T) (*manifest.Partition, *memstoretest.Store) {
	s := memstoretest.New()
	a, err := manifest.Claim{Cluster: "c"}.Open(t.Context(), s)
	require.NoError(t, err)
	return a.Partition(layout.Partition{Topic: "t", TopicID: layout.ZeroTopicID}), s
}

var everything = manifest.Range{End: math.MaxInt64}

func write(t *testing.T, w entry.Writer, r manifest.Range, pieces ...st.Piece) (entry.Written, error) {
	data := st.Join(pieces...)
	batches, err := entry.Scan(segment.File{Data: bytes.NewReader(data), Size: int64(len(data))}, r)
	require.NoError(t, err)
	return w.Write(t.Context(), batches)
}

// stored returns an entry that has all four objects.
func stored(t *testing.T, records int64) (manifest.Entry, *manifest.Partition, *memstoretest.Store) {
	partition, s := newPartition(t)
	written, err := write(t, entry.Writer{Partition: partition}, everything, st.Txn(7, 0, 10), st.Run(10, records, 10))
	require.NoError(t, err)
	s.ResetCounts()
	return written.Entry, partition, s
}

func TestWriteStoresTheBatchesOfARangeAsTheyAre(t *testing.T) {
	t.Parallel()
	partition, s := newPartition(t)
	wanted := st.Join(st.Run(10, 1000, 10), st.Txn(7, 1000, 1005), st.Marker(7, 1005, st.Abort), st.Txn(8, 1006, 1010))
	var progress, ends int64
	w := entry.Writer{
		Partition: partition, Generation: 3, OnProgress: func(n int64) { progress += n }, OnReadEnd: func() { ends++ },
	}
	written, err := write(t, w, manifest.Range{First: 10, End: 1010}, st.Records(0, 10), st.Raw(wanted), st.Records(1010, 1020))
	require.NoError(t, err)

	require.Equal(t, manifest.Range{First: 10, End: 1010}, written.Range)
	require.Equal(t, []int64{999, 1, int64(len(wanted)), 1}, []int64{written.Records, written.Markers, progress, ends})
	require.Equal(t, []manifest.AbortedTransaction{{Producer: 7, First: 1000, Marker: 1005}}, written.Transactions.Aborted)
	require.Equal(t, []manifest.OpenTransaction{{Producer: 8, First: 1006}}, written.Transactions.Open)
	generation, _ := layout.Generation(written.Stem + layout.LogSuffix)
	require.EqualValues(t, 3, generation)
	require.Equal(t, wanted, s.Read(entry.StoredLog(partition, written.Entry).Key))
	require.Len(t, s.Keys(partition.Key("")), 4)
	for name, recorded := range written.Objects() {
		require.Equal(t, recorded, manifest.Describe(s.Read(partition.Key(name))), name)
	}
}

func TestWriteStoresNothingOfDamagedBatches(t *testing.T) {
	t.Parallel()
	partition, s := newPartition(t)
	_, err := write(t, entry.Writer{Partition: partition}, everything, st.Records(0, 10), st.Flip(st.Records(10, 20)))
	damage, damaged := errors.AsType[*segment.DamageError](err)
	require.True(t, damaged, err)
	require.EqualValues(t, 10, damage.Offset)
	require.Empty(t, s.Keys(partition.Key("")))
}

func TestWriteFailsIfAnyObjectDoes(t *testing.T) {
	t.Parallel()
	for _, suffix := range []string{layout.LogSuffix, layout.IndexSuffix, layout.TimeIndexSuffix, layout.TxnSuffix} {
		partition, s := newPartition(t)
		s.Before(func(_ context.Context, _ memstoretest.Op, key string) error {
			if key[len(key)-len(suffix):] == suffix {
				return store.ErrAborted
			}
			return nil
		})
		_, err := write(t, entry.Writer{Partition: partition}, everything, st.Txn(7, 0, 10))
		require.ErrorIs(t, err, store.ErrAborted, suffix)
	}
}

func TestWriteKeepsToTheQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		partition, _ := newPartition(t)
		log, began := st.Run(0, 10_000, 10).Bytes(), time.Now()
		_, err := write(t, entry.Writer{Partition: partition, Quota: quota.New(int64(len(log) / 20))}, everything, st.Raw(log))
		require.NoError(t, err)
		require.InDelta(t, 20, time.Since(began).Seconds(), 1)
	})
}

func streamEntry(t *testing.T, partition *manifest.Partition, e manifest.Entry) *entry.Stream {
	stream, err := entry.NewLog(partition, e, nil).Stream(t.Context())
	require.NoError(t, err)
	t.Cleanup(stream.Close)
	return stream
}

func TestAnEntryWithoutItsIndexIsSearchedInOneRequest(t *testing.T) {
	t.Parallel()
	e, partition, s := stored(t, 200_000)
	e.Index = manifest.Object{}
	found, err := streamEntry(t, partition, e).Find(e.End - 1)
	require.NoError(t, err)
	require.Equal(t, e.End, found.End)
	require.Equal(t, 1, s.Count())
}

func TestAStreamTakesOneRequestAndOneForTheIndex(t *testing.T) {
	t.Parallel()
	e, partition, s := stored(t, 100_000)
	for from, requests := range map[int64]int{0: 1, 50_000: 2} {
		s.ResetCounts()
		batches, err := entry.Scan(streamEntry(t, partition, e).File, manifest.Range{First: from, End: e.End})
		require.NoError(t, err)
		require.NoError(t, batches.Discard(func(int64) {}))
		summary, _ := batches.Result()
		require.Equal(t, []int64{from, e.End}, []int64{summary.First, summary.End})
		require.Equal(t, requests, s.Count())
	}
}

func TestAnObjectThatIsTooShortIsDamage(t *testing.T) {
	t.Parallel()
	e, partition, s := stored(t, 100)
	key := entry.StoredLog(partition, e).Key
	s.Write(key, s.Read(key)[:500])
	_, errStream := streamEntry(t, partition, e).Data.ReadAt(make([]byte, 200), 400)
	_, errRange := entry.StoredLog(partition, e).Read(t.Context(), 400, 200)
	for _, err := range []error{errStream, errRange} {
		require.ErrorIs(t, err, manifest.ErrDamaged)
		require.ErrorContains(t, err, "it ends after 500 bytes")
	}
}

func TestVerifyNamesTheDamagedObject(t *testing.T) {
	t.Parallel()
	e, partition, s := stored(t, 1000)
	require.Empty(t, entry.Verify(t.Context(), partition, e, nil))
	for name := range e.Objects() {
		key := partition.Key(name)
		sound := slices.Clone(s.Read(key))
		s.Write(key, st.Flip(st.Raw(sound)))
		problems := entry.Verify(t.Context(), partition, e, nil)
		require.Len(t, problems, 1, name)
		require.ErrorIs(t, problems[0], manifest.ErrDamaged)
		require.ErrorContains(t, problems[0], key)
		s.Write(key, sound)
	}
	e.Records++
	require.ErrorContains(t, errors.Join(entry.Verify(t.Context(), partition, e, nil)...), "are not those in the manifest")
}
