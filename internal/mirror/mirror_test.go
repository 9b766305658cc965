package mirror_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/dev/replacetest"
	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/mirror"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/shard"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// once returns a hook that calls do before the first request of a kind for a key with this suffix.
func once(op memstoretest.Op, suffix string, do func()) memstoretest.Hook {
	var mu sync.Mutex
	done := false
	return func(_ context.Context, got memstoretest.Op, key string) error {
		mu.Lock()
		first := !done && got == op && strings.HasSuffix(key, suffix)
		done = done || first
		mu.Unlock()
		if first {
			do()
		}
		return nil
	}
}

func TestACopyHasTheSameObjectsAndOnlyReadsItsSource(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(70)
	p.from.Write(layout.GroupsKey(cluster, 1), []byte(`{"format":1}`))
	p.from.Write(layout.ACLsKey(cluster), []byte(`{"format":1}`))
	p.from.Write(layout.AgentKey(cluster, 1), []byte(`{"format":1}`))
	p.from.ResetCounts()
	p.copy()

	require.Zero(t, p.from.Count(memstoretest.Put, memstoretest.PutIf, memstoretest.Delete, memstoretest.Abort))
	want, got := contents(p.from), contents(p.to)
	delete(want, layout.AgentKey(cluster, 1))
	for _, own := range []string{layout.ArchiveKey(cluster), p.source().Key(layout.ManifestName)} {
		want[own] = got[own]
	}
	require.Equal(t, want, got)
	require.NotEqual(t, p.archive.ID(), p.copied().ID())
	require.Equal(t, p.now, p.copied().CopyRecord().AsOf)
}

func TestALaterRunReadsAndWritesOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(70)
	copier := mirror.New(p.options)
	run := func() (reads []string) {
		var mu sync.Mutex
		note := func(_ context.Context, op memstoretest.Op, key string) error {
			mu.Lock()
			defer mu.Unlock()
			if name, inPartition := strings.CutPrefix(key, p.source().Key("")); inPartition {
				reads = append(reads, string(op)+" "+name[strings.LastIndex(name, ".")+1:])
			}
			return nil
		}
		p.from.Before(note)
		p.to.Before(note)
		defer p.from.Before(nil)
		defer p.to.Before(nil)
		report, err := copier.Run(p.ctx)
		require.NoError(t, errors.Join(err, report.Err()))
		return reads
	}
	run()
	require.Equal(t, []string{"get json"}, run())
	p.add(1) // It also changes the topic's record, which costs one look at the copy's manifest.
	require.ElementsMatch(t, []string{
		"get json", "get json", "get json", "get json",
		"get-range log", "get-range timeindex", "put log", "put index", "put timeindex", "put-if json",
	}, run())
}

func TestARunThatIsKilledAtAnyRequestLeavesASoundCopyAndGoesOn(t *testing.T) {
	t.Parallel()
	for requests, finished := int64(0), false; !finished; requests++ {
		p := newPair(t)
		p.add(4)
		p.killedAfter(requests)
		p.verify()
		p.expire(2)
		replacetest.Erase(t, p.archive, orders, 5, 6)
		p.noteErasure()
		finished = p.killedAfter(requests)
		p.verify()
		p.copy()
		require.False(t, p.copyHas(0) || p.copyHas(5), "after %d requests", requests)
		require.Empty(t, p.audit(p.target()).Unnamed())
		require.Equal(t, offsets(2, 8), p.shownInCopy())
	}
}

func TestAResumedRunDoesNotCopyAnObjectTwice(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	logs := p.add(10)
	p.to.Before(func(_ context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.PutIf && strings.HasSuffix(key, layout.ManifestName) && p.to.Read(logs[0]) != nil {
			return errors.New("killed")
		}
		return nil
	})
	require.Error(t, p.try())
	p.to.Before(nil)
	p.from.ResetCounts()
	p.copy()
	require.Zero(t, p.from.Count(memstoretest.GetRange))
	require.Equal(t, offsets(0, 20), p.shownInCopy())
}

func TestARunFollowsCommitsThatDeleteWhatItIsReading(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	logs := p.add(6)
	p.from.Before(once(memstoretest.GetRange, logs[3], func() {
		p.expire(2)
		p.merge(p.audit(p.source()).History[1:4]...)
	}))
	p.copy()
	require.Equal(t, offsets(2, 12), p.shownInCopy())
	require.Empty(t, p.audit(p.target()).Unnamed())
}

func TestOfTwoRunsAtOnceTheOlderNeverUndoesTheNewer(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(2)
	p.copy()
	p.add(2)
	p.to.Before(once(memstoretest.PutIf, layout.ManifestName, func() {
		p.add(2)
		p.merge(p.audit(p.source()).History[1:]...)
		p.copy()
	}))
	p.copy()
	require.Equal(t, offsets(0, 12), p.shownInCopy())
}

