package repack

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// apart keeps entries from being merged.
const apart = 25 * time.Hour

func (f *fixture) encodings() (all []string) {
	for _, e := range f.entries() {
		all = append(all, e.Encoding)
	}
	return all
}

func (f *fixture) useKeys(all ...keystest.Key) {
	var files []string
	for _, key := range all {
		files = append(files, key.File)
	}
	keyring, err := keys.NewKeyring(files...)
	require.NoError(f.t, err)
	f.keyring = keyring
}

func TestOnlyWhatShrinksIsCompressedAndNothingIsDecompressed(t *testing.T) {
	f, key := newFixture(t), keystest.New(t)
	f.useKeys(key)
	f.add(1, apart)
	f.stage(entrytest.Noisy(f.end, f.end+1, 100_000, 0))
	f.commit()
	want := f.log(f.entries()...)
	require.EqualValues(t, 1, f.repack(entry.Encoding{Compress: true}).Rewritten)
	require.Equal(t, []string{manifest.Zstd, ""}, f.encodings())

	f.encoding.Compress, f.now = true, f.now.Add(apart)
	f.add(1, time.Minute)
	f.encoding.Compress = false
	f.add(1, time.Minute)
	want = append(want, f.log(f.entries()[2:]...)...)
	f.repack(entry.Encoding{EncryptTo: key.Recipients})
	require.Equal(t, []string{manifest.ZstdAge, manifest.Age, manifest.ZstdAge}, f.encodings())
	require.Equal(t, want, f.log(f.entries()...))
	f.requireNoOrphans()
}

func TestAnEncryptedEntryIsNeverDecryptedEvenIfTheRecordHasLostItsMark(t *testing.T) {
	f, key := newFixture(t), keystest.New(t)
	f.useKeys(key)
	f.encoding.EncryptTo = key.Recipients
	f.add(2, time.Minute)
	require.ErrorContains(t, errors.Join(f.run(f.job(entry.Encoding{Compress: true})).Errors...), "set encrypt_to")
	require.Equal(t, []string{manifest.Age, manifest.Age}, f.encodings())
}

func TestWhatLiesBelowTheFloorIsDropped(t *testing.T) {
	for floor, want := range map[int64][]manifest.Range{
		10: {{First: 10, End: 40}},
		15: {{First: 10, End: 20}, {First: 20, End: 40}}, // The floor stays inside the first batch.
	} {
		f := newFixture(t)
		f.now = midnight.Add(time.Hour)
		f.stage(st.Run(0, 20, 10))
		f.stage(st.Records(20, 30))
		f.stage(st.Records(30, 40))
		f.commit()
		f.edit(func(e *manifest.Edit) error {
			_, err := e.Expire(t.Context(), floor)
			return err
		})
		f.now = f.now.Add(apart)
		f.steps(f.merger(), Cursor{})
		require.Len(t, f.entries(), 2, "an agent merges no hidden records")

		f.repack(entry.Encoding{})
		var got []manifest.Range
		for _, e := range f.entries() {
			got = append(got, e.Range)
		}
		require.Equal(t, want, got)
		require.Equal(t, 40-floor, f.manifest().Totals().Records)
		f.requireNoOrphans()
	}
}

func TestRecordsThatOnlyTheLogStartHidesStay(t *testing.T) {
	f := newFixture(t)
	f.stage(st.Records(0, 10))
	f.commit()
	m := *f.manifest()
	m.Floor, m.BelowLogStart = 5, manifest.Range{End: 5}
	c := recoder{rewriter: f.merger().Rewriter, manifest: &m}
	require.False(t, c.mayNeed(m.Entries[0]))

	m.BelowLogStart.First, c.rewriter.Decoder = 2, segment.NewDecoder(0)
	outcome, err := c.recode(t.Context(), m.Entries[0], func() error { return nil })
	require.NoError(t, err)
	require.EqualValues(t, 8, outcome.written.New.Records)
}

// cutInside leaves an entry that shares its object with a diverged one.
func (f *fixture) cutInside(e manifest.Entry, offset int64) {
	ctx := f.t.Context()
	head, err := entry.Writer{Partition: f.partition, Generation: f.manifest().Generation}.ShareHead(ctx, e, offset)
	require.NoError(f.t, err)
	head.Uploaded = e.Uploaded
	f.edit(func(edit *manifest.Edit) error {
		if err := errors.Join(edit.Fence(1), edit.Truncate(ctx, offset, f.now)); err != nil {
			return err
		}
		_, err := edit.Add(ctx, head.Entry, head.Transactions)
		return err
	})
}

