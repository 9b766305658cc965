package coverage

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAListingThatLacksWhatIsArchived(t *testing.T) {
	listing := func(id string, leaders map[int32]int32) []cluster.CensusTopic {
		return []cluster.CensusTopic{{Name: "orders", ID: id, Leaders: leaders}}
	}
	for name, test := range map[string]struct {
		census cluster.Census
		doubt  string
	}{
		"whole, with a broker down": {cluster.Census{Topics: listing("id", map[int32]int32{0: 1, 1: 1}), Doubt: "is odd"}, ""},
		"deleted":                   {cluster.Census{}, ""},
		"created again, smaller":    {cluster.Census{Topics: listing("new", map[int32]int32{0: 1})}, ""},
		"a partition short":         {cluster.Census{Topics: listing("id", map[int32]int32{0: 1})}, "1 of the 2 partitions"},
		"perhaps not yet known":     {cluster.Census{Doubt: "is odd"}, "do not list orders"},
	} {
		s := &survey{census: test.census, catalogued: []manifest.Topic{{Name: "orders", ID: "id", Partitions: 2}}}
		require.NoError(t, s.seekUnlisted(t.Context()))
		if test.doubt == "" {
			require.Empty(t, s.doubts, name)
		} else {
			require.Contains(t, s.doubts[0], test.doubt, name)
		}
	}
}
