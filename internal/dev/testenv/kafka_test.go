package testenv

import (
	"bytes"
	"crypto/rand"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func produceKilobytes(t *testing.T, c *Cluster, topic string, n int) {
	t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Value: bytes.Repeat([]byte("x"), 1000)}
	}
	require.NoError(t, c.Client.ProduceSync(t.Context(), records...).FirstErr())
}

func TestKafkaRollsAndDeletesSmallSegments(t *testing.T) {
	c := Kafka(t)
	topic := "small-" + rand.Text()
	require.NoError(t, c.CreateTopic(t.Context(), topic, 2, map[string]string{
		"segment.bytes": "512000", "retention.bytes": "512000",
	}))
	dir := c.Brokers[0].PartitionDir(topic, 0)
	first := filepath.Join(dir, "00000000000000000000.log")
	require.FileExists(t, first)

	produceKilobytes(t, c, topic, 1200)
	require.Eventually(t, func() bool {
		left, err := filepath.Glob(first + "*")
		return err == nil && len(left) == 0
	}, 25*time.Second, pollInterval, "with Kafka's default delays this takes a minute and a half")
}

func TestKafkaOutlivesItsLeader(t *testing.T) {
	c := NewKafka(t, KafkaOptions{Brokers: 2})
	require.NoError(t, c.CreateTopic(t.Context(), "orders", 1, nil))
	produceKilobytes(t, c, "orders", 10)
	topics, err := c.Admin.ListTopics(t.Context(), "orders")
	require.NoError(t, err)
	leader := c.Broker(topics["orders"].Partitions[0].Leader)

	leader.Kill()
	produceKilobytes(t, c, "orders", 10)
	require.NoError(t, leader.Start(t.Context()))
	leader.Stop()
	require.FileExists(t, filepath.Join(leader.LogDirs[0], ".kafka_cleanshutdown"))
}

func TestKafkaReadsTheRecordedLogDir(t *testing.T) {
	logs, err := filepath.Glob(filepath.Join(RecordedLogDir(t), "*", "*.log"))
	require.NoError(t, err)
	dump := DumpLogSegments(t, "--deep-iteration", "--files", strings.Join(logs, ","))
	require.Equal(t, 600+600+417+219, strings.Count(dump, "| offset: "))
	require.Equal(t, 3, strings.Count(dump, "endTxnMarker: ABORT"))
	require.NotContains(t, dump, "isvalid: false")
}
