package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestAnArchivedFetchFromAFollowerCarriesItsStableOffset(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.NewKafka(t, testenv.KafkaOptions{Brokers: 2}), testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.produce(10)
	p.backfill()
	open := r.kafka.NewClient(t, kgo.TransactionalID("open"), kgo.TransactionTimeout(10*time.Minute))
	require.NoError(t, open.BeginTransaction())
	require.NoError(t, open.ProduceSync(t.Context(), &kgo.Record{Topic: p.topic}).FirstErr())

	s := r.startRelay("--mode", "archive-preferred")
	client := newClient(t, s.bootstrap)
	metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &p.topic}}}).RequestWith(t.Context(), client)
	require.NoError(t, err)
	follower := client.Broker(int(3 - metadata.Topics[0].Partitions[0].Leader))

	req, asked := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	req.IsolationLevel, asked.PartitionMaxBytes = 1, 1<<20
	req.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, TopicID: metadata.Topics[0].TopicID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	var got kmsg.FetchResponseTopicPartition
	s.waitFor("the follower has the open transaction", func() bool {
		resp, err := req.RequestWith(t.Context(), follower)
		require.NoError(t, err)
		got = resp.Topics[0].Partitions[0]
		return len(got.RecordBatches) > 0 && got.HighWatermark == 11
	})
	require.EqualValues(t, 10, got.LastStableOffset)
	require.Positive(t, s.metric("serve_fetched_bytes_total"))
}
