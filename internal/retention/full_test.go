package retention

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// fill refuses what a full directory does: a new object, unless it may use the reserve.
func (f *fixture) fill(reserveLeft bool) {
	f.store.Before(func(ctx context.Context, op memstoretest.Op, key string) error {
		mayUseReserve := store.MayUseReserve(ctx) || op == memstoretest.PutIf && f.store.Read(key) != nil
		if (op == memstoretest.Put || op == memstoretest.PutIf) && (!mayUseReserve || !reserveLeft) {
			return store.ErrFull
		}
		return nil
	})
}

func TestExpiryInAFullStoreStillCommitsFirst(t *testing.T) {
	f := newFixture(t)
	ages := make([]time.Duration, 70) // enough for a page
	ages[0] = 20 * day
	a := f.topic("a", byAge(10*day), ages...)
	require.NotEmpty(t, a.manifest().Pages)
	before := f.store.Keys("")

	f.fill(false)
	_, err := f.Collect(t.Context(), Pass{})
	require.ErrorIs(t, err, store.ErrFull)
	require.Equal(t, before, f.store.Keys(""))

	f.fill(true)
	f.collect()
	require.EqualValues(t, 100, a.manifest().Start())
	require.Less(t, len(f.store.Keys("")), len(before))
}

func TestAPurgeInAFullStoreBuriesAPartitionThatHasNoManifest(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", byAge(100*day), 0)
	a.change(func(topic *manifest.Topic) { topic.Partitions = 2 })
	f.existences[a.TopicID] = cluster.TopicDeleted
	f.fill(true)
	f.collect()
	f.wait(8 * day)
	f.collect()
	require.Equal(t, manifest.Purged, a.record().State)
	a.requireLogs()
}
