package mirror_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/mirror"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAPartitionWaitsForItsAdoptedHistory(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	logs := p.add(2)
	next := archivetest.Open(t, p.from, "next")
	archivetest.Restore{From: p.archive, To: next, Source: orders, Target: orders}.Link(t)
	p.to.Before(memstoretest.Fail(memstoretest.Put, logs[1], errors.New("no space")))
	require.ErrorContains(t, p.try(), "the history that it has adopted")
	p.verify()
	p.to.Before(nil)
	p.copy()
	require.NotNil(t, p.to.Read(next.Partition(orders).Key(layout.ManifestName)))
}

func TestAnErasureThatBeginsDuringARunBringsItsRecordAlong(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(1)
	p.copy()
	record := layout.ErasureKey(cluster, orders, 1)
	p.from.Before(once(memstoretest.Get, layout.ManifestName, func() {
		p.from.Write(record, []byte("{}"))
		p.edit(func(e *manifest.Edit) error { return e.MarkErased(2) })
	}))
	p.copy()
	require.EqualValues(t, 2, p.load(p.target()).ErasedBelow)
	require.NotNil(t, p.to.Read(record))
}

func TestACopyHasItsSourcesFormatAndNoManifestOfALaterOne(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.from.Remove(p.from.Keys("")...)
	var err error
	p.archive, err = manifest.Claim{ClusterID: cluster}.Open(p.ctx, p.from)
	require.NoError(t, err)
	p.add(1)
	p.copy()
	p.from.Before(once(memstoretest.Get, layout.ManifestName, func() {
		require.NoError(t, p.archive.Upgrade(p.ctx))
		p.add(1)
	}))
	require.ErrorContains(t, p.try(), "run the copy again")
	require.Equal(t, []int{1, 1}, []int{p.copied().Format(), p.load(p.target()).Format})
	p.copy()
	require.Equal(t, []int{2, 2}, []int{p.copied().Format(), p.load(p.target()).Format})
}

func TestAHoldOnACopyCoversAdoptedHistory(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(3)
	archivetest.Restore{From: p.archive, To: archivetest.Open(t, p.from, "next"), Source: orders, Target: orders}.Link(t)
	p.copy()
	p.edit(func(e *manifest.Edit) error {
		_, err := e.ExpireSealed(p.ctx, 4)
		return err
	})
	successor, err := manifest.Open(p.ctx, p.to, "next")
	require.NoError(t, err)
	p.hold(successor, true)
	p.options.ExpiryDelay = new(time.Duration(0))
	require.NoError(t, p.try())
	require.Equal(t, offsets(0, 6), p.shownInCopy())
	p.hold(successor, false)
	require.NoError(t, p.try())
	require.Equal(t, offsets(4, 6), p.shownInCopy())
}

func TestExpiryReachesAPredecessorWhoseSuccessorIsNotCopied(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.options.ExpiryDelay = new(time.Duration(0))
	p.options.Match = func(topic, _ string) bool { return topic == orders.Topic }
	p.add(3)
	p.copy()
	renamed := layout.Partition{Topic: "restored", TopicID: orders.TopicID}
	archivetest.Restore{From: p.archive, To: p.archive, Source: orders, Target: renamed}.Link(t)
	p.edit(func(e *manifest.Edit) error {
		_, err := e.ExpireSealed(p.ctx, 4)
		return err
	})
	require.NoError(t, p.try())
	require.Equal(t, offsets(4, 6), p.shownInCopy())
}

func TestAHoldThatIsSetDuringARunStopsItsExpiry(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.options.ExpiryDelay = new(time.Duration(0))
	p.add(2)
	p.copy()
	p.expire(2)
	p.from.Before(once(memstoretest.GetRange, p.add(1)[0], func() { p.hold(p.copied(), true) }))
	p.copy()
	require.Equal(t, offsets(0, 6), p.shownInCopy())
}

func TestTheCopyingGoesOnBesideACloneButNotBesideASuccessor(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(1)
	p.copy()
	drill := archivetest.Open(t, p.to, "drill")
	archivetest.Restore{From: p.copied(), To: drill, Source: orders, Target: orders, Clone: true}.Link(t)
	p.add(1)
	p.copy()
	require.Equal(t, offsets(0, 4), p.shownInCopy())

	adopted := layout.Partition{Topic: "adopted", TopicID: orders.TopicID}
	archivetest.Restore{From: p.copied(), To: drill, Source: orders, Target: adopted}.Link(t)
	require.ErrorContains(t, p.try(), `another archive, "drill"`)
}

func TestAnArchiveThatTheSourceHasLostIsReportedAndTheRestIsCopied(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	archivetest.Open(t, p.from, "other")
	p.add(1)
	follower := mirror.New(p.options)
	_, err := follower.Run(p.ctx)
	require.NoError(t, err)
	p.from.Remove(layout.ArchiveKey("other"))
	for _, copier := range []*mirror.Copier{follower, mirror.New(p.options)} {
		p.add(1)
		report, err := copier.Run(p.ctx)
		require.NoError(t, err)
		require.ErrorContains(t, report.Err(), `the source has lost archive "other"`)
		require.ErrorContains(t, report.Err(), "--cluster=other")
	}
	require.Equal(t, offsets(0, 6), p.shownInCopy())

	p.options.From = newPair(t).from // whose archive only has the same name
	require.ErrorIs(t, p.try(), manifest.ErrNotACopy)
	unrelated := memstoretest.New()
	archivetest.Open(t, unrelated, "third")
	p.options.From = unrelated
	require.ErrorIs(t, p.try(), manifest.ErrNotACopy)
}
