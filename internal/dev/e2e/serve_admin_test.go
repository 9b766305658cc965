package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/manifest"
)

const consoleConsumer = "org.apache.kafka.tools.consumer.ConsoleConsumer"

func TestKafkasToolsDescribeTheArchive(t *testing.T) {
	t.Parallel()
	bucket := testenv.Directory(t)
	store := recordedStore(t, bucket)
	setConfigs(t, bucket, "orders", configs{"max.message.bytes": "2000000"})
	s := startServe(t, store, t.TempDir())
	tool := func(class string, args ...string) string {
		return testenv.KafkaTool(t, class, append(args, "--bootstrap-server", s.bootstrap)...)
	}

	topics := tool("org.apache.kafka.tools.TopicCommand", "--describe")
	require.Regexp(t, `Topic: orders\s.*PartitionCount: 2\s.*Configs: max.message.bytes=2000000\n`, topics)
	require.Regexp(t, `Topic: payments\s+Partition: 0\s+Leader: 0\s`, topics)
	if !testenv.KafkaAtLeast(4, 4) { // earlier releases name these classes and options otherwise
		return
	}
	require.Contains(t, tool("org.apache.kafka.tools.ConfigCommand", "--describe", "--topic", "orders"), " max.message.bytes=2000000 ")
	require.Contains(t, tool("org.apache.kafka.tools.GetOffsetShell", "--time", "earliest-local"), "orders:1:0\n")

	require.Contains(t, tool(consoleConsumer, "--topic", "orders", "--command-property", "group.protocol=consumer"),
		"Set group.protocol=classic")
	s.waitLog("group.protocol=consumer is not supported")
}

// setConfigs records a topic's overrides, as an agent would have.
func setConfigs(t *testing.T, bucket testenv.Bucket, name string, overrides configs) {
	archive := (&rig{t: t, bucket: bucket}).archive()
	topics, _, err := archive.Topics(t.Context(), func(topic, _ string) bool { return topic == name })
	require.NoError(t, err)
	_, err = archive.UpdateTopic(t.Context(), name, topics[0].ID, func(topic *manifest.Topic) error {
		topic.Configs = overrides
		return nil
	})
	require.NoError(t, err)
}
