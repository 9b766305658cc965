package cluster

import "context"

// earliestLocal asks for the first offset on the broker's own disk.
const earliestLocal = -4

// LocalStarts returns, in one request, where the leader's disk starts in each partition, which it
// must lead at that epoch. Kafka's own tiered storage has the offsets from the log start up to there.
// Ask only about topics that use it, since older brokers take the question for a timestamp.
// It leaves out the partitions for which the node does not answer.
func (n *Node) LocalStarts(ctx context.Context, epochs map[Partition]int32) (map[Partition]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	listed, err := n.offsets(ctx, epochs, earliestLocal, readUncommitted)
	starts := map[Partition]int64{}
	for p, answer := range listed {
		if answer.err == nil {
			starts[p] = answer.offset
		}
	}
	return starts, err
}
