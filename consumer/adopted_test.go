package consumer_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/consumer"
	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

func TestAClientReadsTheHistoryOfThreeClustersAsOneLog(t *testing.T) {
	s, id := memstoretest.New(), layout.Partition{Topic: "orders", TopicID: st.TopicID}
	a := archivetest.Open(t, s, "first")
	archivetest.Add(t, a, id, 0, st.Records(0, 1).InEpoch(6), st.Txn(7, 1, 2).InEpoch(6))
	for i, name := range []string{"second", "third"} {
		next, first := archivetest.Open(t, s, name), int64(2+3*i)
		archivetest.Restore{From: a, To: next, Source: id, Target: id}.Link(t)
		a = next
		archivetest.Add(t, a, id, first, st.Txn(7, first, first+1), st.Marker(7, first+1, st.Commit), st.Txn(7, first+2, first+3))
	}
	client := newClient(t, open(t, consumer.Options{Store: s}), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for _, offset := range []int64{0, 2, 5} {
		require.Equal(t, offset, nextRecord(t, client).Offset)
	}
}
