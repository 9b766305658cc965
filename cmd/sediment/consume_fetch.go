package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/consumer"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
)

const (
	fetchWait           = 500 * time.Millisecond
	fetchBytes          = 8 << 20
	fetchPartitionBytes = 1 << 20
	// storeTries is how often in a row the store may fail, each time after its own retries.
	storeTries = 3
)

type fetched = *kmsg.FetchResponseTopicPartition

func (c *consumption) fetch(ctx context.Context) error {
	partitions := c.unfinished()
	if len(partitions) == 0 || c.count == 0 {
		return nil
	}
	answers, failure := askLeaders(&c.route, partitions, func(leader *kgo.Broker, its []int32) (map[int32]fetched, error) {
		resp, err := c.fetchRequest(its).RequestWith(ctx, leader)
		if err != nil {
			return nil, err
		}
		answers := map[int32]fetched{}
		for _, topic := range resp.Topics {
			for i, p := range topic.Partitions {
				answers[p.Partition] = &topic.Partitions[i]
			}
		}
		return answers, kerr.ErrorForCode(resp.ErrorCode)
	})
	c.flowing = false
	for _, partition := range partitions {
		if answers[partition] == nil {
			continue
		}
		err := c.take(ctx, c.cursors[partition], answers[partition])
		if err != nil && !mayPass(err) || c.count == 0 {
			return err
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

func (c *consumption) fetchRequest(partitions []int32) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MaxBytes, req.IsolationLevel = int32(fetchWait.Milliseconds()), fetchBytes, c.isolationLevel()
	// With nothing left to read, the fetch only checks the offsets, and need not
	// wait. Nor may an idle broker hold up those that have records.
	more := slices.ContainsFunc(partitions, func(p int32) bool { return c.cursors[p].offset < c.cursors[p].end })
	if more && (!c.live() || !c.flowing) {
		req.MinBytes = 1
	}
	req.Topics = []kmsg.FetchRequestTopic{{Topic: c.topic, TopicID: c.id}}
	for _, partition := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, c.cursors[partition].offset, fetchPartitionBytes
		if !c.live() { // an answer ends with its block, and partitions take turns
			p.PartitionMaxBytes = fetchBytes
		}
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

// take prints a partition's answer, and moves its cursor.
func (c *consumption) take(ctx context.Context, at *cursor, p fetched) error {
	if p.ErrorCode == kerr.OffsetOutOfRange.Code {
		return c.resetCursor(ctx, at)
	}
	if err := c.explain(c.name(at.partition), p.ErrorCode); err != nil {
		if at.failures++; at.failures >= storeTries && !c.follow {
			return err
		}
		return c.outlast(err)
	}
	if p.HighWatermark < 0 {
		return nil // the archive is still being read
	}
	options := kgo.ProcessFetchPartitionOpts{Topic: c.topic, Partition: at.partition, Offset: at.offset, Pools: []kgo.Pool{&c.slab}}
	defer c.slab.reclaim()
	defer c.noteOpenTransaction(at, p)
	options.DisableCRCValidation = !c.live() // the archive's reader, in this process, has just checked each batch
	limit := p.HighWatermark
	if c.committed() {
		options.IsolationLevel, limit = kgo.ReadCommitted(), p.LastStableOffset
	}
	// A cut can take the archive's end back. A new leader's only seems lower for a moment.
	if !c.follow && (!c.live() || c.mode == consumer.ArchiveOnly) {
		at.end = min(at.end, limit)
	}
	decoded, next := segment.Decode(options, p, c.decompressor)
	at.accepted, at.failures, c.flowing = true, 0, c.flowing || next > at.offset
	for _, record := range decoded.Records {
		// The cursor never passes a record that was not printed, since a group commits it.
		if at.offset = record.Offset; record.Offset >= at.end || c.count == 0 {
			return nil
		}
		if err := c.out.print(record); err != nil {
			return err
		}
		c.count--
	}
	if at.offset = next; decoded.Err != nil && c.count > 0 {
		return fmt.Errorf("%s, offset %d: %w", c.name(at.partition), next, decoded.Err)
	}
	return nil
}

func (c *consumption) name(partition int32) string {
	return layout.Partition{Topic: c.topic, Index: partition}.String()
}

func (c *consumption) isolationLevel() int8 {
	if c.committed() {
		return 1
	}
	return 0
}
