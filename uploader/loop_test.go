package uploader

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/quota"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/state"
)

// bareLoop returns an agent's loop that has not started.
func bareLoop(tb testing.TB, o AgentOptions, broker *fakeBroker) *loop {
	tailAfter(time.Hour)(&o)
	claim, err := o.claim(st.ClusterID)
	require.NoError(tb, err)
	archive, err := claim.Open(tb.Context(), o.Store)
	require.NoError(tb, err)
	engine, err := newEngine(tb.Context(), archive, quota.New(0))
	require.NoError(tb, err)
	checkpoint, err := state.Open(tb.TempDir(), archive.ID())
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, checkpoint.Close()) })
	return newLoop(NewAgent(o), engine, broker, st.ClusterID, checkpoint)
}

// rescanFully makes one rescan, and runs its rounds. It takes no file events.
func (l *loop) rescanFully(tb testing.TB) {
	l.rescanAt, l.choresAt = time.Now(), time.Now()
	l.step(tb.Context(), time.Now())
	for l.dispatch(tb.Context()); l.running > 0; l.dispatch(tb.Context()) {
		l.finish(<-l.finished, time.Now())
	}
}

func TestRescansAloneFindWhatAnIdlePartitionDoes(t *testing.T) {
	dir, broker := st.NewDir(t, st.ClusterID, 1), newFakeBroker()
	id := cluster.Partition{Topic: "orders", TopicID: st.TopicID}
	log := dir.Partition(id.Topic, id.Index, id.TopicID)
	log.Append(0, st.Records(0, 1))
	broker.positions[id] = cluster.Position{HighWatermark: 1, Partitions: 1}
	l := bareLoop(t, AgentOptions{Options: Options{LogDirs: []string{dir.Path}, Store: memstoretest.New()}, RescanInterval: time.Minute}, broker)
	defer l.notifier.Close()
	rescan := func(times int) {
		for range times {
			l.rescanFully(t)
		}
	}
	rescan(idleListings)
	term := l.byPath[log.Path].term
	defer term.log.Close()

	log.Append(1, st.Records(1, 2))
	broker.positions[id] = cluster.Position{HighWatermark: 2, Partitions: 1}
	rescan(1)
	require.EqualValues(t, 1, term.done, "an offset that moves has the directory listed at once")

	rescan(idleListings)
	log.Append(2, st.Records(2, 3))
	rescan(idleListings)
	require.EqualValues(t, 2, term.done, "a roll that nothing announces is found too")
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
	l := bareLoop(b, AgentOptions{Options: Options{LogDirs: []string{dir.Path}, Store: memstoretest.New()}, RescanInterval: time.Minute}, broker)
	defer l.notifier.Close()
	l.rescanFully(b)
	l.rescanFully(b)
	b.ReportAllocs()
	for b.Loop() {
		l.rescanFully(b)
	}
	for _, p := range l.partitions {
		p.term.log.Close()
	}
}
