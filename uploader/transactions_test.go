package uploader

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/status"
)

func (b *fakeBroker) StableOffsets(context.Context, cluster.Partition, int32) (cluster.StableOffsets, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.evidence.StableOffsets, b.down
}

func (b *fakeBroker) CoordinatorState(context.Context, cluster.Partition, int64) cluster.CoordinatorState {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.evidence.CoordinatorState
}

// withOpenTransaction archives offsets 0 to 30, with producer 7's transaction open
// from 10 on. It returns a leader whose log starts at 20, and that says this of it.
func (f *fixture) withOpenTransaction(c cluster.CoordinatorState, stable, highWatermark int64) *fakeBroker {
	f.log.Append(0, st.Records(0, 10), st.Txn(7, 10, 20))
	f.log.Append(20, st.Records(20, 30))
	f.log.SetHighWatermark(30)
	f.backfill()
	broker := newFakeBroker()
	broker.lead(f, 0, 30)
	broker.startAt(f, 20)
	broker.evidence.CoordinatorState = c
	broker.evidence.StableOffsets = cluster.StableOffsets{Stable: stable, LogStart: 20, HighWatermark: highWatermark}
	return broker
}

func TestAHangingTransactionShowsUntilItsMarkerComes(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		r := f.start(f.withOpenTransaction(cluster.Finished, 20, 30), tailAfter(time.Millisecond))
		r.awaitGauge("partitions_hanging", 1)
		r.awaitGauge("unstable_offsets", 20)
		require.Equal(t, status.Hanging, r.Status().Partitions[0].State())
		require.Contains(t, f.lines.String(), "a transaction hangs")
		require.Contains(t, f.lines.String(), "find-hanging first")
		require.EqualValues(t, 10, f.manifest().StableOffset())

		f.log.Append(20, st.Marker(7, 30, st.Commit))
		r.broker.lead(f, 0, 31)
		r.awaitGauge("partitions_hanging", 0)
		r.awaitGauge("unstable_offsets", 0)
		require.Empty(t, f.manifest().Entries[2].Abandoned)
	})
}

func TestATransactionThatTheLeaderShowsToBeOverEndsInAnIdlePartition(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		r := f.start(f.withOpenTransaction(cluster.Finished, 30, 30), tailAfter(time.Millisecond))
		f.await("the transaction to end", func() bool { return f.manifest().StableOffset() == 30 })

		f.log.Append(20, st.Txn(7, 30, 35), st.Marker(7, 35, st.Commit))
		r.broker.lead(f, 0, 36)
		f.awaitShape("0-20 20-30 30-36")
		require.Equal(t, []int64{7}, f.manifest().Entries[2].Abandoned)
		require.Contains(t, f.lines.String(), "its records count as aborted")
	})
}

func TestATransactionEndsOnlyOnceTheArchiveCanHaveItsMarker(t *testing.T) {
	for name, c := range map[string]struct {
		coordination cluster.CoordinatorState
		leadersEnd   int64
		rest         []st.Piece
		stable       int64
		abandoned    bool
	}{
		"there is none":                  {cluster.Finished, 40, []st.Piece{st.Records(30, 40)}, 40, true},
		"it was yet to be archived":      {cluster.Finished, 40, []st.Piece{st.Records(30, 39), st.Marker(7, 39, st.Commit)}, 40, false},
		"its coordinator is still at it": {cluster.Ongoing, 30, []st.Piece{st.Records(30, 40)}, 10, false},
		"no coordinator answers":         {cluster.Unanswered, 40, []st.Piece{st.Records(30, 40)}, 10, false},
		"its producer has gone on":       {cluster.Finished, 35, []st.Piece{st.Records(30, 35), st.Txn(7, 35, 40)}, 10, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				r := f.start(f.withOpenTransaction(c.coordination, c.leadersEnd, c.leadersEnd), tailAfter(time.Millisecond))
				r.awaitGauge("unstable_offsets", 20)
				require.EqualValues(t, 10, f.manifest().StableOffset())

				f.log.Append(20, c.rest...)
				r.broker.lead(f, 0, 40)
				f.await("the sync to end", func() bool { return r.Status().Partitions[0].ArchiveEnd == 40 })
				m := f.manifest()
				require.Equal(t, c.stable, m.StableOffset())
				require.Equal(t, c.abandoned, len(m.Open) > 0 && m.Open[0].Abandoned)
				require.Empty(t, m.Entries[2].Abandoned)
			})
		})
	}
}

func TestAHangingTransactionShowsSteadilyInABusyPartition(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		r := f.start(f.withOpenTransaction(cluster.Finished, 20, 30), tailAfter(time.Millisecond))
		r.awaitGauge("partitions_hanging", 1)

		r.broker.mu.Lock()
		r.broker.evidence.HighWatermark = 50
		r.broker.mu.Unlock()
		f.log.Append(20, st.Records(30, 40))
		r.broker.lead(f, 0, 40)
		f.await("the sync to end", func() bool { return r.Status().Partitions[0].ArchiveEnd == 40 })
		require.True(t, r.Status().Partitions[0].Hanging)
	})
}

func TestAHangingTransactionDoesNotMakeEveryRecordAnEntry(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.log.Append(0, st.Txn(7, 0, 10))
		f.log.Append(10, st.Records(10, 11))
		agent := f.leading(11)
		f.awaitShape("0-10")
		agent.broker.startAt(f, 10)
		f.awaitShape("0-10 10-11")
		f.log.Append(10, st.Records(11, 12))
		agent.broker.lead(f, 0, 12)
		agent.awaitPolls()
		require.Equal(t, "0-10 10-11", f.shape())
	})
}
