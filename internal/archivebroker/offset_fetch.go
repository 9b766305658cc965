package archivebroker

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archivebroker/group"
)

// indexes are partitions by their topic's name.
type indexes map[string][]int32

func (c *conn) offsetFetch(ctx context.Context, req *kmsg.OffsetFetchRequest) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	if req.Version < 8 {
		return c.offsetFetchOne(ctx, req), nil
	}
	resp, seen := kmsg.NewPtrOffsetFetchResponse(), map[string]bool{}
	for _, g := range req.Groups {
		if !seen[g.Group] {
			seen[g.Group], resp.Groups = true, append(resp.Groups, c.committed(ctx, g))
		}
	}
	return resp, nil
}

// offsetFetchOne serves the versions that ask about a single group.
func (c *conn) offsetFetchOne(ctx context.Context, req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	if req.Topics != nil {
		asked.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, t := range req.Topics {
		asked.Topics = append(asked.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	answer := c.committed(ctx, asked)
	resp := &kmsg.OffsetFetchResponse{ErrorCode: answer.ErrorCode}
	for _, topic := range answer.Topics {
		t := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			t.Partitions = append(t.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, t)
	}
	return resp
}

// committed never takes a failure for "no offset", on which a client would reset.
func (c *conn) committed(ctx context.Context, asked kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	answer, saved := kmsg.OffsetFetchResponseGroup{Group: asked.Group}, c.groups.Offsets(asked.Group)
	wanted := wantedOffsets(asked, saved)
	names := slices.Sorted(maps.Keys(wanted))
	c.preload(ctx, names)
	for _, name := range names {
		topic, err := c.topic(ctx, name)
		var code int16
		if isArchiveError(err) {
			code = c.reportToGroup(err)
		}
		t := kmsg.OffsetFetchResponseGroupTopic{Topic: name}
		for _, index := range distinct(wanted[name]) {
			position, ok := saved[group.Partition(topic.Partition(index))]
			if !ok {
				position.Offset, position.LeaderEpoch = -1, noEpoch
			}
			c.epochs.raise(topic.Partition(index), position.LeaderEpoch)
			if ok || asked.Topics != nil {
				t.Partitions = append(t.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
					Partition: index, Offset: position.Offset, LeaderEpoch: position.LeaderEpoch,
					Metadata: &position.Metadata, ErrorCode: code,
				})
			}
		}
		answer.ErrorCode = cmp.Or(answer.ErrorCode, code)
		if t.Partitions != nil {
			answer.Topics = append(answer.Topics, t)
		}
	}
	return answer
}

// wantedOffsets takes a null list of topics for all that the group has committed.
func wantedOffsets(asked kmsg.OffsetFetchRequestGroup, saved map[group.Partition]group.Position) indexes {
	wanted := indexes{}
	for _, t := range asked.Topics {
		wanted[t.Topic] = append(wanted[t.Topic], t.Partitions...)
	}
	if asked.Topics == nil {
		for p := range saved {
			wanted[p.Topic] = append(wanted[p.Topic], p.Index)
		}
	}
	return wanted
}

// distinct keeps a short request from asking for a huge answer by repeating itself.
func distinct[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
