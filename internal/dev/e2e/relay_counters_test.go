package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestArchivePreferredSparesTheBroker(t *testing.T) {
	t.Parallel()
	kafka := testenv.NewKafka(t, testenv.KafkaOptions{Counters: true})
	r := newRigOn(t, kafka, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.produce(1500)
	p.backfill()

	client := p.follow(r.startRelay("--mode", "archive-preferred"), 0)
	requireReads(t, client, 0, 1500)
	require.Zero(t, kafka.Brokers[0].BytesOut(t, p.topic))

	p.produce(10)
	requireReads(t, client, 1500, 1510)
	var sent int64
	waitFor(t, "the broker counts the records that the archive lacks", func() bool {
		sent = kafka.Brokers[0].BytesOut(t, p.topic)
		return sent >= 10*valueSize
	})
	require.Less(t, sent, int64(30*valueSize))
}
