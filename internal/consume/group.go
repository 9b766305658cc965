package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const commitTimeout = 10 * time.Second

// membership is all that the client keeps of a consumer group. The partitions that it is given are read as any others.
type membership struct {
	// mu is held for a poll and its commit, so no partition changes hands between the two.
	mu       sync.Mutex
	assigned map[int32]bool
	// stable is false during a rebalance, and rebalanced is true after one.
	stable, rebalanced bool
	committed          map[int32]kgo.EpochOffset
}

func (m *membership) clientOptions(group, topic string) []kgo.Opt {
	type offsets = map[string]map[int32]kgo.Offset
	set := func(assigned bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.stable, m.rebalanced = assigned, true
			for _, p := range partitions[topic] {
				m.assigned[p] = assigned
			}
		}
	}
	return []kgo.Opt{
		// Range is among the defaults of Java's consumer and of librdkafka, so they can share a group.
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(set(true)), kgo.OnPartitionsRevoked(set(false)), kgo.OnPartitionsLost(set(false)),
		kgo.AdjustFetchOffsetsFn(func(context.Context, offsets) (offsets, error) { return offsets{}, nil }),
		kgo.MetadataMaxAge(10 * time.Second),
	}
}

func (s *session) pollInGroup(ctx context.Context) (done bool, _ error) {
	// A mistake in the topic's name would otherwise be a wait for partitions that never come.
	if s.leaders == nil {
		return false, s.findLeaders(ctx)
	}
	// Only PollFetches tells what keeps the client out of the group.
	for _, failure := range s.client.PollFetches(nil).Errors() { //nolint:staticcheck // nil is how to poll without waiting
		if err := fatalGroupError(failure.Err); err != nil {
			return false, fmt.Errorf("join group %s: %w", s.Group, err)
		}
		s.Log.Warn().Err(failure.Err).Str("group", s.Group).Msg("joining the group again")
	}
	done, idle, err := s.pollAndCommit(ctx)
	if !idle || done || err != nil {
		return done, err
	}
	select {
	case <-ctx.Done():
	case <-time.After(retryInterval):
	}
	return false, ctx.Err()
}

func (s *session) pollAndCommit(ctx context.Context) (done, idle bool, err error) {
	m := s.group
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.stable {
		return false, true, nil
	}
	if m.rebalanced { // others may have read on meanwhile
		m.rebalanced, m.committed, s.discovered = false, nil, time.Time{}
		clear(s.cursors)
	}
	done, err = s.poll(ctx)
	if s.Printer.Flush() == nil {
		err = cmp.Or(err, s.commit(ctx))
	}
	return done, len(s.unfinished()) == 0, err
}

func (s *session) groupOffsets(ctx context.Context, partitions []int32) (map[int32]epochOffset, error) {
	offsets := map[int32]epochOffset{}
	if s.group == nil || len(partitions) == 0 {
		return offsets, nil
	}
	stored, err := kadm.NewClient(s.client).FetchOffsets(ctx, s.Group)
	for _, p := range partitions {
		offset, ok := stored.Lookup(s.Topic, p)
		err = cmp.Or(err, offset.Err)
		if ok && offset.At >= 0 {
			offsets[p] = epochOffset{offset.LeaderEpoch, offset.At}
		}
	}
	return offsets, s.wrapGroupError("fetch", err)
}

// commit outlives a signal, so that what was printed is not printed again.
func (s *session) commit(ctx context.Context) (err error) {
	offsets := map[int32]kgo.EpochOffset{}
	for p, c := range s.cursors {
		if c.inRange {
			offsets[p] = kgo.EpochOffset{Epoch: s.validEpoch(c), Offset: c.offset}
		}
	}
	if maps.Equal(offsets, s.group.committed) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	s.client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{s.Topic: offsets},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, requestErr error) {
			err = requestErr
			for i := 0; err == nil && i < len(resp.Topics); i++ {
				for _, p := range resp.Topics[i].Partitions {
					err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
				}
			}
		})
	if err == nil {
		s.group.committed = offsets
	}
	return s.wrapGroupError("commit", err)
}

func (s *session) wrapGroupError(verb string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s the offsets of group %s: %w", verb, s.Group, err)
	if fatalGroupError(err) != nil {
		return err
	}
	return retriableError{err}
}

// fatalGroupError returns the coordinator's error in err, unless a retry or a rebalance may end it.
func fatalGroupError(err error) error {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok || code.Retriable ||
		code == kerr.RebalanceInProgress || code == kerr.IllegalGeneration || code == kerr.UnknownMemberID {
		return nil
	}
	return code
}
