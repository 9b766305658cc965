package archive

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestKnownTopicsOutlastAFailingCatalog(t *testing.T) {
	errListing := errors.New("slow down")
	for name, delay := range map[string]time.Duration{"fails": 0, "hangs": time.Minute} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, f *fixture) {
				r := f.reader(ReaderOptions{})
				want, err := r.Topic(t.Context(), "orders")
				require.NoError(t, err)
				f.topic("audit", st.OtherTopicID, func(t *manifest.Topic) { t.Partitions = 1 })
				var healed atomic.Bool
				f.store.Before(func(ctx context.Context, _ memstoretest.Op, _ string) error {
					if healed.Load() {
						return nil
					}
					select {
					case <-time.After(delay):
					case <-ctx.Done():
					}
					return errListing
				})
				for range 3 {
					time.Sleep(catalogRefreshes * defaultRefresh)
					began := time.Now()
					got, err := r.Topic(t.Context(), "orders")
					require.NoError(t, err)
					require.Equal(t, want, got)
					require.LessOrEqual(t, time.Since(began), defaultRefresh)
				}
				_, err = r.Topic(t.Context(), "audit")
				require.ErrorIs(t, err, errListing, "an old listing does not prove that a topic is unknown")

				healed.Store(true)
				_, err = r.Topic(t.Context(), "audit")
				require.NoError(t, err)
			})
		})
	}
}
