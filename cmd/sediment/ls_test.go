package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// cells splits a table where its columns part.
func cells(table string) (rows [][]string) {
	for line := range strings.Lines(table) {
		rows = append(rows, regexp.MustCompile(` {2,}`).Split(strings.TrimSpace(line), -1))
	}
	return rows
}

// topicID reads an id from the catalog, since each recording has new ones.
func topicID(t *testing.T, dir, topic string) string {
	return strings.TrimSuffix(filepath.Base(only(t, dir, "_catalog/prod/topics/"+topic+"/*.json")), ".json")
}

func TestLsTable(t *testing.T) {
	dir := recordedArchive(t)
	orders := topicID(t, dir, "orders")
	require.Equal(t, [][]string{
		{"TOPIC", "TOPIC ID", "STATE", "RETENTION", "ON DELETE", "PENDING"},
		{"orders", orders, "live", "none", "keep", "-"},
		{"profiles", topicID(t, dir, "profiles"), "live", "none", "keep", "-"},
		{""},
		{"TOPIC", "TOPIC ID", "PARTITION", "START", "END", "RECORDS", "SIZE", "ENTRIES", "NEWEST", "GAPS"},
		{"orders", orders, "0", "0", "600", "600", "62 KiB", "5", "2026-01-01T00:09:59Z", "-"},
		{"orders", orders, "1", "0", "600", "600", "62 KiB", "5", "2026-01-01T00:09:49Z", "-"},
		{"profiles", topicID(t, dir, "profiles"), "0", "0", "450", "219", "31 KiB", "5", "2026-01-01T00:07:29Z", "-"},
	}, cells(sediment(t, "ls", "--store", dir, "--topic", "orders", "--topic", "pro*").ok(t)))
}

// Scripts depend on these names, so they are spelt out and not taken from the command's types.
func TestLsJSON(t *testing.T) {
	dir := recordedArchive(t)
	require.Equal(t, 4, strings.Count(sediment(t, "ls", "--store", dir, "--json").ok(t), "\n"))

	id := topicID(t, dir, "payments")
	require.JSONEq(t, fmt.Sprintf(`{"cluster":"prod","topic":"payments","topic_id":%q,"partition":0,
		"start_offset":0,"end_offset":417,"stable_offset":376,"bytes":59001,"entries":4,"records":410,"gaps":[],
		"state":"live","retention":"none","on_topic_delete":"keep"}`, id),
		sediment(t, "ls", "--store", dir, "--json", "--topic-id", id).ok(t))
}

func TestLsEntries(t *testing.T) {
	dir := recordedArchive(t)
	type entry struct {
		Start   int64  `json:"start_offset"`
		End     int64  `json:"end_offset"`
		Kind    string `json:"kind"`
		Records int64  `json:"records"`
		Bytes   int64  `json:"bytes"`
		Key     string `json:"key"`
	}
	entries := jsonLines[entry](t, sediment(t, "ls", "--store", dir, "--topic", "profiles", "--entries", "--json").ok(t))
	rows := cells(sediment(t, "ls", "--store", dir, "--topic", "profiles", "--entries").ok(t))
	require.Equal(t, []string{"TOPIC", "PARTITION", "START", "END", "KIND", "RECORDS", "SIZE", "NEWEST", "OBJECT"}, rows[0])
	require.Len(t, rows, 1+len(entries))

	var ranges []string
	var records int64
	for i, e := range entries {
		ranges, records = append(ranges, fmt.Sprint(e.Kind, " ", e.Start, " ", e.End)), records+e.Records
		require.Equal(t, []string{"profiles", "0", fmt.Sprint(e.Start), fmt.Sprint(e.End), e.Kind, fmt.Sprint(e.Records)}, rows[1+i][:6])
		if e.Kind == "data" {
			info, err := os.Stat(filepath.Join(dir, e.Key))
			require.NoError(t, err)
			require.Equal(t, info.Size(), e.Bytes)
			require.Equal(t, e.Key, rows[1+i][8])
		}
	}
	require.Equal(t, []string{"data 0 100", "empty 100 110", "data 110 220", "data 220 330", "data 330 440", "data 440 450"}, ranges)
	require.EqualValues(t, 219, records)
}

func TestLsShowsGaps(t *testing.T) {
	dir := archiveWithAGap(t)
	require.Equal(t, "[10, 20)", cells(sediment(t, "ls", "--store", dir).ok(t))[4][9])
	require.Contains(t, sediment(t, "ls", "--store", dir, "--json").ok(t), `"gaps":[[10,20]]`)
	require.Equal(t, []string{"10", "20", "gap"}, cells(sediment(t, "ls", "--store", dir, "--entries").ok(t))[2][2:5])
}

func TestLsWithNoMatchPrintsNoResult(t *testing.T) {
	listed := sediment(t, "ls", "--store", recordedArchive(t), "--topic", "order")
	require.Empty(t, listed.ok(t))
	require.Contains(t, listed.stderr, "no such topics")
}

func TestLsGoesOnPastAnUnreadableManifest(t *testing.T) {
	dir := recordedArchive(t)
	rewrite(t, only(t, dir, "*/prod/orders/*/0/manifest.json"), func(data []byte) []byte { return data[:20] })
	listed := sediment(t, "ls", "--store", dir, "--json")
	listed.failed(t, exitFailed, "/0/manifest.json is damaged")
	require.Equal(t, 3, strings.Count(listed.stdout, "\n"))
}

func TestLsNeedsTheClusterOnlyAmongSeveral(t *testing.T) {
	dir := recordedArchive(t)
	other := segmenttest.NewDir(t, segmenttest.ClusterID, 1)
	p := other.Partition("clicks", 0, segmenttest.TopicID)
	p.Append(0, segmenttest.Records(0, 10))
	p.SetHighWatermark(10)
	sediment(t, "backfill", "--log-dir", other.Path, "--store", dir, "--cluster", "staging").ok(t)

	sediment(t, "ls", "--store", dir).failed(t, exitUsage, "--cluster", "prod", "staging")
	sediment(t, "ls", "--store", dir, "--cluster", "dev").failed(t, exitFailed, "dev")
	rows := cells(sediment(t, "ls", "--store", dir, "--cluster", "staging").ok(t))
	require.Len(t, rows, 5, "a topic and a partition, each with a header")
	require.Equal(t, "clicks", rows[4][0])
}
