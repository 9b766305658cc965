package consume

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestFollowGoesBackToWhereTheLogDiverged(t *testing.T) {
	read, replaced := []int64{0, 1, 2, 3}, st.Batches{st.Records(2, 5).InEpoch(4)}
	for name, test := range map[string]struct {
		// lostEpoch is that of the offsets [2, 4), which the election loses.
		lostEpoch int32
		// pause is between the cut and the new records.
		pause   time.Duration
		regrown st.Batches
		options func(*Options)
		want    []int64
		wantErr string
	}{
		"regrown at once": {regrown: replaced, want: slices.Concat(read, []int64{2, 3, 4})},
		"regrown later":   {regrown: replaced, pause: time.Minute, want: slices.Concat(read, []int64{2, 3, 4})},
		"the new leader has more of an earlier epoch": {
			lostEpoch: 1, regrown: st.Batches{st.Records(2, 4), st.Records(4, 5).InEpoch(4)}, want: slices.Concat(read, []int64{2, 3, 4}),
		},
		"the new leader has an epoch between": {
			lostEpoch: 2, regrown: st.Batches{st.Records(2, 5).InEpoch(1)}, want: slices.Concat(read, []int64{2, 3, 4}),
		},
		"started at the end": {regrown: replaced, options: func(o *Options) { o.Reset = ResetLatest }, want: []int64{2, 3, 4}},
		"told to stop": {
			regrown: replaced, options: func(o *Options) { o.StopAtTruncation = true }, want: read, wantErr: "offsets [2, 4)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, options := archived(t, 2, st.Records(0, 2))
				a, p := options.Archive, (&manifest.Topic{Name: "orders", ID: st.TopicID}).Partition(0)
				archivetest.Add(t, a, p, 2, st.Records(2, 4).InEpoch(test.lostEpoch))
				var log strings.Builder
				options.Follow, options.Log = true, zerolog.New(&log).Sample(&zerolog.BurstSampler{}) // as if retries had used up the burst
				if test.options != nil {
					test.options(&options)
				}
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
				defer cancel()
				ended := make(chan error)
				go func() { ended <- Run(ctx, &config.Settings{}, options) }()

				time.Sleep(5*time.Second + time.Millisecond)
				archivetest.Truncate(t, a, p, 4, 2)
				time.Sleep(test.pause)
				archivetest.Add(t, a, p, 2, test.regrown)

				err := <-ended
				require.Equal(t, &offsetPrinter{test.want}, options.Printer)
				if test.wantErr != "" {
					require.ErrorContains(t, err, test.wantErr)
					return
				}
				require.ErrorIs(t, err, context.DeadlineExceeded)
				require.Contains(t, log.String(), `"from":4,"to":2,"message":"the log was truncated`)
				require.Equal(t, 1, strings.Count(log.String(), "truncated"))
			})
		})
	}
}

// afterElection has a cursor that read [0, 10) in epoch 1 and [10, 20) in epoch 3, and a leader in epoch 5.
func afterElection() (*session, *cursor) {
	c := &cursor{offset: 20, epochs: epochHistory{{1, 0}, {3, 10}}, leaderEpoch: 3}
	s := &session{Options: Options{Log: zerolog.Nop()}, cursors: map[int32]*cursor{0: c}}
	s.leaders = map[int32]leader{0: {epoch: 5}}
	return s, c
}

func TestWhatAnAnswerAboutAnEpochProves(t *testing.T) {
	type answer = kmsg.OffsetForLeaderEpochResponseTopicPartition
	for name, test := range map[string]struct {
		answer    answer
		offset    int64
		validated bool
	}{
		"a clean election":                     {answer{LeaderEpoch: 3, EndOffset: 25}, 20, true},
		"a truncation":                         {answer{LeaderEpoch: 3, EndOffset: 15}, 15, true},
		"an epoch that the cursor has not met": {answer{LeaderEpoch: 2, EndOffset: 30}, 10, false},
		"the leader cannot say":                {answer{LeaderEpoch: -1, EndOffset: -1}, 20, true},
		"another election":                     {answer{ErrorCode: kerr.FencedLeaderEpoch.Code}, 20, false},
	} {
		s, c := afterElection()
		require.NoError(t, s.handleEpochEnd(c, &test.answer), name)
		require.Equal(t, test.offset, c.offset, name)
		require.Equal(t, test.validated, s.isValidated(0), name)
	}
}

func TestACursorsEpochIsOneThatItHasReadAndTheLeaderHasReached(t *testing.T) {
	s, c := afterElection()
	unread := segment.EmptyBatch(20, 30)
	unread.SetLeaderEpoch(4)
	c.noteEpochs(unread.Bytes, 20)
	require.EqualValues(t, 3, s.validEpoch(c))
	c.offset = 30
	c.noteEpochs(unread.Bytes, 20)
	require.EqualValues(t, 4, s.validEpoch(c))

	s.leaders[0] = leader{epoch: 0} // the epochs have started again
	require.EqualValues(t, noEpoch, s.validEpoch(c))
}
