package archivebroker

import (
	"context"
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
)

func (c *conn) fetch(ctx context.Context, req *kmsg.FetchRequest) (kmsg.Response, error) {
	resp := kmsg.NewPtrFetchResponse()
	if req.Version >= 7 && req.SessionEpoch > 0 { // session id 0 has told the client that there are none
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return resp, nil
	}
	f := c.newGathering(req)
	f.wait(ctx, min(max(time.Duration(req.MaxWaitMillis)*time.Millisecond, minWait), maxWait))
	c.metrics.bytes.Add(float64(f.bytes))

	slots := f.slots
	for _, topic := range req.Topics {
		t := kmsg.FetchResponseTopic{Topic: topic.Topic}
		for _, s := range slots[:len(topic.Partitions)] {
			t.Partitions = append(t.Partitions, c.fetched(s, req.Version))
		}
		resp.Topics, slots = append(resp.Topics, t), slots[len(topic.Partitions):]
	}
	return resp, nil
}

func (f *gathering) wait(ctx context.Context, limit time.Duration) {
	deadline := time.After(limit)
	for f.gather(ctx); !f.ready(); f.gather(ctx) {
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

// fetched leaves the bounds at -1 while they are unknown: a guess could look like the partition's end.
func (c *conn) fetched(s *slot, version int16) kmsg.FetchResponseTopicPartition {
	p := kmsg.NewFetchResponseTopicPartition()
	p.Partition, p.HighWatermark, p.ErrorCode = s.index, -1, wire.FetchCode(c.report(s.err), version)
	if s.bounded {
		p.LogStartOffset, p.LastStableOffset, p.HighWatermark = s.Start, s.Stable, s.End
	}
	if p.RecordBatches = s.Batches; s.Batches == nil {
		p.RecordBatches = []byte{} // librdkafka refuses null
	}
	for _, a := range s.Aborted {
		p.AbortedTransactions = append(p.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.Producer, FirstOffset: a.First})
	}
	return p
}
