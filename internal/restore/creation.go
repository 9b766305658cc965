package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
)

// creation is how a cluster takes a new topic.
type creation struct {
	// Configs are the topic's overrides.
	Configs  map[string]string
	Replicas int16
	// Defaults has each config that the cluster knows. It is shared, so do not change it.
	Defaults map[string]string
}

// effective returns the configs that the topic will have in effect.
func (c creation) effective() map[string]string {
	configs := maps.Clone(c.Defaults)
	maps.Copy(configs, c.Configs)
	return configs
}

// planCreation finds the configs with which the cluster accepts t's target, and notes how they differ
// from the source's. Zero replicas means the cluster's default. It changes nothing in the cluster.
func (c *client) planCreation(ctx context.Context, t *Topic, replicas int16) (creation, error) {
	defaults, err := c.topicDefaults(ctx, t.Name)
	if err != nil {
		return creation{}, err
	}
	configs := t.Configs()
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		if _, known := defaults[key]; !known {
			delete(configs, key)
			t.note("left out the config %s, which the target does not know", key)
		}
	}
	validate := func(configs map[string]string) (creation, error) {
		return c.validate(ctx, t.Name, max(t.Source.Partitions, 1), replicas, configs)
	}
	var planned creation
	found, err := c.adjust(configs, validate)
	if err == nil { // ACLs and policies can differ by name
		planned, err = validate(maps.Clone(found.configs))
	}
	if err != nil {
		return creation{}, fmt.Errorf("the target would not create topic %s: %w", t.Name, err)
	}
	for _, note := range found.notes {
		t.note("%s", note)
	}
	planned.Defaults = defaults
	if needed := intConfig(planned.effective(), minInSync); needed > int64(planned.Replicas) {
		t.note("its %s is %d, and its replication factor only %d; "+
			"brokers before Kafka 3.7 then refuse producers with acks=all", minInSync, needed, planned.Replicas)
	}
	return planned, nil
}

func isRefusedConfig(err error) bool {
	// Some of Kafka's checks throw an exception that has no code of its own.
	return errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.InvalidRequest) ||
		errors.Is(err, kerr.UnknownServerError)
}

// allowedBound finds the nearest value that Kafka takes, in its refusal of another.
var allowedBound = regexp.MustCompile(`Value must be (?:at least|no more than) (-?[0-9.]+)`)

// adjustment is the configs that a cluster takes for those of a source.
type adjustment struct {
	configs map[string]string
	notes   []string
}

// adjust is [adjustConfigs], once for each set of configs.
func (c *client) adjust(configs map[string]string, validate func(map[string]string) (creation, error)) (adjustment, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := fmt.Sprintf("%q", configs) // in order of key
	if found, known := c.adjusted[key]; known {
		return found, nil
	}
	found, err := adjustConfigs(configs, validate)
	if err == nil {
		c.adjusted[key] = found
	}
	return found, err
}

// adjustConfigs adds configs that are refused one by one, since some are refused only together. One that is refused
// gets the nearest value that Kafka allows, or is left out. Those that decide which records stay cannot be.
func adjustConfigs(configs map[string]string, validate func(map[string]string) (creation, error)) (adjustment, error) {
	a := adjustment{configs: maps.Clone(configs)}
	if _, err := validate(configs); !isRefusedConfig(err) {
		return a, err
	}
	maps.DeleteFunc(a.configs, func(key, _ string) bool {
		return key != cleanupPolicy && !slices.Contains(retentionKeys, key)
	})
	if _, err := validate(a.configs); err != nil {
		return adjustment{}, err
	}
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		if _, essential := a.configs[key]; essential {
			continue
		}
		a.configs[key] = configs[key]
		_, err := validate(a.configs)
		if bound := allowedBound.FindStringSubmatch(fmt.Sprint(err)); bound != nil {
			a.configs[key] = bound[1]
			_, err = validate(a.configs)
		}
		switch {
		case isRefusedConfig(err):
			delete(a.configs, key)
			a.notes = append(a.notes,
				fmt.Sprintf("left out the config %s=%s, which the target refuses: %v", key, configs[key], err))
		case err != nil:
			return adjustment{}, err
		case a.configs[key] != configs[key]:
			a.notes = append(a.notes,
				fmt.Sprintf("changed %s from %s to %s, the nearest that the target allows", key, configs[key], a.configs[key]))
		}
	}
	return a, nil
}

// topicDefaults returns the configs of a topic with no overrides. It asks once, under
// the name of a topic that is being restored, since ACLs may allow no other.
func (c *client) topicDefaults(ctx context.Context, name string) (map[string]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.defaults != nil {
		return c.defaults, nil
	}
	// The default replication factor may be above the number of brokers, and a policy may refuse a low one.
	plain, err := c.validate(ctx, name, 1, c.cluster.ReplicationFactor, nil)
	if errors.Is(err, kerr.InvalidReplicationFactor) {
		plain, err = c.validate(ctx, name, 1, 1, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("the target would not create topic %s: %w", name, err)
	}
	if plain.Defaults[retentionTime] == "" {
		return nil, fmt.Errorf("the target does not show the configs of topic %s; allow DescribeConfigs on it", name)
	}
	c.defaults = plain.Defaults
	return c.defaults, nil
}

// validate has the cluster describe a topic that it does not create. The result's Defaults has all configs in effect.
func (c *client) validate(
	ctx context.Context, name string, partitions int32, replicas int16, configs map[string]string,
) (result creation, _ error) {
	try := func(name string) error {
		return retry(ctx, func() error {
			all, err := c.admin.ValidateCreateTopics(ctx, partitions, cmp.Or(replicas, -1), configPointers(configs), name)
			answer := all[name]
			result = creation{configs, cmp.Or(replicas, answer.ReplicationFactor), map[string]string{}}
			for key, config := range answer.Configs {
				result.Defaults[key] = config.MaybeValue()
			}
			return cmp.Or(err, withMessage(answer.Err, answer.ErrMessage))
		})
	}
	err := try(name)
	if errors.Is(err, kerr.TopicAlreadyExists) { // a run that is resumed
		const suffix, longestName = "-sediment-probe", 249
		err = try(name[:min(len(name), longestName-len(suffix))] + suffix)
	}
	return result, err
}

// intConfig returns -1 for a config that is missing.
func intConfig(configs map[string]string, key string) int64 {
	n, err := strconv.ParseInt(configs[key], 10, 64)
	if err != nil {
		return -1
	}
	return n
}
