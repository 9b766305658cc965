package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// continuedArchive has orders-0 up to offset 25 in archive prod, with a gap, and on to 35 in archive next.
// The topic clicks was left behind.
func continuedArchive(t *testing.T) (dir string, next *manifest.Archive) {
	logs := st.NewDir(t, st.ClusterID, 1)
	orders, clicks := logs.Partition("orders", 0, st.TopicID), logs.Partition("clicks", 0, st.OtherTopicID)
	orders.Append(0, st.Records(0, 10))
	orders.Append(20, st.Records(20, 30))
	orders.SetHighWatermark(30)
	clicks.Append(0, st.Records(0, 5))
	clicks.SetHighWatermark(5)
	dir = backfilled(t, logs.Path)

	const nextCluster, nextTopic = "next", "restored-topic-id-000A"
	s := testenv.Bucket{URL: dir}.Open(t)
	prod, err := manifest.Open(t.Context(), s, "prod")
	require.NoError(t, err)
	next = archivetest.Open(t, s, nextCluster)
	archivetest.Restore{
		From: prod, To: next, Joints: []manifest.Joint{{Offset: 25, Horizon: 30, Tail: 25}},
		Source: layout.Partition{Topic: "orders", TopicID: st.TopicID}, Target: layout.Partition{Topic: "orders", TopicID: nextTopic},
	}.Link(t)
	logs = st.NewDir(t, nextCluster, 1)
	orders = logs.Partition("orders", 0, nextTopic)
	orders.Append(25, st.Records(25, 35))
	orders.SetHighWatermark(35)
	sediment(t, "backfill", "--log-dir", logs.Path, "--store", dir, "--cluster", "prod").ok(t)
	return dir, next
}

func TestLsShowsTheWholeLog(t *testing.T) {
	dir, _ := continuedArchive(t)
	r := sediment(t, "ls", "--store", dir)
	require.Contains(t, cells(r.ok(t)), []string{"orders", "restored-topic-id-000A", "adopted from", "orders", st.TopicID, "prod"})
	require.Regexp(t, `orders .* 0 +0 +35 .*\[10, 20\)  adopted from prod: \[0, 25\)`, r.stdout)
	require.Contains(t, r.stderr, "Using archive next, which continues prod.")
	require.Contains(t, r.stderr, "1 topic that no restore has adopted: clicks.")

	_, printed, _ := strings.Cut(r.stderr, "  sediment ")
	earlier := sediment(t, strings.Fields(printed)...)
	require.Contains(t, cells(earlier.ok(t)), []string{"orders", st.TopicID, "adopted by", "orders", "restored-topic-id-000A", "next"})
	require.Contains(t, earlier.stdout, "clicks")
	require.Contains(t, earlier.stderr, "pass --cluster=next")

	line := jsonLines[lsPartitionJSON](t, sediment(t, "ls", "--store", dir, "--json").ok(t))[0]
	require.Equal(t, []int64{0, 25, 35, 3}, []int64{line.Start, *line.Joint, line.End, line.Entries})
	require.Equal(t, [][2]int64{{10, 20}}, line.Gaps)
	require.EqualValues(t, len(st.Records(25, 35).Bytes()), line.Bytes-line.AdoptedBytes)
	require.Equal(t, []adoptedJSON{{
		TopicRef: manifest.TopicRef{Cluster: "prod", Topic: "orders", TopicID: st.TopicID},
		End:      25, Bytes: line.AdoptedBytes, Entries: 2, Records: 20,
	}}, line.Adopted)
	sealed := jsonLines[lsPartitionJSON](t, sediment(t, "ls", "--store", dir, "--cluster", "prod", "--topic", "orders", "--json").ok(t))[0]
	require.True(t, sealed.Sealed)
	require.Equal(t, "next", sealed.Successor.Cluster)

	var entries []string
	for _, e := range jsonLines[lsEntryJSON](t, sediment(t, "ls", "--store", dir, "--entries", "--json").ok(t)) {
		entries = append(entries, fmt.Sprintf("%s %d %d %s", e.Kind, e.Start, e.End, e.AdoptedFrom.Cluster))
		if e.Kind == manifest.Data {
			require.FileExists(t, dir+"/"+e.Key)
		}
	}
	require.Equal(t, []string{"data 0 10 prod", "gap 10 20 prod", "data 20 25 prod", "data 25 35 "}, entries)
}

func TestATopicOfAnEarlierArchiveIsFoundByItsCluster(t *testing.T) {
	dir, _ := continuedArchive(t)
	const hint = "another archive has it, so pass --cluster=prod"
	require.Contains(t, sediment(t, "ls", "--store", dir, "--topic-id", st.TopicID).stderr, hint)
	sediment(t, "verify", "--store", dir, "--topic", "clicks").failed(t, 1, hint)
	sediment(t, "consume", "--store", dir, "--topic", "clicks").failed(t, 1, hint)
	sediment(t, "consume", "--store", dir, "--topic", "orders", "--topic-id", st.TopicID).failed(t, 1, hint)
	sediment(t, "serve", "--store", dir, "--topic-id", st.TopicID, "--state-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--http", "off").
		failed(t, 1, hint)
	sediment(t, "hold", "--store", dir, "--topic", "clicks").failed(t, 1, "Using archive next", "pass --cluster=prod")
	require.NotContains(t, sediment(t, "verify", "--store", dir, "--topic", "nowhere", "--cluster", "prod").stderr, "another archive")

	values := sediment(t, "consume", "--store", dir, "--topic", "orders", "--on-gap", "skip").ok(t)
	require.Equal(t, 25, strings.Count(values, "\n"))
}

func TestVerifyFollowsLinks(t *testing.T) {
	dir, next := continuedArchive(t)
	require.Contains(t, sediment(t, "verify", "--store", dir, "--deep").ok(t), "every byte of 3 entries")
	var checked []string
	for _, shard := range []string{"0/2", "1/2"} {
		out := sediment(t, "verify", "--store", dir, "--deep", "--sample", "100%", "--shard", shard, "--json").ok(t)
		for _, line := range jsonLines[verifyResultJSON](t, out) {
			checked = append(checked, fmt.Sprintf("%s %d %s", line.Cluster, line.ReadEntries, line.AdoptedBy.Cluster))
		}
	}
	require.Equal(t, []string{"prod 2 next", "next 1 "}, checked)

	_, err := next.Update(t.Context(), func(r *manifest.ArchiveRecord) error {
		r.Succession.Restoring = []string{"payments"}
		return nil
	})
	require.NoError(t, err)
	require.Contains(t, sediment(t, "verify", "--store", dir).stderr, "a restore has not finished with payments")

	const advice = "see what 'sediment repair --cluster=prod' would do"
	rewrite(t, only(t, dir, "*/prod/orders/*/*/*0020.*.log"), func(data []byte) []byte {
		data[len(data)-1]++
		return data
	})
	sediment(t, "verify", "--store", dir).ok(t)
	sediment(t, "verify", "--store", dir, "--deep").failed(t, 1, "adopted from orders-0 of archive prod", advice)
	require.NoError(t, os.Remove(only(t, dir, "*/prod/orders/*/*/manifest.json")))
	sediment(t, "verify", "--store", dir).failed(t, 1, "manifest.json is missing", advice)
	sediment(t, "ls", "--store", dir).failed(t, 1, "unreadable: [0, 25)")
}
