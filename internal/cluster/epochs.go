package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Confirm returns nil if, after the call began, the node led p at this epoch.
// Its log has then not been truncated since the epoch was first seen. Calls
// that overlap share a request.
func (n *Node) Confirm(ctx context.Context, p Partition, epoch int32) error {
	answer, err := n.confirmations.call(ctx, p, epoch)
	return cmp.Or(err, answer.err)
}

// EpochQuery asks where the epoch Asked ends, of a leader that is at Current.
type EpochQuery struct{ Current, Asked int32 }

// EpochEndOffset is what [Node.EpochEnd] returns.
type EpochEndOffset struct {
	Epoch int32
	End   int64
}

type epochResult struct {
	EpochEndOffset
	err error
}

// EpochEnd returns the highest epoch of the leader's log that is no higher than
// the one asked about, and the offset at which it ends. Both are -1 if the
// leader cannot say. Calls that overlap share their requests.
func (n *Node) EpochEnd(ctx context.Context, p Partition, current, asked int32) (epoch int32, end int64, err error) {
	answer, err := n.epochEnds.call(ctx, p, EpochQuery{current, asked})
	if err := cmp.Or(err, answer.err); err != nil {
		return -1, -1, err
	}
	return answer.Epoch, answer.End, nil
}

// EpochEnds is [Node.EpochEnd] for many partitions at once. It leaves out those
// for which the leader cannot say.
func (n *Node) EpochEnds(ctx context.Context, queries map[Partition]EpochQuery) (map[Partition]EpochEndOffset, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answers, err := n.fetchEpochEnds(ctx, queries)
	ends := map[Partition]EpochEndOffset{}
	for p, answer := range answers {
		if answer.err == nil && answer.Epoch >= 0 && answer.End >= 0 {
			ends[p] = answer.EpochEndOffset
		}
	}
	return ends, err
}

func (n *Node) fetchEpochEnds(ctx context.Context, queries map[Partition]EpochQuery) (map[Partition]epochResult, error) {
	byName, request := groupByTopic(queries), kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = asConsumer
	for topic, partitions := range byName {
		item := kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic}
		for index, p := range partitions {
			item.Partitions = append(item.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: index, CurrentLeaderEpoch: queries[p].Current, LeaderEpoch: queries[p].Asked,
			})
		}
		request.Topics = append(request.Topics, item)
	}
	response, err := request.RequestWith(ctx, n.broker())
	if err != nil {
		return nil, n.requestError(err)
	}
	// The request went by topic name, so the ids are checked after it.
	after, err := n.leadership(ctx, slices.Collect(maps.Keys(queries)))
	if err != nil {
		return nil, err
	}
	answers := map[Partition]epochResult{}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			p := byName[topic.Topic][answer.Partition]
			end := EpochEndOffset{answer.LeaderEpoch, answer.EndOffset}
			answers[p] = epochResult{end, cmp.Or(partitionError(answer.ErrorCode), after[p].Err)}
		}
	}
	return answers, nil
}

// groupByTopic groups partitions as requests name them. Of two incarnations it keeps
// one, since a request cannot name both.
func groupByTopic[Query any](queries map[Partition]Query) map[string]map[int32]Partition {
	byName := map[string]map[int32]Partition{}
	for p := range queries {
		if byName[p.Topic] == nil {
			byName[p.Topic] = map[int32]Partition{}
		}
		byName[p.Topic][p.Index] = p
	}
	return byName
}
