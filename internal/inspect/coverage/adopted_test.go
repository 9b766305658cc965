package coverage

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/offload"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// restored has offsets [0, 300) in its source, of which the brokers were given the last 200.
type restored struct {
	*evaluation
	t              *testing.T
	store          *memstoretest.Store
	source, target *manifest.Partition
	topic          manifest.Topic
}

func newRestored(t *testing.T, clone bool, entries ...st.Batch) *restored {
	s, id := memstoretest.New(), layout.Partition{Topic: "orders", TopicID: st.TopicID}
	from, to := archivetest.Open(t, s, "lost"), archivetest.Open(t, s, "new")
	for _, b := range entries {
		archivetest.Add(t, from, id, b.First, b)
	}
	r := &restored{evaluation: sound(), t: t, store: s, source: from.Partition(id), target: to.Partition(id)}
	r.topic = archivetest.Restore{
		From: from, To: to, Source: id, Target: id, Clone: clone, Joints: []manifest.Joint{{Offset: 300, Horizon: 300, Tail: 100}},
	}.Link(t)
	r.position, r.oldest = &cluster.Position{LogStart: 100, HighWatermark: 300}, time.Time{}
	r.now = r.topic.Predecessor.Time.Add(time.Minute)
	return r.load()
}

func whole() []st.Batch {
	return []st.Batch{st.Records(0, 100), st.Records(100, 200), st.Records(200, 300)}
}

func (r *restored) load() *restored {
	r.archived, r.unknown = load(r.t.Context(), &r.topic, r.target)
	return r
}

func TestAdoptedOffsetsCountAsArchived(t *testing.T) {
	r := newRestored(t, false, whole()...)
	p := r.verdict()
	require.Equal(t, Covered, p.State, p.Reason)
	require.Equal(t, []int64{0, 300, 300, 0}, []int64{p.Archive.First, p.Archive.End, *p.Joint, *p.LagOffsets})
	require.Zero(t, p.ClonedFrom)
	require.Equal(t, st.BaseTime+299_000, r.archived.newest, "the first record that waits is looked for after that time")

	r.Cut, r.configs.Ms, r.position.HighWatermark, r.oldest = 0, -1, 301, r.now.Add(-48*time.Hour)
	require.Equal(t, Covered, r.verdict().State, "a marker that the restore wrote has an old timestamp")
	r.now = r.now.Add(2 * time.Hour)
	require.Equal(t, NoAgent, r.verdict().State)
}

func TestALogAtTheWrongOffsetsIsFlagged(t *testing.T) {
	for _, position := range []cluster.Position{{}, {HighWatermark: 500}, {LogStart: 100, HighWatermark: 299}} {
		r := newRestored(t, false, whole()...)
		r.position, r.policy = &position, manifest.Policy{}
		p := r.verdict()
		require.Equal(t, Diverged, p.State)
		require.Contains(t, p.Reason, "restore it again")
	}
}

func TestWhatAdoptedHistoryLacksIsNotCovered(t *testing.T) {
	p := newRestored(t, false, st.Records(0, 120), st.Records(150, 300)).verdict()
	require.Equal(t, Lost, p.State, "no backfill can fill it")
	require.Equal(t, []manifest.Range{{First: 120, End: 150}}, p.Missing)

	r := newRestored(t, false, whole()...)
	r.store.Remove(r.source.Key(layout.ManifestName))
	p = r.load().verdict()
	require.False(t, p.Safe)
	require.Contains(t, p.Reason, "--cluster=lost")
}

func TestASealedTopicIsNotCovered(t *testing.T) {
	r := newRestored(t, false, whole()...)
	r.target = r.source
	p := r.load().verdict()
	require.Equal(t, Incomplete, p.State)
	require.Contains(t, p.Reason, "sealed")
}

func TestAClonesHistoryDependsOnItsSource(t *testing.T) {
	r := newRestored(t, true, whole()...)
	p := r.verdict()
	require.Equal(t, Covered, p.State, p.Reason)
	require.Equal(t, "lost", p.ClonedFrom.Cluster)

	m, err := r.source.Load(t.Context())
	require.NoError(t, err)
	_, err = r.source.Update(t.Context(), m, func(e *manifest.Edit) error {
		_, err := e.Expire(t.Context(), 200)
		return err
	})
	require.NoError(t, err)
	require.Equal(t, Shortened, r.load().verdict().State, "the brokers have the only copy of [100, 200)")
}

func TestTheEstimateTakesInTheRestoredTail(t *testing.T) {
	size := int64(len(st.Records(100, 200).Bytes()))
	for clone, want := range map[bool]Offload{
		false: {LogStart: 200, Bytes: size}, true: {LogStart: 100, Blocked: offload.Policy},
	} {
		r := newRestored(t, clone, whole()...)
		r.rule.Local, r.now = offload.Retention{Age: time.Hour}, time.UnixMilli(st.BaseTime+250_000).Add(time.Hour)
		r.position.HighWatermark = 310
		require.NoError(t, r.estimateFrom(t.Context(), r.target))
		require.Equal(t, want, *r.offload)
	}
}
