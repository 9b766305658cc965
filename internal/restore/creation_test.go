package restore

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestConfigsThatTheTargetRefusesAreAdjusted(t *testing.T) {
	l := newLive(t)
	c, topic := l.connect(map[string]string{
		segmentSize: "10", "min.cleanable.dirty.ratio": "2", compressionType: "brotli", "vendor.config": "1",
		"min.compaction.lag.ms": "20000", "max.compaction.lag.ms": "10000", minInSync: "2",
	})
	planned, err := c.planCreation(t.Context(), topic, 0)
	require.NoError(t, err)
	l.requireAbsent(l.name())
	lowest := "14"
	if testenv.KafkaAtLeast(4, 0) {
		lowest = "1048576"
	}
	require.Equal(t, map[string]string{
		segmentSize: lowest, "min.cleanable.dirty.ratio": "1", "max.compaction.lag.ms": "10000", minInSync: "2",
		retentionTime: unlimited, retentionBytes: unlimited,
	}, planned.Configs)
	require.EqualValues(t, 1, planned.Replicas)
	require.Equal(t, "604800000", planned.Defaults[retentionTime])
	for _, note := range []string{
		"changed segment.bytes from 10 to " + lowest, "left out the config compression.type=brotli",
		"left out the config vendor.config", "left out the config min.compaction.lag.ms", "min.insync.replicas is 2",
	} {
		require.Contains(t, notesOf(topic), note)
	}

	require.NoError(t, l.kafka.CreateTopic(t.Context(), l.name(), 1, planned.Configs))
	resumed, _ := l.connect(nil)
	again, err := resumed.planCreation(t.Context(), topic, 0)
	require.NoError(t, err)
	require.Equal(t, planned, again)
	_, err = c.planCreation(t.Context(), topic, 2)
	require.ErrorIs(t, err, kerr.InvalidReplicationFactor)
}

func TestPortableConfigsAreTakenAsTheyAre(t *testing.T) {
	l := newLive(t)
	// Each is the lowest that Kafka 3 takes.
	c, topic := l.connect(map[string]string{
		segmentSize: "14", "segment.ms": "1", "segment.index.bytes": "4", "max.compaction.lag.ms": "1", maxMessageBytes: "0",
		"flush.messages": "1", "index.interval.bytes": "0", "message.format.version": "2.8", timestampDifference: "5",
		"message.downconversion.enable": "false", "confluent.placement.constraints": "{}",
	})
	configs, notes := topic.PortableConfigs()
	require.Len(t, notes, 5)
	planned, err := c.validate(t.Context(), l.name(), 1, 0, configs)
	require.NoError(t, err)

	if testenv.KafkaAtLeast(4, 4) {
		topic.Source.Configs = planned.Defaults
		configs, notes = topic.PortableConfigs()
		require.Empty(t, notes, "this release of Kafka has a config that the list lacks")
		require.Subset(t, append(slices.Collect(maps.Keys(configs)), internalSegmentSize), portableConfigs)
	}
}

func TestRetentionIsGivenBackOnlyWhereNothingNeededExpires(t *testing.T) {
	now := time.UnixMilli(100 * time.Hour.Milliseconds())
	aged := func(age time.Duration) int64 { return now.Add(-age).UnixMilli() }
	day := map[string]string{cleanupPolicy: "delete", retentionTime: "86400000", retentionBytes: "1000"}
	for log, safe := range map[restoredLog]bool{
		{Oldest: -1}: true,
		{Oldest: aged(22 * time.Hour), Largest: 1000}:                true,
		{Oldest: aged(22 * time.Hour), Largest: 1001}:                false,
		{Oldest: aged(23*time.Hour + time.Minute)}:                   false,
		{Oldest: aged(50 * time.Hour), Archived: true}:               true,
		{Oldest: aged(50 * time.Hour), Archived: true, Unread: true}: false,
		{Oldest: aged(time.Hour), Archived: true, Unread: true}:      true,
	} {
		require.Equal(t, safe, log.outlasts(day, now), "%+v", log)
	}
	day[cleanupPolicy] = "compact"
	require.True(t, restoredLog{Largest: 5000}.outlasts(day, now))
}

