package coldread

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive"
)

type result struct {
	limit  int
	size   int
	cloned bool
	err    error
}

func (r result) Err() error    { return r.err }
func (r result) Size() int     { return r.size }
func (r result) Clone() result { r.cloned = true; return r }

// readFor takes as long as its key says. Zero is in the cache.
func readFor(ctx context.Context, delay time.Duration, limit int) result {
	if delay == 0 {
		return result{limit: limit}
	}
	select {
	case <-time.After(delay):
		return result{limit: limit}
	case <-ctx.Done():
		return result{err: ctx.Err()}
	}
}

func TestOnlyAColdReadIsBoundedAndCloned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(readFor)
		got, _ := p.Poll(t.Context(), 0, 1<<30)
		require.Equal(t, result{limit: 1 << 30}, got)
		_, ok := p.Poll(t.Context(), time.Second, 1<<30)
		require.False(t, ok)
		<-p.Finished()
		got, _ = p.Poll(t.Context(), time.Second, 1<<30)
		require.Equal(t, result{limit: maxBytes, cloned: true}, got)
	})
}

func TestAResultPastItsAgeIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(readFor)
		p.MaxAge = time.Minute
		ready := func(after time.Duration) bool {
			time.Sleep(after)
			_, ok := p.Poll(t.Context(), time.Second, 1)
			return ok
		}
		require.Equal(t, []bool{false, true, false, true},
			[]bool{ready(0), ready(time.Minute), ready(2 * time.Second), ready(2 * time.Second)})
	})
}

func TestAKeyThatNeedsADownloadIsNotTriedAgainBeforeItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const last = MaxReads + 1
		tries := 0
		p := New(func(ctx context.Context, delay time.Duration, limit int) result {
			if ctx.Err() == nil {
				return readFor(ctx, delay, limit)
			}
			if delay == last {
				tries++
			}
			return result{err: archive.ErrNotBuffered}
		})
		for range 10 {
			for key := time.Duration(1); key <= last; key++ {
				_, ok := p.Poll(t.Context(), key, 1)
				require.False(t, ok)
			}
		}
		require.Equal(t, 1, tries)
		p.Forget(1)
		p.Poll(t.Context(), last, 1)
		p.Wait()
		_, ok := p.Poll(t.Context(), last, 1)
		require.True(t, ok, "it has had its turn")
	})
}

func TestALargeResultIsNotCopiedAndSoonLetGoOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(func(ctx context.Context, _ string, _ int) result { return result{size: maxBytes + 1, err: ctx.Err()} })
		p.Poll(t.Context(), "", 1)
		<-p.Finished()
		got, _ := p.Poll(t.Context(), "", 1)
		require.Equal(t, result{size: maxBytes + 1}, got)
		p.Wait()
		p.Keep(func(_ string, held *result) bool {
			require.Nil(t, held)
			return true
		})
		_, ok := p.Poll(t.Context(), "", 1)
		require.False(t, ok)
		<-p.Finished()
		_, ok = p.Poll(t.Context(), "", 1)
		require.True(t, ok, "it was read again")
	})
}
