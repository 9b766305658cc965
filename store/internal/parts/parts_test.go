package parts

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func newPool(t *testing.T, parts int64) *Pool {
	t.Helper()
	pool, err := NewPool(2 * parts * Size)
	require.NoError(t, err)
	return pool
}

func next(t *testing.T, s *Stream) *Part {
	t.Helper()
	part, err := s.Next(t.Context())
	require.NoError(t, err)
	return part
}

// endless yields whatever the buffer holds.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

// requireWaits shows that s yields no part until unblock is called.
func requireWaits(t *testing.T, s *Stream, unblock func()) {
	t.Helper()
	done := make(chan error, 1)
	go func() {
		_, err := s.Next(t.Context())
		done <- err
	}()
	synctest.Wait()
	require.Empty(t, done)
	unblock()
	require.NoError(t, <-done)
}

func TestAPoolTooSmallForOnePartIsRefused(t *testing.T) {
	for _, size := range []int64{-1, Size - 1} {
		_, err := NewPool(size)
		require.ErrorContains(t, err, "at least 8 MiB")
	}
}

func TestAPartReadsAsItsBytes(t *testing.T) {
	data := make([]byte, chunkSize+100)
	_, _ = rand.Read(data)
	streamed := next(t, newPool(t, 1).Stream("key", iotest.DataErrReader(bytes.NewReader(data)), Size))
	for _, part := range []*Part{Of(data), streamed} {
		require.NoError(t, iotest.TestReader(part.Open(), data))
		part.Release()
		_, err := io.ReadAll(part.Open())
		require.ErrorIs(t, err, errReleased)
	}
}

func TestStreamsWaitForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, 1)
		held := next(t, pool.Stream("key", endless{}, 2*Size))

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := pool.Stream("key", endless{}, 2*Size).Next(ctx)
		require.ErrorIs(t, err, context.Canceled)

		requireWaits(t, pool.Stream("key", endless{}, 2*Size), held.Release)
	})
}

func TestOneStreamCannotTakeTheWholePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := newPool(t, 8).Stream("key", endless{}, 1<<40)
		var held *Part
		for range 7 {
			held = next(t, stream)
		}
		requireWaits(t, stream, held.Release)
	})
}

func TestASmallBodyKeepsOneChunkWhateverItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // Waiting for memory would be a deadlock.
		pool := newPool(t, 2)
		for range Size / chunkSize {
			require.Len(t, next(t, pool.Stream("key", strings.NewReader("index"), 1<<30)).chunks, 1)
		}
	})
}

func TestAFailedReadGivesItsMemoryBack(t *testing.T) {
	pool := newPool(t, 1)
	body := io.MultiReader(io.LimitReader(endless{}, 3*chunkSize), iotest.ErrReader(iotest.ErrTimeout))
	_, err := pool.Stream("key", body, Size).Next(t.Context())
	require.ErrorIs(t, err, iotest.ErrTimeout)
	require.True(t, pool.budget.TryAcquire(Size/chunkSize))
}

func TestSmallBodiesHaveBoundedMemoryOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, 1)
		small := func() *Stream { return pool.Stream("key", strings.NewReader("index"), chunkSize) }
		next(t, pool.Stream("key", endless{}, 2*Size))
		var held *Part
		for range smallMemory / chunkSize {
			held = next(t, small())
		}
		requireWaits(t, small(), held.Release)
	})
}

func TestDirectoriesTakeTurnsForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, 1)
		held := next(t, pool.Stream("busy/0", endless{}, Size+1))
		served := make(chan string, 4)
		for _, key := range []string{"busy/1", "busy/2", "busy/3", "quiet/1"} {
			go func() {
				if part, err := pool.Stream(key, endless{}, Size+1).Next(t.Context()); err == nil {
					served <- key
					part.Release()
				}
			}()
			synctest.Wait()
		}
		held.Release()
		require.Equal(t, []string{"busy/1", "quiet/1", "busy/2", "busy/3"}, []string{<-served, <-served, <-served, <-served})
		synctest.Wait()
		require.Empty(t, pool.queue.groups)
	})
}

func TestAnIdlePoolGivesBackItsPagesButNeverThoseInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, 1)
		read := func(text string) *Part { return next(t, pool.Stream("key", strings.NewReader(text), 2*chunkSize)) }
		held := read("held")
		read("released").Release()
		time.Sleep(2 * idleTimeout)
		require.NoError(t, iotest.TestReader(held.Open(), []byte("held")))
		held.Release()
		time.Sleep(2 * idleTimeout)
		synctest.Wait()
		require.Zero(t, pool.arena.allocated)
		require.NoError(t, iotest.TestReader(read("again").Open(), []byte("again")))
	})
}
