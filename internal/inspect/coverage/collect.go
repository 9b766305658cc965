package coverage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/heartbeat"
	"github.com/sediment-kafka/sediment/manifest"
)

// collector gathers what the archive and the brokers say of each partition.
type collector struct {
	Options
	metadata cluster.Metadata
	// archive is nil if the store has none of this cluster.
	archive *manifest.Archive
	agents  heartbeat.Agents

	partitions []*partitionInfo
	// liveTopics are the chosen topics that the catalog takes to be live.
	liveTopics []manifest.Topic
	doubts     []string
	now        time.Time

	groupsDenied   bool
	groupsUnlisted []int32
}

func (c *collector) addDoubt(format string, args ...any) {
	c.doubts = append(c.doubts, fmt.Sprintf(format, args...))
}

func (c *collector) listPartitions(context.Context) error {
	for _, topic := range c.metadata.Topics {
		if !c.Match(topic.Name, topic.ID) {
			continue
		}
		if topic.Err != nil || len(topic.Leaders) == 0 {
			c.addDoubt("The brokers do not list the partitions of %s: %v", topic.Name, cmp.Or(topic.Err, cluster.ErrNotReady))
		}
		rule := c.Rule(topic.Name)
		for index, leader := range topic.Leaders {
			id := cluster.Partition{Topic: topic.Name, TopicID: topic.ID, Index: index}
			f := &partitionInfo{Partition: id, leader: leader, replicas: topic.Replicas[index], rule: rule}
			c.partitions = append(c.partitions, f)
		}
	}
	if len(c.partitions) == 0 {
		c.addDoubt("The brokers list no topic to check.")
	}
	return nil
}

// readClock takes the later of two clocks, by which records are older.
func (c *collector) readClock(ctx context.Context) error {
	storeTime, err := c.Store.Now(ctx)
	c.now = slices.MaxFunc([]time.Time{c.Now(), storeTime}, time.Time.Compare)
	return err
}

func (c *collector) report() Report {
	r := Report{
		Cluster:      cmp.Or(c.Cluster, c.metadata.ClusterID),
		GroupsDenied: c.groupsDenied, GroupsUnlisted: c.groupsUnlisted,
	}
	if c.archive != nil {
		r.Cluster = c.archive.Cluster()
	}
	c.dropOutdatedHeartbeats()
	hasUploaded, leading := map[int32]bool{}, map[int32]bool{}
	for _, f := range c.partitions {
		hasUploaded[f.leader] = hasUploaded[f.leader] || f.hasCurrentAgent()
		leading[f.leader] = leading[f.leader] || f.rule.Upload
	}
	for _, f := range c.partitions {
		agent := agentOf(c.agents, f.leader, hasUploaded[f.leader])
		r.Partitions = append(r.Partitions, evaluate(f, c.Options, agent, c.now))
	}
	slices.SortFunc(r.Partitions, worstFirst)
	r.Idle = c.checkBrokers(leading)
	r.Doubts = c.doubts
	return r
}
