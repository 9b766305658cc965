package cluster

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOnlyAWholeClusterIsBehind(t *testing.T) {
	id := [16]byte{1}
	view := func(epoch int32, replicas []int32, live ...int32) *kmsg.MetadataResponse {
		answer := &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{{
			TopicID: id, Partitions: []kmsg.MetadataResponseTopicPartition{{LeaderEpoch: epoch, Replicas: replicas}},
		}}}
		for _, broker := range live {
			answer.Brokers = append(answer.Brokers, kmsg.MetadataResponseBroker{NodeID: broker})
		}
		return answer
	}
	type views = map[int32]*kmsg.MetadataResponse
	one, both := []int32{1}, []int32{1, 2}
	for name, test := range map[string]struct {
		views  views
		behind bool
	}{
		"all agree":                         {views{1: view(3, both, 1, 2, 3), 2: view(4, both, 1, 2, 3), 3: view(3, both, 1, 2, 3)}, true},
		"a replica knows better":            {views{1: view(3, both, 1, 2), 2: view(5, both, 2)}, false},
		"a broker with no replica does":     {views{1: view(3, one, 1, 2), 2: view(5, []int32{2}, 2)}, false},
		"one that only another knows does":  {views{1: view(3, both, 1, 2), 2: view(3, both, 1, 2, 3), 3: view(5, both, 3)}, false},
		"the others cannot be reached":      {views{1: view(3, both, 1, 2)}, false},
		"it believes that it is left alone": {views{1: view(3, both, 1)}, false},
		"one is still starting":             {views{1: view(3, both, 1, 2), 2: {}}, false},
		"one states no epoch":               {views{1: view(3, both, 1, 2), 2: view(-1, both, 1, 2)}, false},
	} {
		t.Run(name, func(t *testing.T) {
			behind, _ := allBehind(1, Partition{TopicID: formatTopicID(id)}, 5, func(broker int32) (*kmsg.MetadataResponse, error) {
				if test.views[broker] == nil {
					return nil, errors.New("no answer")
				}
				return test.views[broker], nil
			})
			require.Equal(t, test.behind, behind)
		})
	}
}
