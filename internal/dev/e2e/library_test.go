package e2e

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/consumer"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// spreadOverTiers leaves offsets [0, 100) in the archive alone, [100, 200) in both tiers, and [200, 300) on the broker alone.
func (p *partition) spreadOverTiers(backfillFlags ...string) {
	p.t.Helper()
	p.produce(200)
	p.waitCheckpointed()
	p.rig.startBackfill(backfillFlags...).wait().ok(p.t)
	p.deleteRecords(100)
	p.produce(100)
}

// offsetsByMode returns what each mode reads of such a partition, from the earliest.
func offsetsByMode() map[consumer.Mode][]int64 {
	return map[consumer.Mode][]int64{
		consumer.KafkaPreferred: countUp(0, 300), consumer.ArchivePreferred: countUp(0, 300),
		consumer.ArchiveOnly: countUp(0, 200), consumer.KafkaOnly: countUp(100, 300),
	}
}

func countUp(first, end int64) (offsets []int64) {
	for offset := first; offset < end; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}

func openLibrary(t *testing.T, url string, options consumer.Options) *consumer.Tier {
	t.Helper()
	tier, err := consumer.Open(t.Context(), url, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, tier.Close()) })
	return tier
}

func TestLibraryJoinsTheTiersForEachClient(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	// The library is told neither the name nor the bits, and another cluster shares the store.
	recordedStore(t, r.bucket)
	p.spreadOverTiers("--cluster", "named", "--entropy-bits", "9")
	broker := r.kafka.Bootstrap()[0]

	for mode, want := range offsetsByMode() {
		for name, read := range map[string]func(*testing.T, *consumer.Tier, string, string, int) []int64{
			"franz-go": dialWithFranz, "sarama": dialWithSarama, "kafka-go": dialWithKafkaGo,
		} {
			t.Run(string(mode)+"/"+name, func(t *testing.T) {
				tier := openLibrary(t, r.bucket.URL, consumer.Options{Mode: mode})
				require.Equal(t, want, read(t, tier, broker, p.topic, len(want)))
			})
		}
	}
	t.Run("the caller's store", func(t *testing.T) {
		tier := openLibrary(t, "", consumer.Options{Mode: consumer.KafkaPreferred, Store: r.bucket.Open(t)})
		require.Equal(t, countUp(0, 300), dialWithFranz(t, tier, broker, p.topic, 300))
	})
	t.Run("a topic that is left out", func(t *testing.T) {
		tier := openLibrary(t, r.bucket.URL, consumer.Options{Mode: consumer.KafkaPreferred, Topics: map[string]bool{p.topic: false}})
		require.Equal(t, countUp(100, 300), dialWithFranz(t, tier, broker, p.topic, 200))
	})
}

func dialWithFranz(t *testing.T, tier *consumer.Tier, broker, topic string, count int) []int64 {
	return pollOffsets(t, count, newClient(t, broker, kgo.Dialer(tier.Dial),
		kgo.ConsumeTopics(topic), kgo.ConsumerGroup(topic+t.Name()), kgo.FetchMaxWait(pollInterval)))
}

func pollOffsets(t *testing.T, count int, client *kgo.Client) (offsets []int64) {
	t.Helper()
	for _, record := range pollUntil(t, client, func(read []*kgo.Record) bool { return len(read) >= count }) {
		offsets = append(offsets, record.Offset)
	}
	return offsets
}

type tierAsProxy struct{ *consumer.Tier }

func (p tierAsProxy) Dial(network, address string) (net.Conn, error) {
	return p.Tier.Dial(context.Background(), network, address)
}

func dialWithSarama(t *testing.T, tier *consumer.Tier, broker, topic string, count int) (offsets []int64) {
	config := sarama.NewConfig()
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer, config.Consumer.MaxWaitTime = true, tierAsProxy{tier}, pollInterval
	client, err := sarama.NewConsumer([]string{broker}, config)
	require.NoError(t, err)
	defer client.Close()
	partition, err := client.ConsumePartition(topic, 0, sarama.OffsetOldest)
	require.NoError(t, err)
	defer partition.Close()
	for deadline := time.After(waitTimeout); len(offsets) < count; {
		select {
		case message, open := <-partition.Messages():
			require.True(t, open, "sarama gave up after %d records", len(offsets))
			offsets = append(offsets, message.Offset)
		case <-deadline:
			t.Fatalf("sarama read %d records of %d", len(offsets), count)
		}
	}
	return offsets
}

func dialWithKafkaGo(t *testing.T, tier *consumer.Tier, broker, topic string, count int) (offsets []int64) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{broker}, Dialer: &kafka.Dialer{DialFunc: tier.Dial}, Topic: topic, GroupID: topic + t.Name(), MaxWait: time.Second,
	})
	defer reader.Close()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	for len(offsets) < count {
		message, err := reader.FetchMessage(ctx)
		require.NoError(t, err, "after %d records", len(offsets))
		offsets = append(offsets, message.Offset)
	}
	return offsets
}
