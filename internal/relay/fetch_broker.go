package relay

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment"
)

// readBroker asks the broker for the partitions that the archive has left to it.
func (f *tieredFetch) readBroker(ctx context.Context) error {
	req, waiting := f.brokerRequest()
	if len(waiting) == 0 {
		return nil
	}
	resp, err := send[*kmsg.FetchResponse](ctx, f.conn, req)
	if err != nil {
		return err
	}
	f.resp.ThrottleMillis = max(f.resp.ThrottleMillis, resp.ThrottleMillis)
	f.resp.Brokers = append(f.resp.Brokers, resp.Brokers...)
	var refused []*fetchPartition
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			switch s := waiting[partitionRef{t.Topic, t.TopicID, p.Partition}]; {
			case s == nil:
			case p.ErrorCode == kerr.OffsetOutOfRange.Code:
				refused = append(refused, s)
			default:
				f.acceptFromBroker(s, p)
			}
		}
	}
	return f.classifyOutOfRange(ctx, refused)
}

// brokerRequest leaves its partitions undecided, as they stay if a throttled broker leaves them out.
func (f *tieredFetch) brokerRequest() (*kmsg.FetchRequest, map[partitionRef]*fetchPartition) {
	req := *f.req
	req.Topics, req.MaxBytes = nil, int32(max(f.bytesLeft(), 1))
	if f.bytes > 0 || f.has(undecided) || f.has(outOfRange) {
		req.MaxWaitMillis = 0
	}
	waiting := map[partitionRef]*fetchPartition{}
	for _, s := range f.partitions {
		if s.err == nil && s.route == fromBroker {
			waiting[s.ref], s.route = s, undecided
		}
	}
	// The client's order is how it shares a full response among its partitions.
	for _, t := range f.req.Topics {
		var partitions []kmsg.FetchRequestTopicPartition
		for _, p := range t.Partitions {
			if s := waiting[partitionRef{t.Topic, t.TopicID, p.Partition}]; s != nil {
				p.FetchOffset = max(p.FetchOffset, s.bounds.start) // past a skipped gap
				partitions = append(partitions, p)
			}
		}
		t.Partitions = partitions
		if len(partitions) > 0 {
			req.Topics = append(req.Topics, t)
		}
	}
	return &req, waiting
}

func (f *tieredFetch) acceptFromBroker(s *fetchPartition, p kmsg.FetchResponseTopicPartition) {
	f.metrics.brokerBytes.Add(float64(len(p.RecordBatches)))
	if skipped := s.asked.FetchOffset < s.bounds.start; skipped && p.ErrorCode == 0 && p.HighWatermark == s.bounds.start {
		p.RecordBatches = segment.EmptyBatch(s.asked.FetchOffset, s.bounds.start).Bytes // no real batch follows the gap
	}
	if !f.reserve(p.RecordBatches) {
		p.RecordBatches, p.AbortedTransactions = []byte{}, nil
		f.secondTierStarved = f.secondTierStarved || f.options.Mode != KafkaPreferred && !f.secondTierOnly
	}
	*s.answer, s.route = p, fromBroker
}

// classifyOutOfRange tells an offset past the broker's end from one that it has just
// dropped, which the next fetch will look for in the archive.
func (f *tieredFetch) classifyOutOfRange(ctx context.Context, refused []*fetchPartition) error {
	if err := f.fetchBounds(ctx, statesWhere(refused, all)); err != nil {
		return err
	}
	for _, s := range refused {
		if s.asked.FetchOffset >= s.bounds.start {
			s.route = outOfRange
		}
	}
	return nil
}
