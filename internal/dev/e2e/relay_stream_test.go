package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// The other partitions make responses so large that the relay streams them, and so must put the first off.
func TestClientsReadAnArchivedPartitionBesideLargeLiveOnes(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	partitions := r.newTopic("orders", servedPartitions, configs{"segment.bytes": "10000000"})
	s, first := r.startRelay(), partitions[0]
	var records []*kgo.Record
	for _, p := range partitions {
		for ; p.end < phaseRecords*phases; p.end++ {
			records = append(records, &kgo.Record{Topic: p.topic, Partition: p.index, Value: fmt.Appendf(nil, "order-%d-%020d", p.index, p.end)})
		}
	}
	producer := newClient(t, s.bootstrap, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	require.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	first.backfill()
	var drop kadm.Offsets
	drop.AddOffset(first.topic, first.index, first.end, -1)
	_, err := r.kafka.Admin.DeleteRecords(t.Context(), drop)
	require.NoError(t, err)
	require.Equal(t, first.end, first.logStart())

	for _, client := range []string{"java-classic", "kcat", "franz-go", "sarama"} {
		t.Run(client, func(t *testing.T) {
			requireEachOnceInOrder(t, tierReaders()[client](t, s.bootstrap, first.topic, r.prefix+client))
		})
	}
}
