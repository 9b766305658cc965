package repack

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/retention"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestHourlyEntriesBecomeAFifteenth(t *testing.T) {
	// Each takes the days, and returns how many entries it has merged.
	allAtOnce := func(f *fixture, days int) int64 {
		f.add(days*24, time.Hour)
		return f.repack(entry.Encoding{}).Merged
	}
	daily := func(f *fixture, days int) (merged int64) {
		f.updateTopic(func(topic *manifest.Topic) { topic.Policy.Retention = manifest.FollowTopic })
		for range days {
			f.add(24, time.Hour)
			merged += f.run(f.job(entry.Encoding{})).Merged
		}
		return merged
	}
	asAnAgent := func(f *fixture, days int) (merged int64) {
		var last Result
		for range days * 3 {
			f.add(8, time.Hour)
			if last.Entries -= 8; last.Entries <= 0 || !last.At.IsZero() && !f.now.Before(last.At) {
				last = f.steps(f.merger(), last.Next)
				merged += last.Before.Entries
			}
		}
		f.now = f.now.Add(maxSpan) // The last day is still open.
		return merged + f.steps(f.merger(), last.Next).Before.Entries
	}
	for name, c := range map[string]struct {
		merge func(*fixture, int) int64
		days  int
	}{
		"all at once": {allAtOnce, 90}, "daily, under Kafka's default retention": {daily, 20}, "as an agent": {asAnAgent, 20},
	} {
		f, entries := newFixture(t), c.days*24
		require.Less(t, c.merge(f, c.days), int64(entries*11/10), name)
		require.LessOrEqual(t, len(f.store.Keys(f.partition.Key(""))), 3*entries/15, name)
		require.EqualValues(t, 2*entries, f.manifest().Totals().Records, name)
		for _, e := range f.entries() {
			require.LessOrEqual(t, e.Merges, 2, name)
			require.LessOrEqual(t, dated(e).Sub(oldest(e)), maxSpan, name)
		}
	}
}

func TestAStepReadsNoPageBehindItsCursor(t *testing.T) {
	f := newFixture(t)
	f.updateTopic(func(topic *manifest.Topic) { topic.CleanupPolicy = "compact" })
	f.add(100, 25*time.Hour)
	f.add(3, time.Minute)
	g := f.merger()
	idle, m := f.steps(g, Cursor{}), f.manifest()
	require.NotEmpty(t, m.Pages)

	f.store.ResetCounts()
	again, err := g.Step(t.Context(), m, idle.Next)
	require.NoError(t, err)
	require.Zero(t, f.store.Count())
	require.Equal(t, idle.Outlook, again.Outlook)

	f.now = idle.At
	f.store.Before(memstoretest.Fail(memstoretest.Get, m.Pages[0].Name, context.DeadlineExceeded))
	require.EqualValues(t, 3, f.steps(g, idle.Next).Before.Entries)
}

func TestMergingLeavesWhatItMayNotOrCannotRead(t *testing.T) {
	key := keystest.New(t)
	for name, c := range map[string]struct {
		prepare          func(f *fixture)
		cold, unreadable int
	}{
		"cold": {func(f *fixture) { f.add(1, time.Minute); f.store.MakeCold(f.logKey(2)) }, 1, 0},
		"lost": {func(f *fixture) { f.add(1, time.Minute); f.store.Remove(f.logKey(2)) }, 0, 1},
		"damaged": {func(f *fixture) {
			f.add(1, time.Minute)
			f.store.Write(f.logKey(2), st.Flip(st.Raw(f.store.Read(f.logKey(2)))))
		}, 0, 1},
		"encrypted": {func(f *fixture) {
			f.encoding.EncryptTo = key.Recipients
			f.add(1, time.Minute)
			f.encoding = entry.Encoding{}
		}, 0, 0},
	} {
		f := newFixture(t)
		f.add(2, time.Minute)
		c.prepare(f)
		f.add(2, time.Minute)
		f.now = f.now.Add(maxSpan)
		left, g := f.entries()[2], f.merger()
		g.Encoding.EncryptTo = key.Recipients

		result := f.steps(g, Cursor{})
		require.Len(t, f.entries(), 3, name)
		require.Equal(t, left, f.entries()[1], name)
		require.Len(t, result.Cold, c.cold, name)
		require.Len(t, result.Unreadable, c.unreadable, name)
	}
}

