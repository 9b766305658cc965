package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// leader is a partition's leader, and the epoch at which it leads.
type leader struct{ node, epoch int32 }

// findLeaders fails if the name has come to mean another topic.
func (s *session) findLeaders(ctx context.Context) error {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation, req.Topics = false, []kmsg.MetadataRequestTopic{{Topic: &s.Topic}}
	resp, err := req.RequestWith(ctx, s.anyBroker())
	first := s.leaders == nil
	if first && s.hasBrokers() && len(s.settings.Brokers) > 1 {
		seeds := s.client.SeedBrokers()
		// The client's few retries may all have gone to a broker that is down.
		for i := 0; err != nil && i < len(seeds); i++ {
			resp, err = req.RequestWith(ctx, seeds[i])
		}
	}
	switch {
	case err != nil && first:
		return fmt.Errorf("reach the brokers at %s: %w", strings.Join(s.settings.Brokers, ","), err)
	case err != nil:
		return retriableError{err}
	case len(resp.Topics) != 1:
		return fmt.Errorf("%s: the broker answered about %d topics", s.Topic, len(resp.Topics))
	}
	topic := resp.Topics[0]
	switch {
	case first && s.hasBrokers() && topic.ErrorCode == kerr.UnknownTopicOrPartition.Code:
		return fmt.Errorf("the brokers have no topic %q; without --brokers, the archive of a deleted one can be read", s.Topic)
	case topic.ErrorCode != 0:
		return s.errorForCode(s.Topic, topic.ErrorCode)
	case first:
		s.id, s.initialPartitions = topic.TopicID, int32(len(topic.Partitions))
	case s.id != topic.TopicID:
		return fmt.Errorf("topic %s was deleted and created again", s.Topic)
	}
	s.leaders = map[int32]leader{}
	for _, p := range topic.Partitions {
		s.leaders[p.Partition] = leader{p.Leader, p.LeaderEpoch}
	}
	if n := len(topic.Partitions); len(s.Partitions) > 0 && int(slices.Max(s.Partitions)) >= n {
		return fmt.Errorf("topic %s has %s, so there is no partition %d",
			s.Topic, english.Plural(n, "partition", ""), slices.Max(s.Partitions))
	}
	return nil
}

// askLeaders sends each leader a request about its partitions, all at once. It
// returns the answers that came, beside the error of those that did not.
func askLeaders[R kmsg.Response, T any](
	ctx context.Context, s *session, partitions []int32,
	request func(partitions []int32) kmsg.Request, collect func(resp R, answers map[int32]T) error,
) (map[int32]T, error) {
	byLeader := map[int32][]int32{}
	for _, p := range partitions {
		byLeader[s.leaders[p].node] = append(byLeader[s.leaders[p].node], p)
	}
	var (
		answers  = map[int32]T{}
		errs     []error
		mu       sync.Mutex
		requests sync.WaitGroup
	)
	for leader, led := range byLeader {
		requests.Go(func() {
			resp, err := s.broker(leader).Request(ctx, request(led))
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				err = collect(resp.(R), answers)
			}
			if err != nil || slices.ContainsFunc(led, func(p int32) bool { _, ok := answers[p]; return !ok }) {
				errs = append(errs, fmt.Errorf("no answer from broker %d about partitions %v", leader, led), err)
			}
		})
	}
	requests.Wait()
	if len(errs) > 0 {
		return answers, retriableError{errors.Join(errs...)}
	}
	return answers, nil
}

// The timestamps by which ListOffsets asks for a partition's bounds.
const latest, earliest = -1, -2

func (s *session) listOffsets(ctx context.Context, partitions []int32, timestamp int64) (map[int32]epochOffset, error) {
	request := func(partitions []int32) kmsg.Request {
		topic := kmsg.ListOffsetsRequestTopic{Topic: s.Topic}
		for _, p := range partitions {
			topic.Partitions = append(topic.Partitions,
				kmsg.ListOffsetsRequestTopicPartition{Partition: p, CurrentLeaderEpoch: -1, Timestamp: timestamp})
		}
		req := kmsg.NewPtrListOffsetsRequest()
		req.IsolationLevel, req.Topics = s.isolationLevel(), append(req.Topics, topic)
		return req
	}
	var codeErr error
	collect := func(resp *kmsg.ListOffsetsResponse, offsets map[int32]epochOffset) error {
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				offsets[p.Partition] = epochOffset{p.LeaderEpoch, p.Offset}
				codeErr = cmp.Or(codeErr, s.errorForCode(s.name(p.Partition), p.ErrorCode))
			}
		}
		return nil
	}
	offsets, err := askLeaders(ctx, s, partitions, request, collect)
	return offsets, cmp.Or(err, codeErr)
}

func (s *session) name(partition int32) string { return fmt.Sprintf("%s-%d", s.Topic, partition) }

func (s *session) isolationLevel() int8 {
	if s.ReadCommitted {
		return 1
	}
	return 0
}
