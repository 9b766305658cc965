package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
)

// Positions asks each partition's leader where it stands. It leaves out the
// partitions that have no leader, and goes on past a leader that fails.
func (c *Client) Positions(ctx context.Context, clusterID string, partitions []Partition) (map[Partition]Position, error) {
	wanted, names := map[Partition]bool{}, map[string]bool{}
	for _, p := range partitions {
		wanted[p], names[p.Topic] = true, true
	}
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := metadata(asking, c.kafka, slices.Collect(maps.Keys(names)))
	if err != nil {
		return nil, c.unreachable(err)
	}
	byLeader := map[int32][]Partition{}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if topic.Topic == nil || partition.Leader < 0 {
				continue
			}
			if p := (Partition{*topic.Topic, formatTopicID(topic.TopicID), partition.Partition}); wanted[p] {
				byLeader[partition.Leader] = append(byLeader[partition.Leader], p)
			}
		}
	}
	positions := map[Partition]Position{}
	var errs []error
	for leader, led := range byLeader {
		answers, err := c.Node(clusterID, leader).Positions(ctx, led)
		maps.Copy(positions, answers)
		errs = append(errs, err)
	}
	return positions, errors.Join(errs...)
}
