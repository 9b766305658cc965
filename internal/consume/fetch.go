package consume

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	fetchWaitMillis     = 500
	fetchBytes          = 8 << 20
	fetchPartitionBytes = 1 << 20
	// openTransactionDelay is how long Follow waits at an open transaction in silence. Most end within moments.
	openTransactionDelay = 5 * time.Second
)

type fetchedPartition = *kmsg.FetchResponseTopicPartition

func (s *session) fetch(ctx context.Context) error {
	if s.Count == 0 {
		return nil
	}
	failure := s.validate(ctx)
	partitions := slices.DeleteFunc(s.unfinished(), func(p int32) bool { return !s.isValidated(p) })
	if len(partitions) == 0 || failure != nil && !is[retriableError](failure) {
		return failure
	}
	answers, err := askLeaders(ctx, s, partitions, s.fetchRequest, collectFetched)
	failure = cmp.Or(failure, err)
	s.advanced = false
	for _, partition := range partitions {
		if answers[partition] == nil {
			continue
		}
		err := s.handleFetched(ctx, s.cursors[partition], answers[partition])
		if err != nil && !is[retriableError](err) || s.Count == 0 {
			return err
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

func (s *session) fetchRequest(partitions []int32) kmsg.Request {
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MaxBytes, req.IsolationLevel = fetchWaitMillis, fetchBytes, s.isolationLevel()
	// With nothing left to read, the fetch only checks the offsets, and need not
	// wait. Nor may an idle broker hold up those that have records.
	more := slices.ContainsFunc(partitions, func(p int32) bool { return s.cursors[p].offset < s.cursors[p].end })
	if more && (!s.hasBrokers() || !s.advanced) {
		req.MinBytes = 1
	}
	req.Topics = []kmsg.FetchRequestTopic{{Topic: s.Topic, TopicID: s.id}}
	for _, partition := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, s.cursors[partition].offset, fetchPartitionBytes
		p.CurrentLeaderEpoch = s.leaders[partition].epoch
		if !s.hasBrokers() { // an answer ends with its block, and partitions take turns
			p.PartitionMaxBytes = fetchBytes
		}
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func collectFetched(resp *kmsg.FetchResponse, answers map[int32]fetchedPartition) error {
	for _, topic := range resp.Topics {
		for i, p := range topic.Partitions {
			answers[p.Partition] = &topic.Partitions[i]
		}
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

func (s *session) handleFetched(ctx context.Context, c *cursor, p fetchedPartition) error {
	switch {
	case p.ErrorCode == kerr.OffsetOutOfRange.Code:
		return s.resetCursor(ctx, c)
	case p.ErrorCode != 0:
		return s.handleErrorCode(c, p.ErrorCode)
	case p.HighWatermark < 0:
		return nil // the archive is still being read
	}
	c.inRange, c.storeFailures, c.fenced = true, 0, false
	defer s.warnOfOpenTransaction(c, p)
	defer c.noteEpochs(p.RecordBatches, c.offset)
	return s.printRecords(ctx, c, p)
}

func (s *session) handleErrorCode(c *cursor, code int16) error {
	if code == kerr.FencedLeaderEpoch.Code && !c.fenced { // once is no failure, but news of an election
		c.fenced, s.discovered = true, time.Time{}
		return nil
	}
	err := s.errorForCode(s.name(c.partition), code)
	if is[storeError](err) {
		c.storeFailures++
	}
	if c.storeFailures >= storeTries && !s.Follow {
		return err
	}
	return s.logStoreError(err)
}
