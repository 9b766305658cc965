package uploader

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/logdir"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/watcher"
)

func TestTheQueueGoesByMarginAndStarvesNone(t *testing.T) {
	now, w := time.Now(), NewAgent(AgentOptions{}).addWorker("/logs")
	queue := func(p *partition, margin time.Duration, at time.Time) *partition {
		if p == nil {
			p = &partition{replica: &logdir.Replica{}, leader: &leaderState{log: watcher.NewHolder(0).Log("")}}
		}
		p.leader.lag.lossAt = time.Time{}
		if margin >= 0 {
			p.leader.lag.lossAt = now.Add(margin)
		}
		w.withdrawJob(p)
		w.queueJob(t.Context(), p, Rule{}, nil, at)
		return p
	}
	order := func() (owners []*partition) {
		for _, job := range w.agent.scheduler.queue {
			owners = append(owners, job.owner)
		}
		return owners
	}
	safe, day, minute, hour := queue(nil, -1, now), queue(nil, 24*time.Hour, now), queue(nil, time.Minute, now), queue(nil, time.Hour, now)
	queue(minute, time.Minute, now.Add(time.Hour)) // a later poll does not cost it its place
	require.True(t, slices.Equal([]*partition{minute, hour, day, safe}, order()))

	queue(day, 0, now)
	late := queue(nil, 0, now.Add(longestDeferral))
	require.True(t, slices.Equal([]*partition{day, minute, hour, safe, late}, order()))
}

func TestTheFirstFreeWorkerTakesThePartitionThatIsNearestToLoss(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		broker := newFakeBroker()
		var all []*fixture
		for i := range maxJobs + 8 {
			p := f.sibling(fmt.Sprint("topic", i), st.TopicID)
			p.write(0, 0, 100)
			broker.lead(p, 0, 100)
			all = append(all, p)
		}
		agent := f.start(broker)
		agent.awaitGauge("partitions_led", float64(len(all)))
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
		for _, p := range all[:maxJobs] {
			p.log.Append(100)
		}
		uploads(maxJobs)
		urgent := all[len(all)-1]
		require.NoError(t, os.Chtimes(urgent.log.File(0), time.Now(), time.Now().Add(-59*time.Minute)))
		for _, p := range all[maxJobs:] {
			p.log.Append(100)
		}
		agent.awaitPolls()
		proceed <- struct{}{}
		uploads(maxJobs + 1)
		mu.Lock()
		defer mu.Unlock()
		require.Contains(t, begun[maxJobs], "/"+urgent.id.Topic+"/")
	})
}
