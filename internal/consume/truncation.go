package consume

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment"
)

// An unclean election can replace records that were printed. As Kafka's consumer
// does (KIP-320), each fetch names the leader epoch, and under a new one a cursor
// first asks where the epoch of its last batch ends.

const noEpoch = -1

// epochOffset is an offset, and a leader epoch that goes with it or noEpoch.
type epochOffset struct {
	epoch  int32
	offset int64
}

// epochHistory has the first offset that a cursor has seen of each leader epoch, in order.
type epochHistory []epochOffset

func (h epochHistory) last() int32 {
	if len(h) == 0 {
		return noEpoch
	}
	return h[len(h)-1].epoch
}

func (h epochHistory) add(epoch int32, offset int64) epochHistory {
	if epoch < 0 || epoch == h.last() {
		return h
	}
	return append(h.upTo(epoch), epochOffset{epoch, offset}) // the epochs can start again
}

// upTo leaves out the later epochs.
func (h epochHistory) upTo(epoch int32) epochHistory {
	return slices.DeleteFunc(h, func(start epochOffset) bool { return start.epoch > epoch })
}

// divergence returns where a reader at offset parts from a leader that gave this end of an epoch.
// The leader may have gone on in an epoch that the reader had left.
func (h epochHistory) divergence(offset int64, end epochOffset) int64 {
	if i := slices.IndexFunc(h, func(start epochOffset) bool { return start.epoch > end.epoch }); i >= 0 {
		offset = min(offset, h[i].offset)
	}
	return min(offset, end.offset)
}

// noteEpochs records the batches that the cursor has entered since it was at from.
func (c *cursor) noteEpochs(batches []byte, from int64) {
	for batch := range segment.Split(batches, from) {
		if batch.First < c.offset {
			c.epochs = c.epochs.add(batch.LeaderEpoch(), max(batch.First, from))
		}
	}
}

// validEpoch returns the epoch of the cursor's last batch, unless that dates from before the epochs started again.
func (s *session) validEpoch(c *cursor) int32 {
	if c.epochs.last() > s.leaders[c.partition].epoch {
		return noEpoch
	}
	return c.epochs.last()
}

func (s *session) isValidated(partition int32) bool {
	return s.cursors[partition].leaderEpoch == s.leaders[partition].epoch
}

// validate checks the cursors whose leader epochs have changed. One that fails is not fetched.
func (s *session) validate(ctx context.Context) error {
	changed := slices.DeleteFunc(s.unfinished(), s.isValidated)
	if err := s.lowerEnds(ctx, changed); err != nil {
		return err
	}
	var asked []int32
	for _, p := range changed {
		if c := s.cursors[p]; s.validEpoch(c) == noEpoch {
			c.leaderEpoch = s.leaders[p].epoch
		} else {
			asked = append(asked, p)
		}
	}
	answers, failure := askLeaders(ctx, s, asked, s.epochEndRequest, collectEpochEnds)
	for _, p := range asked {
		if answers[p] == nil {
			continue
		}
		err := s.handleEpochEnd(s.cursors[p], answers[p])
		if err != nil && !is[retriableError](err) {
			return err
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

// lowerEnds keeps a run without Follow from waiting for offsets that a new leader
// does not have. The archive's answers to fetches do that themselves.
func (s *session) lowerEnds(ctx context.Context, partitions []int32) error {
	if s.Follow || !s.hasBrokers() {
		return nil
	}
	ends, err := s.listOffsets(ctx, partitions, latest)
	if err != nil {
		return err
	}
	for _, p := range partitions {
		s.cursors[p].end = min(s.cursors[p].end, ends[p].offset)
	}
	return nil
}

func (s *session) epochEndRequest(partitions []int32) kmsg.Request {
	topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: s.Topic}
	for _, p := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
			Partition: p, CurrentLeaderEpoch: s.leaders[p].epoch, LeaderEpoch: s.cursors[p].epochs.last(),
		})
	}
	const consumerReplicaID = -1
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: consumerReplicaID, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{topic}}
}

type epochEndAnswer = *kmsg.OffsetForLeaderEpochResponseTopicPartition

func collectEpochEnds(resp *kmsg.OffsetForLeaderEpochResponse, answers map[int32]epochEndAnswer) error {
	for _, topic := range resp.Topics {
		for i, p := range topic.Partitions {
			answers[p.Partition] = &topic.Partitions[i]
		}
	}
	return nil
}

func (s *session) handleEpochEnd(c *cursor, answer epochEndAnswer) error {
	if answer.ErrorCode == kerr.KafkaStorageError.Code { // no fetch may be left to wait in
		return cmp.Or(s.handleErrorCode(c, answer.ErrorCode), error(retriableError{kerr.KafkaStorageError}))
	}
	if answer.ErrorCode != 0 {
		return s.handleErrorCode(c, answer.ErrorCode)
	}
	if answer.LeaderEpoch < 0 || answer.EndOffset < 0 { // the leader cannot say, which proves no truncation
		c.leaderEpoch = s.leaders[c.partition].epoch
		return nil
	}
	to := c.epochs.divergence(c.offset, epochOffset{answer.LeaderEpoch, answer.EndOffset})
	if to < c.offset && s.StopAtTruncation {
		return fmt.Errorf("%s was truncated, and no longer has the records that were read at offsets [%d, %d); "+
			"leave out --reset none to go on from offset %[2]d", s.name(c.partition), to, c.offset)
	}
	if to < c.offset {
		s.warnOfJump(c, c.offset, to).
			Msg("the log was truncated, and records that were read are gone; going on from where it diverged")
	}
	c.offset, c.epochs = to, c.epochs.upTo(answer.LeaderEpoch)
	if len(c.epochs) == 0 {
		c.epochs = c.epochs.add(answer.LeaderEpoch, to)
	}
	if c.epochs.last() == answer.LeaderEpoch { // otherwise the next question is about an earlier epoch
		c.leaderEpoch = s.leaders[c.partition].epoch
	}
	return nil
}
