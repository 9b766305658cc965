package coverage

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

// findGroupsBehind asks each broker for the groups that it coordinates, and keeps only
// those below a new log start. What it cannot learn does not change the verdict.
func (c *collector) findGroupsBehind(ctx context.Context) error {
	estimates := map[cluster.Partition]*Offload{}
	for _, f := range c.partitions {
		if f.offload != nil && f.offload.LogStart > 0 {
			estimates[f.Partition] = f.offload
		}
	}
	if len(estimates) == 0 {
		return nil
	}
	var mu sync.Mutex
	var brokers errgroup.Group
	brokers.SetLimit(leadersAtOnce)
	for _, id := range c.metadata.Brokers {
		brokers.Go(func() error {
			groups, err := c.Brokers.Node(c.metadata.ClusterID, id).Groups(ctx, nil, nil)
			mu.Lock()
			defer mu.Unlock()
			if err != nil || groups.Partial {
				c.groupsUnlisted = append(c.groupsUnlisted, id)
			}
			c.groupsDenied = c.groupsDenied || groups.Denied
			noteGroupsBehind(estimates, groups)
			return nil
		})
	}
	err := brokers.Wait()
	slices.Sort(c.groupsUnlisted)
	for _, estimate := range estimates {
		// Two brokers can both answer for a group that is moving.
		slices.Sort(estimate.Groups)
		estimate.Groups = slices.Compact(estimate.Groups)
	}
	return err
}

func noteGroupsBehind(estimates map[cluster.Partition]*Offload, groups cluster.Groups) {
	for group, topics := range groups.Commits {
		for topic, commits := range topics {
			for _, commit := range commits {
				estimate := estimates[cluster.Partition{Topic: topic, TopicID: groups.TopicIDs[topic], Index: commit.Partition}]
				if estimate != nil && commit.Offset < estimate.LogStart {
					estimate.Groups = append(estimate.Groups, group)
				}
			}
		}
	}
}
