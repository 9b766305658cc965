package iotimeout_test

import (
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
)

type file struct{ closed atomic.Bool }

func (f *file) Close() error {
	f.closed.Store(true)
	return nil
}

func TestAHungCallFailsItsDirectoryUntilItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var guard iotimeout.Guard
		disk, late, began := make(chan struct{}), &file{}, time.Now()
		_, err := iotimeout.Open(&guard, "/a", func() (*file, error) { <-disk; return late, nil })
		require.ErrorIs(t, err, iotimeout.ErrTimeout)
		require.ErrorContains(t, err, "/a does not answer")
		require.Equal(t, iotimeout.DefaultTimeout, time.Since(began))

		require.ErrorIs(t, guard.Do("/a", func() { t.Error("a call was made on a disk that hangs") }), iotimeout.ErrTimeout)
		n, err := iotimeout.Call(&guard, "/b", func() (int, error) { return 7, io.EOF })
		require.Equal(t, 7, n)
		require.ErrorIs(t, err, io.EOF)

		require.Len(t, guard.Hung(), 1)

		close(disk)
		synctest.Wait()
		require.Empty(t, guard.Hung())
		require.True(t, late.closed.Load())
		require.NoError(t, guard.Do("/a", func() {}))
	})
}

func TestCallsThatNeverReturnKeepFewThreadsAndDoNotBarADirectoryForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var guard iotimeout.Guard
		var hung atomic.Int32
		disk := make(chan struct{})
		defer close(disk)
		for began := time.Now(); time.Since(began) < 24*time.Hour; time.Sleep(10 * time.Second) {
			require.Error(t, guard.Do("/a", func() { hung.Add(1); <-disk }))
		}
		require.InDelta(t, 50, hung.Load(), 5)
		time.Sleep(30 * time.Minute)
		require.NoError(t, guard.Do("/a", func() {}))
	})
}

func TestAPanicIsTheCallersError(t *testing.T) {
	require.ErrorContains(t, new(iotimeout.Guard).Do("/a", func() { panic("a bug") }), "a bug")
}

func TestCallsThatHangTogetherPauseOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g iotimeout.Guard
		var calls sync.WaitGroup
		dead := make(chan struct{})
		defer close(dead)
		for range 16 {
			calls.Go(func() { _ = g.Do("dir", func() { <-dead }) })
		}
		calls.Wait()
		began := time.Now()
		for g.Do("dir", func() {}) != nil {
			time.Sleep(time.Minute)
		}
		require.Less(t, time.Since(began), 2*time.Minute)
	})
}
