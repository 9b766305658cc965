package ingest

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
	backlog    = 100
	backlogEnd = 10 + 10*backlog
	maxAhead   = pendingBytes / minWeight
)

// writeBacklog returns how many of its segments' uploads have begun.
func (f *fixture) writeBacklog() *atomic.Int32 {
	f.write(0, 0, 10)
	f.archive()
	for first := int64(10); first < backlogEnd; first += 10 {
		f.write(0, first, first+10)
	}
	var begun atomic.Int32
	f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.Put && strings.HasSuffix(key, layout.LogSuffix) {
			begun.Add(1)
		}
		return nil
	})
	return &begun
}

func TestUploadsBeginDuringACommitUpToABound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		begun, refused := f.writeBacklog(), errors.New("no longer the leader")
		f.confirm = func() error { synctest.Wait(); return refused }
		p := f.leaderJob()
		require.ErrorIs(t, f.upload(p, backlogEnd), refused)
		require.Equal(t, "0-10", f.shape())
		require.EqualValues(t, maxAhead, begun.Load())
		require.True(t, p.engine.uploads.TryAcquire(MaxUploads), "every slot is given back")
	})
}

// The bubble fails the test if a goroutine stays blocked.
func TestAPanicInACommitEndsTheUploads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.writeBacklog()
		f.confirm = func() error { panic("a bug") }
		p := f.leaderJob()
		uploads := context.WithoutCancel(t.Context()) // an agent's outlives the job
		plan, err := p.Plan(uploads, manifest.Range{End: backlogEnd})
		require.NoError(t, err)
		require.Panics(t, func() { _, _ = p.Upload(uploads, plan) })
		require.True(t, p.engine.uploads.TryAcquire(MaxUploads), "every slot is given back")
	})
}

func TestACautiousJobBeginsOneUploadUntilItHasCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		begun := f.writeBacklog()
		var begunAtCommit []int32
		f.confirm = func() error { synctest.Wait(); begunAtCommit = append(begunAtCommit, begun.Load()); return nil }
		p := f.leaderJob()
		p.job.Cautious = true
		require.NoError(t, f.upload(p, backlogEnd))
		require.EqualValues(t, 1, begunAtCommit[0])
		require.EqualValues(t, backlogEnd, f.manifest().End)
	})
}

func TestFinishedUploadsShareACommitButDoNotWaitLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pending := make(chan *pendingUpload, 4)
		for _, after := range []time.Duration{time.Second, time.Second + commitWait/2, time.Minute} {
			f := &pendingUpload{result: make(chan uploadResult, 1)}
			time.AfterFunc(after, func() { f.result <- uploadResult{} })
			pending <- f
		}
		close(pending)
		start := time.Now()
		_, ready, next := collect(<-pending, pending, false)
		require.Len(t, ready, 2)
		require.Equal(t, time.Second+commitWait, time.Since(start))
		collect(next, pending, false)
		require.Equal(t, time.Minute, time.Since(start), "the last does not wait")
	})
}

func TestOnlyLargeIndexesWaitForLargeOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &Engine{uploads: semaphore.NewWeighted(MaxUploads), indexes: semaphore.NewWeighted(indexMemory)}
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
