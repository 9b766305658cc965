package uploader

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/heartbeat"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Replicas roll at different offsets, and each applies retention by itself.
func TestAFormerLeaderSavesTheSegmentInWhichTheNextLeadersLogStarts(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 100, 200, 300, 310)
		end := f.outage()
		agent := f.leading(310)
		agent.broker.startAt(f, 100)
		agent.awaitProblem(errStore.Error())
		agent.awaitPolls()
		agent.broker.resign(f)
		agent.awaitGauge("partitions_led", 0)
		end()

		next, broker := f.replica(2), newFakeBroker()
		next.write(0, 140, 200, 310)
		next.write(1, 310, 320)
		broker.lead(next, 1, 320)
		next.start(broker)
		f.await("all offsets", func() bool {
			shape := f.shape()
			return shape == "100-200 200-310" || shape == "100-140 140-200 200-310"
		})
	})
}

func TestASegmentThatWasFirstSeenDeletedOutlastsTheBroker(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 110)
	f.log.Drop(0)
	end := f.outage()
	agent := f.leading(110, func(o *AgentOptions) { o.leaveAfter = time.Nanosecond })
	agent.awaitProblem(errStore.Error())
	f.log.Unlink(0)
	agent.stopBroker()
	agent.awaitPolls()
	end()
	f.awaitShape("0-100")
	f.awaitOpenFiles(0)
}

func TestAFormerLeaderFillsTheNextLeadersGapFromItsActiveSegment(t *testing.T) {
	for name, archivedBefore := range map[string]bool{"after the archive's start": true, "in a new archive": false} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, f *fixture) {
				want := "0-200 200-300"
				if archivedBefore {
					f.write(0, 0, 50)
					f.backfill()
					f.log.Append(0, st.Run(50, 200, 10))
					want = "0-50 50-200 200-300"
				} else {
					f.write(0, 0, 200)
				}
				f.store.Before(func(context.Context, memstoretest.Op, string) error { return store.ErrUnavailable })
				agent := f.leading(200, func(o *AgentOptions) { o.RescanInterval = 10 * time.Second })
				agent.awaitGauge("partitions_led", 1)
				agent.broker.resign(f)
				f.log.Append(0, st.Run(200, 300, 10).InEpoch(1)) // it follows
				time.Sleep(3 * linger)

				next, broker := f.replica(2), newFakeBroker()
				next.write(1, 200, 300, 310)
				broker.lead(next, 1, 310)
				broker.startAt(next, 200)
				f.store.Before(nil)
				time.Sleep(linger / 2) // the outage did not use up its time
				next.start(broker)
				f.awaitShape(want)
				f.requireBytes(st.Run(0, 200, 10), st.Run(200, 300, 10).InEpoch(1))
				f.awaitOpenFiles(0)
			})
		})
	}
}

func TestAFormerLeaderLetsGoOfWhatTheArchiveHas(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 150)
		agent := f.leading(150, func(o *AgentOptions) { o.MaxHeldBytes = 1 })
		f.awaitShape("0-100")
		agent.broker.resign(f)
		agent.awaitGauge("partitions_led", 0)
		require.Len(t, f.descriptors(), 1, "the archive lacks its tail")

		f.log.Append(100, st.Run(150, 200, 10).InEpoch(1))
		f.write(1, 200, 300, 400, 410)
		require.NoError(t, f.backfill().Err) // as the next leader would
		f.awaitOpenFiles(0)
		f.log.Delete(0, 100, 200, 300)
		agent.awaitPolls()
		time.Sleep(2 * heldCheckPeriod)
		require.NotContains(t, f.lines.String(), "will be a gap")
	})
}

func TestAFormerLeaderAsksTheStoreOnlyForAWhile(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100)
		agent := f.leading(100, func(o *AgentOptions) { o.RescanInterval, o.SweepInterval = 10*time.Second, 100*time.Hour })
		agent.awaitArchiveEnd(0)
		f.store.ResetCounts()
		agent.broker.resign(f)
		time.Sleep(2 * linger)
		require.Empty(t, f.descriptors())
		heartbeats := int(2 * linger / heartbeat.Interval)
		require.InDelta(t, 35, f.store.Count()-heartbeats*requestsPerHeartbeat, 15)
		require.Empty(t, f.shape(), "the tail is the next leader's to archive")
	})
}

func TestAFormerLeaderDoesNotEvictItsOwnRecordsForTheNextLeaders(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100)
		size := int64(len(st.Join(st.Run(0, 100, 10))))
		f.store.Before(func(context.Context, memstoretest.Op, string) error { return store.ErrUnavailable })
		agent := f.leading(100, func(o *AgentOptions) { o.RescanInterval, o.MaxHeldBytes = 10*time.Second, 2*size })
		agent.awaitGauge("partitions_led", 1)
		agent.broker.resign(f)
		f.write(1, 100, 200, 300, 400, 410) // it follows, and can never upload these
		time.Sleep(2 * linger)
		f.log.Delete(0, 100, 200, 300)
		time.Sleep(2 * time.Minute)
		f.store.Before(nil)
		time.Sleep(2 * time.Minute)
		require.Equal(t, "0-100", f.shape(), "0-100 alone fits in max_held_bytes")
	})
}

func TestAFormerLeaderDoesNotShortenARetention(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100)
		agent := f.leading(100)
		agent.awaitArchiveEnd(0)
		agent.broker.resign(f)
		agent.awaitGauge("partitions_led", 0)
		short := manifest.Policy{Retention: manifest.ByAge, MaxAge: 1000}
		agent.SetRules(rules(true, short))
		time.Sleep(maxCheckPause)
		require.Equal(t, manifest.Forever, f.topic().Policy.Retention)

		agent.broker.lead(f, 1, 100)
		f.await("the leader's policy", func() bool { return f.topic().Policy == short })
	})
}
