package cluster

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic describes the incarnation of a topic that the cluster has now.
type Topic struct {
	ID         string
	Partitions int32
	// Overrides has the configs that were set on the topic itself.
	Overrides     map[string]string
	CleanupPolicy string
	// RetentionMs and RetentionBytes are in force, whether set on the topic or
	// inherited. -1 sets no limit.
	RetentionMs, RetentionBytes int64
	// DeleteRetention is how long compaction keeps a marker whose transaction it has removed.
	DeleteRetention time.Duration
}

// Topic describes a topic by name. It needs Describe and DescribeConfigs on it.
func (c *Client) Topic(ctx context.Context, name string) (Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	configs, err := c.admin.DescribeTopicConfigs(ctx, name)
	if err != nil {
		return Topic{}, fmt.Errorf("describe the configs of topic %s: %w", name, err)
	}
	described, err := configs.On(name, func(r *kadm.ResourceConfig) error { return r.Err })
	if err != nil {
		return Topic{}, fmt.Errorf("describe the configs of topic %s: %w", name, err)
	}
	// Configs go by name, so the id that is read after them says whose they are.
	response, err := metadata(ctx, c.kafka, []string{name})
	if err == nil && len(response.Topics) != 1 {
		err = ErrNotReady
	}
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		return Topic{}, fmt.Errorf("describe topic %s: %w", name, err)
	}
	topic := Topic{
		ID: formatTopicID(response.Topics[0].TopicID), Partitions: int32(len(response.Topics[0].Partitions)),
		Overrides: map[string]string{}, RetentionMs: -1, RetentionBytes: -1,
	}
	for _, config := range described.Configs {
		switch config.Key {
		case "cleanup.policy":
			topic.CleanupPolicy = config.MaybeValue()
		case "delete.retention.ms":
			ms := min(parseLimit(config.MaybeValue()), math.MaxInt64/int64(time.Millisecond))
			topic.DeleteRetention = time.Duration(ms) * time.Millisecond
		case "retention.ms":
			topic.RetentionMs = parseLimit(config.MaybeValue())
		case "retention.bytes":
			topic.RetentionBytes = parseLimit(config.MaybeValue())
		}
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig && config.Value != nil {
			topic.Overrides[config.Key] = *config.Value
		}
	}
	return topic, nil
}

func parseLimit(value string) int64 {
	if n, err := strconv.ParseInt(value, 10, 64); err == nil && n >= 0 {
		return n
	}
	return -1
}
