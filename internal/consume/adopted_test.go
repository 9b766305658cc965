package consume

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/config"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

func TestFollowCrossesTheJointAndItsElectionsWithNoTruncation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, options := archived(t, 2, st.Records(0, 2).InEpoch(5))
		source, target := layout.Partition{Topic: "orders", TopicID: st.TopicID}, layout.Partition{Topic: "orders", TopicID: st.OtherTopicID}
		archivetest.Add(t, options.Archive, source, 2, st.Txn(7, 2, 3).InEpoch(5), st.Records(3, 4).InEpoch(5))
		a := archivetest.Open(t, s, "restored")
		archivetest.Restore{From: options.Archive, To: a, Source: source, Target: target}.Link(t)
		options.Archive, options.Follow, options.StopAtTruncation = a, true, true
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		ended := make(chan error)
		go func() { ended <- Run(ctx, &config.Settings{}, options) }()

		// An election takes back an open transaction, and the new cluster's own producer 7 commits.
		time.Sleep(5*time.Second + time.Millisecond)
		archivetest.Add(t, a, target, 4, st.Txn(7, 4, 5))
		archivetest.Truncate(t, a, target, 2, 4)
		time.Sleep(5 * time.Second)
		archivetest.Add(t, a, target, 4, st.Txn(7, 4, 6).InEpoch(2), st.Marker(7, 6, st.Commit).InEpoch(2))

		require.ErrorIs(t, <-ended, context.DeadlineExceeded)
		require.Equal(t, &offsetPrinter{[]int64{0, 1, 3, 4, 5}}, options.Printer)
	})
}
