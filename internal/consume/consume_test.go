package consume

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/uploader"
)

var errOutage = errors.New("503 Slow Down")

type offsetPrinter struct{ offsets []int64 }

func (p *offsetPrinter) Print(r *Record) error {
	p.offsets = append(p.offsets, r.Offset)
	return nil
}

func (*offsetPrinter) Flush() error { return nil }

// archived returns a store that has these batches as orders-0, and options that read them.
func archived(t *testing.T, end int64, batches ...st.Piece) (*memstoretest.Store, Options) {
	dir, source := st.NewDir(t, st.ClusterID, 1), memstoretest.New()
	p := dir.Partition("orders", 0, st.TopicID)
	p.Append(0, batches...)
	p.SetHighWatermark(end)
	_, err := uploader.Backfill(t.Context(),
		uploader.BackfillOptions{Options: uploader.Options{LogDirs: []string{dir.Path}, Store: source}})
	require.NoError(t, err)
	a, err := manifest.Open(t.Context(), source, "")
	require.NoError(t, err)
	return source, Options{
		Archive: a, Topic: "orders", Offset: Unset, Timestamp: Unset, Count: 100, ReadCommitted: true,
		Printer: &offsetPrinter{}, Log: zerolog.Nop(),
	}
}

func TestAFewStoreFailuresAreRetried(t *testing.T) {
	for object, op := range map[string]memstoretest.Op{".log": memstoretest.GetRange, "manifest.json": memstoretest.Get} {
		t.Run(object, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				source, options := archived(t, 3, st.Records(0, 3))
				source.Before(memstoretest.Once(op, object, func() error { return errOutage }))
				require.NoError(t, Run(t.Context(), &config.Settings{}, options))
				require.Equal(t, &offsetPrinter{[]int64{0, 1, 2}}, options.Printer)

				source.Before(memstoretest.Fail(op, object, errOutage))
				require.ErrorIs(t, Run(t.Context(), &config.Settings{}, options), errOutage)
			})
		})
	}
}

func TestFollowWarnsOnceOfAnOpenTransactionThatLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, options := archived(t, 4, st.Records(0, 2), st.Txn(1, 2, 4))
		warnings := func(after time.Duration) int {
			var log strings.Builder
			options.Follow, options.Log = true, zerolog.New(&log)
			ctx, cancel := context.WithTimeout(t.Context(), after)
			defer cancel()
			require.ErrorIs(t, Run(ctx, &config.Settings{}, options), context.DeadlineExceeded)
			return strings.Count(log.String(), "an open transaction hides")
		}
		require.Zero(t, warnings(openTransactionDelay-time.Second))
		require.Equal(t, &offsetPrinter{[]int64{0, 1}}, options.Printer)
		require.Equal(t, 1, warnings(3*openTransactionDelay))
	})
}

func TestRetriesEnd(t *testing.T) {
	const slowOutput = time.Hour
	errSignal := errors.New("a signal")
	for name, test := range map[string]struct {
		follow    bool
		err, want error
		after     time.Duration
	}{
		"a minute after the first failure": {false, retriableError{errOutage}, errOutage, retryTimeout},
		"at once, if they cannot help":     {true, errOutage, errOutage, 0},
		"only at a signal, with follow":    {true, retriableError{errOutage}, context.DeadlineExceeded, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeoutCause(t.Context(), slowOutput+time.Hour+time.Millisecond, errSignal)
				defer cancel()
				s, firstFailure := &session{Options: Options{Follow: test.follow}}, time.Now().Add(slowOutput)
				_, err := s.withRetries(ctx, func(context.Context) (bool, error) {
					time.Sleep(time.Until(firstFailure))
					return true, test.err
				})
				require.ErrorIs(t, err, test.want)
				require.WithinDuration(t, firstFailure.Add(test.after), time.Now(), retryInterval)
			})
		})
	}
}

func TestEachOpenTransactionIsLoggedOnce(t *testing.T) {
	var s transactionWait
	at := func(offset int64, seconds int) bool {
		return s.shouldLog(offset, 5*time.Second, time.Unix(int64(seconds), 0))
	}
	require.Equal(t, []bool{false, false, true, false, false, true},
		[]bool{at(10, 1), at(10, 5), at(10, 6), at(10, 60), at(20, 61), at(20, 66)})
}

func TestFollowStaysWithItsIncarnation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, options := archived(t, 3, st.Records(0, 3))
		options.Follow = true
		time.AfterFunc(time.Second, func() {
			_, err := options.Archive.UpdateTopic(t.Context(), "orders", "second-topic-id-00000A", func(topic *manifest.Topic) error {
				topic.Partitions, topic.Seen = 1, time.Now().AddDate(100, 0, 0)
				return nil
			})
			assert.NoError(t, err)
		})
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		require.ErrorIs(t, Run(ctx, &config.Settings{}, options), context.DeadlineExceeded)
		require.Equal(t, &offsetPrinter{[]int64{0, 1, 2}}, options.Printer)
	})
}