func (l *live) createClosed() {
	require.NoError(l.t, l.kafka.CreateTopic(l.t.Context(), l.name(), 1,
		map[string]string{maxMessageBytes: closedMessageBytes, retentionTime: unlimited, retentionBytes: unlimited}))
}

func TestOpenGivesTheOriginalConfigsBackOnce(t *testing.T) {
	l := newLive(t)
	l.createClosed()
	c, topic := l.connect(map[string]string{maxMessageBytes: "5000", retentionBytes: "9000"})
	fresh := restoredLog{Oldest: time.Now().UnixMilli()}
	require.NoError(t, c.openAll(t.Context(), map[*Topic]restoredLog{topic: fresh}))
	l.requireOverrides(topic.Source.Configs)
	require.Contains(t, notesOf(topic), "the cluster's default retention.ms (here 604800000) and retention.bytes=9000")

	require.NoError(t, c.alterConfigs(t.Context(), l.name(), map[string]string{retentionBytes: "99000"}))
	changed := map[string]string{maxMessageBytes: "5000", retentionBytes: "99000"}
	l.requireOverrides(changed)
	require.NoError(t, c.openAll(t.Context(), map[*Topic]restoredLog{topic: fresh}))
	require.Contains(t, notesOf(topic), "retention.bytes=99000; its original retention was")
	l.requireOverrides(changed)
}

func TestOpenPrintsTheCommandForARetentionThatIsNotSafe(t *testing.T) {
	l := newLive(t)
	l.createClosed()
	c, topic := l.connect(map[string]string{retentionTime: "7200000", maxMessageBytes: closedMessageBytes})
	require.NoError(t, c.openAll(t.Context(), map[*Topic]restoredLog{topic: {Oldest: 5}}))
	l.requireOverrides(map[string]string{retentionTime: unlimited, retentionBytes: unlimited})

	_, command, _ := strings.Cut(notesOf(topic), "\n  kafka-configs.sh ")
	class := "kafka.admin.ConfigCommand"
	if testenv.KafkaAtLeast(4, 4) {
		class = "org.apache.kafka.tools.ConfigCommand"
	}
	testenv.KafkaTool(t, class, strings.Fields(command)...)
	l.requireOverrides(map[string]string{retentionTime: "7200000"})
}

func TestOpenGoesOnPastATopicThatFails(t *testing.T) {
	l := newLive(t)
	l.createClosed()
	c, topic := l.connect(map[string]string{maxMessageBytes: "5000"})
	other := &Topic{Name: "A" + l.name(), Source: manifest.Topic{Configs: map[string]string{maxMessageBytes: "many"}}}
	require.NoError(t, l.kafka.CreateTopic(t.Context(), other.Name, 1, map[string]string{maxMessageBytes: closedMessageBytes}))
	err := c.openAll(t.Context(), map[*Topic]restoredLog{topic: {Oldest: -1}, other: {Oldest: -1}})
	require.ErrorContains(t, err, "topic "+other.Name)
	require.Empty(t, other.Notes)
	l.requireOverrides(topic.Source.Configs)
}

func TestAPrintedCommandHasTheClientsConfig(t *testing.T) {
	flags := Cluster{Brokers: []string{"a:1", "[::1]:2"}, ClientConfig: "my client"}.toolFlags()
	require.Equal(t, "kafka-configs.sh --bootstrap-server 'a:1,[::1]:2' --command-config 'my client' --alter "+
		"--entity-type topics --entity-name t --add-config 'cleanup.policy=[compact,delete]' --delete-config retention.ms",
		alterCommand(flags, "t", map[string]string{cleanupPolicy: "compact,delete", retentionTime: ""}))
}
