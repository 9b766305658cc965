package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

const (
	noLocalRetention = "not needed: no local retention applies to a topic here"
	deleteCaveat     = "that ACL also permits deleting the topic itself, which Sediment never does"
	ofStreams        = "it is one of Kafka Streams' own; to offload it, set read: true in its rule"
)

// limitedTopics returns the topics on this machine that have a local retention.
func (c *checker) limitedTopics() (topics []string) {
	for _, r := range c.archived() {
		if c.Offload(r.Topic).IsSet() {
			topics = append(topics, r.Topic)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(topics)))
}

func (c *checker) hasLocalRetention() bool {
	return c.Offload(cluster.PermissionProbe).IsSet() || len(c.limitedTopics()) > 0
}

// checkOffloading finds the topics that the agent would offload, for the checks after it.
func (c *checker) checkOffloading(ctx context.Context) Finding {
	switch {
	case !c.hasLocalRetention():
		return ok(noLocalRetention)
	case c.metadata == nil:
		return skipped("the brokers")
	}
	topics := c.limitedTopics()
	configs, err := c.Brokers.Node(c.metadata.ClusterID, c.anyNode()).Retention(ctx, topics)
	if err != nil {
		return skipped("a broker that answers: " + err.Error())
	}
	ids := map[string]string{}
	for _, topic := range c.metadata.Topics {
		ids[topic.Name] = topic.ID
	}
	offloaded, leftOut := map[string]cluster.Retention{}, map[string][]string{}
	for _, name := range topics {
		own := configs[name]
		if isDenied(own.Err) {
			return skipped("Describe and DescribeConfigs on " + name)
		}
		if why := cmp.Or(own.Err, c.Offload(name).CheckTopic(name, ids[name], own)); why != nil {
			leftOut[why.Error()] = append(leftOut[why.Error()], name)
		} else {
			offloaded[name] = own
		}
	}
	for _, r := range c.archived() {
		// Under any other ending, its name would have a local retention.
		if cluster.IsStreamsTopic(r.Topic) && !c.Offload(r.Topic).IsSet() && c.Offload(r.Topic+cluster.PermissionProbe).IsSet() {
			leftOut[ofStreams] = append(leftOut[ofStreams], r.Topic)
		}
	}
	c.offloaded = offloaded
	detail := plural(len(offloaded), "topic") + " to offload"
	for _, why := range slices.Sorted(maps.Keys(leftOut)) {
		detail += fmt.Sprintf(". Left out: %s (%s)", formatNames(leftOut[why]), why)
	}
	if names := c.notServed(); len(names) > 0 {
		return warning(detail+". The relay will not serve what offloading removes from "+formatNames(names),
			"set read: true in the rule, also in the settings of sediment serve, or take the local limit out of the rule")
	}
	if len(offloaded) == 0 && len(leftOut) > 0 {
		return warning(detail, "none, if those topics are to stay whole on the brokers")
	}
	return ok("%s", detail)
}

// notServed returns the offloaded topics whose reads the relay leaves to the brokers.
func (c *checker) notServed() (topics []string) {
	for name, own := range c.offloaded {
		if !cluster.RelayServes(name, own.Compacts, c.Read(name)) {
			topics = append(topics, name)
		}
	}
	return topics
}

// checkDeleteACL asks the broker what the agent may do, and deletes nothing.
func (c *checker) checkDeleteACL(ctx context.Context) Finding {
	switch {
	case !c.hasLocalRetention():
		return ok(noLocalRetention)
	case c.offloaded == nil:
		return skipped("the topics to offload")
	}
	topics, node := slices.Sorted(maps.Keys(c.offloaded)), c.Brokers.Node(c.metadata.ClusterID, c.anyNode())
	allowed, err := node.MayDelete(ctx, topics)
	if err != nil {
		return skipped("a broker that answers: " + err.Error())
	}
	var denied, unanswered []string
	for _, name := range topics {
		if may, answered := allowed[name]; !answered {
			unanswered = append(unanswered, name)
		} else if !may {
			denied = append(denied, name)
		}
	}
	prefixes := c.offloadedPrefixes(topics)
	switch {
	case len(denied) > 0:
		return failed("no Delete on "+formatNames(denied)+", so old segments would stay on the brokers; "+deleteCaveat,
			grantDelete(denied[0], prefixes)+", or set local_retention and local_retention_bytes for fewer topics")
	case len(unanswered) > 0:
		return skipped("a broker that says what is permitted on " + formatNames(unanswered))
	}
	uncovered, err := node.PrefixesWithoutDelete(ctx, prefixes)
	switch {
	case err != nil:
		return skipped("a broker that answers: " + err.Error())
	case len(uncovered) > 0:
		return warning("no Delete on all of "+uncovered[0]+"*, so a new topic may not be offloaded; "+deleteCaveat,
			grantDelete(uncovered[0], uncovered[:1]))
	case len(prefixes) > 0:
		return ok("Delete on %s, and on new ones; %s", plural(len(topics), "topic"), deleteCaveat)
	}
	return ok("Delete on %s; %s", plural(len(topics), "topic"), deleteCaveat)
}

// offloadedPrefixes returns the starts of names under which a new topic would be offloaded
// like one of these. The empty one stands for all topics.
func (c *checker) offloadedPrefixes(topics []string) (prefixes []string) {
	if c.Offload(cluster.PermissionProbe).IsSet() {
		return []string{""}
	}
	for _, name := range topics {
		for end := 1; end <= len(name); end++ {
			if c.Offload(name[:end] + cluster.PermissionProbe).IsSet() {
				prefixes = append(prefixes, name[:end])
				break
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(prefixes)))
}

// grantDelete returns a command that covers the topic, and as few others as the rules allow.
func grantDelete(topic string, prefixes []string) string {
	switch i := slices.IndexFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(topic, prefix) }); {
	case i < 0:
		return aclCommand("--operation Delete --topic " + topic)
	case prefixes[i] == "":
		return aclCommand("--operation Delete --topic '*'")
	default:
		return aclCommand("--operation Delete --resource-pattern-type prefixed --topic " + prefixes[i])
	}
}
