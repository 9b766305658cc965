package restore

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/heartbeat"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

var successor = layout.Partition{Topic: orders.Topic, TopicID: segmenttest.OtherTopicID}

// adopting returns a coordinator that has planned the adoption of orders, and has no brokers.
func (f *fixture) adopting(clusterID string) *seedJob {
	j := &seedJob{
		Seeding: Seeding{Mode: Adopt}, options: f.options, store: f.store, host: &seedHost{clusterID: clusterID},
		plan: seedPlan{Mode: Adopt, Source: f.archive.Cluster(), Target: clusterID, Topics: make([]seedTopic, 1)},
	}
	j.useSource(f.archive)
	f.t.Cleanup(j.reader.Close)
	t := &Topic{Name: orders.Topic, Source: f.source(), Linked: true, Absent: true}
	t.plan, j.topics = j.newPlan(t, byFiles), []*Topic{t}
	j.listPartitions()
	require.NoError(f.t, j.eachPartition(f.t.Context(), j.planSeed))
	return j
}

func (f *fixture) source() manifest.Topic {
	source, err := f.archive.Topic(f.t.Context(), orders.Topic, orders.TopicID)
	require.NoError(f.t, err)
	return source
}

func (f *fixture) requireSealed(sealed bool) {
	f.t.Helper()
	m, err := f.archive.Partition(orders).Load(f.t.Context())
	require.NoError(f.t, err)
	require.Equal(f.t, [2]bool{sealed, sealed}, [2]bool{f.source().Sealed, m.Sealed})
}

// linkCreated links the target as if the brokers had created it.
func (f *fixture) linkCreated(j *seedJob) *manifest.Archive {
	j.topics[0].targetID, j.topics[0].Absent = successor.TopicID, false
	target, err := j.openTarget(f.t.Context())
	require.NoError(f.t, err)
	require.NoError(f.t, j.link(f.t.Context(), target))
	return target
}

func TestWhatIsUploadedBeforeTheSealIsAdoptedToo(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 10))
	j := f.adopting("second")
	f.add(10, segmenttest.Records(10, 20))
	require.NoError(t, j.seal(t.Context()))
	f.requireSealed(true)
	m, err := f.linkCreated(j).Partition(successor).Load(t.Context())
	require.NoError(t, err)
	require.Equal(t, manifest.Joint{Offset: 20, Horizon: 20}, m.Adopted.Joint)
}

func TestAnotherClustersCancellationLeavesAnAdoptedSourceSealed(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 10))
	kept, givenUp := f.adopting("second"), f.adopting("third")
	require.NoError(t, kept.seal(t.Context()))
	require.NoError(t, givenUp.seal(t.Context()))
	require.NoError(t, givenUp.unseal(t.Context()))
	f.requireSealed(false)
	f.linkCreated(kept)
	f.requireSealed(true)
	require.NoError(t, f.adopting("third").unseal(t.Context()))
	f.requireSealed(true)
}

func TestATargetThatIsCancelledAfterItsLinkIsPurged(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 10))
	j := f.adopting("second")
	require.NoError(t, j.seal(t.Context()))
	target := f.linkCreated(j)
	j.topics[0].Absent, j.plan.Topics[0].Failure = true, "it was cancelled"
	require.NoError(t, j.link(t.Context(), target))

	record, err := target.Topic(t.Context(), successor.Topic, successor.TopicID)
	require.NoError(t, err)
	require.Equal(t, manifest.Purged, record.State)
	m, err := target.Partition(successor).Load(t.Context())
	require.NoError(t, err)
	require.True(t, m.Tombstone)
	again := f.adopting("second")
	require.NoError(t, again.checkSuccessor(t.Context(), again.topics[0]))
}

func TestASourceIsNotTakenFromTheEndOfItsChain(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 10))
	second, third := archivetest.Open(t, f.store, "second"), archivetest.Open(t, f.store, "third")
	archivetest.Restore{From: f.archive, To: second, Source: orders, Target: successor}.Link(t)
	archivetest.Restore{From: second, To: third, Source: successor, Target: successor}.Link(t)
	j := f.adopting("fourth")
	require.ErrorContains(t, j.checkSuccessor(t.Context(), j.topics[0]), "has later records")
	j.ExactSource = true
	require.NoError(t, j.checkSuccessor(t.Context(), j.topics[0]))

	now, err := f.store.Now(t.Context())
	require.NoError(t, err)
	beat, err := json.Marshal(heartbeat.Beat{Format: 1, Node: 1, Time: now, RunID: "run"})
	require.NoError(t, err)
	f.store.Write(layout.AgentKey(third.Cluster(), 1), beat)
	require.ErrorContains(t, j.checkSuccessor(t.Context(), j.topics[0]), "its source is adopted already")
}

func TestACancellationBeforeTheSealLeavesTheSourceUnsealed(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 10))
	j := f.adopting("second")
	j.records, j.plan.Format = seedRecords{f.store, "second"}, seedFormat
	j.plan.Topics[0] = seedTopic{Name: orders.Topic, Replicas: [][]int32{{1}}}
	state, version, err := j.records.loadState(t.Context())
	require.NoError(t, err)
	j.state, err = j.records.begin(t.Context(), "--adopt", 1, state, version)
	require.NoError(t, err)

	other := &seedJob{records: j.records, state: j.state}
	require.NoError(t, other.cancel(t.Context()))
	require.NoError(t, j.savePlanAsIs(t.Context()))
	require.NoError(t, j.fixPlan(t.Context()))
	require.Equal(t, cancelled, j.state.Phase)
	f.requireSealed(false)
}

func TestAClonePassesOverItsClustersOwnTopicOnlyForWhatItHasClonedBefore(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 10))
	second, drill := archivetest.Open(t, f.store, "second"), archivetest.Open(t, f.store, "drill")
	adopted := archivetest.Restore{From: f.archive, To: second, Source: orders, Target: successor}.Link(t)
	cloned := archivetest.Restore{From: f.archive, To: drill, Source: orders, Target: successor, Clone: true}.Link(t)
	choose := func(own, other *manifest.Archive, ours, theirs manifest.Topic) string {
		own, err := manifest.Open(t.Context(), f.store, own.Cluster()) // as the link has left it
		require.NoError(t, err)
		j := &seedJob{Seeding: Seeding{Mode: Clone}}
		a, err := j.chooseBetween(own, other, []manifest.Topic{ours}, []manifest.Topic{theirs})
		if err != nil {
			require.ErrorIs(t, err, manifest.ErrWhichArchive)
			return "neither"
		}
		return a.Cluster()
	}
	require.Equal(t, "second", choose(second, f.archive, adopted, f.source()), "in a cluster that has adopted it")
	require.Equal(t, "prod", choose(drill, f.archive, cloned, f.source()), "in a staging cluster")
	require.Equal(t, "neither", choose(f.archive, drill, f.source(), cloned), "in a cluster that a drill has cloned")
}
