package relay

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
)

// epochQuery is a question to the leader: where, under this leader, does the archive's last epoch end?
type epochQuery struct{ leader, archived int32 }

// epochEnd is the answer: the leader's newest epoch up to that one, and where it ends.
type epochEnd struct {
	epoch  int32
	offset int64
}

var noDivergence = epochEnd{math.MaxInt32, math.MaxInt64}

// truncateToLeader shortens an extent to what the leader's log has too. After an unclean
// election, the agent may not yet have truncated the archive.
func (r *Relay) truncateToLeader(ctx context.Context, reader *archive.Reader, w readKey, o readResult) readResult {
	if err := reader.CheckNotRewound(ctx); err != nil {
		return readResult{err: err}
	}
	e := &o.extent
	if w.leaderEpoch >= 0 && e.Epoch > w.leaderEpoch {
		return readResult{err: fmt.Errorf("the archive has leader epoch %d of %s, and the broker only %d; "+
			"if that lasts, the cluster was put back to an earlier state, and needs a new --cluster", e.Epoch,
			w.partition, w.leaderEpoch)}
	}
	if e.Epoch < 0 || e.Epoch >= w.leaderEpoch { // no later leader can have diverged from it
		return o
	}
	end, known := r.shared.epochEnd(w.partition, epochQuery{w.leaderEpoch, e.Epoch})
	if o.compacted { // a replica that copied a compacted log may lack an epoch without having diverged from it
		end.epoch = noDivergence.epoch
	}
	o.needsEpoch = !known
	if known && (end.offset < e.End || end.epoch < e.Epoch) {
		e.Bounds, o.err = reader.Shared(ctx, w.partition, end.epoch, end.offset)
	}
	return o
}

// validateEpoch asks the leaders where the archive's last epochs end, so that the reads can be made again.
func (c *conn) validateEpoch(ctx context.Context, archived map[*partitionState]int32) error {
	if len(archived) == 0 {
		return nil
	}
	for s := range archived {
		s.err = errNotLeader
	}
	req, topics := kmsg.NewPtrOffsetForLeaderEpochRequest(), byTopic(slices.Collect(maps.Keys(archived)))
	req.ReplicaID = consumerReplicaID
	for name, partitions := range topics {
		t := kmsg.OffsetForLeaderEpochRequestTopic{Topic: name}
		for index, s := range partitions {
			t.Partitions = append(t.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: index, CurrentLeaderEpoch: s.leaderEpoch, LeaderEpoch: archived[s],
			})
		}
		req.Topics = append(req.Topics, t)
	}
	resp, err := query[*kmsg.OffsetForLeaderEpochResponse](ctx, c, req)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			end := noDivergence // where the leader cannot say, which proves no divergence
			if p.EndOffset >= 0 {
				end.offset = p.EndOffset
			}
			if p.LeaderEpoch >= 0 {
				end.epoch = p.LeaderEpoch
			}
			if s := topics[t.Topic][p.Partition]; s != nil && p.ErrorCode == 0 {
				c.shared.setEpochEnd(s.partition, epochQuery{s.leaderEpoch, archived[s]}, end)
				s.err = nil
			}
		}
	}
	return nil
}
