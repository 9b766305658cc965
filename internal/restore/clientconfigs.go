package restore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicsPerRequest is for requests about configs. A broker answers a connection's requests
// one at a time, and the controller takes some 25 ms to commit each, so one a topic is slow.
const topicsPerRequest = 250

// describedConfigs is a broker's answer about one topic.
type describedConfigs struct {
	// overrides are those of effective that are set on the topic itself.
	effective, overrides map[string]string
	err                  error
}

// describeConfigs asks once, and has an answer for each name.
func (c *client) describeConfigs(ctx context.Context, names ...string) map[string]describedConfigs {
	all, err := c.admin.DescribeTopicConfigs(ctx, names...)
	answers := map[string]describedConfigs{}
	for _, name := range names {
		answers[name] = describedConfigs{err: cmp.Or(err, errNoTopicAnswer)}
	}
	for _, topic := range all {
		answer := describedConfigs{map[string]string{}, map[string]string{}, topic.Err}
		for _, config := range topic.Configs {
			answer.effective[config.Key] = config.MaybeValue()
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
				answer.overrides[config.Key] = config.MaybeValue()
			}
		}
		answers[topic.Name] = answer
	}
	return answers
}

var errNoTopicAnswer = errors.New("the broker's answer leaves the topic out")

// retryEach is [retry] for a request about many topics. try returns an error, or nil,
// for each. Those that may pass are tried again, and the result has each topic's last.
func retryEach(ctx context.Context, names []string, try func(names []string) map[string]error) map[string]error {
	errs := map[string]error{}
	for chunk := range slices.Chunk(names, topicsPerRequest) {
		pending := slices.Clone(chunk)
		_ = retry(ctx, func() error { // errs has the errors
			maps.Copy(errs, try(pending))
			pending = slices.DeleteFunc(pending, func(name string) bool { return errs[name] == nil || isFinal(errs[name]) })
			if len(pending) == 0 {
				return nil
			}
			return errs[pending[0]]
		})
	}
	return errs
}

// topicConfigs waits for a topic that the broker does not know yet.
func (c *client) topicConfigs(ctx context.Context, names ...string) map[string]describedConfigs {
	answers := map[string]describedConfigs{}
	retryEach(ctx, names, func(names []string) map[string]error {
		errs := map[string]error{}
		for name, answer := range c.describeConfigs(ctx, names...) {
			answers[name], errs[name] = answer, answer.err
		}
		return errs
	})
	return answers
}

// overrides returns the configs that are set on the topic itself.
func (c *client) overrides(ctx context.Context, name string) (map[string]string, error) {
	answer := c.topicConfigs(ctx, name)[name]
	return answer.overrides, answer.err
}

// alterConfigs makes all of the changes or none. An empty value takes the topic's override away.
func (c *client) alterConfigs(ctx context.Context, name string, configs map[string]string) error {
	return c.alterEach(ctx, map[string]map[string]string{name: configs})[name]
}

// alterEach is [client.alterConfigs] for several topics, by name.
func (c *client) alterEach(ctx context.Context, changes map[string]map[string]string) map[string]error {
	return retryEach(ctx, slices.Sorted(maps.Keys(changes)), func(names []string) map[string]error {
		request := kmsg.NewPtrIncrementalAlterConfigsRequest()
		for _, name := range names {
			request.Resources = append(request.Resources, alteration(name, changes[name]))
		}
		response, err := request.RequestWith(ctx, c.kafka)
		errs := map[string]error{}
		for _, name := range names {
			errs[name] = cmp.Or(err, errNoTopicAnswer)
		}
		if err == nil {
			for _, answer := range response.Resources {
				errs[answer.ResourceName] = brokerError(answer.ErrorCode, answer.ErrorMessage)
			}
		}
		return errs
	})
}

func alteration(topic string, configs map[string]string) kmsg.IncrementalAlterConfigsRequestResource {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for key, value := range configs {
		change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpDelete}
		if value != "" {
			change.Op, change.Value = kmsg.IncrementalAlterConfigOpSet, &value
		}
		resource.Configs = append(resource.Configs, change)
	}
	return resource
}

// mayAlterConfigs also answers for a topic that does not exist.
func (c *client) mayAlterConfigs(ctx context.Context, name string) bool {
	all, err := c.admin.ValidateAlterTopicConfigs(ctx, nil, name)
	return err != nil || len(all) != 1 || !errors.Is(all[0].Err, kerr.TopicAuthorizationFailed)
}

// maxRequestBytes returns a broker's socket.request.max.bytes, or -1 if it does not say.
func (c *client) maxRequestBytes(ctx context.Context, node int32) int64 {
	all, _ := c.admin.DescribeBrokerConfigs(ctx, node)
	configs := map[string]string{}
	for _, described := range all {
		for _, config := range described.Configs {
			configs[config.Key] = config.MaybeValue()
		}
	}
	return intConfig(configs, maxRequestBytes)
}

func configPointers(configs map[string]string) map[string]*string {
	pointers := map[string]*string{}
	for key, value := range configs {
		pointers[key] = &value
	}
	return pointers
}
