package cluster

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestDoubtAboutAListing(t *testing.T) {
	type replicas = map[int32][]int32
	for want, partitions := range map[string]replicas{
		"":                                      {0: {1, 2}, 1: {2, 1}},
		"lists no topic at all":                 nil,
		"lists only some partitions of a topic": {0: {1}, 2: {2}},
		"lists replicas on broker 3, which is down": {0: {1, 2}, 1: {2, 3}},
	} {
		view := &kmsg.MetadataResponse{Brokers: []kmsg.MetadataResponseBroker{{NodeID: 1}, {NodeID: 2}}}
		var topic kmsg.MetadataResponseTopic
		for index, ids := range partitions {
			topic.Partitions = append(topic.Partitions, kmsg.MetadataResponseTopicPartition{Partition: index, Replicas: ids})
			view.Topics = []kmsg.MetadataResponseTopic{topic}
		}
		require.Equal(t, want, whyIncomplete(view))
	}
}

type answering struct{ *kmsg.ApiVersionsResponse }

func (a answering) Request(context.Context, kmsg.Request) (kmsg.Response, error) {
	return a.ApiVersionsResponse, nil
}

func TestOnlyAClearAnswerMeansKRaft(t *testing.T) {
	offering := func(key kmsg.Key) *kmsg.ApiVersionsResponse {
		return &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{{ApiKey: key.Int16()}}}
	}
	for answer, want := range map[*kmsg.ApiVersionsResponse]bool{
		offering(kmsg.Metadata): true, offering(kmsg.UpdateMetadata): false, {ErrorCode: kerr.InvalidRequest.Code}: false,
	} {
		kraft, err := inKRaftMode(t.Context(), answering{answer})
		require.NoError(t, err)
		require.Equal(t, want, kraft)
	}
}
