package cache_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
)

func TestItemLargerThanTheCacheServesTheNextCall(t *testing.T) {
	c := cache.New(1)
	defer c.Close()
	loads := 0
	for range 2 {
		got, err := cache.Get(t.Context(), c, cache.Key{}, cache.Immutable, func(context.Context) (int, int64, error) {
			loads++
			return loads, 2, nil
		})
		require.NoError(t, err)
		require.Equal(t, 1, got)
	}
}

func TestTheLastAnswerHidesOnlyFailuresThatMayPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := cache.New(1 << 20)
		defer c.Close()
		errPassing, errPermanent := errors.New("slow down"), errors.New("damaged")
		policy := cache.StalePolicy{
			MaxAge: time.Second, Wait: time.Second, Permanent: func(err error) bool { return errors.Is(err, errPermanent) },
		}
		for loaded, step := range []struct {
			failure, wantErr error
			want             int
			stale            bool
		}{
			{failure: errPassing, wantErr: errPassing},
			{want: 1},
			{failure: errPassing, want: 1, stale: true},
			{want: 3},
			{failure: errPermanent, wantErr: errPermanent, want: 4},
		} {
			got, stale, err := cache.GetOrStale(t.Context(), c, cache.Key{}, policy,
				func(context.Context) (int, int64, error) { return loaded, 0, step.failure })
			require.Equal(t, []any{step.want, step.stale, step.wantErr}, []any{got, stale, err})
			time.Sleep(policy.MaxAge)
		}
	})
}
