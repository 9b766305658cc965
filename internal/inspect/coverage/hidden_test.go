package coverage

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAListingThatLacksWhatIsArchived(t *testing.T) {
	listing := func(id string, leaders map[int32]int32) []cluster.TopicMetadata {
		return []cluster.TopicMetadata{{Name: "orders", ID: id, Leaders: leaders}}
	}
	for name, test := range map[string]struct {
		metadata cluster.Metadata
		addDoubt string
	}{
		"whole, with a broker down": {cluster.Metadata{Topics: listing("id", map[int32]int32{0: 1, 1: 1}), Incomplete: "is odd"}, ""},
		"deleted":                   {cluster.Metadata{}, ""},
		"created again, smaller":    {cluster.Metadata{Topics: listing("new", map[int32]int32{0: 1})}, ""},
		"a partition short":         {cluster.Metadata{Topics: listing("id", map[int32]int32{0: 1})}, "1 of the 2 partitions"},
		"perhaps not yet known":     {cluster.Metadata{Incomplete: "is odd"}, "do not list orders"},
	} {
		s := &collector{metadata: test.metadata, liveTopics: []manifest.Topic{{Name: "orders", ID: "id", Partitions: 2}}}
		require.NoError(t, s.checkUnlistedTopics(t.Context()))
		if test.addDoubt == "" {
			require.Empty(t, s.doubts, name)
		} else {
			require.Contains(t, s.doubts[0], test.addDoubt, name)
		}
	}
}
