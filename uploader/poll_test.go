package uploader

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/ingest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// steppedWorker returns a connected agent's worker, which does only what a test has it do.
func steppedWorker(tb testing.TB, dir *st.Dir, broker *fakeBroker) *dirWorker {
	o := AgentOptions{
		Options: Options{LogDirs: []string{dir.Path}, Store: memstoretest.New()}, StateDir: tb.TempDir(), RescanInterval: time.Minute,
	}
	tailAfter(time.Hour)(&o)
	a := NewAgent(o)
	a.brokers, a.clusterID = broker, st.ClusterID
	claim, err := o.claim(st.ClusterID)
	require.NoError(tb, err)
	_, err = a.connect(tb.Context(), claim)
	require.NoError(tb, err)
	w := a.addWorker(dir.Path)
	tb.Cleanup(func() {
		w.stop(tb.Context())
		require.NoError(tb, a.checkpoints.file.Close())
	})
	return w
}

// rescan starts the jobs of one rescan.
func (w *dirWorker) rescan(tb testing.TB) {
	w.rescanAt, w.publishAt = time.Now(), time.Now()
	w.step(tb.Context(), tb.Context())
}

// rescanFully also waits for them.
func (w *dirWorker) rescanFully(tb testing.TB) {
	for w.rescan(tb); w.jobs > 0; {
		w.finish(<-w.finished, time.Now())
	}
}

func TestRescansAloneFindWhatAnIdlePartitionDoes(t *testing.T) {
	dir, broker := st.NewDir(t, st.ClusterID, 1), newFakeBroker()
	id := cluster.Partition{Topic: "orders", TopicID: st.TopicID}
	log := dir.Partition(id.Topic, id.Index, id.TopicID)
	log.Append(0, st.Records(0, 1))
	broker.positions[id] = cluster.Position{HighWatermark: 1, Partitions: 1}
	w := steppedWorker(t, dir, broker)
	rescan := func(times int) {
		for range times {
			w.rescanFully(t)
		}
	}
	rescan(idleListings)
	leader := w.byPath[log.Path].leader

	log.Append(1, st.Records(1, 2))
	broker.positions[id] = cluster.Position{HighWatermark: 2, Partitions: 1}
	rescan(1)
	require.EqualValues(t, 1, leader.sync.doneOffset, "an offset that moves has the directory listed at once")

	rescan(idleListings)
	log.Append(2, st.Records(2, 3))
	rescan(idleListings)
	require.EqualValues(t, 2, leader.sync.doneOffset, "a roll that nothing announces is found too")
}

func TestAJobFromBeforeTheWatermarkFellIsNotBelieved(t *testing.T) {
	f, broker := newFixture(t), newFakeBroker()
	f.write(0, 0, 100, 200, 210)
	broker.lead(f, 0, 210)
	w := steppedWorker(t, f.dir, broker)
	w.rescan(t)
	job := <-w.finished
	require.EqualValues(t, 200, job.sync.doneOffset)

	// The broker is given an older disk, and still leads in the same epoch.
	f.log.Delete(200)
	f.log.Replace(100, st.Run(100, 150, 10))
	broker.lead(f, 0, 150)
	broker.change(func() { broker.epochEnds[0] = ingest.EpochOffset{Offset: 150} })
	w.rescan(t)
	w.finish(job, time.Now())

	w.rescanFully(t)
	require.ErrorContains(t, w.byPath[f.log.Path].failure.Err, "ends at offset 200 in the archive, and at 150 on the broker")
}

func TestAnOverdueTailAddsNoPollOfItsOwn(t *testing.T) {
	now, f := time.Now(), newFixture(t)
	f.write(0, 0, 100)
	w := &dirWorker{polls: map[*partition]time.Time{}, rescanAt: now.Add(time.Hour)}
	p := &partition{leader: &leaderState{tail: activeTail{polled: now, since: now.Add(-time.Minute)}}}
	p.leader.position.HighWatermark = 100
	w.watchTail(p, f.segments(), Rule{MaxUploadInterval: time.Second}, now)
	require.Empty(t, w.polls)
	w.watchTail(p, f.segments(), Rule{MaxUploadInterval: 2 * time.Minute}, now)
	require.Equal(t, now.Add(time.Minute), w.polls[p])
}

func TestEveryStateCanBeReachedAndLeadsToBeingForgotten(t *testing.T) {
	reached := []partitionState{following}
	for i := 0; i < len(reached); i++ {
		for _, next := range transitions[reached[i]] {
			if !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	require.Len(t, reached, int(forgotten)+1)
	for _, state := range reached {
		require.Equal(t, forgotten, state.after(directoryRemoved).after(nothingLeftToDo), "from state %d", state)
		require.False(t, state.after(brokerSilent).leads() || state.after(brokerFollows).leads(), "from state %d", state)
	}
}

// BenchmarkIdleRescan is what 4,000 idle partitions cost in each rescan_interval,
// apart from the requests to their broker.
func BenchmarkIdleRescan(b *testing.B) {
	dir, broker, old := st.NewDir(b, st.ClusterID, 1), newFakeBroker(), time.Now().Add(-time.Minute)
	for i := range int32(4000) {
		id := cluster.Partition{Topic: fmt.Sprint("topic", i/100), TopicID: st.TopicID, Index: i % 100}
		log := dir.Partition(id.Topic, id.Index, id.TopicID)
		log.Append(0, st.Records(0, 1))
		for _, path := range []string{log.Path, filepath.Join(log.Path, "partition.metadata")} {
			require.NoError(b, os.Chtimes(path, old, old))
		}
		broker.positions[id] = cluster.Position{HighWatermark: 1, Partitions: 100}
	}
	w := steppedWorker(b, dir, broker)
	w.rescanFully(b)
	w.rescanFully(b)
	b.ReportAllocs()
	for b.Loop() {
		w.rescanFully(b)
	}
}

func TestJobsThatEndDuringAPollAreAllTakenInAfterIt(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		const partitions = 100
		broker := newFakeBroker()
		broker.delay = time.Second // longer than the time between rescans, so another poll is always due
		for i := range int32(partitions) {
			other := *f
			other.id.Index, other.log = i+1, f.dir.Partition(f.id.Topic, i+1, f.id.TopicID)
			other.write(0, 0, 10, 20)
			broker.lead(&other, 0, 10)
		}
		agent := f.start(broker)
		agent.awaitMetric(agent.metrics.entries, partitions)
		agent.awaitPolls()
		require.Zero(t, agent.gauge("lag_offsets"))
		require.EqualValues(t, partitions, agent.gauge("partitions_led"))
	})
}
