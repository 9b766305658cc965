package archivebroker

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/wire"
)

const (
	// minWait keeps a client that asks for no wait from spinning on a cold read or an error.
	minWait = 20 * time.Millisecond
	maxWait = time.Minute
	// pollInterval is how often a waiting fetch looks for growth. The reader decides how often that asks the store.
	pollInterval = 100 * time.Millisecond
	// coldMaxAge is how long a cold read's records wait for their client. They may have been erased since.
	coldMaxAge = 30 * time.Second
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
	if diverged, ok := errors.AsType[divergedError](s.err); ok {
		p.DivergingEpoch.Epoch, p.DivergingEpoch.EndOffset = diverged.end.Epoch, diverged.end.BeforeGaps
	}
	p.RecordBatches = s.Batches
	if s.Batches == nil {
		p.RecordBatches = []byte{} // librdkafka refuses null
	}
	p.AbortedTransactions = wire.AbortedTransactions(s.Aborted)
	return p
}
