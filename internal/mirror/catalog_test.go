package mirror_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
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
