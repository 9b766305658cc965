package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func endOffsets(t *testing.T, kafka *testenv.Cluster, partitions []topicPartition) map[topicPartition]int64 {
	t.Helper()
	return listedOffsets(t, kafka.Admin.ListEndOffsets, partitions)
}

func listedOffsets(t *testing.T, list func(context.Context, ...string) (kadm.ListedOffsets, error), partitions []topicPartition) map[topicPartition]int64 {
	t.Helper()
	offsets := map[topicPartition]int64{}
	for _, p := range partitions {
		waitFor(t, fmt.Sprint("the leader of ", p, " answers"), func() bool {
			listed, err := list(t.Context(), p.topic)
			found, ok := listed.Lookup(p.topic, p.index)
			offsets[p] = found.Offset
			return err == nil && ok && found.Err == nil
		})
	}
	return offsets
}

func seenOf(r *kgo.Record) seenRecord {
	return seenRecord{r.Offset, fmt.Sprintf("%d %#v %#v %#v", r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers)}
}

// readPartitions reads from the start to the end. It never ends if a transaction
// is left open under read_committed.
func readPartitions(t *testing.T, kafka *testenv.Cluster, partitions []topicPartition, level kgo.IsolationLevel) map[topicPartition][]seenRecord {
	t.Helper()
	ends, starts := endOffsets(t, kafka, partitions), listedOffsets(t, kafka.Admin.ListStartOffsets, partitions)
	from := map[string]map[int32]kgo.Offset{}
	for _, p := range partitions {
		if from[p.topic] == nil {
			from[p.topic] = map[int32]kgo.Offset{}
		}
		from[p.topic][p.index] = kgo.NewOffset().AtStart()
		if starts[p] == ends[p] {
			delete(ends, p)
		}
	}
	client := kafka.NewClient(t, kgo.ConsumePartitions(from), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(1500))
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	read := map[topicPartition][]seenRecord{}
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "still short of %v", ends)
		for r := range fetches.RecordsAll() {
			p := topicPartition{r.Topic, r.Partition}
			if !r.Attrs.IsControl() {
				read[p] = append(read[p], seenOf(r))
			}
			if r.Offset+1 >= ends[p] {
				delete(ends, p)
			}
		}
	}
	return read
}

// resumed returns the first record that a member of the group gets of each of these partitions.
func resumed(t *testing.T, kafka *testenv.Cluster, group string, partitions []topicPartition) map[topicPartition]seenRecord {
	t.Helper()
	var topics []string
	for _, p := range partitions {
		topics = append(topics, p.topic)
	}
	client := kafka.NewClient(t, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topics...), kgo.DisableAutoCommit(), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	first := map[topicPartition]seenRecord{}
	for _, p := range partitions {
		for first[p] == (seenRecord{}) {
			fetches := client.PollFetches(ctx)
			require.NoError(t, fetches.Err())
			for r := range fetches.RecordsAll() {
				if q := (topicPartition{r.Topic, r.Partition}); first[q] == (seenRecord{}) {
					first[q] = seenOf(r)
				}
			}
		}
	}
	return first
}

func committedOffset(t *testing.T, kafka *testenv.Cluster, group string, p topicPartition) int64 {
	t.Helper()
	offsets, err := kafka.Admin.FetchOffsets(t.Context(), group)
	require.NoError(t, err)
	offset, ok := offsets.Lookup(p.topic, p.index)
	require.True(t, ok, "group %s has no offset in %v", group, p)
	return offset.At
}
