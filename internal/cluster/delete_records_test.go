package cluster_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

func (f fixture) deleteRecords(starts map[cluster.Partition]int64, within time.Duration) map[cluster.Partition]error {
	f.t.Helper()
	results, err := f.node(1).DeleteRecords(f.t.Context(), starts, time.Now().Add(within))
	require.NoError(f.t, err)
	require.Len(f.t, results, len(starts))
	return results
}

func TestDeleteRecordsAnswersForEachPartition(t *testing.T) {
	t.Parallel()
	f := shared(t)
	p, both := f.create(newName(), 2, nil), f.create(newName(), 1, map[string]string{"cleanup.policy": "compact,delete"})
	compacted := f.create(newName(), 1, map[string]string{"cleanup.policy": "compact"})
	f.produce(p, 10)
	f.produce(at(p, 1), 10)

	results := f.deleteRecords(map[cluster.Partition]int64{p: 4, at(p, 1): 11, at(p, 2): 0, both: 0, compacted: 0}, time.Minute)
	require.NoError(t, results[p])
	require.EqualValues(t, 4, f.position(1, p).LogStart)
	require.ErrorIs(t, results[at(p, 1)], kerr.OffsetOutOfRange)
	require.Zero(t, f.position(1, at(p, 1)).LogStart)
	require.ErrorIs(t, results[at(p, 2)], cluster.ErrNotLeader)
	require.NoError(t, results[both])
	require.ErrorIs(t, results[compacted], kerr.PolicyViolation)

	allowed, err := f.node(1).MayDelete(t.Context(), []string{p.Topic, newName()})
	require.NoError(t, err)
	require.Equal(t, map[string]bool{p.Topic: true}, allowed)
}

func TestALateOrNegativeDeleteRecordsDeletesNothing(t *testing.T) {
	t.Parallel()
	f := shared(t)
	p := f.create(newName(), 1, nil)
	f.produce(p, 10)
	require.ErrorIs(t, f.deleteRecords(map[cluster.Partition]int64{p: 5}, -time.Millisecond)[p], cluster.ErrTooLate)
	_, err := f.node(1).DeleteRecords(t.Context(), map[cluster.Partition]int64{p: -1}, time.Now().Add(time.Minute))
	require.Error(t, err)
	require.Zero(t, f.position(1, p).LogStart)
}

// This is why the caller must check the id, and be quick.
func TestDeleteRecordsGoesByName(t *testing.T) {
	t.Parallel()
	f := shared(t)
	old := f.create(newName(), 1, nil)
	f.delete(old)
	p := f.create(old.Topic, 1, nil)
	f.produce(p, 10)

	for epoch, want := range []bool{true, false} {
		leads, err := f.node(1).Leads(t.Context(), map[cluster.Partition]int32{old: int32(epoch), p: int32(epoch)})
		require.NoError(t, err)
		require.Equal(t, map[cluster.Partition]bool{old: false, p: want}, leads)
	}
	require.NoError(t, f.deleteRecords(map[cluster.Partition]int64{old: 5}, time.Minute)[old])
	require.EqualValues(t, 5, f.position(1, p).LogStart)
}