func TestARunSparesWhatALaterOneIsUploading(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(1)
	p.copy()
	p.add(1)
	later := p.source().Key(layout.Stem(4, 1, 7) + layout.LogSuffix)
	p.to.Write(later, []byte("under way"))
	p.copy()
	require.NotNil(t, p.to.Read(later))
}

func TestExpiryReachesTheCopyAfterItsDelay(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(5)
	p.options.ExpiryDelay = new(2 * day)
	p.copy()
	p.options.ExpiryDelay = nil // the copy remembers it
	p.expire(3)
	report, err := mirror.New(p.options).Run(p.ctx)
	require.NoError(t, err)
	require.Equal(t, manifest.Range{End: 3}, report.Partitions[0].Delayed)
	p.wait(day)
	p.expire(6)
	p.copy()
	p.wait(day - time.Second)
	p.copy()
	require.Equal(t, offsets(0, 10), p.shownInCopy())

	p.wait(time.Hour)
	p.copy()
	require.Equal(t, offsets(3, 10), p.shownInCopy())
	require.False(t, p.copyHas(1))

	p.options.ExpiryDelay = new(time.Duration(0))
	p.copy()
	require.Equal(t, offsets(6, 10), p.shownInCopy())
}

func TestDelayedEntriesFillFewPages(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(400)
	for floor := int64(0); floor <= 780; floor += 60 {
		p.expire(floor)
		p.wait(time.Minute)
		require.NoError(t, p.try())
	}
	p.verify()
	require.Equal(t, offsets(0, 800), p.shownInCopy())
	require.LessOrEqual(t, len(p.load(p.target()).Pages), 3)
	require.Len(t, p.load(p.target()).Copy.Floors, 1)
	require.Empty(t, p.audit(p.target()).Unnamed())
}

func TestAFloorThatHidesTheStartOfABatchIsNotDelayed(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(1)
	p.cut(0)
	p.copy()
	p.edit(func(e *manifest.Edit) error {
		_, err := e.Expire(p.ctx, 1)
		return err
	})
	archivetest.Add(t, p.archive, orders, 0, st.Records(0, 4).InEpoch(1))
	p.copy()
	require.Equal(t, offsets(1, 4), p.shownInCopy())
}

func TestAHoldStopsExpiryInTheCopy(t *testing.T) {
	t.Parallel()
	for _, onSource := range []bool{true, false} {
		p := newPair(t)
		p.add(3)
		p.copy()
		p.expire(4)
		p.copy()
		held := map[bool]*manifest.Archive{true: p.archive, false: p.copied()}[onSource]
		p.hold(held, true)
		p.wait(30 * day)
		p.copy()
		p.copy()
		require.Equal(t, offsets(0, 6), p.shownInCopy())

		p.noteErasure()
		require.ErrorContains(t, p.try(), "may still have erased records: it keeps entries that an erasure has not searched, because the copy is on hold")
		require.Equal(t, offsets(0, 6), p.shownInCopy())
		p.hold(held, false)
		p.copy()
		require.Equal(t, offsets(4, 6), p.shownInCopy())
	}
}

func TestAnErasureDropsWhatExpiredBeforeItsSearchGotThere(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	logs := p.add(3)
	p.copy()
	p.from.Before(once(memstoretest.GetRange, logs[2], func() {
		p.copy() // it sees the erasure begin
		p.expire(2)
		p.copy()
		require.True(t, p.copyHas(0))
	}))
	topic, err := p.archive.Topic(p.ctx, orders.Topic, orders.TopicID)
	require.NoError(t, err)
	job := erase.Job{Archive: p.archive, Topic: topic}
	_, err = job.Erase(p.ctx, erasure.Keys(job.Salt(), []erasure.Digest{job.Salt().Key([]byte("alice"))}))
	require.NoError(t, err)
	p.copy()
	require.False(t, p.copyHas(0))
	prefix := layout.ErasuresPrefix(cluster, orders.Topic, orders.TopicID)
	require.Len(t, p.to.Keys(prefix), 1)

	p.expire(4) // what it has searched is delayed again
	p.copy()
	require.Equal(t, offsets(2, 6), p.shownInCopy())
}

