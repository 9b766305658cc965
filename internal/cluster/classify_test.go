package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestClassifyTopicIDs(t *testing.T) {
	id, other := [16]byte{1}, [16]byte{2}
	says := func(of [16]byte, codes ...int16) *kmsg.MetadataResponse {
		answer := &kmsg.MetadataResponse{}
		for _, code := range codes {
			answer.Topics = append(answer.Topics, kmsg.MetadataResponseTopic{TopicID: of, ErrorCode: code})
		}
		return answer
	}
	type answers = []*kmsg.MetadataResponse
	unknown := kerr.UnknownTopicID.Code
	for name, test := range map[string]struct {
		answers answers
		want    TopicExistence
	}{
		"all know no such id":       {answers{says(id, unknown), says(id, unknown)}, TopicDeleted},
		"one still knows it":        {answers{says(id, unknown), says(id, 0)}, TopicExists},
		"one may not tell":          {answers{says(id, unknown), says(id, kerr.TopicAuthorizationFailed.Code)}, TopicExists},
		"one leaves it out":         {answers{says(id, unknown), says(id)}, ExistenceUnknown},
		"one fails":                 {answers{says(id, unknown), says(id, kerr.UnknownServerError.Code)}, ExistenceUnknown},
		"one speaks twice":          {answers{says(id, unknown, unknown), says(id)}, ExistenceUnknown},
		"it is unknown by name":     {answers{says(id, kerr.UnknownTopicOrPartition.Code)}, ExistenceUnknown},
		"another id is unknown":     {answers{says(other, unknown)}, ExistenceUnknown},
		"there is no answer at all": {nil, ExistenceUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, map[string]TopicExistence{formatTopicID(id): test.want}, classifyTopicIDs(test.answers, []string{formatTopicID(id)}))
		})
	}
}

func TestCheckWitness(t *testing.T) {
	type answer = kmsg.MetadataResponse
	for name, test := range map[string]struct {
		expected string
		change   func(*answer)
		refusal  string
	}{
		"a running broker":           {"ours", func(*answer) {}, ""},
		"controller 0":               {"ours", func(a *answer) { a.ControllerID = 0 }, ""},
		"a starting broker":          {"ours", func(a *answer) { a.Brokers, a.ControllerID = nil, -1 }, ErrNotReady.Error()},
		"no controller":              {"ours", func(a *answer) { a.ControllerID = -1 }, ErrNotReady.Error()},
		"no brokers":                 {"ours", func(a *answer) { a.Brokers = nil }, ErrNotReady.Error()},
		"another cluster":            {"theirs", func(*answer) {}, ErrOtherCluster.Error()},
		"a broker with no id":        {"ours", func(a *answer) { a.ClusterID = nil }, "no cluster id"},
		"an archive with no id":      {"", func(*answer) {}, "no cluster id"},
		"too old to be asked by ids": {"ours", func(a *answer) { a.Version = 11 }, "Kafka 3.1"},
	} {
		t.Run(name, func(t *testing.T) {
			a := &answer{Version: 12, ClusterID: new("ours"), ControllerID: 1, Brokers: []kmsg.MetadataResponseBroker{{NodeID: 1}}}
			test.change(a)
			if err := new(Client).checkAuthoritative(a, test.expected); test.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.refusal)
			}
		})
	}
}
