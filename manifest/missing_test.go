package manifest_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestNewTopicsShareALimitOnListings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, answer := newFixture(t, 0), make(chan struct{})
		var requests atomic.Int64
		f.store.Before(func(context.Context, mem.Op, string) error {
			requests.Add(1)
			<-answer
			return nil
		})
		var checks sync.WaitGroup
		for i := range 10 {
			topic := manifest.Topic{Name: fmt.Sprint("new", i), ID: topicID, Partitions: 1000}
			checks.Go(func() { assert.NoError(t, f.archive.CheckTopicAbsence(f.ctx, topic)) })
		}
		synctest.Wait()
		atOnce := requests.Load()
		close(answer)
		checks.Wait()
		require.EqualValues(t, 16, atOnce)
		require.EqualValues(t, 10*32, requests.Load(), "every entropy prefix is still listed")
	})
}