func (f *fixture) diverged() []manifest.Entry {
	entries, err := f.partition.ReadPage(f.t.Context(), f.manifest().Diverged[0].Pages[0])
	require.NoError(f.t, err)
	return entries
}

func TestRekeyingCoversSharedObjectsDivergedEntriesAndErasureRecords(t *testing.T) {
	f, old, current := newFixture(t), keystest.New(t), keystest.New(t)
	f.encoding.EncryptTo = old.Recipients
	f.add(3, apart)
	f.cutInside(f.entries()[1], 3)
	topic := f.updateTopic(func(topic *manifest.Topic) { topic.AddRecipients(old.Public) })
	_, err := erasure.Save(t.Context(), f.archive, topic, erasure.Keys(erasure.Salt{}, []erasure.Digest{{1}}),
		[]erasure.Bound{{End: 3}}, erasure.Encryption{To: old.Recipients, Encrypter: new(keys.Encrypter)})
	require.NoError(t, err)
	f.useKeys(old)
	want := f.log(slices.Concat(f.entries(), f.diverged())...)

	require.EqualValues(t, 1, f.repack(f.encoding).Rewritten)
	require.Empty(t, f.entries()[1].Stored.Stem)

	f.useKeys(current)
	locked := f.run(f.job(entry.Encoding{EncryptTo: current.Recipients}))
	require.EqualValues(t, 4, locked.Locked)
	require.ErrorIs(t, errors.Join(locked.Errors...), keys.ErrNoKey)
	require.Equal(t, []string{old.Public}, locked.StillNeeded())

	f.useKeys(old, current)
	done := f.repack(entry.Encoding{EncryptTo: current.Recipients})
	require.Equal(t, []int64{4, 1}, []int64{done.Rewritten, int64(done.ErasureRecords)})
	require.Empty(t, done.StillNeeded())
	f.useKeys(current)
	require.Equal(t, want, f.log(slices.Concat(f.entries(), f.diverged())...))
	filter, err := erasure.Loader{Keyring: f.keyring}.Load(t.Context(), f.partition, 3)
	require.NoError(t, err)
	require.NoError(t, filter.Check(0, 0))
	logs := slices.DeleteFunc(f.store.Keys(""), func(key string) bool { return !strings.HasSuffix(key, manifest.Age) })
	require.Len(t, logs, 4, "no old object is left")
}

func TestAdoptedHistoryGoesByItsSuccessorsRetentionAndAClonesSourceStays(t *testing.T) {
	for name, c := range map[string]struct {
		clone, match bool
		want         int
	}{"adopted": {false, true, 2}, "cloned": {true, true, 6}, "of another name": {false, false, 6}} {
		f := newFixture(t)
		f.add(6, time.Hour)
		to, id := archivetest.Open(t, f.store, "d"), layout.Partition{Topic: "u", TopicID: st.TopicID}
		archivetest.Restore{From: f.archive, To: to, Source: f.partition.Partition, Target: id, Clone: c.clone}.Link(t)
		successor, err := to.UpdateTopic(t.Context(), id.Topic, id.TopicID, func(topic *manifest.Topic) error {
			topic.Policy = manifest.Policy{Retention: manifest.ByAge, MaxAge: manifest.Milliseconds((30 * time.Hour).Milliseconds())}
			return nil
		})
		require.NoError(t, err)

		j := f.job(entry.Encoding{})
		j.Archive, j.Match = to, func(string) bool { return c.match }
		reports, err := j.Run(t.Context(), []manifest.Topic{successor})
		require.NoError(t, err)
		require.Len(t, f.entries(), c.want, name)
		require.Equal(t, to.Ref(successor), reports[1].AdoptedBy, name)
		require.Equal(t, c.want == 6, reports[1].LeftAlone != "", name)
	}
}

