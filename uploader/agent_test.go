package uploader

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

// leading starts an agent whose broker leads at epoch 0.
func (f *fixture) leading(highWatermark int64, change ...func(*AgentOptions)) *running {
	broker := newFakeBroker()
	broker.lead(f, 0, highWatermark)
	return f.start(broker, change...)
}

// outage fails every upload until the function that it returns is called.
func (f *fixture) outage() (end func()) {
	f.store.Before(memstoretest.Fail(memstoretest.Put, "", errStore))
	return func() { f.store.Before(nil) }
}

func TestARolledSegmentWaitsForTheHighWatermark(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 250)
		agent := f.leading(190)
		f.awaitShape("0-100")
		agent.awaitPolls()
		require.Equal(t, "0-100", f.shape())

		agent.broker.lead(f, 0, 250)
		f.awaitShape("0-100 100-200")
		agent.awaitGauge("lag_offsets", 50)
		agent.awaitMetric(agent.metrics.records, 200)
	})
}

func TestFileEventsAloneFindRollsAndNewTopics(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200)
	agent := f.leading(200, func(o *AgentOptions) { o.RescanInterval = time.Hour })
	f.awaitShape("0-100")
	f.write(0, 200, 210)
	f.awaitShape("0-100 100-200")

	other := *f
	other.id = layout.Partition{Topic: "new", TopicID: st.OtherTopicID}
	agent.broker.lead(&other, 0, 20)
	f.sibling("new", st.OtherTopicID).write(0, 0, 10, 20)
	other.awaitShape("0-10")
}

func TestTheTailGoesUpToTheHighWatermarkWhenItIsDue(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100)
		agent := f.leading(40, tailAfter(time.Millisecond))
		f.awaitShape("0-40")
		f.write(0, 100, 130)
		agent.broker.lead(f, 0, 120)
		f.awaitShape("0-40 40-100 100-120")
		f.requireBytes(st.Run(0, 120, 10))
	})
}

func TestARestartDoesNotPutOffTheTail(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100)
		long := time.Now().Add(-59 * time.Minute)
		require.NoError(t, os.Chtimes(f.log.File(0), long, long))
		first := f.leading(100)
		f.awaitShape("")
		first.awaitPolls()
		first.stop()

		f.log.Append(0, st.Records(100, 110))
		f.leading(110, tailAfter(30*time.Minute))
		f.awaitShape("0-110")
	})
}

func TestTheTailGoesOnceTheBrokerDropsTheStartOfAnOpenTransaction(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.log.Append(0, st.Txn(7, 0, 10))
		f.log.Append(10, st.Marker(7, 10, st.Commit))
		agent := f.leading(11)
		f.awaitShape("0-10")
		require.Zero(t, f.manifest().StableOffset())
		agent.broker.startAt(f, 10)
		f.awaitShape("0-10 10-11")
		require.EqualValues(t, 11, f.manifest().StableOffset())
	})
}

func TestAFollowersAgentUploadsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		f.start(newFakeBroker()).awaitPolls()
		require.Equal(t, "none", f.shape())
	})
}

func TestIdlePartitionsCostNoRequest(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		agent := f.leading(200)
		agent.awaitGauge("lag_offsets", 100)
		f.store.ResetCounts()
		agent.awaitPolls()
		require.Zero(t, f.store.Count())
	})
}

func TestNoCheckpointMakesTheAgentUploadTwiceOrSkip(t *testing.T) {
	for name, spoil := range map[string]func(f *fixture, old string){
		"missing": func(f *fixture, _ string) { require.NoError(f, os.RemoveAll(f.stateDir())) },
		"corrupt": func(f *fixture, _ string) {
			require.NoError(f, os.WriteFile(filepath.Join(f.stateDir(), "checkpoint.db"), []byte("rubbish"), 0o600))
		},
		"stale": func(f *fixture, old string) {
			require.NoError(f, os.RemoveAll(f.stateDir()))
			require.NoError(f, os.Rename(old, f.stateDir()))
		},
		"another archive's": func(f *fixture, _ string) { f.store.Remove(f.store.Keys("")...) },
		"ahead of the store": func(f *fixture, _ string) {
			archived, _, _ := f.load()
			f.store.Remove(f.store.Keys(archived.Key(""))...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				runUntil := func(end int64, shape string) (savedState string) {
					f.write(0, end-100, end)
					f.log.Append(end)
					agent := f.leading(end)
					f.awaitShape(shape)
					agent.stop()
					savedState = t.TempDir()
					require.NoError(t, os.CopyFS(savedState, os.DirFS(f.stateDir())))
					return savedState
				}
				old := runUntil(100, "0-100")
				runUntil(200, "0-100 100-200")
				spoil(f, old)
				runUntil(300, "0-100 100-200 200-300")
				f.requireBytes(st.Run(0, 300, 10))
				require.Equal(t, 3, f.logObjects())
			})
		})
	}
}

