package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func TestATransactionThatOutlastsItsRecordsOnTheBrokerDoesNotHangAndCanStillCommit(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartitionOn("orders", nil, 1)
	producer := r.kafka.NewClient(t, kgo.TransactionalID(p.topic), kgo.TransactionTimeout(2*waitTimeout))
	require.NoError(t, producer.BeginTransaction())
	p.produce(5)
	p.produceWith(producer, 5)
	p.produce(5)
	agent := r.startAgent("--max-upload-interval", "100ms", "--rescan-interval", "200ms")
	p.waitEnd(15)
	agent.waitMetric("unstable_offsets", 10)
	require.Equal(t, new(int64(5)), p.caveats().Stable)
	r.coverage().is(true, map[string]coverage.State{p.String(): coverage.Covered})

	p.deleteRecords(12)
	r.coverage().is(true, map[string]coverage.State{p.String(): coverage.Covered})

	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	p.waitEnd(16)
	agent.waitMetric("unstable_offsets", 0)
	p.requireAcknowledged(0, 15)
	r.coverage().is(true, map[string]coverage.State{p.String(): coverage.Covered})
}

func TestATransactionThatTheLeaderKnowsNothingOfEnds(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartitionOn("orders", nil, 1)
	p.produce(10)
	p.produce(10)
	p.deleteRecords(10)

	// Another replica had the deleted offsets, and among them a transaction that never ended.
	clusterID, err := r.kafka.Admin.BrokerMetadata(t.Context())
	require.NoError(t, err)
	metadata, err := os.ReadFile(p.dir() + "/partition.metadata")
	require.NoError(t, err)
	old := st.NewDir(t, clusterID.Cluster, 2)
	log := old.Partition(p.topic, 0, st.TopicID)
	require.NoError(t, os.WriteFile(log.Path+"/partition.metadata", metadata, 0o600))
	log.Append(0, st.Records(0, 5), st.Txn(1<<40, 5, 10))
	for _, batch := range batches(readFile(t, p.dir()+"/00000000000000000000.log")) {
		if batch.first >= 10 {
			log.Append(0, st.Raw(batch.data))
		}
	}
	log.SetHighWatermark(20)
	r.read("backfill", "--log-dir", old.Path).ok(t)
	require.Equal(t, new(int64(5)), p.caveats().Stable)

	agent := r.startAgent("--max-upload-interval", "100ms")
	agent.waitLog("its records count as aborted")
	require.Nil(t, p.caveats().Stable)
	want := append(countUp(0, 5), countUp(10, 20)...)
	for _, flags := range [][]string{nil, {"--brokers", r.kafka.Brokers[0].Address}} {
		offsets, _ := p.consumed(flags...)
		require.Equal(t, want, offsets)
	}
	r.coverage().is(true, map[string]coverage.State{p.String(): coverage.Covered})
}
