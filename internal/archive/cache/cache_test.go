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

// ranges are blocks whose value is their key.
type ranges struct{}

func (ranges) Size(key cache.Key) int64 { return key.To - key.From }

func (ranges) Load(_ context.Context, key cache.Key) (cache.Key, error) { return key, nil }

func pin(t *testing.T, c *cache.Cache, from, to int64) *cache.Pin[cache.Key] {
	t.Helper()
	p, err := cache.PinBlock(t.Context(), c, cache.Key{Name: "log", From: from, To: to}, ranges{})
	require.NoError(t, err)
	_, err = p.Wait(t.Context())
	require.NoError(t, err)
	return p
}

func put(t *testing.T, c *cache.Cache, name string, size int64) {
	t.Helper()
	_, err := cache.Get(t.Context(), c, cache.Key{Name: name}, cache.Immutable,
		func(context.Context) (string, int64, error) { return name, size, nil })
	require.NoError(t, err)
}

func TestBlocksOfAnySizeAreSharedAndNeverOverlap(t *testing.T) {
	c := cache.New(1 << 20)
	defer c.Close()
	pin(t, c, 1000, 2000)
	pinned := c.Usage().Pinned
	require.Equal(t, cache.Key{Name: "log", From: 1000, To: 2000}, pin(t, c, 1999, 9000).Key)
	require.Equal(t, pinned, c.Usage().Pinned, "a shared block counts once")
	require.Equal(t, cache.Key{Name: "log", From: 500, To: 1000}, pin(t, c, 500, 9000).Key)
	require.Equal(t, cache.Key{Name: "log", From: 2000, To: 9000}, pin(t, c, 2000, 9000).Key)
}

func TestBlocksGoBeforeMetadataUnlessThatHasLongBeenUnused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := cache.New(100_000)
		defer c.Close()
		held := func() (names []string) {
			for _, name := range []string{"manifest", "index"} {
				if _, ok := cache.Peek[string](c, cache.Key{Name: name}); ok {
					names = append(names, name)
				}
			}
			return names
		}
		var position int64
		readOn := func() {
			for range 100 {
				pin(t, c, position, position+10_000).Unpin(true)
				position += 10_000
				require.LessOrEqual(t, c.Usage().Bytes, int64(100_000))
			}
		}
		put(t, c, "manifest", 100)
		put(t, c, "index", 20_000)
		readOn()
		require.Equal(t, []string{"manifest", "index"}, held())
		put(t, c, "another index", 90_000)
		require.Equal(t, []string{"manifest"}, held())
		time.Sleep(2 * time.Minute)
		readOn()
		require.Empty(t, held())
	})
}

func TestThoseWhoWaitToPinGoInOrderAndBeforeReadAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := cache.New(100_000)
		defer c.Close()
		first, order := pin(t, c, 0, 40_000), make(chan int64, 2)
		for i, size := range []int64{60_000, 1000} {
			go func() { order <- pin(t, c, int64(1+i)<<20, int64(1+i)<<20+size).From >> 20 }()
			synctest.Wait()
		}
		require.Empty(t, order, "the small one would fit")
		require.Nil(t, cache.TryPinBlock(c, cache.Key{Name: "ahead", To: 1000}, ranges{}))
		first.Unpin(false)
		require.ElementsMatch(t, []int64{1, 2}, []int64{<-order, <-order})
	})
}