func TestColdEntriesAreNotEvenReadUnlessTheyAreIncluded(t *testing.T) {
	f := newFixture(t)
	f.add(3, time.Minute)
	f.add(1, apart)
	cold := []string{f.logKey(0), f.logKey(3)}
	f.store.MakeCold(cold...)
	f.store.Before(func(_ context.Context, _ memstoretest.Op, key string) error {
		if slices.Contains(cold, key) {
			return errors.New("that has a price")
		}
		return nil
	})
	report := f.repack(entry.Encoding{Compress: true})
	require.EqualValues(t, 2, report.Cold)
	require.False(t, report.Failed())
	require.Equal(t, []string{"", manifest.Zstd, ""}, f.encodings())

	cold = nil
	j := f.job(entry.Encoding{Compress: true})
	j.IncludeCold = true
	require.Zero(t, f.run(j).Cold)
	require.NotContains(t, f.encodings(), "")
}

func TestADamagedEntryIsReportedOnceAndTheRestIsRepacked(t *testing.T) {
	f := newFixture(t)
	f.add(5, time.Minute)
	f.store.Write(f.logKey(2), st.Flip(st.Raw(f.store.Read(f.logKey(2)))))
	report := f.repack(entry.Encoding{Compress: true})
	require.Equal(t, []int64{4, 1}, []int64{report.Merged, report.Damaged})
	require.True(t, report.Failed())
	require.Equal(t, []string{manifest.Zstd, "", manifest.Zstd}, f.encodings())
	f.requireNoOrphans()
}

func TestALostManifestIsNoEmptyPartition(t *testing.T) {
	f := newFixture(t)
	f.add(2, time.Minute)
	f.store.Remove(f.partition.Key(layout.ManifestName))
	require.ErrorIs(t, errors.Join(f.run(f.job(entry.Encoding{})).Errors...), manifest.ErrNeedsRepair)
}

// onLog calls do when the store has taken the nth .log object.
func (f *fixture) onLog(n int32, do func()) {
	var logs atomic.Int32
	f.store.After(func(_ context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.Put && strings.Contains(key, layout.LogSuffix) && logs.Add(1) == n {
			do()
		}
		return nil
	})
}

func TestAJobGoesOnAfterAnotherWriterAndStopsAtAHold(t *testing.T) {
	for _, period := range []time.Duration{time.Minute, apart} {
		f := newFixture(t)
		f.add(2, period)
		f.onLog(1, func() { f.edit(func(e *manifest.Edit) error { return e.MarkErased(1) }) })
		f.repack(entry.Encoding{Compress: true})
		require.NotContains(t, f.encodings(), "")
		f.requireNoOrphans()

		f = newFixture(t)
		f.add(2, period)
		f.onLog(1, func() { f.updateTopic(func(topic *manifest.Topic) { topic.Hold = true }) })
		report := f.run(f.job(entry.Encoding{Compress: true}))
		require.True(t, report.Held && !report.Failed() && !report.Changed())
		require.Equal(t, []string{"", ""}, f.encodings())
		f.requireNoOrphans()
	}
}

func TestAnInterruptedJobLosesNothingAndGoesOn(t *testing.T) {
	f := newFixture(t)
	f.add(48, time.Hour)
	f.add(2, apart)
	want := f.log(f.entries()...)
	ctx, cancel := context.WithCancel(t.Context())
	f.onLog(3, cancel)
	var done, total int64
	j := f.job(entry.Encoding{Compress: true})
	j.OnProgress = func(d, t int64) { done, total = d, t }
	reports, err := j.Run(ctx, []manifest.Topic{f.topic()})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, []int64{48, 0}, []int64{reports[0].Merged, reports[0].Rewritten})
	require.False(t, reports[0].Failed())
	require.EqualValues(t, len(want), total)
	require.Positive(t, done)

	require.EqualValues(t, 2, f.repack(entry.Encoding{Compress: true}).Rewritten)
	require.Equal(t, want, f.log(f.entries()...))
}

// A manifest shows how few batches an entry has only once it is encrypted.
func TestOneJobFinishesWhatItsOwnMergesMakePossible(t *testing.T) {
	f, key := newFixture(t), keystest.New(t)
	f.useKeys(key)
	for range 4 {
		f.stage(st.Batch{First: f.end, End: f.end + 40_000, Keep: []int64{f.end}, Value: make([]byte, 40_000*segment.MinBatchSize)})
	}
	f.commit()
	f.now = f.now.Add(apart)
	require.EqualValues(t, 4+2, f.repack(entry.Encoding{EncryptTo: key.Recipients}).Merged)
	require.Len(t, f.entries(), 1)
}
