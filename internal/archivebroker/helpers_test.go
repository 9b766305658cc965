package archivebroker

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// fixture is a broker of an archive in memory.
type fixture struct {
	*Broker
	t       testing.TB
	store   *memstoretest.Store
	archive *manifest.Archive
	// topicID is the incarnation that add writes to.
	topicID string

	mu     sync.Mutex
	causes []error
}

// bubble runs a test on a clock that moves only when everything waits.
func bubble(t *testing.T, options Options, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, options)) })
}

func newRig(t testing.TB, options Options) *fixture {
	r := &fixture{t: t, store: memstoretest.New(), topicID: segmenttest.TopicID}
	var err error
	r.archive, err = manifest.Claim{ClusterID: segmenttest.ClusterID}.Open(t.Context(), r.store)
	require.NoError(t, err)
	r.start(options, archive.ReaderOptions{})
	return r
}

// start replaces the broker, as a restart would.
func (r *fixture) start(options Options, reading archive.ReaderOptions) {
	if r.Broker != nil {
		require.NoError(r.t, r.Close())
	}
	options.OnError = func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.causes = append(r.causes, err)
	}
	reader := archive.NewReader(r.archive, reading)
	broker, err := New(reader, options)
	require.NoError(r.t, err)
	r.Broker = broker
	r.t.Cleanup(func() {
		require.NoError(r.t, broker.Close())
		reader.Close()
	})
}

func (r *fixture) reported() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.causes...)
}

// add archives an entry of the topic "orders", and returns the key of its log.
func (r *fixture) add(index int32, first int64, pieces ...segmenttest.Piece) string {
	return archivetest.Add(r.t, r.archive, layout.Partition{Topic: "orders", TopicID: r.topicID, Index: index}, first, pieces...)
}

// slow delays the reads of keys that end in suffix, and then fails them with err, if any.
func (r *fixture) slow(suffix string, delay time.Duration, err error) {
	r.store.Before(func(ctx context.Context, _ memstoretest.Op, key string) error {
		if !strings.HasSuffix(key, suffix) {
			return nil
		}
		select {
		case <-time.After(delay):
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// sized returns a batch of one record, with a value of that many bytes.
func sized(offset int64, size int) segmenttest.Batch {
	return segmenttest.Batch{First: offset, Value: make([]byte, size)}
}
