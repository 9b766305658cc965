package archive

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// linked has [0, 25) from a source of three entries, and [25, 35) of its own.
func linked(t *testing.T, clone bool) (source, f *fixture) {
	source = newFixture(t)
	for first := int64(0); first < 30; first += 10 {
		source.add(first, st.Records(first, first+10))
	}
	f = source.restored("new", "orders", 25, clone)
	f.add(25, st.Records(25, 35))
	return source, f
}

func (f *fixture) topics() []manifest.Topic {
	topics, _, err := f.archive.Topics(f.t.Context(), func(_, _ string) bool { return true })
	require.NoError(f.t, err)
	return topics
}

func (f *fixture) verifyAll(o VerifyOptions) (verdicts []Verdict, problems []error) {
	for v := range Verify(f.t.Context(), f.archive, f.topics(), o) {
		verdicts, problems = append(verdicts, v), append(problems, v.Problems...)
	}
	return verdicts, problems
}

func TestAPredecessorThatCannotBeReadStopsOnlyItsOwnReaders(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(source *fixture, key string)
		want  error
	}{
		"missing": {func(f *fixture, key string) { f.store.Remove(key) }, ErrDamaged},
		"damaged": {func(f *fixture, key string) { f.store.Write(key, []byte("{")) }, ErrDamaged},
		"newer":   {func(f *fixture, key string) { f.store.Write(key, []byte(`{"format":99}`)) }, ErrNewerFormat},
		"denied": {func(f *fixture, key string) {
			f.store.Before(memstoretest.Fail(memstoretest.Get, key, store.ErrDenied))
		}, store.ErrDenied},
		"truncated and regrown": {func(f *fixture, _ string) {
			f.edit(func(e *manifest.Edit) error { return e.Truncate(f.t.Context(), 20, time.Now().Add(time.Second)) })
			f.cuts++
			f.add(20, st.Records(20, 40))
		}, ErrDamaged},
	} {
		t.Run(name, func(t *testing.T) {
			source, f := linked(t, true)
			c.spoil(source, source.partition.Key(layout.ManifestName))
			r := f.reader(ReaderOptions{Refresh: time.Hour})
			require.Equal(t, between(25, 35), f.readAll(r, 25, true))
			require.Equal(t, 2, f.store.Count(memstoretest.Get), "each manifest is asked for once")

			_, err := f.read(r, 0, 1, true)
			require.ErrorIs(t, err, c.want)
			_, err = r.OffsetAt(t.Context(), f.id, 0, true)
			require.ErrorIs(t, err, c.want)
			_, _, err = r.Served(t.Context(), f.id)
			require.ErrorIs(t, err, c.want)
			_, err = r.TailStart(t.Context(), f.id, 35, time.Time{}, time.Hour)
			require.ErrorIs(t, err, c.want)
			_, problems := f.verifyAll(VerifyOptions{})
			require.Len(t, problems, 1)
			require.ErrorIs(t, problems[0], c.want)
		})
	}
}

func TestAReaderOfACloneLearnsThatItsSourceHasDroppedRecords(t *testing.T) {
	for start, drop := range map[int64]func(*fixture){
		10: func(f *fixture) { f.expire(10) },
		25: func(f *fixture) {
			f.edit(func(e *manifest.Edit) error {
				e.MarkPurged()
				return nil
			})
			f.store.Remove(f.key(f.entries[0], layout.LogSuffix))
		},
	} {
		source, f := linked(t, true)
		r := f.reader(ReaderOptions{Refresh: time.Hour})
		require.Equal(t, between(25, 35), f.readAll(r, 25, true))
		drop(source)
		got, err := r.Fetch(t.Context(), f.id, 0, 1, true)
		require.ErrorIs(t, err, ErrOutOfRange)
		require.Equal(t, start, got.Start)
		require.Equal(t, between(start, 35), f.readAll(r, start, true))
	}
}

func TestAMarkerThatReachesTheSourceAfterACloneDecidesNothing(t *testing.T) {
	source := newFixture(t)
	source.add(0, st.Records(0, 5), st.Txn(7, 5, 10))
	f := source.restored("new", "orders", 10, true)
	source.add(10, st.Marker(7, 10, st.Commit))
	require.Equal(t, between(0, 5), f.readAll(f.reader(ReaderOptions{}), 0, true), "the clone's brokers have it as aborted")
}

// Both have one name, id and generation, and producer 7. What is known of the one says nothing of the other.
func TestTwoArchivesShareNothingThatIsKnownOfATransaction(t *testing.T) {
	source := newFixture(t)
	source.add(0, st.Txn(7, 0, 10))
	source.add(10, st.Records(10, 40))
	source.add(40, st.Marker(7, 40, st.Abort))
	f := source.restored("new", "orders", 10, false)
	f.add(10, st.Txn(7, 10, 19))
	f.add(19, st.Marker(7, 19, st.Commit))
	f.add(20, st.Txn(7, 20, 40))
	f.add(40, st.Marker(7, 40, st.Abort))
	require.Equal(t, between(10, 19), f.readAll(f.reader(ReaderOptions{}), 0, true))
}

func TestAScanCanLeaveOutAnEntryWhoseMarkerIsLostPastTheJoint(t *testing.T) {
	source := newFixture(t)
	source.add(0, st.Txn(7, 0, 10))
	marker := source.add(10, st.Marker(7, 10, st.Commit))
	f := source.restored("new", "orders", 10, false)
	f.store.Remove(source.key(marker, layout.TxnSuffix))
	r := f.reader(ReaderOptions{})
	_, entries, err := r.Served(t.Context(), f.id)
	require.NoError(t, err)
	blamed := new(EntryError)
	for _, err := range r.Batches(t.Context(), Scan{Partition: f.id, Range: manifest.Range{End: 10}, Entries: entries}) {
		require.ErrorAs(t, err, &blamed)
	}
	require.Equal(t, manifest.Range{End: 10}, blamed.Range)
}

