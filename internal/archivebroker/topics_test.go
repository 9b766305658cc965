package archivebroker

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestRequestsThatNameManyTopics(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		var names []string
		commit := &kmsg.OffsetCommitRequest{Version: 8, Group: "audit", Generation: -1}
		for i := range 500 {
			name := fmt.Sprint("topic", i)
			_, err := r.archive.UpdateTopic(t.Context(), name, segmenttest.TopicID, func(t *manifest.Topic) error {
				t.Partitions = 1
				return nil
			})
			require.NoError(t, err)
			names = append(names, name)
			commit.Topics = append(commit.Topics, kmsg.OffsetCommitRequestTopic{Topic: name, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{}}})
		}
		r.slow(".json", 50*time.Millisecond, nil)
		c := r.connect()
		for _, topic := range c.metadata(names...).Topics {
			require.Zero(t, topic.ErrorCode, "Metadata")
		}
		time.Sleep(time.Minute) // the catalog is read again
		for _, topic := range c.ask(commit).(*kmsg.OffsetCommitResponse).Topics {
			require.Zero(t, topic.Partitions[0].ErrorCode, "OffsetCommit")
		}
		time.Sleep(time.Minute)
		require.Len(t, c.allPositions(), len(names))
	})
}