func TestHeldSegmentsOutlastAnOutageAndAreThenLetGo(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		end := f.outage()
		agent := f.leading(200)
		agent.awaitProblem(errStore.Error())

		f.log.Append(200) // an idle partition's last segment is rolled and dropped in one step
		f.log.Delete(0, 100)
		agent.awaitGauge("held_bytes", float64(len(st.Run(0, 200, 10).Bytes())))
		end()
		f.awaitShape("0-100 100-200")
		f.requireBytes(st.Run(0, 200, 10))
		f.await("the files to be closed", func() bool { return f.heldDeleted() == 0 })
		agent.awaitHealthy()
	})
}

func TestPastTheLimitOnHeldBytesTheGapIsExact(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 300, 310)
		end := f.outage()
		agent := f.leading(310, func(o *AgentOptions) { o.MaxHeldBytes = int64(len(st.Run(200, 300, 10).Bytes())) })
		agent.awaitProblem(errStore.Error())
		f.log.Delete(0, 100, 200)
		agent.awaitMetric(agent.metrics.evictions, 2)
		end()
		f.awaitShape("gap:0-200 200-300")
		agent.awaitMetric(agent.metrics.gapOffsets, 200)
	})
}

func TestWhatKafkaDroppedWhileNoAgentRanIsAGap(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100)
		f.backfill()
		f.write(0, 300, 310)
		f.log.Delete(0)
		agent := f.leading(310)
		f.awaitShape("0-100 gap:100-300")
		agent.awaitMetric(agent.metrics.gaps, 1)
	})
}

func TestANewArchiveTakesFilesThatWereDeletedAfterTheBrokerAnswered(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 500, 600, 700, 710)
		f.log.Drop(500)
		f.leading(710)
		f.awaitShape("500-600 600-700")
	})
}

func TestDamageHoldsItsPartitionUntilKafkaDropsTheSegment(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.log.Append(0, st.Run(0, 50, 10), st.Flip(st.Records(50, 60)), st.Run(60, 100, 10))
		f.write(0, 100, 200, 210)
		other := f.sibling("u", st.OtherTopicID)
		other.write(0, 0, 100, 110)
		agent := f.leading(210)
		agent.broker.lead(other, 0, 110)

		agent.awaitProblem(f.log.File(0) + ": damaged batch at position")
		other.awaitShape("0-100")
		require.Equal(t, "0-50", f.shape())
		f.log.Drop(0)
		f.awaitShape("0-50 gap:50-100 100-200")
		agent.awaitHealthy()
		agent.awaitMetric(agent.metrics.damaged, 1)
	})
}

func TestABackfillFromAnotherReplicaRepairsDamage(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.log.Append(0, st.Run(0, 50, 10), st.Flip(st.Records(50, 60)), st.Run(60, 100, 10))
		f.write(0, 100, 200, 210)
		agent := f.leading(210)
		agent.awaitProblem("damaged batch")
		sound := f.replica(2)
		sound.write(0, 0, 100)
		require.NoError(t, sound.backfill().Err)
		f.awaitShape("0-50 50-100 100-200")
		agent.awaitHealthy()
	})
}

func TestOnePartitionsPanicOrDirectoryDoesNotStopOthers(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		other := f.replica(1).sibling("u", st.OtherTopicID)
		other.write(0, 500, 600, 610)
		require.NoError(t, os.RemoveAll(filepath.Join(other.dir.Path, "t-0")))
		f.onUpload(0, func(context.Context) error { panic("a bug") })
		agent := f.leading(110, func(o *AgentOptions) { o.LogDirs = append(o.LogDirs, other.dir.Path) })
		agent.broker.lead(other, 0, 610)
		agent.awaitProblem("a bug")
		other.awaitShape("500-600")

		require.NoError(t, os.RemoveAll(other.dir.Path))
		agent.awaitProblem(other.dir.Path)
		f.store.Before(nil)
		f.awaitShape("0-100")
	})
}

func TestABrokerThatIsDownShowsInHealthAndSegmentsAreStillHeld(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100)
		agent := f.leading(100)
		f.awaitShape("")
		agent.broker.change(func() { agent.broker.down = errors.New("connection refused") })
		agent.awaitProblem("connection refused")
		f.write(0, 100, 200, 210)
		agent.awaitPolls()
		f.log.Delete(0, 100)

		agent.broker.lead(f, 0, 210)
		agent.broker.change(func() { agent.broker.down = nil })
		f.awaitShape("0-100 100-200")
		agent.awaitHealthy()
	})
}

func TestStoppingFinishesTheUploadUnderWay(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		begun, proceed := make(chan struct{}), make(chan struct{})
		f.onUpload(0, func(ctx context.Context) error { close(begun); <-proceed; return ctx.Err() })
		agent := f.leading(110)
		<-begun
		var stopping sync.WaitGroup
		stopping.Go(agent.stop)
		f.await("the agent to be stopping", func() bool { return strings.Contains(f.lines.String(), "stopping") })
		close(proceed)
		stopping.Wait()
		require.Equal(t, "0-100", f.shape())
	})
}

func TestAnEmptiedStoreGetsNoManifestWithoutItsCatalog(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		agent := f.leading(200)
		agent.awaitGauge("lag_offsets", 100)
		f.store.Remove(f.store.Keys("")...)
		f.log.Append(200)
		agent.awaitProblem("removed or replaced")
		require.Empty(t, f.store.Keys(""))
	})
}