func TestAStepReadsTheTopicsRecordBeforeItWrites(t *testing.T) {
	for want, change := range map[error]func(*manifest.Topic){
		retention.ErrHeld:   func(topic *manifest.Topic) { topic.Hold = true },
		ingest.ErrEncrypted: func(topic *manifest.Topic) { topic.AddRecipients("age1other") },
		nil:                 func(topic *manifest.Topic) { topic.Policy = manifest.Policy{Retention: manifest.ByAge, MaxAge: 1000} },
	} {
		f := newFixture(t)
		f.add(32, time.Minute)
		g := f.merger()
		f.updateTopic(change)
		writes := f.writes()
		_, err := g.Step(t.Context(), f.manifest(), Cursor{})
		require.ErrorIs(t, err, want)
		require.Equal(t, writes, f.writes())
	}
}

func TestRecipientsAreNotedBeforeTheFirstWrite(t *testing.T) {
	key := keystest.New(t)
	for _, entries := range []int{1, 2} {
		f := newFixture(t)
		f.add(entries, time.Minute)
		var noted atomic.Pointer[manifest.Topic]
		f.store.Before(func(ctx context.Context, op memstoretest.Op, _ string) error {
			if op != memstoretest.Put {
				return nil
			}
			topic, err := f.archive.Topic(ctx, f.partition.Topic, f.partition.TopicID)
			noted.CompareAndSwap(nil, &topic)
			return err
		})
		f.run(f.job(entry.Encoding{EncryptTo: key.Recipients}))
		require.Equal(t, []string{key.Public}, noted.Load().Recipients)
	}
}

func TestAStepThatAnotherWriterOvertakesIsStale(t *testing.T) {
	f := newFixture(t)
	f.add(32, time.Minute)
	before := f.manifest()
	f.steps(f.merger(), Cursor{})
	result, err := f.merger().Step(t.Context(), before, Cursor{})
	require.ErrorIs(t, err, manifest.ErrStale)
	require.Empty(t, result.Unreadable)
	f.requireNoOrphans()
}

func TestFutureTimestampsCannotPutExpiryOffAgainAndAgain(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		for range 20 {
			f.now = f.now.Add(time.Hour)
			f.stage(st.Batch{First: f.end, Time: f.now.AddDate(9, 0, 0).UnixMilli()})
		}
		f.commit()
		f.repack(entry.Encoding{})
	}
	for _, e := range f.entries() {
		require.LessOrEqual(t, e.Len(), int64(25), "an offset is an hour")
	}
}

// stageAtRandom makes up an entry of a compacted topic, whose times need not be in order.
func (f *fixture) stageAtRandom(r *rand.Rand) {
	pauses := []time.Duration{time.Second, time.Second, time.Minute, time.Minute, time.Minute, 40 * time.Minute, 3 * time.Hour}
	f.now = f.now.Add(pauses[r.IntN(len(pauses))])
	verdicts := []manifest.Deletions{"", "", "", manifest.DeletionsKept, manifest.DeletionsUnneeded, manifest.DeletionsMissing}
	if r.IntN(6) == 0 && f.end > 0 {
		empty := manifest.Entry{Range: manifest.Range{First: f.end, End: f.end + 5}, Kind: manifest.Empty}
		empty.Deletions = verdicts[r.IntN(len(verdicts))]
		f.staged, f.end = append(f.staged, entry.Written{Entry: empty}), empty.End
	}
	lags := []time.Duration{0, 0, 2 * time.Hour, 2 * time.Hour, 2 * time.Hour, 3 * time.Hour}
	b := st.Batch{First: f.end, End: f.end + 3, Time: f.now.Add(-lags[r.IntN(len(lags))]).UnixMilli()}
	switch r.IntN(12) {
	case 0:
		b.Time = f.now.AddDate(1, 0, 0).UnixMilli()
	case 1:
		b.Time = -1
	}
	if r.IntN(3) > 0 {
		b.Keep = []int64{f.end, f.end + 2}
	}
	e := f.stage(b)
	if b.Keep != nil {
		e.Deletions = verdicts[r.IntN(len(verdicts))]
	}
	if e.MaxTimestamp < 0 {
		e.Modified = f.now
	}
	if r.IntN(25) == 0 { // a backfill
		e.Uploaded = f.now.Add(2 * time.Hour)
	}
}

