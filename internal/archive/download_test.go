package archive

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/quota"
)

// flow is the bytes that clients got in each tenth of a second.
type flow struct {
	began  time.Time
	mu     sync.Mutex
	tenths [1000]int
}

// follow is a client that reads from offset on, until ctx ends.
func (w *flow) follow(ctx context.Context, t *testing.T, f *fixture, r *Reader, offset int64) {
	s := r.NewSession()
	defer s.Close()
	for {
		got, err := s.Fetch(ctx, f.id, offset, 1<<20, true)
		if ctx.Err() != nil || !assert.NoError(t, err) || !assert.NotEmpty(t, got.Batches, "the partition is too short") {
			return
		}
		w.add(len(got.Batches))
		offset = got.Next
	}
}

func (w *flow) add(bytes int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tenths[time.Since(w.began)/(time.Second/10)] += bytes
}

// partitionMeter notes what is downloaded of one partition. Its client gets the same
// bytes up to half a second later, since blocks that are read ahead arrive in any order.
type partitionMeter struct {
	*memstoretest.Store
	flow
	folder string
}

func (m *partitionMeter) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if strings.HasPrefix(key, m.folder) {
		m.add(int(length))
	}
	return m.Store.GetRange(ctx, key, offset, length)
}

// requireRate checks every ten seconds between two times, in seconds.
func (w *flow) requireRate(t *testing.T, rate int64, from, to int) {
	t.Helper()
	for first := 10 * from; first+100 <= 10*to; first++ {
		sum := 0
		for _, n := range w.tenths[first : first+100] {
			sum += n
		}
		require.InEpsilon(t, 10*rate, sum, 0.05, "from %.1f s on", float64(first)/10)
	}
}

func TestReadRateHoldsInsideAnEntryAndChangesLive(t *testing.T) {
	for _, rate := range []int64{64 << 10, 256 << 10} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			bubble(t, func(t *testing.T, f *fixture) {
				f.add(0, bulky(0, 55*rate/2000, 2000))
				q := quota.New(rate)
				r, w := f.reader(ReaderOptions{Quota: q}), flow{began: time.Now()}
				f.slow("", 30*time.Millisecond)
				time.AfterFunc(15*time.Second, func() { q.SetRate(2 * rate) })
				ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
				defer cancel()
				w.follow(ctx, t, f, r, 0)
				w.requireRate(t, rate, 1, 15)
				w.requireRate(t, 2*rate, 16, 30)
				require.InDelta(t, 28, r.Throttled().Seconds(), 2)
			})
		})
	}
}

func TestPartitionsShareTheReadRateWhateverTheirClients(t *testing.T) {
	bubble(t, func(t *testing.T, crowded *fixture) {
		const rate = 128 << 10
		lone := crowded.addPartition(1)
		crowded.add(0, bulky(0, 1200, 2000))
		lone.add(0, bulky(0, 1200, 2000))
		downloaded := &partitionMeter{Store: crowded.store, flow: flow{began: time.Now()}, folder: lone.partition.Key("")}
		crowded.reopen(downloaded)
		r := crowded.reader(ReaderOptions{ReadRate: rate})
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		delivered := flow{began: time.Now()}
		var clients sync.WaitGroup
		for _, offset := range []int64{0, 300, 600, 900} {
			clients.Go(func() { delivered.follow(ctx, t, crowded, r, offset) })
		}
		delivered.follow(ctx, t, lone, r, 0)
		clients.Wait()
		downloaded.requireRate(t, rate/2, 2, 20)
	})
}
