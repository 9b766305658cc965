package restore

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

func TestJudgingAPartitionsReplicas(t *testing.T) {
	name, planned := watcher.Name{Topic: "orders"}, partitionPlan{Range: manifest.Range{First: 100, End: 200}}
	has := func(start, end, highWatermark int64) *replicaOffsets {
		return &replicaOffsets{
			map[watcher.Name]int64{name: start}, map[watcher.Name]int64{name: end}, map[watcher.Name]int64{name: highWatermark},
		}
	}
	for title, c := range map[string]struct {
		leader         int32
		first, second  *replicaOffsets
		wrong, waiting string
	}{
		"right":                {1, has(100, 200, 200), has(100, 200, 0), "", ""},
		"with markers":         {1, has(100, 202, 202), has(100, 202, 0), "", ""},
		"no leader":            {noLeader, has(100, 200, 200), has(100, 200, 0), "", "no leader"},
		"an empty leader":      {2, has(100, 200, 200), has(0, 0, 0), "broker 2 started orders-0 with offsets [0, 0)", ""},
		"a short leader":       {1, has(100, 199, 199), has(100, 199, 0), "[100, 199) instead of [100, 200)", ""},
		"an early leader":      {1, has(0, 200, 200), has(0, 200, 0), "[0, 200) instead of", ""},
		"an empty follower":    {1, has(100, 200, 200), has(0, 0, 0), "", "broker 2 has offsets [0, 0)"},
		"a short follower":     {1, has(100, 202, 202), has(100, 200, 0), "", "broker 2 has offsets [100, 200)"},
		"a silent follower":    {1, has(100, 200, 200), new(replicaOffsets), "", "broker 2 does not answer"},
		"a silent leader":      {1, new(replicaOffsets), has(100, 200, 0), "", "broker 1 does not answer"},
		"not committed as yet": {1, has(100, 200, 100), has(100, 200, 0), "", "high watermark"},
	} {
		wrong, waiting := judge(name, planned, c.leader, []int32{1, 2}, map[int32]*replicaOffsets{1: c.first, 2: c.second})
		require.Contains(t, wrong, c.wrong, title)
		require.Contains(t, waiting, c.waiting, title)
		require.Equal(t, [2]bool{c.wrong == "", c.waiting == ""}, [2]bool{wrong == "", waiting == ""}, title)
	}
}

func TestATopicThatWasCreatedAgainFailsEvenAfterItsCheck(t *testing.T) {
	p := seedPlan{Topics: []seedTopic{
		{Name: "same", TargetID: "a", Checked: true},
		{Name: "not known yet", TargetID: "b"},
		{Name: "unchecked", TargetID: "c"},
		{Name: "checked", TargetID: "d", Checked: true},
	}}
	p.failReplaced(clusterView{topics: map[string]topicView{"same": {id: "a"}, "unchecked": {id: "x"}, "checked": {id: "y"}}})
	require.Empty(t, p.Topics[0].Failure+p.Topics[1].Failure)
	require.Contains(t, p.Topics[2].Failure, "wrong offsets")
	require.Contains(t, p.Topics[3].Failure, "wrong offsets")
	require.Empty(t, p.Topics[3].TargetID, "it would be deleted")
}
