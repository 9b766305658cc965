package archivebroker

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
)

type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

type configValue struct {
	value  string
	source kmsg.ConfigSource
}

// describeConfigs answers for each resource once, or a short request could ask for a huge answer.
func (c *conn) describeConfigs(ctx context.Context, req *kmsg.DescribeConfigsRequest) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var topics []string
	for _, r := range req.Resources {
		if r.ResourceType == kmsg.ConfigResourceTypeTopic {
			topics = append(topics, r.ResourceName)
		}
	}
	c.preload(ctx, topics)
	resp, seen := kmsg.NewPtrDescribeConfigsResponse(), map[configResource]bool{}
	for _, r := range req.Resources {
		resource := configResource{r.ResourceType, r.ResourceName}
		if seen[resource] {
			continue
		}
		seen[resource] = true
		configs, code := c.configsOf(ctx, resource)
		resp.Resources = append(resp.Resources, kmsg.DescribeConfigsResponseResource{
			ErrorCode: code, ResourceType: r.ResourceType, ResourceName: r.ResourceName,
			Configs: configEntries(configs, r, req.IncludeSynonyms),
		})
	}
	return resp, nil
}

func (c *conn) configsOf(ctx context.Context, r configResource) (_ map[string]configValue, code int16) {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		topic, err := c.topic(ctx, r.name)
		if err != nil {
			return nil, c.report(err)
		}
		return topicConfigs(topic), 0
	case r.kind == kmsg.ConfigResourceTypeBroker && r.name == strconv.Itoa(nodeID):
		return brokerConfigs(), 0
	case r.kind == kmsg.ConfigResourceTypeBroker && r.name != "": // the empty name means the cluster's defaults
		return nil, kerr.InvalidRequest.Code
	}
	return nil, 0 // nothing is set on groups, loggers and the like
}

// topicConfigs has what the catalog recorded. It does not know the cluster's other defaults.
func topicConfigs(topic archive.Topic) map[string]configValue {
	configs := map[string]configValue{ // tools take these two for granted
		"cleanup.policy":      {"delete", kmsg.ConfigSourceDefaultConfig},
		"min.insync.replicas": {"1", kmsg.ConfigSourceDefaultConfig},
	}
	if topic.CleanupPolicy != "" && topic.CleanupPolicy != "delete" {
		configs["cleanup.policy"] = configValue{topic.CleanupPolicy, kmsg.ConfigSourceStaticBrokerConfig}
	}
	for name, value := range topic.Configs {
		configs[name] = configValue{value, kmsg.ConfigSourceDynamicTopicConfig}
	}
	return configs
}

// brokerConfigs describes this server, and not the cluster that was archived.
func brokerConfigs() map[string]configValue {
	const static = kmsg.ConfigSourceStaticBrokerConfig
	return map[string]configValue{
		"node.id":                               {strconv.Itoa(nodeID), static},
		"broker.id":                             {strconv.Itoa(nodeID), static},
		"auto.create.topics.enable":             {"false", static},
		"delete.topic.enable":                   {"false", static},
		"default.replication.factor":            {"1", static},
		"fetch.max.bytes":                       {strconv.Itoa(maxFetch), static},
		"group.coordinator.rebalance.protocols": {"classic", static},
	}
}

// configEntries does not call a topic's configs read-only, since MirrorMaker copies none that is.
func configEntries(
	configs map[string]configValue, asked kmsg.DescribeConfigsRequestResource, withSynonyms bool,
) (entries []kmsg.DescribeConfigsResponseResourceConfig) {
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if len(asked.ConfigNames) > 0 && !slices.Contains(asked.ConfigNames, name) {
			continue
		}
		config := configs[name]
		entry := kmsg.DescribeConfigsResponseResourceConfig{
			Name: name, Value: &config.value, Source: config.source, IsDefault: config.source == kmsg.ConfigSourceDefaultConfig,
			ReadOnly: asked.ResourceType != kmsg.ConfigResourceTypeTopic,
		}
		if withSynonyms {
			entry.ConfigSynonyms = []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				{Name: name, Value: &config.value, Source: config.source},
			}
		}
		entries = append(entries, entry)
	}
	return entries
}
