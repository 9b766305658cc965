package relay

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxFetch bounds a response, and with it a connection's memory.
	maxFetch = 8 << 20
	// An empty response is delayed for between minEmptyDelay, or clients that ask for no
	// wait would spin, and maxEmptyDelay, or live partitions beside it would lag.
	minEmptyDelay, maxEmptyDelay = 20 * time.Millisecond, 100 * time.Millisecond
	maxWait                      = time.Minute
)

// tieredFetch is one fetch that the broker could not answer alone.
type tieredFetch struct {
	*conn
	req        *kmsg.FetchRequest
	resp       *kmsg.FetchResponse
	partitions []*fetchPartition
	// bytes is the records in resp so far.
	bytes int
	began time.Time
	// secondTierOnly means that the tier that is asked first leaves this response to the other.
	secondTierOnly bool
	// full means that the archive had records for which there was no room.
	full bool
}

// fetchPartition is a partition that the broker answered with OFFSET_OUT_OF_RANGE. It
// checks authorisation first, so that is the proof that the client may read it.
type fetchPartition struct {
	partitionState
	asked  kmsg.FetchRequestTopicPartition
	answer *kmsg.FetchResponseTopicPartition
	route  route
	result readResult
}

func (c *conn) fetch(ctx context.Context, req *kmsg.FetchRequest) error {
	if req.SessionEpoch > 0 { // session id 0 has told the client that there are none
		return c.reply(&kmsg.FetchResponse{Version: req.Version, ErrorCode: kerr.FetchSessionIDNotFound.Code})
	}
	req.SessionID, req.SessionEpoch, req.ForgottenTopics, req.MaxBytes = 0, -1, nil, min(req.MaxBytes, maxFetch)
	f := &tieredFetch{conn: c, req: req, began: time.Now(), secondTierOnly: c.secondTierStarved}
	c.secondTierStarved = false
	m, err := c.startRoundTrip(ctx, c.encode(f.firstRequest()))
	if err != nil {
		return err
	}
	live := c.options.Mode == KafkaPreferred && !c.archiveDeferred && !f.secondTierOnly &&
		time.Since(c.neededArchive) >= liveAfter
	if live && streamable(c.current, m) {
		return c.streamFetch(m, true)
	}
	resp, err := parseWhole(c.current, m)
	if err != nil {
		return err
	}
	f.resp = resp.(*kmsg.FetchResponse)
	f.findOutOfRange()
	if len(f.partitions) > 0 {
		c.neededArchive, c.archiveDeferred = time.Now(), false
		if err := f.fill(ctx); err != nil {
			return err
		}
	}
	c.rewriteAddresses(f.resp)
	return c.reply(f.resp)
}

// firstRequest returns what the broker is asked first.
func (f *tieredFetch) firstRequest() *kmsg.FetchRequest {
	switch {
	case f.options.Mode != KafkaPreferred:
		return probe(f.req)
	case f.secondTierOnly:
		least := *f.req
		least.MaxBytes = 1
		return &least
	}
	return f.req
}

// probe returns a fetch that gets the broker's permission, and none of its records.
func probe(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	out := *req
	out.Topics = slices.Clone(req.Topics)
	for i, t := range out.Topics {
		partitions := slices.Clone(t.Partitions)
		for j := range partitions {
			partitions[j].FetchOffset, partitions[j].LastFetchedEpoch = math.MaxInt64, -1
		}
		out.Topics[i].Partitions = partitions
	}
	return &out
}

func (f *tieredFetch) findOutOfRange() {
	asked := map[partitionRef]kmsg.FetchRequestTopicPartition{}
	for _, t := range f.req.Topics {
		for _, p := range t.Partitions {
			asked[partitionRef{t.Topic, t.TopicID, p.Partition}] = p
		}
	}
	for _, t := range f.resp.Topics {
		for i, p := range t.Partitions {
			f.bytes += len(p.RecordBatches)
			a := partitionRef{t.Topic, t.TopicID, p.Partition}
			if question, ok := asked[a]; ok && p.ErrorCode == kerr.OffsetOutOfRange.Code {
				f.partitions = append(f.partitions,
					&fetchPartition{partitionState: partitionState{ref: a}, asked: question, answer: &t.Partitions[i]})
				delete(asked, a)
			}
		}
	}
	f.metrics.brokerBytes.Add(float64(f.bytes))
}

// dropBrokerRecords takes the broker's records out of the response. The client asks for them again.
func (f *tieredFetch) dropBrokerRecords() {
	for _, t := range f.resp.Topics {
		for i, p := range t.Partitions {
			if len(p.RecordBatches) > 0 {
				t.Partitions[i].RecordBatches, t.Partitions[i].AbortedTransactions = []byte{}, nil
			}
		}
	}
	f.bytes = 0
}

func (f *tieredFetch) fill(ctx context.Context) error {
	kafkaFirst, servedBefore := f.options.Mode == KafkaPreferred, f.serveCount
	if kafkaFirst && f.secondTierOnly {
		f.dropBrokerRecords()
	}
	if err := f.resolveTopics(ctx, statesWhere(f.partitions, all)); err != nil {
		return err
	}
	if err := f.fetchBounds(ctx, statesWhere(f.partitions, f.needsBounds)); err != nil {
		return err
	}
	if err := f.readArchive(ctx); err != nil {
		return err
	}
	f.secondTierStarved = kafkaFirst && f.full && f.serveCount == servedBefore
	if err := f.readBroker(ctx); err != nil {
		return err
	}
	for _, s := range f.partitions {
		f.writeAnswer(s)
	}
	return f.delayIfEmpty(ctx)
}

// needsBounds takes recent bounds where it can. A broker's start only rises, so
// old ones can at worst send a fetch to a broker that refuses it.
func (f *tieredFetch) needsBounds(s *fetchPartition) bool {
	s.bounds = f.bounds[s.partition]
	if f.options.Mode == KafkaPreferred && s.asked.FetchOffset >= s.bounds.start {
		return true // the broker has just refused what these bounds allow
	}
	return time.Since(s.bounds.at) >= boundsMaxAge
}

// delayIfEmpty delays an empty response. The broker answers errors at once, so it has not.
func (f *tieredFetch) delayIfEmpty(ctx context.Context) error {
	if f.bytes > 0 || f.has(outOfRange) {
		return nil
	}
	until := f.deadline(maxEmptyDelay)
	stuck := func(s *fetchPartition) bool {
		return s.route == atEnd || s.answer.ErrorCode == kerr.PolicyViolation.Code
	}
	if slices.ContainsFunc(f.partitions, stuck) && !f.has(undecided) {
		until = f.deadline(maxWait)
	}
	select {
	case <-time.After(time.Until(until)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *tieredFetch) deadline(limit time.Duration) time.Time {
	return f.began.Add(min(max(time.Duration(f.req.MaxWaitMillis)*time.Millisecond, minEmptyDelay), limit))
}

func (f *tieredFetch) has(r route) bool {
	return slices.ContainsFunc(f.partitions, func(s *fetchPartition) bool { return s.err == nil && s.route == r })
}

func (f *tieredFetch) bytesLeft() int { return int(f.req.MaxBytes) - f.bytes }

// reserve counts records if they fit. Only a response's first may break the limit.
func (f *tieredFetch) reserve(batches []byte) bool {
	if f.bytes > 0 && len(batches) > f.bytesLeft() {
		return false
	}
	f.bytes += len(batches)
	return true
}
