package uploader

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/ingest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestHandoverToAReplicaThatRolledElsewhere(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 230)
		first := f.leading(230)
		f.awaitShape("0-100 100-200")
		first.broker.resign(f)

		next, broker := f.replica(2), newFakeBroker()
		next.write(0, 0, 70, 250)
		next.write(1, 250, 300, 310)
		broker.epochEnds[0] = ingest.EpochOffset{Offset: 250, Epoch: 0}
		broker.lead(next, 1, 310)
		next.start(broker)
		f.awaitShape("0-100 100-200 200-250 250-300")
		f.requireBytes(st.Run(0, 250, 10), st.Run(250, 300, 10).InEpoch(1))
		require.Equal(t, 4, f.logObjects())
	})
}

func TestNothingIsCommittedOnceTheEpochHasEnded(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		broker := newFakeBroker()
		broker.lead(f, 0, 110)
		f.store.After(memstoretest.Once(memstoretest.Put, layout.LogSuffix, func() error { broker.resign(f); return nil }))
		agent := f.start(broker)
		agent.awaitMetric(agent.metrics.failures, 1)
		require.Empty(t, f.shape())
	})
}

func TestAnAgentStopsAtAManifestOfALaterLeader(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		f.store.After(memstoretest.Once(memstoretest.Put, layout.LogSuffix, func() error {
			later := f.replica(2)
			later.write(0, 0, 50)
			require.NoError(t, later.backfill().Err)
			f.edit(func(edit *manifest.Edit) error { edit.RaiseGeneration(); return edit.Fence(5) })
			return nil
		}))
		f.leading(110)
		f.await("the reason", func() bool { return contains(f.lines, "the archive has leader epoch 5") })
		require.Equal(t, "0-50", f.shape())
	})
}

func TestTwoAgentsThatBothLeadArchiveEachOffsetOnce(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		other := f.replica(2)
		f.write(0, 0, 100, 200, 300, 310)
		other.write(0, 0, 70, 140, 300, 310)
		var both sync.WaitGroup
		both.Add(2)
		arrivals := make(chan struct{}, 100)
		f.onUpload(0, func(context.Context) error {
			if arrivals <- struct{}{}; len(arrivals) <= 2 {
				both.Done()
			}
			both.Wait()
			return nil
		})
		f.leading(310)
		other.leading(310)
		f.await("the end", func() bool { _, m, err := f.load(); return err == nil && m.End == 300 })
		f.requireBytes(st.Run(0, 300, 10))
	})
}

func TestAnUncleanElectionTruncatesTheArchiveAndKeepsWhatItHad(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		shared := []st.Piece{st.Run(0, 100, 10), st.Txn(7, 100, 150)}
		f.log.Append(0, shared[0])
		f.log.Append(100, shared[1], st.Marker(7, 150, st.Commit), st.Records(151, 200))
		f.write(0, 200, 300)
		f.backfill()

		elected, broker := f.replica(2), newFakeBroker()
		rest := st.Run(150, 400, 10).InEpoch(1)
		elected.log.Append(150, rest) // it has already dropped the offsets that both share
		elected.log.Append(400)
		broker.epochEnds[0] = ingest.EpochOffset{Offset: 150, Epoch: 0}
		broker.lead(elected, 1, 400)
		elected.start(broker)

		f.awaitShape("0-100 100-150 150-400")
		f.requireBytes(append(shared, rest)...)
		m := f.manifest()
		require.EqualValues(t, 100, m.StableOffset(), "its marker was cut off")
		require.Len(t, m.Diverged, 1)
		require.Equal(t, manifest.Range{First: 100, End: 300}, m.Diverged[0].Pages[0].Range)
	})
}

func TestATruncationGoesBackPastEpochsThatTheLeaderNeverHad(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100)
		f.write(2, 100, 200)
		f.backfill()
		elected, broker := f.replica(2), newFakeBroker()
		elected.write(0, 0, 50)
		elected.write(1, 50, 150)
		elected.write(3, 150, 160)
		broker.epochEnds[2], broker.epochEnds[0] = ingest.EpochOffset{Offset: 150, Epoch: 1}, ingest.EpochOffset{Offset: 50, Epoch: 0}
		broker.lead(elected, 3, 160)
		elected.start(broker)
		f.awaitShape("0-50 50-150")
		f.requireBytes(st.Run(0, 50, 10), st.Run(50, 150, 10).InEpoch(1))
	})
}

