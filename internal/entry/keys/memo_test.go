package keys

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachKindOfAnswerHasItsLife(t *testing.T) {
	for want, life := range map[error]time.Duration{nil: keyLife, refusal{text: "no"}: refusalLife, errors.New("down"): failureLife} {
		synctest.Test(t, func(t *testing.T) {
			var m memo[int]
			loads := 0
			get := func() {
				_, err := m.get(t.Context(), "a", keyLife, func() (int, error) { loads++; return loads, want })
				require.Equal(t, want, err)
			}
			get()
			time.Sleep(life - time.Nanosecond)
			get()
			require.Equal(t, 1, loads)
			_, ok := m.peek("a")
			require.Equal(t, want == nil, ok)

			time.Sleep(time.Nanosecond)
			_, ok = m.peek("a")
			require.False(t, ok)
			get()
			require.Equal(t, 2, loads)
		})
	}
}

func TestCallersShareALoadAndMayGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memo[int]
		var callers sync.WaitGroup
		loads, release := 0, make(chan struct{})
		load := func() (int, error) { loads++; <-release; return 7, nil }
		for range 10 {
			callers.Go(func() {
				value, err := m.get(t.Context(), "a", keyLife, load)
				assert.NoError(t, err)
				assert.Equal(t, 7, value)
			})
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := m.get(ctx, "a", keyLife, load)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = m.get(t.Context(), "b", keyLife, func() (int, error) { return 0, nil })
		require.NoError(t, err, "another key does not wait")

		close(release)
		callers.Wait()
		require.Equal(t, 1, loads)
	})
}

func TestACancelledLoadIsNotKept(t *testing.T) {
	var m memo[int]
	ctx, cancel := context.WithCancel(t.Context())
	_, err := m.get(ctx, "a", keyLife, func() (int, error) { cancel(); return 0, refusal{text: "interrupted"} })
	require.ErrorIs(t, err, context.Canceled)
	value, err := m.get(t.Context(), "a", keyLife, func() (int, error) { return 7, nil })
	require.NoError(t, err)
	require.Equal(t, 7, value)
}

func TestAMemoIsBounded(t *testing.T) {
	var m memo[int]
	for i := range maxMemos + 10 {
		m.item(strconv.Itoa(i))
	}
	require.Len(t, m.items, maxMemos)
}

func TestAFailureThatTookLongIsKeptLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memo[int]
		var waited time.Duration
		for began := time.Now(); time.Since(began) < time.Hour; time.Sleep(time.Second) {
			_, err := m.get(t.Context(), "key", keyLife, func() (int, error) {
				time.Sleep(kmsTimeout)
				waited += kmsTimeout
				return 0, errors.New("no answer")
			})
			require.Error(t, err)
		}
		require.InDelta(t, 15, waited.Minutes(), 1)
	})
}
