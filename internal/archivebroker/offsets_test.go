package archivebroker

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func commitOf(offset int64, metadata string) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 8, Group: "audit", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1, Metadata: &metadata}}},
	}}
}

func (c *client) commit(offset int64, metadata string) int16 {
	return c.ask(commitOf(offset, metadata)).(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode
}

// offsetsOf names its partition twice, and is answered once.
func offsetsOf(version int16) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{
		Version: version, Group: "audit", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "orders", Partitions: []int32{0, 0}}},
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: "audit"}, {Group: "audit"}},
	}
}

func (c *client) position() kmsg.OffsetFetchResponseTopicPartition {
	partitions := c.ask(offsetsOf(7)).(*kmsg.OffsetFetchResponse).Topics[0].Partitions
	require.Len(c.t, partitions, 1)
	return partitions[0]
}

func (c *client) allPositions() []kmsg.OffsetFetchResponseGroupTopic {
	groups := c.ask(offsetsOf(8)).(*kmsg.OffsetFetchResponse).Groups
	require.Len(c.t, groups, 1)
	return groups[0].Topics
}

func TestOffsetsSurviveARestartButNotTheirTopic(t *testing.T) {
	options := Options{StateDir: t.TempDir()}
	bubble(t, options, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		c := r.connect()
		require.EqualValues(t, -1, c.position().Offset)
		require.Zero(t, c.commit(7, "note"))

		r.start(options, archive.ReaderOptions{})
		c = r.connect()
		require.Equal(t, kmsg.OffsetFetchResponseTopicPartition{Offset: 7, LeaderEpoch: -1, Metadata: new("note")}, c.position())
		require.EqualValues(t, 7, c.allPositions()[0].Partitions[0].Offset)

		time.Sleep(time.Minute)
		r.topicID = segmenttest.OtherTopicID
		r.add(0, 0, segmenttest.Records(0, 10))
		require.EqualValues(t, -1, c.position().Offset)
		require.Empty(t, c.allPositions())

		r.start(options, archive.ReaderOptions{TopicID: segmenttest.TopicID})
		require.EqualValues(t, 7, r.connect().position().Offset)
	})
}

func TestCommitRefusals(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		c := r.connect()
		require.Equal(t, kerr.UnknownTopicOrPartition.Code, c.commit(7, ""))
		r.add(0, 0, segmenttest.Records(0, 10))
		time.Sleep(time.Minute)
		require.Equal(t, kerr.OffsetMetadataTooLarge.Code, c.commit(7, strings.Repeat("x", 4097)))
		c.ask(joinOf())
		require.Equal(t, kerr.UnknownMemberID.Code, c.commit(7, ""))
		require.Empty(t, c.allPositions())
	})
}

func joinOf() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: "audit", SessionTimeoutMillis: 10_000, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
	}
}
