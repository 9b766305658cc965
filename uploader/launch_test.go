package uploader

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	backlog  = 100
	maxAhead = partitionBytes / minWeight
)

// backlogPass returns a pass, its pieces, and how many of them have been begun.
func (f *fixture) backlogPass() (*pass, []piece, *atomic.Int32) {
	f.write(0, 0, 10)
	f.backfill()
	var offsets []int64
	for i := range int64(backlog + 1) {
		offsets = append(offsets, 10+10*i)
	}
	f.write(0, offsets...)
	var begun atomic.Int32
	f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.Put && strings.HasSuffix(key, layout.LogSuffix) {
			begun.Add(1)
		}
		return nil
	})
	end := offsets[backlog]
	return f.leaderPass(), plan(f.segments(), []manifest.Range{{First: 10, End: end}}, 0, end), &begun
}

func TestPiecesBeginDuringACommitUpToABound(t *testing.T) {
	f := newFixture(t)
	p, pieces, begun := f.backlogPass()
	refused := errors.New("no longer the leader")
	p.confirm = func(context.Context, int64) error {
		f.await("the room to be used up", func() bool { return begun.Load() >= maxAhead })
		return refused
	}
	left, err := p.run(t.Context(), pieces)
	require.ErrorIs(t, err, refused)
	require.Len(t, left, backlog)
	require.EqualValues(t, maxAhead, begun.Load())
	require.True(t, p.uploads.TryAcquire(maxUploads), "every slot is given back")
}

func TestACautiousPassBeginsOnePieceUntilItHasCommitted(t *testing.T) {
	f := newFixture(t)
	p, pieces, begun := f.backlogPass()
	p.window = 1
	var begunAtCommit []int32
	p.onCommit = func([]addition, []manifest.Range) { begunAtCommit = append(begunAtCommit, begun.Load()) }
	left, err := p.run(t.Context(), pieces)
	require.NoError(t, err)
	require.Empty(t, left)
	require.EqualValues(t, 1, begunAtCommit[0])
	require.EqualValues(t, 10+10*backlog, f.manifest().End)
}

func TestReadyPiecesShareACommitButDoNotWaitLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		flights := make(chan *flight, 4)
		for _, after := range []time.Duration{time.Second, time.Second + commitWait/2, time.Minute} {
			f := &flight{result: make(chan copied, 1)}
			time.AfterFunc(after, func() { f.result <- copied{} })
			flights <- f
		}
		close(flights)
		start := time.Now()
		_, ready, next := collect(<-flights, flights, false)
		require.Len(t, ready, 2)
		require.Equal(t, time.Second+commitWait, time.Since(start))
		collect(next, flights, false)
		require.Equal(t, time.Minute, time.Since(start), "the last does not wait")
	})
}

func TestOnlyLargeIndexesWaitForLargeOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &engine{uploads: semaphore.NewWeighted(maxUploads), indexes: semaphore.NewWeighted(indexMemory)}
		take := func(indexBytes int64, rescue bool) (func(), error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			return e.takeSlot(ctx, indexBytes, rescue)
		}
		release, err := take(2*indexMemory, false)
		require.NoError(t, err)
		_, err = take(smallIndex, false)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = take(smallIndex-1, false)
		require.NoError(t, err)
		_, err = take(smallIndex, true)
		require.NoError(t, err)
		release()
		_, err = take(smallIndex, false)
		require.NoError(t, err)
	})
}
