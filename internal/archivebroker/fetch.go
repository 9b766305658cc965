package archivebroker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/wire"
)

const (
	// minWait keeps a client that asks for no wait from spinning on a cold read or an error.
	minWait = 20 * time.Millisecond
	maxWait = time.Minute
	// pollInterval is how often a waiting fetch looks for growth. The reader decides how often that asks the store.
	pollInterval = 100 * time.Millisecond
)

func (c *conn) fetch(ctx context.Context, req *kmsg.FetchRequest) (kmsg.Response, error) {
	resp := kmsg.NewPtrFetchResponse()
	if req.Version >= 7 && req.SessionEpoch > 0 { // session id 0 has told the client that there are none
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return resp, nil
	}
	f := c.newPendingFetch(req)
	f.wait(ctx, min(max(time.Duration(req.MaxWaitMillis)*time.Millisecond, minWait), maxWait))
	c.metrics.bytes.Add(float64(f.bytes))

	partitions := f.partitions
	for _, topic := range req.Topics {
		t := kmsg.FetchResponseTopic{Topic: topic.Topic}
		for _, s := range partitions[:len(topic.Partitions)] {
			t.Partitions = append(t.Partitions, c.partitionResponse(s, req.Version))
		}
		resp.Topics, partitions = append(resp.Topics, t), partitions[len(topic.Partitions):]
	}
	return resp, nil
}

func (f *pendingFetch) wait(ctx context.Context, limit time.Duration) {
	deadline := time.After(limit)
	for f.pollAll(ctx); !f.ready(); f.pollAll(ctx) {
		select {
		case <-f.cold.Finished():
		case <-time.After(pollInterval):
		case <-deadline:
			return
		case <-ctx.Done():
			return
		}
	}
}

// partitionResponse leaves the bounds at -1 while they are unknown: a guess could look like the partition's end.
func (c *conn) partitionResponse(s *fetchPartition, version int16) kmsg.FetchResponseTopicPartition {
	p := kmsg.NewFetchResponseTopicPartition()
	p.Partition, p.HighWatermark, p.ErrorCode = s.index, -1, wire.FetchCode(c.report(s.err), version)
	if s.hasBounds {
		p.LogStartOffset, p.LastStableOffset, p.HighWatermark = s.Start, s.Stable, s.End
	}
	p.RecordBatches = s.Batches
	if s.Batches == nil {
		p.RecordBatches = []byte{} // librdkafka refuses null
	}
	p.AbortedTransactions = wire.AbortedTransactions(s.Aborted)
	return p
}

type topicPartition struct {
	topic string
	index int32
}

// readKey is what a fetch asks of one partition.
type readKey struct {
	topicPartition
	offset    int64
	committed bool
}

type readResult struct {
	archive.Fetched
	// hasBounds says that Bounds is set.
	hasBounds bool
	err       error
}

func (o readResult) Err() error { return o.err }

func (o readResult) Clone() readResult {
	o.Batches = slices.Clone(o.Batches)
	return o
}

func (o readResult) isFinal() bool { return len(o.Batches) > 0 || o.err != nil }

// fetchPartition is a partition's place in a response.
type fetchPartition struct {
	readKey
	maxBytes int
	readResult
}

// pendingFetch fills one response from what can be had without waiting.
type pendingFetch struct {
	*conn
	// partitions are in the request's order. queue has first those that have waited
	// longest for records, so that all advance when not all fit.
	partitions, queue         []*fetchPartition
	bytes, minBytes, maxBytes int
	// more means that waiting would not help: records were left behind.
	more bool
}

func (c *conn) newPendingFetch(req *kmsg.FetchRequest) *pendingFetch {
	f := &pendingFetch{conn: c, minBytes: int(req.MinBytes), maxBytes: min(max(int(req.MaxBytes), 0), maxFetch)}
	wanted := map[topicPartition]readKey{}
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			w := readKey{topicPartition{topic.Topic, p.Partition}, p.FetchOffset, req.IsolationLevel == readCommitted}
			s := &fetchPartition{readKey: w, maxBytes: int(p.PartitionMaxBytes)}
			f.partitions = append(f.partitions, s)
			if _, again := wanted[w.topicPartition]; !again { // or one request could start any number of reads
				wanted[w.topicPartition], f.queue = w, append(f.queue, s)
			}
		}
	}
	// An answer about a partition's end, such as "out of range", may no longer be true. One about
	// its start stays: beside a busy partition, no fetch waits long enough for another.
	c.cold.Keep(func(w readKey, o *readResult) bool {
		aboutTheEnd := o != nil && len(o.Batches) == 0 && !isArchiveError(o.err) && w.offset >= o.Start
		return wanted[w.topicPartition] == w && !aboutTheEnd
	})
	slices.SortStableFunc(f.queue, func(a, b *fetchPartition) int {
		return cmp.Compare(c.lastServed[a.topicPartition], c.lastServed[b.topicPartition])
	})
	return f
}

func (f *pendingFetch) pollAll(ctx context.Context) {
	for _, s := range f.queue {
		if !s.isFinal() {
			f.poll(ctx, s)
		}
	}
}

func (f *pendingFetch) poll(ctx context.Context, s *fetchPartition) {
	room := f.bytesLeft()
	if f.bytes > 0 && room <= 0 {
		f.more = true
		return
	}
	o, ok := f.cold.Poll(ctx, s.readKey, max(min(s.maxBytes, room), 1))
	if !ok {
		return
	}
	if f.bytes > 0 && len(o.Batches) > room { // only a response's first batch may break the limit
		s.Bounds, s.hasBounds, f.more = o.Bounds, true, true
		return
	}
	f.cold.Forget(s.readKey)
	f.accept(s, o)
}

func (f *pendingFetch) bytesLeft() int {
	if f.unsent.Load() > unsentBudget {
		return min(f.maxBytes, smallFetch) - f.bytes
	}
	return f.maxBytes - f.bytes
}

func (f *pendingFetch) accept(s *fetchPartition, o readResult) {
	s.readResult = o
	if len(o.Batches) == 0 {
		return
	}
	f.bytes += len(o.Batches)
	f.ownUnsent += int64(len(o.Batches))
	f.unsent.Add(int64(len(o.Batches)))
	f.more = f.more || o.Next < o.Limit(s.committed)
	f.serveCount++
	f.lastServed[s.topicPartition] = f.serveCount
}

// ready does not count a failure, which waits so that its client does not spin.
func (f *pendingFetch) ready() bool {
	if f.bytes > 0 && (f.more || f.bytes >= f.minBytes) {
		return true
	}
	if slices.ContainsFunc(f.queue, func(s *fetchPartition) bool { return s.err != nil && !isArchiveError(s.err) }) {
		return true
	}
	return f.minBytes <= 0 && !slices.ContainsFunc(f.queue, func(s *fetchPartition) bool { return !s.hasBounds })
}

func (b *Broker) read(ctx context.Context, w readKey, maxBytes int) readResult {
	partition, err := b.locate(ctx, w.topic, w.index)
	if err != nil {
		return readResult{err: err}
	}
	fetched, err := b.reader.Fetch(ctx, partition, w.offset, maxBytes, w.committed)
	if err != nil {
		return readResult{
			Fetched:   archive.Fetched{Bounds: fetched.Bounds},
			hasBounds: errors.Is(err, archive.ErrOutOfRange), err: err,
		}
	}
	return readResult{Fetched: fetched, hasBounds: true}
}
