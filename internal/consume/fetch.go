package consume

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/segment"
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
	partitions := s.unfinished()
	if len(partitions) == 0 || s.Count == 0 {
		return nil
	}
	answers, failure := askLeaders(ctx, s, partitions, s.fetchRequest, collectFetched)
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
		err := s.errorForCode(s.name(c.partition), p.ErrorCode)
		c.storeFailures++
		if c.storeFailures >= storeTries && !s.Follow {
			return err
		}
		return s.logStoreError(err)
	case p.HighWatermark < 0:
		return nil // the archive is still being read
	}
	c.inRange, c.storeFailures = true, 0
	defer s.warnOfOpenTransaction(c, p)
	return s.printRecords(c, p)
}

// printRecords also moves the cursor.
func (s *session) printRecords(c *cursor, p fetchedPartition) error {
	defer s.records.reset()
	options := kgo.ProcessFetchPartitionOpts{
		Topic: s.Topic, Partition: c.partition, Offset: c.offset, Pools: []kgo.Pool{&s.records},
		DisableCRCValidation: !s.hasBrokers(), // the archive's reader, in this process, has just checked each batch
	}
	limit := p.HighWatermark
	if s.ReadCommitted {
		options.IsolationLevel, limit = kgo.ReadCommitted(), p.LastStableOffset
	}
	// A truncation can take the archive's end back. A new leader's only seems lower for a moment.
	if !s.Follow && (!s.hasBrokers() || s.settings.Mode == config.ArchiveOnly) {
		c.end = min(c.end, limit)
	}
	decoded, next := segment.Decode(options, p, s.decompressor)
	s.advanced = s.advanced || next > c.offset
	for _, record := range decoded.Records {
		c.offset = record.Offset // never past a record that was not printed, since a group commits it
		if record.Offset >= c.end || s.Count == 0 {
			return nil
		}
		if err := s.Printer.Print(record); err != nil {
			return err
		}
		s.Count--
	}
	c.offset = next
	if decoded.Err != nil && s.Count > 0 {
		return fmt.Errorf("%s, offset %d: %w", s.name(c.partition), next, decoded.Err)
	}
	return nil
}

// warnOfOpenTransaction says why a cursor goes no further although its partition has more.
func (s *session) warnOfOpenTransaction(c *cursor, p fetchedPartition) {
	if !s.ReadCommitted || s.Count == 0 || c.offset < p.LastStableOffset || c.offset >= p.HighWatermark {
		return
	}
	var delay time.Duration
	if s.Follow {
		delay = openTransactionDelay
	}
	if c.wait.shouldLog(p.LastStableOffset, delay, time.Now()) {
		s.Log.Warn().Str("partition", s.name(c.partition)).Int64("stable_offset", p.LastStableOffset).
			Int64("end", p.HighWatermark).Msg("an open transaction hides the records from the stable offset on; " +
			"--isolation read-uncommitted prints them, with aborted ones")
	}
}

// recordPool gives franz-go the same records for each answer, since they are printed at once.
type recordPool struct {
	records []kgo.Record
	used    int
}

var _ kgo.PoolRecords = (*recordPool)(nil)

func (r *recordPool) GetRecords(n int) []kgo.Record {
	if r.used+n > len(r.records) {
		r.records, r.used = make([]kgo.Record, 2*(len(r.records)+n)), 0
	}
	r.used += n
	return r.records[r.used-n : r.used : r.used]
}

func (*recordPool) PutRecords([]kgo.Record) {}

// reset makes the records free for reuse, and lets go of their bytes.
func (r *recordPool) reset() {
	clear(r.records[:r.used])
	r.used = 0
}