func TestNeitherALowWatermarkNorAnUnknownEpochTruncates(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		f.backfill()
		broker := newFakeBroker()
		broker.lead(f, 1, 50)
		agent := f.start(broker)
		agent.awaitGauge("partitions_led", 1)
		agent.awaitPolls()
		require.Equal(t, "0-100 100-200", f.shape())
		require.Empty(t, f.manifest().Diverged)
	})
}

func TestATruncatedTailIsNeverArchived(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		end := f.outage()
		agent := f.leading(100)
		agent.awaitProblem(errStore.Error())

		// It follows another leader, which has dropped all that they shared, and leads again.
		agent.broker.change(func() { agent.broker.down = errStore })
		agent.awaitPolls()
		f.write(1, 500, 600, 610)
		f.log.Delete(0, 100)
		agent.broker.lead(f, 2, 610)
		agent.broker.change(func() { agent.broker.down = nil })
		end()
		f.awaitShape("0-100 gap:100-500 500-600")
	})
}

func TestAFormerLeaderFinishesWhatOnlyItHolds(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 300, 310)
		end := f.outage()
		agent := f.leading(310)
		agent.awaitProblem(errStore.Error())
		f.log.Delete(0)
		agent.broker.resign(f)
		agent.awaitGauge("partitions_led", 0)
		end()
		f.awaitShape("0-100 100-200")
		agent.awaitPolls()
		require.Equal(t, "0-100 100-200", f.shape())
		require.Equal(t, manifest.NoEpoch, f.manifest().LeaderEpoch)
	})
}

func TestARecreatedTopicIsNotMixedWithItsPredecessor(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100)
		agent := f.leading(80)
		agent.awaitGauge("lag_offsets", 80)
		agent.broker.resign(f)
		f.log.Remove()
		again := f.sibling("t", st.OtherTopicID)
		again.log.Append(0, st.Run(0, 200, 20))
		again.log.Append(200)
		agent.broker.lead(again, 0, 200)

		f.awaitShape("0-80")
		again.awaitShape("0-200")
		f.requireBytes(st.Run(0, 80, 10))
		again.requireBytes(st.Run(0, 200, 20))
		f.await("the files to be closed", func() bool { return f.heldDeleted() == 0 })
	})
}

func TestAPartitionThatMovesBetweenDirectoriesGoesOn(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 150)
		second := f.replica(1)
		second.write(0, 0, 120, 200, 210)
		future := filepath.Join(second.dir.Path, "t-0.0123456789abcdef-future")
		require.NoError(t, os.Rename(second.log.Path, future))
		agent := f.leading(150, tailAfter(time.Hour), func(o *AgentOptions) { o.LogDirs = append(o.LogDirs, second.dir.Path) })
		f.awaitShape("0-100")

		require.NoError(t, os.Rename(future, second.log.Path))
		f.log.Remove()
		agent.broker.lead(f, 0, 210)
		f.await("the end", func() bool { return f.manifest().End == 200 })
		f.requireBytes(st.Run(0, 200, 10))
		f.awaitOpenFiles(0)
		require.Equal(t, "0-100 100-120 120-200", f.shape(), "the directory that it left adds no entry")
		require.Equal(t, 3, f.logObjects())
	})
}

func TestSegmentsThatKafkaDeletedBeforeAMoveAreStillArchived(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		second := f.replica(1)
		second.write(0, 200, 210)
		future := filepath.Join(second.dir.Path, "t-0.0123456789abcdef-future")
		require.NoError(t, os.Rename(second.log.Path, future))
		f.write(0, 0, 100, 200, 210)
		endOutage := f.outage()
		agent := f.leading(210, func(o *AgentOptions) { o.LogDirs = append(o.LogDirs, second.dir.Path) })
		agent.awaitProblem(errStore.Error())
		f.log.Delete(0, 100)
		agent.broker.startAt(f, 200)

		require.NoError(t, os.Rename(future, second.log.Path))
		f.log.Remove()
		agent.awaitPolls()
		endOutage()
		f.awaitOpenFiles(0)
		require.Regexp(t, "^0-100 100-200", f.shape())
	})
}

func TestCompactionDuringAnUploadGivesAConsistentEntry(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 210)
		f.store.Before(memstoretest.Once(memstoretest.Put, layout.LogSuffix, func() error {
			f.log.Replace(0, st.Records(90, 100), st.Records(190, 200))
			f.log.Delete(100)
			return nil
		}))
		f.leading(210)
		f.await("the end", func() bool { _, m, err := f.load(); return err == nil && m.End == 200 })
		require.NotContains(t, f.shape(), "gap")
	})
}