func TestAPurgeReachesTheCopyAfterItsDelay(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(3)
	p.cut(4)
	record := layout.ErasureKey(cluster, orders, 1)
	p.from.Write(record, []byte("{}"))
	p.copy()
	p.edit(func(e *manifest.Edit) error {
		e.MarkPurged()
		return nil
	})
	_, err := p.archive.UpdateTopic(p.ctx, orders.Topic, orders.TopicID, func(topic *manifest.Topic) error {
		topic.State = manifest.Purged
		return nil
	})
	require.NoError(t, err)
	state := func() manifest.State {
		topic, err := p.copied().Topic(p.ctx, orders.Topic, orders.TopicID)
		require.NoError(t, err)
		return topic.State
	}
	p.copy()
	require.Equal(t, manifest.Deleted, state())
	require.Equal(t, offsets(0, 4), p.shownInCopy())
	require.True(t, p.copyHas(5))
	require.NotNil(t, p.to.Read(record))

	p.wait(8 * day)
	p.copy()
	require.Equal(t, manifest.Purged, state())
	require.Equal(t, []string{p.source().Key(layout.ManifestName)}, p.to.Keys(p.source().Key("")))
	require.Nil(t, p.to.Read(record))
}

func TestALossIsNeverPassedOn(t *testing.T) {
	t.Parallel()
	manifestKey := newPair(t).source().Key(layout.ManifestName)
	for name, c := range map[string]struct {
		lose func(p *pair, logs []string, older []byte)
		says string
	}{
		"objects": {func(p *pair, logs []string, _ []byte) { p.from.Remove(logs...); p.add(1) }, ""},
		"a gap that a repair has recorded": {
			func(p *pair, logs []string, _ []byte) { p.from.Remove(logs[1]); p.repair() }, "lost offsets [2, 4), which the copy keeps",
		},
		"the manifest": {func(p *pair, _ []string, _ []byte) { p.from.Remove(manifestKey) }, "has lost " + manifestKey},
		"both ends, after a repair": {
			func(p *pair, logs []string, _ []byte) { p.from.Remove(manifestKey, logs[0], logs[3]); p.repair() }, "[0, 2), [6, 8)",
		},
		"an older manifest": {func(p *pair, _ []string, older []byte) { p.from.Write(manifestKey, older) }, "lost offsets [4, 8)"},
		"the whole topic": {
			func(p *pair, _ []string, _ []byte) {
				p.from.Remove(append(p.from.Keys(p.source().Key("")), layout.TopicKey(cluster, orders.Topic, orders.TopicID))...)
			}, "the source has lost topic orders",
		},
		"everything": {func(p *pair, _ []string, _ []byte) { p.from.Remove(p.from.Keys("")...) }, "no archive"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			logs := p.add(2)
			older := p.from.Read(manifestKey)
			logs = append(logs, p.add(2)...)
			p.options.ExpiryDelay = new(time.Duration(0))
			p.copy()
			c.lose(p, logs, older)
			for range 2 {
				if err := p.try(); c.says == "" {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, c.says)
				}
				p.verify()
				require.Subset(t, p.shownInCopy(), offsets(0, 8))
			}
		})
	}
}

func TestWhatTheSourceHasLostOutlivesAnErasureAndSaysSo(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	logs := p.add(3)
	p.copy()
	p.from.Remove(logs[1])
	p.repair()
	p.noteErasure()
	require.ErrorContains(t, p.try(), "may still have erased records")
	require.True(t, p.copyHas(2))
	p.expire(4)
	p.copy()
	require.False(t, p.copyHas(2))
}

func TestAnObjectThatCannotBeReadBecomesAGapUntilItCan(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	logs := p.add(4)
	sound, damaged := contents(p.from), slices.Clone(p.from.Read(logs[2]))
	damaged[len(damaged)-1]++
	p.from.Remove(logs[1])
	p.from.Write(logs[2], damaged)
	p.from.Before(once(memstoretest.GetRange, logs[1], func() { p.add(1) })) // a commit does not explain it
	err := p.try()
	require.ErrorContains(t, err, logs[1])
	require.ErrorContains(t, err, logs[2]+" is damaged")
	require.Nil(t, p.to.Read(logs[2]))
	p.verify()
	require.Equal(t, []int64{0, 1, 6, 7}, p.shownInCopy())

	for _, key := range logs {
		p.from.Write(key, []byte(sound[key]))
	}
	p.copy()
	require.Equal(t, offsets(0, 10), p.shownInCopy())
}

func TestACopyIsRefusedAndWritesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		arrange func(p *pair)
		says    string
	}{
		"onto itself":      {func(p *pair) { p.to, p.options.To = p.from, p.from }, `has archive "kafka" itself`},
		"another archive":  {func(p *pair) { archivetest.Open(t, p.to, "other") }, `another archive, "other"`},
		"of the same name": {func(p *pair) { archivetest.Open(t, p.to, cluster) }, `another archive named "kafka"`},
		"a copy of another": {func(p *pair) {
			other := newPair(t)
			other.options.To = p.to
			other.copy()
		}, "another archive named"},
		"opened by an agent": {func(p *pair) { p.copy(); archivetest.Open(t, p.to, cluster) }, "has since written to it"},
		"written by another command": {func(p *pair) {
			p.copy()
			archivetest.Truncate(t, p.copied(), orders, 1, 0)
		}, "has since written the copy's"},
		"an empty source":  {func(p *pair) { p.options.From = memstoretest.New() }, "the source: no archive"},
		"an unknown topic": {func(p *pair) { p.options.Match = func(string, string) bool { return false } }, "no topic that matches"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			p.add(1)
			c.arrange(p)
			p.add(1)
			p.from.Write(layout.GroupsKey(cluster, 1), []byte("{}"))
			before := contents(p.to)
			_, err := mirror.New(p.options).Run(p.ctx)
			require.ErrorContains(t, err, c.says)
			require.Equal(t, before, contents(p.to))
		})
	}
}

