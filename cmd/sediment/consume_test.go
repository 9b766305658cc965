package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func consumeFrom(t *testing.T, store, topic string, flags ...string) result {
	return sediment(t, append([]string{"consume", "--store", store, "--topic", topic}, flags...)...)
}

func consumedOffsets(t *testing.T, store, topic string, flags ...string) (offsets []int64) {
	t.Helper()
	for _, r := range jsonLines[recordJSON](t, consumeFrom(t, store, topic, append(flags, "--format", "json")...).ok(t)) {
		offsets = append(offsets, r.Offset)
	}
	return offsets
}

func offsetRange(first, end int64) (offsets []int64) {
	for offset := first; offset < end; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}

// archiveOfBatches has pieces as orders-0, which ends at end.
func archiveOfBatches(t *testing.T, end int64, pieces ...st.Piece) string {
	dir := st.NewDir(t, st.ClusterID, 1)
	p := dir.Partition("orders", 0, st.TopicID)
	p.Append(0, pieces...)
	p.SetHighWatermark(end)
	return backfilled(t, dir.Path)
}

func TestConsumeReadsWhatARealBrokerWrote(t *testing.T) {
	store := recordedArchive(t)
	require.ElementsMatch(t, slices.Concat(offsetRange(0, 600), offsetRange(0, 600)), consumedOffsets(t, store, "orders"))
	require.Equal(t, slices.Concat(offsetRange(0, 20), offsetRange(62, 152), offsetRange(265, 375)), consumedOffsets(t, store, "payments"))
	require.Len(t, consumedOffsets(t, store, "payments", "--isolation", "READ_UNCOMMITTED"), 410)
	require.Len(t, consumedOffsets(t, store, "profiles"), 219)

	require.Equal(t, offsetRange(260, 263), consumedOffsets(t, store, "orders", "--partition", "1", "--offset", "260", "--count", "3"))
	require.Equal(t, offsetRange(590, 600), consumedOffsets(t, store, "orders", "--partition", "0", "--from-time", "2026-01-01T00:09:50Z"))
	require.Empty(t, consumedOffsets(t, store, "orders", "--from-time", "2100-01-01"))
	require.Empty(t, consumedOffsets(t, store, "orders", "--offset", "600"))
	require.Empty(t, consumedOffsets(t, store, "orders", "--reset", "latest"))
	require.Contains(t, consumeFrom(t, store, "profiles", "--offset", "301", "--count", "1", "--format", "json").ok(t), `"value":null`)
}

func TestConsumeEndsWhereTheLastOffsetsHaveNoRecord(t *testing.T) {
	store := archiveOfBatches(t, 9, st.Records(0, 2), st.Txn(1, 2, 4), st.Marker(1, 4, st.Abort), st.Batch{First: 5, End: 9, Keep: []int64{}})
	require.Equal(t, "value 0\nvalue 1\n", consumeFrom(t, store, "orders").ok(t))
}

func TestConsumeOutOfRange(t *testing.T) {
	store := archiveOfBatches(t, 3, st.Records(0, 3))
	consumeFrom(t, store, "orders", "--offset", "4").failed(t, exitFailed, "orders-0: offset 4 is out of range", "[0, 3)")
	require.Equal(t, offsetRange(0, 3), consumedOffsets(t, store, "orders", "--offset", "4", "--reset", "earliest"))
	require.Empty(t, consumedOffsets(t, store, "orders", "--offset", "4", "--reset", "latest"))
}

func TestConsumeNamesWhatStopsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // a fetch that fails first waits out its time
		store := archiveWithAGap(t)
		got := consumeFrom(t, store, "orders")
		got.failed(t, exitFailed, "orders-0 has a gap at offsets [10, 20)", "--on-gap skip")
		require.Equal(t, 10, strings.Count(got.stdout, "\n"))
		require.Equal(t, slices.Concat(offsetRange(0, 10), offsetRange(20, 30)), consumedOffsets(t, store, "orders", "--on-gap", "skip"))

		consumeFrom(t, store, "order").failed(t, exitFailed, `no topic "order"`, "the nearest are: orders")
		consumeFrom(t, store, "orders", "--partition", "1").failed(t, exitFailed, "no partition 1")
		consumeFrom(t, store, "orders", "--topic-id", st.OtherTopicID).failed(t, exitFailed, "no incarnation")

		log := only(t, store, "*/prod/orders/*/0/00000000000000000020.*.log")
		rewrite(t, log, func(data []byte) []byte { return st.Flip(st.Raw(data)) })
		consumeFrom(t, store, "orders", "--offset", "20").failed(t, exitFailed, ".log is damaged", "checksum")
		require.NoError(t, os.WriteFile(only(t, store, "*/prod/orders/*/0/manifest.json"), []byte(`{"format":3}`), 0o600))
		consumeFrom(t, store, "orders").failed(t, exitFailed, "newer release")
	})
}

