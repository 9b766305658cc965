package pinterest_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/pinterest"
	"github.com/sediment-kafka/sediment/layout"
)

const firstLog = "00000000000000000000.log"

func withKeys(t *testing.T, keys ...string) *bucket {
	b := newBucket(t)
	for _, key := range keys {
		b.put(key, []byte("x"))
	}
	return b
}

func TestPartitionsAreFoundUnderAnyEntropy(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("10", 20)
	for _, cluster := range []string{"prod", "kafka-1", "01"} {
		b := withKeys(t,
			cluster+"/a-b.c-1-10/"+firstLog, "0/"+cluster+"/a-b.c-1-10/"+firstLog, long+"/"+cluster+"/a-b.c-1-10/offset.wm",
			"110/"+cluster+"/a-b.c-1-2/"+firstLog, "110/"+cluster+"/a-b.c-1-2/_metadata",
			cluster+"/t-01/"+firstLog, cluster+"/readme", "dead-letters/x-1/failed.txt", "_catalog/other/archive.json",
		)
		opened, err := pinterest.Open(t.Context(), b, "")
		require.NoError(t, err)
		require.Equal(t, cluster, opened.Cluster)
		require.Len(t, opened.Partitions, 2)
		require.Equal(t, pinterest.Partition{Topic: "a-b.c-1", Index: 2, Folders: []string{"110/" + cluster + "/a-b.c-1-2/"}}, opened.Partitions[0])
		require.Len(t, opened.Partitions[1].Folders, 3)
	}
}

func TestWhatIsNotOneClustersBucketIsRefusedByName(t *testing.T) {
	t.Parallel()
	two := []string{"east/t-0/" + firstLog, "01/west/t-0/" + firstLog}
	for _, c := range []struct {
		keys          []string
		cluster, want string
	}{
		{nil, "", "it is empty"},
		{nil, "prod", "it is empty"},
		{two, "", "several clusters; choose one with --cluster: east, west"},
		{two, "prod", `no segments of cluster "prod", only of east, west`},
		{[]string{"_catalog/prod/archive.json", "01/prod/t-1/id/0/manifest.json"}, "", "a Sediment archive"},
		{[]string{"meta.properties", "t-0/" + firstLog}, "", "a broker's log directory"},
		{[]string{"data/meta.properties", "data/t-0/" + firstLog}, "", "a broker's log directory"},
		{[]string{"t-0/" + firstLog}, "", "inside one cluster's folder"},
		{[]string{firstLog}, "", "inside one cluster's folder"},
		{[]string{"a/b/011/kafka-1/t-0/" + firstLog}, "", "base prefix, /a/b,"},
		{[]string{"tiered/kafka-1/t-0/" + firstLog}, "", "base prefix, /tiered,"},
		{[]string{"topics/t/partition=0/t+0+0.avro"}, "", "layout is unknown: it has topics/t/partition=0/t+0+0.avro"},
		{[]string{"t-id/0/" + firstLog}, "", "layout is unknown"},
		{[]string{"prod/t-0/offset.wm"}, "", "it has prod/t-0/offset.wm, and no key like"},
	} {
		_, err := pinterest.Open(t.Context(), withKeys(t, c.keys...), c.cluster)
		require.ErrorContains(t, err, c.want, "%v", c.keys)
	}
	opened, err := pinterest.Open(t.Context(), withKeys(t, two...), "west")
	require.NoError(t, err)
	require.Equal(t, []string{"01/west/t-0/"}, opened.Partitions[0].Folders)
}

func TestFindingPartitionsDoesNotListTheirSegments(t *testing.T) {
	t.Parallel()
	b := newBucket(t)
	for i := range 2000 {
		b.put(fmt.Sprintf("%02b/prod/t-%d/%s", i%4, i, firstLog), []byte("x"))
	}
	b.ResetCounts()
	opened, err := pinterest.Open(t.Context(), b, "prod")
	require.NoError(t, err)
	require.Len(t, opened.Partitions, 2000)
	require.Equal(t, 1+4+4+1, b.Count(memstoretest.List))
}

func TestKafkaCannotGiveATopicTheIDOfAnImport(t *testing.T) {
	t.Parallel()
	require.NoError(t, layout.CheckTopic("t", pinterest.TopicID))
	_, err := base64.RawURLEncoding.Strict().DecodeString(pinterest.TopicID)
	require.Error(t, err)
}

func FuzzParseSkip(f *testing.F) {
	for _, seed := range []string{"t-0:5", "a-b-1:0-00000000000000000900", "t-0:", "t:5", "t-0:9-5", "t-0:-5", "t-0:9223372036854775807"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		skip, err := pinterest.ParseSkip(text)
		if err != nil {
			return
		}
		require.Positive(t, skip.Bases.Len())
		again, err := pinterest.ParseSkip(fmt.Sprintf("%s:%d-%d", skip.Partition, skip.Bases.First, skip.Bases.End-1))
		require.NoError(t, err)
		require.Equal(t, skip, again)
	})
}
