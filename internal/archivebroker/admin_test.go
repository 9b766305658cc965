package archivebroker

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func (c *client) describeConfigs(resources ...kmsg.DescribeConfigsRequestResource) []kmsg.DescribeConfigsResponseResource {
	return c.ask(&kmsg.DescribeConfigsRequest{Version: 4, Resources: resources}).(*kmsg.DescribeConfigsResponse).Resources
}

func resourceOf(kind kmsg.ConfigResourceType, name string, keys ...string) kmsg.DescribeConfigsRequestResource {
	return kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name, ConfigNames: keys}
}

func configLines(r kmsg.DescribeConfigsResponseResource) (lines []string) {
	for _, config := range r.Configs {
		lines = append(lines, fmt.Sprintf("%s=%s %s", config.Name, *config.Value, config.Source))
	}
	return lines
}

func TestDescribeConfigs(t *testing.T) {
	const topic, broker = kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		_, err := r.archive.UpdateTopic(t.Context(), "orders", r.topicID, func(record *manifest.Topic) error {
			record.Configs, record.CleanupPolicy = map[string]string{"retention.ms": "5"}, "compact"
			return nil
		})
		require.NoError(t, err)
		c, orders := r.connect(), resourceOf(topic, "orders")

		answers := c.describeConfigs(orders, orders, resourceOf(topic, "order"), resourceOf(broker, "0", "node.id"),
			resourceOf(broker, ""), resourceOf(broker, "7"))
		require.Len(t, answers, 5, "each resource is answered once")
		require.Equal(t, []string{
			"cleanup.policy=compact STATIC_BROKER_CONFIG", "min.insync.replicas=1 DEFAULT_CONFIG", "retention.ms=5 DYNAMIC_TOPIC_CONFIG",
		}, configLines(answers[0]))
		require.False(t, answers[0].Configs[2].ReadOnly, "MirrorMaker would not copy it")
		require.Equal(t, kerr.UnknownTopicOrPartition.Code, answers[1].ErrorCode)
		require.Equal(t, []string{"node.id=0 STATIC_BROKER_CONFIG"}, configLines(answers[2]))
		require.Equal(t, kmsg.DescribeConfigsResponseResource{ResourceType: broker}, answers[3])
		require.Equal(t, kerr.InvalidRequest.Code, answers[4].ErrorCode)
	})
}

func TestNewGroupProtocolsAreRefusedAndReported(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		c := r.connect()
		consumer := c.ask(&kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "audit"}).(*kmsg.ConsumerGroupHeartbeatResponse)
		require.Equal(t, kerr.UnsupportedVersion.Code, consumer.ErrorCode)
		require.Contains(t, *consumer.ErrorMessage, "group.protocol=classic")
		require.ErrorIs(t, r.reported(), ErrUnsupported)
		require.ErrorContains(t, r.reported(), `client "test" of group "audit"`)

		share := c.ask(&kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: "queue"}).(*kmsg.ShareGroupHeartbeatResponse)
		require.Equal(t, kerr.UnsupportedVersion.Code, share.ErrorCode)
		require.ErrorContains(t, r.reported(), `"queue": a share group`)

		acls := c.ask(&kmsg.DescribeACLsRequest{Version: 3}).(*kmsg.DescribeACLsResponse)
		require.Equal(t, kerr.SecurityDisabled.Code, acls.ErrorCode)
	})
}
