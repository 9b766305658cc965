package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestServeMovesPartitionsBetweenMembers(t *testing.T) {
	t.Parallel()
	s := startServe(t, recordedStore(t, testenv.Directory(t)), t.TempDir())
	admin := kadm.NewClient(newClient(t, s.bootstrap))
	for _, balancer := range []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.CooperativeStickyBalancer()} {
		group := balancer.ProtocolName()
		member := func() *kgo.Client {
			return newClient(t, s.bootstrap, kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders"), kgo.Balancers(balancer),
				kgo.HeartbeatInterval(100*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond))
		}
		waitShares := func(want ...int) {
			s.waitFor(fmt.Sprint("the members of ", group, " have ", want, " partitions"), func() bool { return slices.Equal(want, shares(t, admin, group)) })
		}
		first := member()
		waitShares(2)
		second := member()
		waitShares(1, 1)
		first.Close()
		waitShares(2)
		second.Close()
	}
}

// shares returns how many partitions each member of a stable group has.
func shares(t *testing.T, admin *kadm.Client, group string) (counts []int) {
	described, err := admin.DescribeGroups(t.Context(), group)
	require.NoError(t, err)
	for _, member := range described[group].Members {
		if assigned, ok := member.Assigned.AsConsumer(); ok && described[group].State == "Stable" && len(assigned.Topics) > 0 {
			counts = append(counts, len(assigned.Topics[0].Partitions))
		}
	}
	return counts
}
