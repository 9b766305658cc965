package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

const day = manifest.Milliseconds(24 * 60 * 60 * 1000)

// keepingDays is a policy as an agent would write it.
func keepingDays(days manifest.Milliseconds) manifest.Policy {
	return manifest.Policy{Retention: manifest.ByAge, MaxAge: days * day, Purge: true, Grace: 7 * day}
}

// daysAgo dates the entries of an aged archive.
func daysAgo(days int) time.Time { return time.Now().Add(-time.Duration(days) * 24 * time.Hour) }

// agedLog has partitions 0 and 1 of orders and 0 of clicks. Each has three
// segments of ten records, which are 30, 20 and 10 days old.
func agedLog(t *testing.T, ordersID string) string {
	dir := segmenttest.NewDir(t, segmenttest.ClusterID, 1)
	for _, p := range []*segmenttest.Partition{
		dir.Partition("orders", 0, ordersID), dir.Partition("orders", 1, ordersID), dir.Partition("clicks", 0, "click-topic-id-000000A"),
	} {
		for i, days := range []int{30, 20, 10} {
			first := int64(10 * i)
			p.Append(first, segmenttest.Batch{First: first, End: first + 10, Time: daysAgo(days).UnixMilli()})
		}
		p.SetHighWatermark(30)
	}
	return dir.Path
}

func agedArchive(t *testing.T) string { return backfilled(t, agedLog(t, segmenttest.TopicID)) }

// editTopic changes a record in the catalog, in an agent's place.
func editTopic(t *testing.T, dir, name string, change func(*manifest.Topic)) {
	a, err := manifest.Open(t.Context(), testenv.Bucket{URL: dir}.Open(t), "")
	require.NoError(t, err)
	_, err = a.UpdateTopic(t.Context(), name, topicID(t, dir, name), func(topic *manifest.Topic) error { change(topic); return nil })
	require.NoError(t, err)
}

func setPolicy(t *testing.T, dir, name string, policy manifest.Policy) {
	editTopic(t, dir, name, func(topic *manifest.Topic) { topic.Policy, topic.CleanupPolicy = policy, "delete" })
}

// contents returns every file of a store, by its path in it.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(data)
		return err
	}))
	return files
}

// requireStarts requires where each partition starts, in the order of ls, and
// that the store has the objects of those entries and of no others.
func requireStarts(t *testing.T, dir string, want ...int64) {
	t.Helper()
	var starts []int64
	var objects int64
	for _, line := range jsonLines[lsPartitionJSON](t, sediment(t, "ls", "--store", dir, "--json").ok(t)) {
		starts, objects = append(starts, line.Start), objects+3*(3-line.Start/10)
	}
	require.Equal(t, want, starts)
	for path := range contents(t, dir) {
		if strings.HasSuffix(path, ".log") || strings.HasSuffix(path, "index") {
			objects--
		}
	}
	require.Zero(t, objects, "objects expected, less those found")
	sediment(t, "verify", "--deep", "--store", dir).ok(t)
}

// deletionLine is what the log says of a deletion.
type deletionLine struct {
	Message, Partition, Reason, Why     string
	First, End, Entries, Objects, Bytes int64
}

func firstLog(t *testing.T, dir, topic, partition string) string {
	return only(t, dir, "*/prod/"+topic+"/*/"+partition+"/00000000000000000000.*.log")
}

func sizeOf(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Size()
}
