package shard_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/shard"
)

// owner requires that exactly one of count shards has the partition, and returns its index.
func owner(t *testing.T, count int, topic string, partition int32) int {
	t.Helper()
	var owners []int
	for index := range count {
		s, err := shard.Parse(fmt.Sprintf("%d/%d", index, count))
		require.NoError(t, err)
		if s.Contains(topic, partition) {
			owners = append(owners, index)
		}
	}
	require.Len(t, owners, 1, "%s-%d among %d shards", topic, partition, count)
	return owners[0]
}

func TestShardsAreDisjointCompleteAndEven(t *testing.T) {
	for _, count := range []int{1, 2, 3, 7, 16} {
		ofOneTopic, ofManyTopics := make([]int, count), make([]int, count)
		for i := range int32(1000) {
			ofOneTopic[owner(t, count, "orders", i)]++
			ofManyTopics[owner(t, count, fmt.Sprint("topic-", i), 0)]++
		}
		require.LessOrEqual(t, slices.Max(ofOneTopic)-slices.Min(ofOneTopic), 1)
		require.Less(t, slices.Max(ofManyTopics), 2*slices.Min(ofManyTopics))
	}
	require.True(t, shard.Shard{}.Contains("orders", 3))
}

func TestTheRuleIsStable(t *testing.T) {
	const start = 0x1c168adb // printf orders | sha256sum | head -c 8
	require.Equal(t, (start+5)%97, owner(t, 97, "orders", 5))
}

func TestBadShardsAreRefused(t *testing.T) {
	for _, text := range []string{"", "1", "/", "1/", "/2", "0/0", "-1/2", "a/b", "0/1/2", " 0/2", "0/99999999999"} {
		_, err := shard.Parse(text)
		require.ErrorContains(t, err, "write I/N", text)
	}
	_, err := shard.Parse("4/4")
	require.ErrorContains(t, err, "the last is 3/4")

	var s shard.Shard
	require.NoError(t, s.Set("1/4"))
	require.Error(t, s.Set("2/4"))
	require.Equal(t, "1/4", s.String())
}