func TestAFollowerStopsOnceAnAgentHasTheCopy(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(1)
	copier := mirror.New(p.options)
	_, err := copier.Run(p.ctx)
	require.NoError(t, err)
	archivetest.Open(t, p.to, cluster)
	p.add(1)
	before := contents(p.to)
	_, err = copier.Run(p.ctx)
	require.ErrorIs(t, err, manifest.ErrNotACopy)
	require.Equal(t, before, contents(p.to))
}

func TestTheCopyingGoesOnAfterTheSourcesRecordIsRebuilt(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(1)
	p.copy()
	p.from.Remove(layout.ArchiveKey(cluster))
	p.repair()
	p.add(1)
	p.copy()
	require.Equal(t, offsets(0, 4), p.shownInCopy())
	require.Equal(t, cluster, p.copied().ClusterID())
}

func TestShardsShareThePartitionsAndEachTakesTheirPredecessors(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	for index := range int32(4) {
		archivetest.Add(t, p.archive, layout.Partition{Topic: "old", TopicID: st.TopicID, Index: index}, 0, st.Records(0, 3))
	}
	archivetest.Add(t, p.archive, layout.Partition{Topic: "unrelated", TopicID: st.TopicID}, 0, st.Records(0, 3))
	next := archivetest.Open(t, p.from, "next")
	archivetest.Restore{From: p.archive, To: next, Source: layout.Partition{Topic: "old", TopicID: st.TopicID}, Target: orders}.Link(t)

	p.options.Cluster = "next"
	copied := map[string]int{}
	for _, text := range []string{"0/3", "1/3", "2/3"} {
		p.options.Shard, _ = shard.Parse(text)
		report, err := mirror.New(p.options).Run(p.ctx)
		require.NoError(t, errors.Join(err, report.Err()))
		p.verify()
		for _, result := range report.Partitions {
			copied[result.String()]++
		}
	}
	require.Equal(t, []string{"old-0", "old-1", "old-2", "old-3", "orders-0", "orders-1", "orders-2", "orders-3"}, slices.Sorted(maps.Keys(copied)))
	require.Equal(t, 1, slices.Max(slices.Collect(maps.Values(copied))))
	require.Zero(t, p.copied().CopyRecord().AsOf, "no run has seen all of it")
}

func TestAnEntryThatAMergeHasShortenedIsSetAsideForItsDelay(t *testing.T) {
	t.Parallel()
	for _, thenCut := range []bool{false, true} {
		p := newPair(t)
		p.add(2)
		p.copy()
		p.expire(1)
		p.merge(p.audit(p.source()).History...)
		if thenCut {
			p.cut(1)
		}
		p.copy()
		p.add(1)
		p.copy()
		require.True(t, p.copyHas(0))
		p.wait(8 * day)
		p.copy()
		require.False(t, p.copyHas(0))
	}
}

func TestACutTailIsNoLossEvenOnceItsDivergenceHasGone(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(4)
	p.copy()
	p.cut(2)
	p.add(1)
	p.edit(func(e *manifest.Edit) error {
		return e.DropDiverged(p.ctx, func(manifest.Divergence) bool { return true })
	})
	require.ErrorContains(t, p.try(), "keeps as diverged")
	p.verify()
	require.Equal(t, map[int64]int32{0: 0, 1: 0, 2: 1, 3: 1}, p.shown(p.target()))
	p.add(2)
	p.copy()
	require.Equal(t, p.shown(p.source()), p.shown(p.target()))
}

func TestTwoCutsInsideOneEntryAreNoLoss(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	batches := []st.Piece{st.Records(0, 1), st.Records(1, 2), st.Records(2, 3)}
	archivetest.Add(t, p.archive, orders, 0, batches...)
	p.copy()
	p.cut(2)
	archivetest.Add(t, p.archive, orders, 0, batches[0], batches[1], st.Records(2, 3).InEpoch(1))
	p.cut(1)
	archivetest.Add(t, p.archive, orders, 0, batches[0])
	p.copy()
	require.Equal(t, []int64{0}, p.shownInCopy())
	require.Equal(t, p.load(p.source()).Diverged, p.load(p.target()).Diverged)
}
