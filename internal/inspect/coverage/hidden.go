package coverage

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/layout"
)

// checkHiddenTopics looks for signs that the listing was not whole: Kafka leaves out,
// with no error, the topics that the caller may not describe.
func (c *collector) checkHiddenTopics(ctx context.Context) error {
	patterns := c.Patterns
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	asked, listed := map[string]string{}, c.listed()
	for _, topic := range c.liveTopics {
		if _, ok := listed[topic.Name]; !ok {
			asked[topic.Name] = topic.Name
		}
	}
	for _, pattern := range patterns {
		asked[probeName(pattern)] = pattern
	}
	unauthorized, err := c.Brokers.UnauthorizedTopics(ctx, slices.Collect(maps.Keys(asked)))
	if len(unauthorized) > 0 {
		for i, name := range unauthorized {
			unauthorized[i] = asked[name]
		}
		slices.Sort(unauthorized)
		c.addDoubt("ACLs may hide topics: this user lacks Describe on %s. Grant it, or choose others with --topic.",
			strings.Join(unauthorized[:min(len(unauthorized), 10)], ", "))
	}
	for _, pattern := range c.Patterns {
		if !slices.ContainsFunc(c.metadata.Topics, func(t cluster.TopicMetadata) bool { return matches(pattern, t.Name) }) {
			c.addDoubt("The brokers list no topic that matches %s.", pattern)
		}
	}
	return err
}

// checkUnlistedTopics distrusts a listing that lacks what the catalog takes to be live,
// while a ZooKeeper cluster may still be learning of its topics.
func (c *collector) checkUnlistedTopics(context.Context) error {
	listed := c.listed()
	for _, topic := range c.liveTopics {
		now, ok := listed[topic.Name]
		if ok && now.ID == topic.ID && now.ID != layout.ZeroTopicID && len(now.Leaders) < int(topic.Partitions) {
			c.addDoubt("The brokers list %d of the %d partitions of %s.", len(now.Leaders), topic.Partitions, topic.Name)
		} else if !ok && c.metadata.Incomplete != "" {
			c.addDoubt("The brokers do not list %s. Under ZooKeeper they may not know of it yet, since one %s.",
				topic.Name, c.metadata.Incomplete)
		}
	}
	return nil
}

func (c *collector) listed() map[string]cluster.TopicMetadata {
	byName := map[string]cluster.TopicMetadata{}
	for _, topic := range c.metadata.Topics {
		byName[topic.Name] = topic
	}
	return byName
}

// probeName returns a name that an ACL allows only if it allows all that the
// pattern matches. ACLs name one topic, a prefix or all.
func probeName(pattern string) string {
	if i := strings.IndexAny(pattern, "*?["); i >= 0 {
		return pattern[:i] + cluster.PermissionProbe
	}
	return pattern
}

func matches(pattern, name string) bool {
	ok, _ := path.Match(pattern, name) // the patterns have been parsed
	return ok
}
