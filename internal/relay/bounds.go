package relay

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	latest   = -1
	earliest = -2

	readCommitted = 1
	// A follower lists offsets only for the replica id that Kafka keeps for debugging.
	consumerReplicaID, debuggingReplicaID = -1, -2

	// boundsMaxAge is how long a broker's bounds are used for a reader that is behind them.
	boundsMaxAge = time.Second
)

// brokerBounds is the offsets that one broker has of a partition.
type brokerBounds struct {
	start, stable, end int64
	at                 time.Time
}

// fetchBounds learns the broker's bounds, which OFFSET_OUT_OF_RANGE does not carry.
func (c *conn) fetchBounds(ctx context.Context, states []*partitionState) error {
	followed, err := c.fetchLeaderBounds(ctx, states)
	if err == nil && len(followed) > 0 {
		err = c.fetchFollowerBounds(ctx, followed)
	}
	for _, s := range states {
		if s.err == nil {
			c.bounds[s.partition] = s.bounds
		}
	}
	return err
}

// fetchLeaderBounds asks in the order that keeps start <= stable <= end.
func (c *conn) fetchLeaderBounds(ctx context.Context, states []*partitionState) (failed []*partitionState, _ error) {
	if len(states) == 0 {
		return nil, nil
	}
	var answers [3]map[*partitionState]int64
	for i, q := range []struct {
		timestamp int64
		isolation int8
	}{{earliest, 0}, {latest, readCommitted}, {latest, 0}} {
		req := kmsg.NewPtrListOffsetsRequest()
		req.ReplicaID, req.IsolationLevel = consumerReplicaID, q.isolation
		var err error
		answers[i], err = c.queryOffsets(ctx, req, q.timestamp, states)
		if err != nil {
			return nil, err
		}
	}
	for _, s := range states {
		start, hasStart := answers[0][s]
		stable, hasStable := answers[1][s]
		end, hasEnd := answers[2][s]
		if !hasStart || !hasStable || !hasEnd {
			failed = append(failed, s)
			continue
		}
		s.bounds = brokerBounds{start, stable, end, time.Now()}
	}
	return failed, nil
}

func (c *conn) queryOffsets(
	ctx context.Context, req *kmsg.ListOffsetsRequest, timestamp int64, states []*partitionState,
) (map[*partitionState]int64, error) {
	topics := byTopic(states)
	for name, partitions := range topics {
		t := kmsg.ListOffsetsRequestTopic{Topic: name}
		for index := range partitions {
			t.Partitions = append(t.Partitions,
				kmsg.ListOffsetsRequestTopicPartition{Partition: index, CurrentLeaderEpoch: -1, Timestamp: timestamp})
		}
		req.Topics = append(req.Topics, t)
	}
	resp, err := query[*kmsg.ListOffsetsResponse](ctx, c, req)
	if err != nil {
		return nil, err
	}
	offsets := map[*partitionState]int64{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if s := topics[t.Topic][p.Partition]; s != nil && p.ErrorCode == 0 && p.Offset >= 0 {
				offsets[s] = p.Offset
			}
		}
	}
	return offsets, nil
}

// fetchFollowerBounds takes the watermarks from a fetch at the log's end, which has
// no records. ListOffsets would give that end for both, committed or not.
func (c *conn) fetchFollowerBounds(ctx context.Context, states []*partitionState) error {
	var bounds [2]map[*partitionState]int64
	for i, timestamp := range []int64{earliest, latest} {
		req := kmsg.NewPtrListOffsetsRequest()
		req.ReplicaID = debuggingReplicaID
		var err error
		bounds[i], err = c.queryOffsets(ctx, req, timestamp, states)
		if err != nil {
			return err
		}
	}
	var listed []*partitionState
	for _, s := range states {
		_, hasStart := bounds[0][s]
		_, hasEnd := bounds[1][s]
		s.err = errNotLeader
		if hasStart && hasEnd {
			listed = append(listed, s)
		}
	}
	if len(listed) == 0 {
		return nil
	}
	topics := byTopic(listed)
	resp, err := query[*kmsg.FetchResponse](ctx, c, fetchAt(topics, bounds[1]))
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if s := topics[t.Topic][p.Partition]; s != nil && p.ErrorCode == 0 && p.HighWatermark >= 0 {
				s.bounds, s.err = brokerBounds{bounds[0][s], p.LastStableOffset, p.HighWatermark, time.Now()}, nil
			}
		}
	}
	return nil
}

// fetchAt returns a fetch that does not wait, and asks for the least it can.
func fetchAt(topics map[string]map[int32]*partitionState, offsets map[*partitionState]int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.MaxBytes, req.IsolationLevel = consumerReplicaID, 1, readCommitted
	for name, partitions := range topics {
		t := kmsg.FetchRequestTopic{Topic: name}
		for index, s := range partitions {
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offsets[s], 1
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	return req
}