func TestConsumeRefusesBadFlags(t *testing.T) {
	for _, flags := range [][]string{
		{"--offset", "-1"},
		{"--from-time", "soon"},
		{"--offset", "1", "--from-time", "2h"},
		{"--format", "xml"},
		{"--on-gap", "maybe"},
		{"--group", "audit"},
		{"--mode", "kafka-only"},
		{"--topic-id", st.TopicID, "--brokers", "broker.invalid:9092"},
		{"--group", "audit", "--offset", "1"},
	} {
		consumeFrom(t, t.TempDir(), "orders", flags...).failed(t, exitUsage, strings.TrimPrefix(flags[0], "--"))
	}
	consumeFrom(t, t.TempDir(), "orders", "--topic-id", "").failed(t, exitUsage, "--topic-id", "empty")
	consumeFrom(t, t.TempDir(), "orders", "--topic", "payments").failed(t, exitUsage, "one topic")
}

func TestConsumePrintsRecordsExactly(t *testing.T) {
	store := archiveOfBatches(t, 3,
		st.Batch{First: 0, Value: []byte{}, Time: -1}, st.Batch{First: 1, Value: []byte("<é>"), Time: 1 << 62}, st.Batch{First: 2, Value: []byte{0xff}})
	got := consumeFrom(t, store, "orders", "--format", "json")
	got.failed(t, exitFailed, "orders-0, offset 2: the value is not UTF-8; use --encoding base64")
	require.Equal(t, `{"topic":"orders","partition":0,"offset":0,"timestamp":-1,"key":"k0","value":"","headers":[]}
{"topic":"orders","partition":0,"offset":1,"timestamp":4611686018427387904,"key":"k1","value":"<é>","headers":[]}
`, got.stdout)
	require.Equal(t, "\nPMOpPg==\n/w==\n", consumeFrom(t, store, "orders", "--encoding", "base64").ok(t))
}

func TestConsumeFollowsNewRecordsAndPartitions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, store := st.NewDir(t, st.ClusterID, 1), t.TempDir()
		grow := func(p *st.Partition, offset int64, value string) {
			p.Append(0, st.Batch{First: offset, Value: []byte(value)})
			p.SetHighWatermark(offset + 1)
			sediment(t, "backfill", "--log-dir", dir.Path, "--store", store).ok(t)
		}
		first := dir.Partition("orders", 0, st.TopicID)
		grow(first, 0, "old")

		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		output, stdout := io.Pipe()
		go func() {
			status := execute(ctx, []string{"consume", "--store", store, "--topic", "orders", "--follow"}, stdout, stdout)
			fmt.Fprintln(stdout, "exit", status)
		}()
		lines := bufio.NewScanner(output)
		expect := func(line string) {
			require.True(t, lines.Scan())
			require.Equal(t, line, lines.Text())
		}
		expect("old")
		grow(first, 1, "new record")
		expect("new record")
		grow(dir.Partition("orders", 1, st.TopicID), 0, "new partition")
		expect("new partition")
		interrupt()
		expect("exit 0")
	})
}

func TestConsumeFollowsAPartitionWhoseArchiveStartsLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, store := st.NewDir(t, st.ClusterID, 1), t.TempDir()
		add := func(index int32, offset int64, value string) {
			p := dir.Partition("orders", index, st.TopicID)
			p.Append(offset, st.Batch{First: offset, Value: []byte(value)})
			p.SetHighWatermark(offset + 1)
			sediment(t, "backfill", "--log-dir", dir.Path, "--store", store).ok(t)
		}
		add(1, 0, "old")

		output, stdout := io.Pipe()
		go func() {
			status := execute(t.Context(), []string{"consume", "--store", store, "--topic", "orders", "--follow", "--count", "2"}, stdout, io.Discard)
			fmt.Fprintln(stdout, "exit", status)
		}()
		lines := bufio.NewScanner(output)
		expect := func(line string) {
			require.True(t, lines.Scan())
			require.Equal(t, line, lines.Text())
		}
		expect("old")
		add(0, 500, "late")
		expect("late")
		expect("exit 0")
	})
}

func TestConsumeDoesNotTakeALostManifestForAnEmptyPartition(t *testing.T) {
	dir := recordedArchive(t)
	require.NoError(t, os.Remove(only(t, dir, payments+"manifest.json")))
	consumeFrom(t, dir, "payments").failed(t, exitFailed, "manifest.json is missing")
}
