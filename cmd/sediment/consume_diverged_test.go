package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// archiveAndCut backfills offsets 0 to 4, and 5 up to end in an epoch, and then takes those back.
func archiveAndCut(t *testing.T, store string, epoch int32, end int64) {
	dir := st.NewDir(t, st.ClusterID, 1)
	p := dir.Partition("orders", 0, st.TopicID)
	p.Append(0, st.Records(0, 5))
	p.Append(5, st.Records(5, end).InEpoch(epoch))
	p.SetHighWatermark(end)
	sediment(t, "backfill", "--log-dir", dir.Path, "--store", store).ok(t)

	bucket, err := storeurl.Open(t.Context(), store, storeurl.Options{Write: true})
	require.NoError(t, err)
	a, err := manifest.Open(t.Context(), bucket, "")
	require.NoError(t, err)
	partition := a.Partition(layout.Partition{Topic: "orders", TopicID: st.TopicID})
	m, err := partition.Load(t.Context())
	require.NoError(t, err)
	_, err = partition.Update(t.Context(), m, func(e *manifest.Edit) error { return e.Truncate(t.Context(), 5, time.Now()) })
	require.NoError(t, err)
}

func TestConsumeDiverged(t *testing.T) {
	store := t.TempDir()
	archiveAndCut(t, store, 1, 9)
	require.Equal(t, offsetRange(5, 9), consumedOffsets(t, store, "orders", "--diverged"))
	require.Empty(t, consumeFrom(t, store, "orders", "--diverged").stderr)

	archiveAndCut(t, store, 2, 7)
	require.Equal(t, offsetRange(0, 5), consumedOffsets(t, store, "orders"))
	require.Equal(t, offsetRange(5, 9), consumedOffsets(t, store, "orders", "--diverged"))
	require.Contains(t, consumeFrom(t, store, "orders", "--diverged").stderr, "--diverged=2")
	require.Equal(t, offsetRange(5, 7), consumedOffsets(t, store, "orders", "--diverged=2"))
	got := consumeFrom(t, store, "orders", "--diverged=3")
	require.Empty(t, got.ok(t))
	require.Contains(t, got.stderr, "nothing has diverged")

	consumeFrom(t, store, "orders", "--diverged=0").failed(t, exitUsage, "--diverged=2")
	consumeFrom(t, store, "orders", "--diverged", "--brokers", "broker.invalid:9092").failed(t, exitUsage, "--diverged cannot")
	sediment(t, "serve", "--store", store, "--diverged", "--brokers", "broker.invalid:9092").failed(t, exitUsage, "--diverged cannot")
}