func TestAGapInAdoptedHistoryEndsAtTheJoint(t *testing.T) {
	source := newFixture(t)
	source.add(0, st.Records(0, 10))
	source.add(30, st.Records(30, 40))
	f := source.restored("new", "orders", 20, false)
	f.add(20, st.Records(20, 30))
	r := f.reader(ReaderOptions{})
	offsets, err := f.read(r, 0, 1, true)
	require.Equal(t, between(0, 10), offsets)
	require.ErrorIs(t, err, ErrGap)
	require.ErrorContains(t, err, "[10, 20)")
	_, err = r.OffsetAt(t.Context(), f.id, st.BaseTime+15_000, true)
	require.ErrorIs(t, err, ErrGap)
}

func TestTheTailReachesBackAcrossTheJoint(t *testing.T) {
	const second = 1000
	at := func(offset int64) time.Time { return time.UnixMilli(st.BaseTime + offset*second) }
	add := func(f *fixture, first, end int64) {
		e, txns := f.upload(first, st.Run(first, end, 2))
		e.Uploaded = at(end)
		f.commit(e, txns)
	}
	source := newFixture(t)
	add(source, 0, 10)
	add(source, 10, 30)
	f := source.restored("new", "orders", 24, false)
	add(f, 24, 40)
	r := f.reader(ReaderOptions{})
	for _, c := range []struct{ end, until, seconds, want int64 }{
		{40, 40, 6, 34}, {40, 99, 20, 20}, {40, 40, 35, 5}, {40, 40, 99, 0}, {20, 20, 4, 16}, {24, 24, 0, 24},
	} {
		start, err := r.TailStart(t.Context(), f.id, c.end, at(c.until), time.Duration(c.seconds)*time.Second)
		require.NoError(t, err)
		require.Equal(t, c.want, start, c)
	}
}

func TestDeletionsCanBeMissingOnEitherSideOfTheJoint(t *testing.T) {
	add := func(f *fixture, first int64, deletions manifest.Deletions) {
		e, txns := f.upload(first, st.Batch{First: first, End: first + 10, Keep: []int64{first}})
		e.Deletions = deletions
		f.commit(e, txns)
	}
	source := newFixture(t)
	add(source, 0, manifest.DeletionsKept)
	add(source, 10, manifest.DeletionsMissing)
	add(source, 20, manifest.DeletionsKept)
	add(source, 30, manifest.DeletionsMissing)
	f := source.restored("new", "orders", 30, false)
	missing := func() []manifest.Range {
		m, err := f.partition.Load(t.Context())
		require.NoError(t, err)
		ranges, err := MissingDeletions(t.Context(), &manifest.Topic{CleanupPolicy: "compact"}, f.partition, m)
		require.NoError(t, err)
		return ranges
	}
	require.Equal(t, []manifest.Range{{First: 10, End: 20}}, missing())
	add(f, 30, manifest.DeletionsMissing)
	require.Equal(t, []manifest.Range{{First: 10, End: 20}, {First: 30, End: 40}}, missing())
}

func TestVerifyReadsEachObjectOnce(t *testing.T) {
	source, f := linked(t, true)
	source.add(30, st.Records(30, 40))
	for _, name := range []string{"later", "latest"} {
		archivetest.Restore{
			From: source.archive, To: f.archive, Source: source.id, Target: layout.Partition{Topic: name, TopicID: st.TopicID}, Clone: true,
		}.Link(t)
	}
	f.restored("new", "renamed", 35, false)
	unrelated := source.add(40, st.Records(40, 50))
	f.store.Remove(source.key(unrelated, layout.LogSuffix))

	reads := make(chan string, 100)
	f.store.Before(func(_ context.Context, _ memstoretest.Op, key string) error {
		if strings.HasSuffix(key, layout.LogSuffix) {
			reads <- key
		}
		return nil
	})
	verdicts, problems := f.verifyAll(VerifyOptions{Deep: true})
	require.Empty(t, problems, "a clone's source has grown, and that part is none of the clone's")
	var entries int64
	for _, v := range verdicts {
		entries += v.ReadEntries
	}
	require.EqualValues(t, 5, entries)
	require.Len(t, reads, 5)
}

func TestVerifyHoldsTheManifestsLinkAgainstTheRecords(t *testing.T) {
	_, f := linked(t, false)
	f.topic("orders", st.TopicID, func(t *manifest.Topic) { t.Joints[0].Offset-- })
	_, problems := f.verifyAll(VerifyOptions{})
	require.Len(t, problems, 1)
	require.ErrorContains(t, problems[0], "at offset 25, and the topic's record has a link to")

	source, _ := linked(t, false)
	empty := source.restored("third", "orders", 30, false)
	empty.store.Remove(empty.partition.Key(layout.ManifestName))
	verdicts, problems := empty.verifyAll(VerifyOptions{})
	require.True(t, slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Archived }))
	require.ErrorIs(t, problems[0], manifest.ErrNeedsRepair)

	source, f = linked(t, false)
	f.store.Remove(layout.TopicKey("prod", source.id.Topic, source.id.TopicID))
	_, problems = f.verifyAll(VerifyOptions{})
	require.Len(t, problems, 1)
}

func TestVerifyFindsAnAdoptedPredecessorWithNoSeal(t *testing.T) {
	source, f := linked(t, false)
	source.edit(func(e *manifest.Edit) error { e.Unseal(); return nil })
	_, problems := f.verifyAll(VerifyOptions{})
	require.Len(t, problems, 1)
	require.ErrorContains(t, problems[0], "'sediment repair --cluster=prod'")
}