func TestMergingChangesNeitherBytesNorVerdictsAndKeepsExpiryTimely(t *testing.T) {
	var merged, missing int64
	for seed := range uint64(60) {
		f, r := newFixture(t), rand.New(rand.NewPCG(seed, 0))
		topic := f.updateTopic(func(topic *manifest.Topic) {
			topic.CleanupPolicy, topic.Configs = "compact,delete", map[string]string{"delete.retention.ms": "3600000"}
			topic.Policy = manifest.Policy{Retention: manifest.ByAge, MaxAge: manifest.Milliseconds((60 * time.Hour).Milliseconds())}
		})
		for range 20 + r.IntN(60) {
			f.stageAtRandom(r)
		}
		f.commit()
		verdicts := func() []manifest.Range {
			ranges, err := archive.MissingDeletions(t.Context(), &topic, f.partition, f.manifest())
			require.NoError(t, err)
			return ranges
		}
		before, wantMissing := f.entries(), verdicts()
		wantLog := f.log(before...)

		merged, missing = merged+f.repack(entry.Encoding{}).Merged, missing+int64(len(wantMissing))
		after := f.entries()
		require.Equal(t, wantLog, f.log(after...), seed)
		require.Equal(t, wantMissing, verdicts(), seed)
		for _, old := range before {
			now := after[slices.IndexFunc(after, func(e manifest.Entry) bool { return e.End >= old.End })]
			if old.Kind == manifest.Data {
				require.WithinRange(t, dated(now), dated(old), dated(old).Add(6*time.Hour+time.Minute), seed)
			}
		}
	}
	require.Greater(t, merged, int64(1000))
	require.Greater(t, missing, int64(100))
}

func TestAFirstEntryThatWasMergedKeepsItsMissingDeletionsThroughAnotherMerge(t *testing.T) {
	f := newFixture(t)
	topic := f.updateTopic(func(topic *manifest.Topic) { topic.CleanupPolicy = "compact" })
	for _, merges := range []int{1, 0} {
		e := f.stage(st.Batch{First: f.end, End: f.end + 3, Keep: []int64{f.end}})
		e.Deletions, e.Merges = manifest.DeletionsMissing, merges
	}
	f.commit()
	f.now = f.now.Add(maxSpan)
	require.EqualValues(t, 2, f.repack(entry.Encoding{}).Merged)
	missing, err := archive.MissingDeletions(t.Context(), &topic, f.partition, f.manifest())
	require.NoError(t, err)
	require.Equal(t, []manifest.Range{{End: 6}}, missing)
}

func TestACopyThatFailsItsCheckIsAnErrorAndNoOldEntrysFault(t *testing.T) {
	f := newFixture(t)
	f.add(32, time.Minute)
	f.store.After(func(_ context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.Put && strings.HasSuffix(key, layout.LogSuffix) {
			f.store.Write(key, st.Flip(st.Raw(f.store.Read(key))))
		}
		return nil
	})
	_, err := f.merger().Step(t.Context(), f.manifest(), Cursor{})
	require.ErrorIs(t, err, manifest.ErrDamaged)
	require.Len(t, f.entries(), 32)
	f.requireNoOrphans()
}
