package restore

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReplicasAreSpreadOverBrokersAndRacks(t *testing.T) {
	for _, c := range []struct{ brokers, racks, replicas int }{{1, 1, 1}, {3, 1, 3}, {5, 1, 2}, {6, 3, 3}, {12, 3, 2}, {30, 3, 3}} {
		brokers := map[int32]broker{}
		for node := range int32(c.brokers) {
			brokers[node] = broker{Node: node, Rack: fmt.Sprint(int(node) / (c.brokers / c.racks))}
		}
		const laps = 20
		assigner, led, held := newAssigner(brokers, 7), map[int32]int{}, map[int32]int{}
		for range laps * c.brokers {
			nodes, racks := map[int32]bool{}, map[string]bool{}
			replicas := assigner.next(c.replicas)
			led[replicas[0]]++
			for _, node := range replicas {
				held[node]++
				nodes[node], racks[brokers[node].Rack] = true, true
			}
			require.Len(t, nodes, c.replicas, c)
			require.Len(t, racks, min(c.racks, c.replicas), c)
		}
		for node := range brokers {
			require.Equal(t, laps, led[node], c)
			require.InDelta(t, laps*c.replicas, held[node], 2, c)
		}
	}
}
