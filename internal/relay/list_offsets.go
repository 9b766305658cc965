package relay

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/archive"
)

const (
	// lookupTimeout is below every client's own. A read that outlasts it goes on, and serves the retry.
	lookupTimeout   = 5 * time.Second
	parallelLookups = 32
)

// lookup is a partition for which the archive may know an earlier offset than the broker.
type lookup struct {
	partitionState
	timestamp int64
	answer    *kmsg.ListOffsetsResponseTopicPartition
	searched  bool
	result    readResult
	found     archive.Found
}

func (c *conn) listOffsets(ctx context.Context, req *kmsg.ListOffsetsRequest) error {
	resp, err := send[*kmsg.ListOffsetsResponse](ctx, c, req)
	if err != nil {
		return err
	}
	if lookups := c.findLookups(req, resp); len(lookups) > 0 {
		if err := c.lookUp(ctx, lookups); err != nil {
			return err
		}
		for _, l := range lookups {
			c.merge(l, req.IsolationLevel == readCommitted)
		}
	}
	return c.reply(resp)
}

// findLookups takes only what the broker has answered, and so authorised.
func (c *conn) findLookups(req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) (lookups []*lookup) {
	asked := map[partitionRef]int64{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			if (p.Timestamp == earliest || p.Timestamp >= 0) && !c.options.excludes(t.Topic, false) {
				asked[partitionRef{topic: t.Topic, index: p.Partition}] = p.Timestamp
			}
		}
	}
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			a := partitionRef{topic: t.Topic, index: p.Partition}
			if timestamp, ok := asked[a]; ok && p.ErrorCode == 0 {
				lookups = append(lookups,
					&lookup{partitionState: partitionState{ref: a}, timestamp: timestamp, answer: &t.Partitions[i]})
				delete(asked, a)
			}
		}
	}
	return lookups
}

func (c *conn) lookUp(ctx context.Context, lookups []*lookup) error {
	if err := c.resolveTopics(ctx, statesWhere(lookups, all)); err != nil {
		return err
	}
	if err := c.fetchBounds(ctx, statesWhere(lookups, func(l *lookup) bool { return l.timestamp != earliest })); err != nil {
		return err
	}
	reading, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	needEpoch := c.searchAll(reading, lookups)
	if err := c.validateEpoch(ctx, needEpoch); err != nil || len(needEpoch) == 0 {
		return err
	}
	for s := range c.searchAll(reading, lookups) {
		s.err = errNotLeader // the archive has reached another epoch meanwhile
	}
	return nil
}

func (r *Relay) searchAll(ctx context.Context, lookups []*lookup) (needEpoch map[*partitionState]int32) {
	var searches errgroup.Group
	searches.SetLimit(parallelLookups)
	for _, l := range lookups {
		if l.err == nil && (!l.searched || l.result.needsEpoch) {
			searches.Go(func() error { r.search(ctx, l); return nil })
		}
	}
	_ = searches.Wait() // each lookup keeps its own error
	needEpoch = map[*partitionState]int32{}
	for _, l := range lookups {
		l.searched = true
		if l.err == nil && l.result.needsEpoch {
			needEpoch[&l.partitionState] = l.result.extent.Epoch
		}
	}
	return needEpoch
}

func (r *Relay) search(ctx context.Context, l *lookup) {
	var reader *archive.Reader
	reader, l.result = r.readExtent(ctx,
		readKey{clusterID: l.clusterID, partition: l.partition, leaderEpoch: l.leaderEpoch, offset: -1})
	l.found = archive.Found{Offset: l.result.extent.Start, Timestamp: -1}
	if l.result.err == nil && !l.result.needsEpoch && l.result.extent.Begun && l.timestamp != earliest {
		// Uncommitted: the outcome of a transaction that is open in the archive may be on the broker.
		l.found, l.result.err = reader.OffsetAt(ctx, l.partition, l.timestamp, false)
	}
}

// merge never lets the broker's answer stand for a failure, since that would skip history.
func (c *conn) merge(l *lookup, committed bool) {
	a, extent := l.answer, l.result.extent
	found := l.found.Offset >= 0 && l.found.Offset < extent.End
	switch {
	case l.err != nil:
		l.fail(kerr.NotLeaderForPartition.Code)
	case l.result.err != nil:
		l.fail(c.report(l.result.err))
	case c.options.Mode == ArchiveOnly && l.timestamp == earliest && extent.Begun && extent.Start > a.Offset:
		// Even if the archive is empty, a fetch below its start would be refused.
		a.Offset, a.Timestamp, a.LeaderEpoch = extent.Start, -1, -1
	case found && committed && l.timestamp != earliest && l.found.Offset >= l.bounds.stable:
		// An open transaction hides it, as it does on the broker.
	case found && (a.Offset < 0 || l.found.Offset < a.Offset || c.options.Mode == ArchiveOnly):
		a.Offset, a.Timestamp, a.LeaderEpoch = l.found.Offset, l.found.Timestamp, -1
	case !found && l.mayBeBetweenTiers():
		if err := c.checkBetweenTiers(&l.partitionState, extent.End); errors.Is(err, ErrWaiting) {
			c.warn(err)
			l.fail(kerr.KafkaStorageError.Code)
		} else if err != nil {
			l.fail(c.report(err))
		}
	}
}

// mayBeBetweenTiers reports whether no earlier record stands between the missing offsets and the broker's answer.
func (l *lookup) mayBeBetweenTiers() bool {
	hole := l.timestamp != earliest && l.result.extent.Begun && l.result.extent.End < l.bounds.start
	return hole && (l.answer.Offset == l.bounds.start || l.bounds.start == l.bounds.end)
}

func (l *lookup) fail(code int16) {
	l.answer.ErrorCode, l.answer.Offset, l.answer.Timestamp, l.answer.LeaderEpoch = code, -1, -1, -1
}
