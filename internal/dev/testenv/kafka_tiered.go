package testenv

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

var sharedTieredKafka shared[*Cluster]

// TieredKafka returns a broker with Kafka's own tiered storage, which the tests of this binary share. Its
// plugin is LocalTieredStorage, from Kafka's tests. Use topic names of your own, and do not stop it.
func TieredKafka(tb testing.TB) *Cluster {
	tb.Helper()
	NeedKafka(tb)
	plugin := toolDir(tb, "tiered-storage-"+kafkaVersion())
	return sharedTieredKafka.get(tb, func(dir string) (*Cluster, func(), error) {
		c, err := StartKafka(context.Background(), dir, KafkaOptions{Properties: map[string]string{
			"remote.log.storage.system.enable":          "true",
			"remote.log.storage.manager.class.name":     "org.apache.kafka.server.log.remote.storage.LocalTieredStorage",
			"remote.log.storage.manager.class.path":     filepath.Join(plugin, "*"),
			"rsm.config.dir":                            filepath.Join(dir, "remote"),
			"remote.log.manager.task.interval.ms":       "200",
			"remote.log.metadata.manager.listener.name": "PLAINTEXT",

			"rlmm.config.remote.log.metadata.topic.num.partitions":     "1",
			"rlmm.config.remote.log.metadata.topic.replication.factor": "1",
			"rlmm.config.remote.log.metadata.topic.min.isr":            "1",
		}})
		if err != nil {
			return nil, nil, err
		}
		return c, c.Close, nil
	})
}

// CreateTieredTopic creates a topic on [TieredKafka]. Its segments are of 64 KiB, and go to the remote storage
// once they have rolled. They also stay on the broker's disk until [Cluster.DropLocalSegments]. configs win.
func (c *Cluster) CreateTieredTopic(tb testing.TB, name string, partitions int32, configs map[string]string) {
	tb.Helper()
	all := map[string]string{"remote.storage.enable": "true", "segment.bytes": "65536", "retention.ms": "-1"}
	maps.Copy(all, configs)
	require.NoError(tb, c.CreateTopic(tb.Context(), name, partitions, all))
}

// DropLocalSegments has the broker keep a tiered topic's rolled segments only remotely, from now on.
// It returns each partition's local log start, once no rolled segment or deleted file is left on disk.
// A segment with an open transaction never leaves the disk.
func (c *Cluster) DropLocalSegments(tb testing.TB, topic string) map[int32]int64 {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), kafkaTimeout)
	defer cancel()
	// By size and not by age, for which Kafka would roll the active segment too.
	altered, err := c.Admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "local.retention.bytes", Value: new("1")}}, topic)
	require.NoError(tb, err)
	require.NoError(tb, altered[0].Err, altered[0].ErrMessage)
	starts := map[int32]int64{}
	require.NoError(tb, retry(ctx, "wait until the history of "+topic+" is only remote", func(ctx context.Context) error {
		listed, err := c.Admin.ListLocalLogStartOffsets(ctx, topic)
		if err != nil {
			return err
		}
		for partition, start := range listed[topic] {
			files, _ := filepath.Glob(filepath.Join(c.Brokers[0].PartitionDir(topic, partition), "*.log*"))
			if len(files) != 1 {
				return fmt.Errorf("partition %d has %d segments on disk", partition, len(files))
			}
			if filepath.Base(files[0]) != fmt.Sprintf("%020d.log", start.Offset) {
				return fmt.Errorf("partition %d has only %s, and starts at %d", partition, files[0], start.Offset)
			}
			starts[partition] = start.Offset
		}
		return listed.Error()
	}))
	return starts
}
