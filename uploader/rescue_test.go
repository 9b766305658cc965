package uploader

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/ingest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

// holding returns an agent that holds the only copy of offsets 0 to 200, and cannot upload.
func (f *fixture) holding(highWatermark int64) (agent *running, endOutage func()) {
	f.write(0, 0, 100, 200, 210)
	endOutage = f.outage()
	agent = f.leading(highWatermark)
	agent.awaitProblem(errStore.Error())
	f.log.Delete(0, 100)
	agent.awaitPolls()
	return agent, endOutage
}

func TestStoppingKeepsTryingToSaveDeletedSegments(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent, _ := f.holding(210)
		var refusals atomic.Int32
		f.store.Before(func(_ context.Context, op memstoretest.Op, _ string) error {
			if op == memstoretest.Put && (!contains(f.lines, "stopping") || refusals.Add(1) <= 2) {
				return errStore
			}
			return nil
		})
		agent.broker.resign(f) // the broker is stopping too
		agent.stop()
		require.Equal(t, "0-100 100-200", f.shape())
	})
}

func TestDeletedSegmentsAreArchivedWhileTheBrokerIsDown(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		agent, endOutage := f.holding(210)
		agent.broker.change(func() { agent.broker.down = errors.New("connection refused") })
		endOutage()
		f.awaitShape("0-100 100-200")
	})
}

func TestAFormerLeaderStopsAtTheLastWatermarkThatItSaw(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent, endOutage := f.holding(150)
		agent.broker.resign(f)
		agent.awaitGauge("partitions_led", 0)
		endOutage()
		agent.stop()
		require.Equal(t, "0-100 100-150", f.shape())
	})
}

func TestAFormerLeaderLetsGoOfAHistoryThatTheArchiveHasLeft(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent, _ := f.holding(210)
		agent.broker.resign(f)
		agent.awaitGauge("partitions_led", 0)
		var open atomic.Bool
		f.onUpload(0, func(context.Context) error {
			if open.Load() {
				return nil
			}
			return errStore
		})
		elected := f.replica(2)
		elected.write(1, 50, 80)
		require.NoError(t, elected.backfill().Err)
		f.await("the agent to give up", func() bool { return contains(f.lines, "no place for") })
		open.Store(true)
		f.await("the files to be closed", func() bool { return f.heldDeleted() == 0 })
		agent.awaitHealthy()
		require.Equal(t, "gap:0-50 50-80", f.shape())
	})
}

func TestDeletedSegmentsDoNotWaitBehindABacklog(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		var offsets []int64
		for i := range int64(2 * ingest.MaxUploads) {
			offsets = append(offsets, i*10)
		}
		f.write(0, offsets...)
		other := f.sibling("u", st.OtherTopicID)
		other.write(0, 0, 100)
		var stalled atomic.Int32
		release := make(chan struct{})
		defer close(release)
		f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
			if op == memstoretest.Put && strings.Contains(key, "/t/") && strings.HasSuffix(key, layout.LogSuffix) {
				stalled.Add(1)
				<-release
			}
			return nil
		})
		agent := f.leading(offsets[len(offsets)-1])
		agent.broker.lead(other, 0, 99)
		f.await("all slots to be taken", func() bool { return stalled.Load() == ingest.MaxUploads })
		other.awaitShape("")
		other.log.Append(100)
		other.log.Delete(0)
		agent.awaitPolls()
		agent.broker.lead(other, 0, 100)
		other.awaitShape("0-100")
	})
}
