package doctor

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

func aclCommand(what string) string {
	return "kafka-acls.sh --add --allow-principal User:<the agent's> " + what
}

func isDenied(err error) bool { return errors.Is(err, kerr.TopicAuthorizationFailed) }

// anyNode prefers a broker of this machine.
func (c *checker) anyNode() int32 { return append(c.liveNodes(), c.metadata.Brokers...)[0] }

// checkTopicACLs takes the names from the disk, since the brokers hide what is forbidden.
func (c *checker) checkTopicACLs(ctx context.Context) Finding {
	if c.metadata == nil {
		return skipped("the brokers")
	}
	var topics []string
	for _, r := range c.archived() {
		topics = append(topics, r.Topic)
	}
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	fix := aclCommand("--operation Describe --operation DescribeConfigs --topic '*'")
	unauthorized, err := c.Brokers.UnauthorizedTopics(ctx, append(slices.Clone(topics), cluster.PermissionProbe))
	if err != nil {
		return failed(err.Error(), connectionFix(err))
	}
	present := slices.DeleteFunc(slices.Clone(unauthorized), func(name string) bool { return name == cluster.PermissionProbe })
	if len(present) > 0 {
		return failed("no Describe on "+formatNames(present)+", which cannot be archived without it", fix)
	}
	configs, err := c.Brokers.Node(c.metadata.ClusterID, c.anyNode()).Retention(ctx, topics)
	if err != nil {
		return skipped("a broker that answers: " + err.Error())
	}
	unread := slices.DeleteFunc(slices.Clone(topics), func(name string) bool { return !isDenied(configs[name].Err) })
	switch {
	case len(unread) > 0:
		return failed("no DescribeConfigs on "+formatNames(unread)+", so their margins and configs are unknown", fix)
	case len(unauthorized) > 0 && c.Upload(cluster.PermissionProbe):
		return warning("Describe is not granted on all topics, so a new one may not be archived", fix)
	}
	return ok("Describe and DescribeConfigs on %s", plural(len(topics), "topic"))
}

func (c *checker) checkGroupACLs(ctx context.Context) Finding {
	switch {
	case !c.SaveGroups:
		return ok("not needed: groups_interval is off")
	case c.metadata == nil:
		return skipped("the brokers")
	}
	groups, err := c.Brokers.Node(c.metadata.ClusterID, c.anyNode()).Groups(ctx, nil, nil)
	switch {
	case err != nil:
		return skipped("a broker that answers: " + err.Error())
	case groups.Denied:
		return warning("no Describe on all consumer groups, so a restore would lack their offsets",
			aclCommand("--operation Describe --group '*'")+", or set groups_interval to off")
	}
	return ok("Describe on all consumer groups")
}
