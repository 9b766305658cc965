package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
)

const (
	// closedMessageBytes is the max.message.bytes of a topic that takes no records yet.
	closedMessageBytes = "1"
	// expiryMargin is how long restored records must outlast a retention that is given back.
	expiryMargin = time.Hour
)

var retentionKeys = []string{retentionTime, retentionBytes}

// restoredLog is what the brokers have of a restored topic.
type restoredLog struct {
	// Oldest is the oldest timestamp, or -1 for no records.
	Oldest int64
	// Largest is the bytes of the largest partition.
	Largest int64
	// Archived means that it is only a tail of what the archive serves for this topic.
	Archived bool
	// Unread means that a restored group has yet to read some of it.
	Unread bool
}

// outlasts reports whether a topic with these configs in effect loses nothing that is needed.
func (l restoredLog) outlasts(configs map[string]string, now time.Time) bool {
	if !expires(configs) || l.Archived && !l.Unread {
		return true
	}
	age, size := intConfig(configs, retentionTime), intConfig(configs, retentionBytes)
	return (age < 0 || l.Oldest < 0 || now.Add(expiryMargin).UnixMilli()-l.Oldest < age) && (size < 0 || l.Largest <= size)
}

// openAll lets producers write to seeded topics, and gives each its source's retention where that is safe. It leaves
// a topic that is open as it is, since an operator may have changed its configs. It goes on past a topic that fails.
func (c *client) openAll(ctx context.Context, restored map[*Topic]restoredLog) error {
	topics := slices.SortedFunc(maps.Keys(restored), func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
	var names []string
	for _, t := range topics {
		names = append(names, t.Name)
	}
	described, changes := c.topicConfigs(ctx, names...), map[string]map[string]string{}
	for _, t := range topics {
		if current := described[t.Name].effective; current[maxMessageBytes] == closedMessageBytes {
			changes[t.Name] = c.opening(ctx, t, restored[t], current[cleanupPolicy])
		}
	}
	refusals := c.alterEach(ctx, changes)
	var failures []error
	for _, t := range topics {
		current := described[t.Name]
		if err := cmp.Or(current.err, refusals[t.Name]); err != nil {
			failures = append(failures, fmt.Errorf("topic %s: %w", t.Name, err))
			continue
		}
		if _, givenBack := changes[t.Name][retentionTime]; givenBack {
			current.effective, _ = c.originalRetention(ctx, t)
		}
		c.noteRetention(ctx, t, current.effective)
	}
	return errors.Join(failures...)
}

// opening returns the changes that open a topic.
func (c *client) opening(ctx context.Context, t *Topic, restored restoredLog, policy string) map[string]string {
	changes := originalConfigs(t, maxMessageBytes)
	if changes[maxMessageBytes] == closedMessageBytes { // as when the source was lost during its own restore
		changes[maxMessageBytes] = ""
		t.note("left out %s=%s, with which its source took no records", maxMessageBytes, closedMessageBytes)
	}
	original, known := c.originalRetention(ctx, t)
	original[cleanupPolicy] = policy
	if known && restored.outlasts(original, time.Now()) {
		maps.Copy(changes, originalConfigs(t, retentionKeys...))
	}
	return changes
}

// originalConfigs returns the source's overrides, and "" for each that it does not have.
func originalConfigs(t *Topic, keys ...string) map[string]string {
	configs := map[string]string{}
	for _, key := range keys {
		configs[key] = t.Source.Configs[key]
	}
	return configs
}

// originalRetention returns the source's overrides, and the cluster's defaults for
// the rest. Not knowing those is no failure: the topic then keeps its records.
func (c *client) originalRetention(ctx context.Context, t *Topic) (configs map[string]string, known bool) {
	defaults, _ := c.topicDefaults(ctx, t.Name)
	configs = map[string]string{}
	for _, key := range retentionKeys {
		configs[key] = cmp.Or(t.Source.Configs[key], defaults[key])
	}
	return configs, configs[retentionTime] != "" && configs[retentionBytes] != ""
}

// noteRetention shows the original retention, and how to give it back to a topic that has these configs in effect.
func (c *client) noteRetention(ctx context.Context, t *Topic, current map[string]string) {
	original, _ := c.originalRetention(ctx, t)
	switch {
	case original[retentionTime] == current[retentionTime] && original[retentionBytes] == current[retentionBytes]:
		t.note("has its original retention, %s", describeRetention(t, original))
	case current[retentionTime] != unlimited || current[retentionBytes] != unlimited:
		t.note("has %s=%s and %s=%s; its original retention was %s", retentionTime, current[retentionTime],
			retentionBytes, current[retentionBytes], describeRetention(t, original))
	default:
		t.note("%s", retentionAdvice(t, original, c.cluster.toolFlags()))
	}
}

// RetentionAdvice shows the source's retention, and the command that gives it back. It is for where
// no broker can be asked. toolFlags are those with which Kafka's own tools reach the cluster.
func (t *Topic) RetentionAdvice(toolFlags string) string { return retentionAdvice(t, nil, toolFlags) }

// retentionAdvice is for a topic whose retention is unlimited.
func retentionAdvice(t *Topic, original map[string]string, toolFlags string) string {
	return fmt.Sprintf("its retention is unlimited for now, and was originally %s. "+
		"Once the restored records may expire, run:\n  %s",
		describeRetention(t, original), alterCommand(toolFlags, t.Name, originalConfigs(t, retentionKeys...)))
}

// alterCommand returns the shell command that does what [client.alterConfigs] does.
func alterCommand(toolFlags, topic string, configs map[string]string) string {
	var added, deleted []string
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		switch value := configs[key]; {
		case value == "":
			deleted = append(deleted, key)
		case strings.Contains(value, ","):
			added = append(added, key+"=["+value+"]")
		default:
			added = append(added, key+"="+value)
		}
	}
	command := fmt.Sprintf("kafka-configs.sh %s --alter --entity-type topics --entity-name %s", toolFlags, topic)
	if len(added) > 0 {
		command += " --add-config " + shellescape.Quote(strings.Join(added, ","))
	}
	if len(deleted) > 0 {
		command += " --delete-config " + strings.Join(deleted, ",")
	}
	return command
}

func describeRetention(t *Topic, original map[string]string) string {
	var parts []string
	for _, key := range retentionKeys {
		_, set := t.Source.Configs[key]
		switch {
		case set:
			parts = append(parts, key+"="+t.Source.Configs[key])
		case original[key] == "":
			parts = append(parts, "the cluster's default "+key)
		default:
			parts = append(parts, fmt.Sprintf("the cluster's default %s (here %s)", key, original[key]))
		}
	}
	return strings.Join(parts, " and ")
}
