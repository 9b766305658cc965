package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const agedSuccessorID = "successor-of-orders-0A"

// agedAndLinked is an aged archive whose topic orders has been restored to archive "next".
func agedAndLinked(t *testing.T, r archivetest.Restore) string {
	dir := agedArchive(t)
	s := testenv.Bucket{URL: dir}.Open(t)
	var err error
	r.From, err = manifest.Open(t.Context(), s, "prod")
	require.NoError(t, err)
	r.To = archivetest.Open(t, s, "next")
	r.Source = layout.Partition{Topic: "orders", TopicID: segmenttest.TopicID}
	r.Target = layout.Partition{Topic: "orders", TopicID: agedSuccessorID}
	r.Link(t)
	return dir
}

func ordersLogs(t *testing.T, dir string) (n int) {
	for path := range contents(t, dir) {
		if strings.Contains(path, "/prod/orders/") && strings.HasSuffix(path, ".log") {
			n++
		}
	}
	return n
}

func TestTrimCrossesALink(t *testing.T) {
	for flags, left := range map[string]int{"--before-offset 15": 4, "--before-time 15d": 2, "--all --partition 1": 3} {
		t.Run(flags, func(t *testing.T) {
			dir := agedAndLinked(t, archivetest.Restore{})
			before := contents(t, dir)
			shown, _, _ := strings.Cut(trimOrders(t, dir, flags).ok(t), "Add --yes")
			require.Contains(t, shown, "of archive prod")
			require.Equal(t, before, contents(t, dir))

			require.Equal(t, strings.Replace(shown, "Would delete", "Deleted", 1), trimOrders(t, dir, flags+" --yes").ok(t))
			require.Equal(t, left, ordersLogs(t, dir))
		})
	}
}

func TestTrimOfACloneOnlyHides(t *testing.T) {
	dir := agedAndLinked(t, archivetest.Restore{Clone: true})
	out := trimOrders(t, dir, "--cluster next --before-time 15d --yes").ok(t)
	require.Contains(t, out, "offsets [0, 20), hidden")
	require.Contains(t, out, "Nothing changes in their source")
	require.Equal(t, 6, ordersLogs(t, dir))
	require.Contains(t, sediment(t, "hold", "--store", dir, "--cluster", "next", "--topic", "orders").ok(t), "a hold of its own")
}

func TestASuccessorsHoldStopsATrimOfItsSource(t *testing.T) {
	dir := agedAndLinked(t, archivetest.Restore{})
	require.NotContains(t, sediment(t, "hold", "--store", dir, "--topic", "orders").ok(t), "does not cover")
	trimOrders(t, dir, "--cluster prod --all --yes").failed(t, exitFailed, "hold --release --cluster=next --topic=orders --topic-id=")
	sediment(t, "hold", "--store", dir, "--release", "--cluster", "next", "--topic", "orders").ok(t)
	require.Contains(t, trimOrders(t, dir, "--cluster prod --all --yes").ok(t), "whose readers lose it too")
	require.Zero(t, ordersLogs(t, dir))
	require.Contains(t, sediment(t, "hold", "--store", dir, "--cluster", "prod").ok(t), "does not cover archive next")
}

func TestGCAndRepairTakeTheBrokersOwnArchive(t *testing.T) {
	dir := agedAndLinked(t, archivetest.Restore{Clone: true})
	// The brokerless server gives its archive's cluster id.
	server := startDaemon(t, "serve", "--store", dir, "--cluster", "next", "--state-dir", t.TempDir(), "--listen", "127.0.0.1:0")
	brokers := server.address("serving the archive")
	for command, want := range map[string]string{"gc": "Nothing to delete", "repair": "2 partitions of 1 topic"} {
		sediment(t, command, "--store", dir).failed(t, exitUsage, "several archives")
		require.Contains(t, sediment(t, command, "--store", dir, "--brokers", brokers).ok(t), want)
	}
}

func TestTrimByTimeLooksOnlyBelowAJointInsideAnEntry(t *testing.T) {
	dir := archiveOf(t, []segmenttest.Batch{stamped(0, 2, 1), stamped(2, 4, 50), stamped(4, 6, 2), stamped(6, 8, 3), stamped(8, 9, 90)})
	s := testenv.Bucket{URL: dir}.Open(t)
	source, err := manifest.Open(t.Context(), s, "")
	require.NoError(t, err)
	archivetest.Restore{
		From: source, To: archivetest.Open(t, s, "next"), Joints: []manifest.Joint{{Offset: 6, Horizon: 9}},
		Source: layout.Partition{Topic: "orders", TopicID: segmenttest.TopicID},
		Target: layout.Partition{Topic: "orders", TopicID: agedSuccessorID},
	}.Link(t)
	before := func(seconds int64) string { return "--before-time " + date(time.UnixMilli(second(seconds))) }
	for _, yes := range []string{"", " --yes"} {
		out := trimOrders(t, dir, before(10)+yes).ok(t)
		require.Contains(t, out, "offsets [0, 2), 0 entries")
		require.Contains(t, out, "offsets [4, 6). To remove both, use --partition 0 --before-offset 6.")
	}
	require.Contains(t, trimOrders(t, dir, before(80)+" --yes").ok(t), "offsets [2, 6), 0 entries")
	require.Equal(t, 1, ordersLogs(t, dir))
}

func TestGCNamesTheTrimThatLetsTheTopicsRetentionApply(t *testing.T) {
	dir := agedAndLinked(t, archivetest.Restore{})
	a := archivetest.Open(t, testenv.Bucket{URL: dir}.Open(t), "next")
	_, err := a.UpdateTopic(t.Context(), "orders", agedSuccessorID, func(topic *manifest.Topic) error {
		topic.Policy.Retention = manifest.FollowTopic
		return nil
	})
	require.NoError(t, err)
	for line := range strings.Lines(sediment(t, "gc", "--store", dir).ok(t)) {
		if command, found := strings.CutPrefix(line, "  sediment "); found {
			sediment(t, append(strings.Fields(command), "--yes")...).ok(t)
		}
	}
	require.Zero(t, ordersLogs(t, dir))
	require.NotContains(t, sediment(t, "gc", "--store", dir).ok(t), "adopted history")
}
