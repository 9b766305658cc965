package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const topicsPerRequest = 1000

// Retention is how much of a topic a broker keeps on its own disk.
type Retention struct {
	// Deletes is false for a topic that is only compacted, which no retention touches.
	Deletes, Compacts bool
	// Tiered means that Kafka's own tiered storage keeps the older segments.
	Tiered bool
	// Ms and Bytes are negative where there is no limit.
	Ms, Bytes int64
	// TieredMs is retention.ms, which on a tiered topic covers both tiers. It is 0 on any other.
	TieredMs int64
	// TombstoneMs is delete.retention.ms, which matters only if the topic is compacted.
	TombstoneMs int64
	// SegmentMs and SegmentBytes say when a segment rolls. They are 0 if the broker does not say.
	SegmentMs, SegmentBytes int64
	// Err is why the broker would not say.
	Err error
}

// Retention returns an answer for each topic. Defaults can differ between brokers,
// so these are the node's own. It needs DescribeConfigs.
func (n *Node) Retention(ctx context.Context, topics []string) (map[string]Retention, error) {
	answers := map[string]Retention{}
	for chunk := range slices.Chunk(topics, topicsPerRequest) {
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, name := range chunk {
			answers[name] = Retention{Err: ErrNotReady}
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name,
				ConfigNames: []string{
					"cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms",
					"remote.storage.enable", "local.retention.ms", "local.retention.bytes", "segment.ms", "segment.bytes",
				},
			})
		}
		asking, cancel := context.WithTimeout(ctx, requestTimeout)
		response, err := request.RequestWith(asking, n.broker())
		cancel()
		if err != nil {
			return nil, n.requestError(err)
		}
		for _, resource := range response.Resources {
			answers[resource.ResourceName] = parseRetention(resource)
		}
	}
	return answers, nil
}

func parseRetention(resource kmsg.DescribeConfigsResponseResource) Retention {
	if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
		return Retention{Err: err}
	}
	values := map[string]string{}
	for _, config := range resource.Configs {
		if config.Value != nil {
			values[config.Name] = *config.Value
		}
	}
	policy, stated := values["cleanup.policy"]
	k := Retention{Deletes: strings.Contains(policy, "delete"), Compacts: strings.Contains(policy, "compact")}
	k.Tiered = values["remote.storage.enable"] == "true"
	if !stated {
		k.Err = errors.New("the broker states no cleanup.policy")
	}
	localLimit := func(name string) int64 {
		// Under Kafka's own tiering the disk keeps less, unless the local limit is -2.
		if local := values["local."+name]; k.Tiered && local != "-2" {
			name = "local." + name
		}
		n, err := strconv.ParseInt(values[name], 10, 64)
		if err != nil {
			k.Err = fmt.Errorf("the broker gives %s as %q", name, values[name])
		}
		return n
	}
	ms, bytes := localLimit("retention.ms"), localLimit("retention.bytes")
	k.Ms, k.Bytes = ms, bytes
	if k.Tiered {
		k.TieredMs = parseLimit(values["retention.ms"])
	}
	k.SegmentMs, _ = strconv.ParseInt(values["segment.ms"], 10, 64)
	k.SegmentBytes, _ = strconv.ParseInt(values["segment.bytes"], 10, 64)
	if k.Compacts {
		ms, err := strconv.ParseInt(values["delete.retention.ms"], 10, 64)
		if err != nil {
			k.Err = fmt.Errorf("the broker gives delete.retention.ms as %q", values["delete.retention.ms"])
		}
		k.TombstoneMs = ms
	}
	return k
}

// RelayServes reports whether the relay serves a topic's archive. read is what the topic's rule says, or nil.
func RelayServes(topic string, compacted bool, read *bool) bool {
	if read != nil {
		return *read
	}
	return !compacted && !IsStreamsTopic(topic)
}
