package main

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// The broker has offsets [20, 30), as if a restore had given it the first five. The settings still name the lost cluster.
func TestCommandsWithBrokersTakeTheRestoredArchive(t *testing.T) {
	const topic, group = "adopted-orders", "adopted-audit"
	ctx, kafka := t.Context(), testenv.Kafka(t)
	require.NoError(t, kafka.CreateTopic(ctx, topic, 1, nil))
	client := kafka.NewClient(t)
	admin := kadm.NewClient(client)
	var want []string
	for offset := range 30 {
		want = append(want, fmt.Sprint("value ", offset))
		require.NoError(t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(want[offset])}).FirstErr())
	}
	deleted, err := admin.DeleteRecords(ctx, kadm.Offsets{topic: {0: {Topic: topic, At: 20}}})
	require.NoError(t, err)
	require.NoError(t, deleted.Error())
	require.NoError(t, admin.CommitAllOffsets(ctx, group, kadm.Offsets{topic: {0: {Topic: topic, At: 7, LeaderEpoch: 0}}}))
	metadata, err := admin.Metadata(ctx, topic)
	require.NoError(t, err)

	logs := st.NewDir(t, st.ClusterID, 1)
	lost := logs.Partition("orders", 0, st.TopicID)
	lost.Append(0, st.Records(0, 28).InEpoch(9))
	lost.SetHighWatermark(28)
	dir := backfilled(t, logs.Path)
	s := testenv.Bucket{URL: dir}.Open(t)
	prod, err := manifest.Open(ctx, s, "prod")
	require.NoError(t, err)
	source := layout.Partition{Topic: "orders", TopicID: st.TopicID}
	archivetest.Restore{From: prod, To: archivetest.Open(t, s, "staging"), Source: source, Target: source, Clone: true}.Link(t)
	id := metadata.Topics[topic].ID
	archivetest.Restore{
		From: prod, To: archivetest.Open(t, s, kafka.ID), Joints: []manifest.Joint{{Offset: 25, Horizon: 28, Tail: 20}},
		Source: source, Target: layout.Partition{Topic: topic, TopicID: base64.RawURLEncoding.EncodeToString(id[:])},
	}.Link(t)

	run := func(args string) result {
		return sediment(t, append(strings.Fields(args), "--store", dir, "--brokers", kafka.Bootstrap()[0])...)
	}
	lines := func(values []string) string { return strings.Join(values, "\n") + "\n" }
	const consume = "consume --reset none --topic " + topic
	require.Equal(t, lines(want), run(consume).ok(t))
	require.Equal(t, lines(want[:25]), run(consume+" --mode archive-only --cluster prod").ok(t))
	require.Equal(t, lines(want[7:]), run(consume+" --mode archive-preferred --cluster prod --group "+group).ok(t))
	run("agents --cluster prod").failed(t, exitFailed, "Using archive "+kafka.ID, "missing on")

	line := jsonLines[coverageJSON](t, run("coverage --json --cluster prod --topic "+topic).stdout)[0]
	require.Equal(t, kafka.ID, line.Cluster)
	require.Equal(t, []int64{0, 25, 5}, []int64{*line.Start, *line.Joint, *line.LagOffsets})
}
