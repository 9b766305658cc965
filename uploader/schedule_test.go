package uploader

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/watcher"
)

func withMargin(margin time.Duration, now time.Time) *partition {
	return &partition{term: &term{log: watcher.NewHolder(0).Log(""), standing: standing{lossAt: now.Add(margin)}}}
}

func TestTheQueueGoesByMarginAndStarvesNone(t *testing.T) {
	now := time.Now()
	var s scheduler
	day, minute, hour, safe := withMargin(24*time.Hour, now), withMargin(time.Minute, now), withMargin(time.Hour, now), withMargin(0, now)
	safe.term.standing = standing{}
	for _, p := range []*partition{safe, day, minute, hour, minute} {
		s.enqueue(p, now)
	}
	require.Equal(t, []*partition{minute, hour, day, safe}, s.queue)

	day.term.standing.lossAt = now
	s.enqueue(day, now)
	late := withMargin(0, now)
	s.enqueue(late, now.Add(longestDeferral))
	require.Equal(t, []*partition{day, minute, hour, safe, late}, s.queue)
}

func TestTheFirstFreeWorkerTakesThePartitionThatIsNearestToLoss(t *testing.T) {
	f := newFixture(t)
	broker := newFakeBroker()
	var all []*fixture
	for i := range maxRounds + 8 {
		p := f.sibling(fmt.Sprint("topic", i), st.TopicID)
		p.write(0, 0, 100)
		broker.lead(p, 0, 100)
		all = append(all, p)
	}
	agent := f.start(broker)
	agent.awaitMetric(agent.metrics.led, float64(len(all)))
	for _, p := range all {
		p.awaitShape("")
	}

	var mu sync.Mutex
	var begun []string
	proceed := make(chan struct{})
	defer close(proceed)
	f.store.Before(func(_ context.Context, _ memstoretest.Op, key string) error {
		if strings.HasSuffix(key, layout.LogSuffix) {
			mu.Lock()
			begun = append(begun, key)
			mu.Unlock()
			<-proceed
		}
		return nil
	})
	uploads := func(n int) {
		f.await("uploads", func() bool { mu.Lock(); defer mu.Unlock(); return len(begun) >= n })
	}
	for _, p := range all[:maxRounds] {
		p.log.Append(100)
	}
	uploads(maxRounds)
	urgent := all[len(all)-1]
	require.NoError(t, os.Chtimes(urgent.log.File(0), time.Now(), time.Now().Add(-59*time.Minute)))
	for _, p := range all[maxRounds:] {
		p.log.Append(100)
	}
	agent.looks()
	proceed <- struct{}{}
	uploads(maxRounds + 1)
	mu.Lock()
	defer mu.Unlock()
	require.Contains(t, begun[maxRounds], "/"+urgent.id.Topic+"/")
}
