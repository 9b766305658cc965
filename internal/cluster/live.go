package cluster

import (
	"context"
	"errors"
	"slices"
)

// LiveBrokers returns the ids of the live brokers, in order. Controllers are not among them.
// If clusterID is not "", another cluster's answer is [ErrOtherCluster].
func (c *Client) LiveBrokers(ctx context.Context, clusterID string) (ids []int32, _ error) {
	id, brokers, err := c.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.checkID(id, clusterID); err != nil {
		return nil, err
	}
	if len(brokers) == 0 {
		return nil, c.unreachable(errors.New("the broker that answered is still starting, and knows no others"))
	}
	for _, broker := range brokers {
		ids = append(ids, broker.NodeID)
	}
	slices.Sort(ids)
	return ids, nil
}
