package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// recovery is a lost cluster, and the new one that it is restored to.
type recovery struct {
	*lostCluster
	kafka  *testenv.Cluster
	mapDir string
}

func TestALostClusterIsRestored(t *testing.T) {
	binary(t)
	r := &recovery{lostCluster: loseCluster(t), mapDir: t.TempDir()}
	r.kafka = newSteadyCluster(t)
	require.Contains(t, r.command(t, "gc", "--dry-run").ok(t), "plain-0", "without a hold, the source would go")

	t.Run("by producing", r.byProducing)
	t.Run("to a point in time", r.toAPointInTime)
	t.Run("refusals", r.refusals)
	t.Run("by files", r.byFiles)

	r.command(t, "hold", "--release", "--topic", "*").ok(t)
	require.Contains(t, r.command(t, "gc").ok(t), "plain-0")

	t.Run("by adoption", r.byAdoption) // it destroys the cluster
}

func (r *recovery) command(t *testing.T, args ...string) result {
	t.Helper()
	return sediment(t, append(args, "--store", r.storeURL)...)
}

func (r *recovery) toBrokers(flags ...string) []string {
	return append([]string{"restore", "--store", r.storeURL, "--to-brokers", strings.Join(r.kafka.Bootstrap(), ","), "--map-dir", r.mapDir}, flags...)
}

// awaitRetention returns once the brokers have expired a record as old as those restored.
func (r *recovery) awaitRetention(t *testing.T) {
	canary := topicPartition{"canary-" + strings.ReplaceAll(filepath.Base(t.Name()), " ", "_"), 0}
	require.NoError(t, r.kafka.CreateTopic(t.Context(), canary.topic, 3, nil))
	for canary.index = range 3 {
		produceAll(t, r.kafka.Client, &kgo.Record{Topic: canary.topic, Partition: canary.index, Timestamp: r.cut})
	}
	for canary.index = range 3 {
		waitFor(t, "retention runs", func() bool {
			return listedOffsets(t, r.kafka.Admin.ListStartOffsets, []topicPartition{canary})[canary] == 1
		})
	}
}

// requireResumed checks that the group goes on with the record that it would have read next.
func (r *recovery) requireResumed(t *testing.T, prefix string) {
	behind := []topicPartition{{prefix + "plain", 0}, {prefix + "txn", 0}, {prefix + "compacted", 0}}
	first := resumed(t, r.kafka, restoredGroup, behind)
	for _, p := range behind {
		source := topicPartition{strings.TrimPrefix(p.topic, prefix), p.index}
		next := slices.IndexFunc(r.committed[source], func(s seenRecord) bool { return s.offset >= r.group[source] })
		require.Equal(t, r.committed[source][next].content, first[p].content, p)
	}
	atEnd := topicPartition{prefix + "plain", 1}
	require.Equal(t, endOffsets(t, r.kafka, []topicPartition{atEnd})[atEnd], committedOffset(t, r.kafka, restoredGroup, atEnd))
}
