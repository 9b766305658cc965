package uploader

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/ingest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func (f *fixture) rewound() string {
	a, err := manifest.Open(f.Context(), f.store, st.ClusterID)
	require.NoError(f, err)
	record, err := a.Record(f.Context())
	require.NoError(f, err)
	return record.Rewound
}

// otherRun has the offsets of st.Run, written at another time.
func otherRun(first, end int64) (run st.Batches) {
	for _, b := range st.Run(first, end, 10) {
		b.Time = st.BaseTime / 2
		run = append(run, b)
	}
	return run
}

func TestARewoundClusterStopsItsArchive(t *testing.T) {
	for name, test := range map[string]struct {
		epoch    int32
		end      int64
		evidence string
	}{
		"at a lower epoch":                 {1, 400, "the archive has leader epoch 2, and the broker reports 1"},
		"with less of the same epoch":      {2, 150, "ends at offset 200 in the archive, and at 150 on the broker"},
		"with more of the same epoch":      {2, 400, "different records at offset 199"},
		"with that epoch behind it by now": {5, 400, "different records at offset 199"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				f.write(0, 0, 100)
				f.write(2, 100, 200)
				f.backfill()

				restored, broker := f.replica(1), newFakeBroker()
				restored.write(0, 0, 100)
				restored.log.Append(100, otherRun(100, test.end).InEpoch(min(test.epoch, 2)))
				restored.log.Append(test.end)
				broker.rewound, broker.epochEnds[2] = true, ingest.EpochOffset{Offset: test.end, Epoch: 2}
				broker.lead(restored, test.epoch, test.end)
				agent := restored.start(broker)

				agent.awaitProblem("choose a new --cluster")
				require.Contains(t, f.rewound(), test.evidence)
				later := restored.sibling("later", st.OtherTopicID)
				later.write(0, 0, 100, 110)
				broker.lead(later, 0, 110)
				agent.awaitProblem("partition later-0")
				require.Equal(t, "none", later.shape())
				require.Equal(t, "0-100 100-200", f.shape())
				require.Empty(t, f.manifest().Diverged)
			})
		})
	}
}

func TestAnOlderDiskUnderARunningAgentIsNoticed(t *testing.T) {
	for name, end := range map[string]int64{"with fewer records": 150, "with more": 300} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				f.write(0, 0, 100, 200)
				agent := f.leading(200, tailAfter(time.Millisecond))
				f.awaitShape("0-100 100-200")
				agent.broker.change(func() { agent.broker.down = errStore })
				agent.awaitProblem(errStore.Error())

				f.log.Replace(100, otherRun(100, end))
				agent.broker.lead(f, 0, end)
				agent.broker.change(func() { agent.broker.down, agent.broker.epochEnds[0] = nil, ingest.EpochOffset{Offset: end, Epoch: 0} })
				agent.awaitProblem("choose a new --cluster")
				require.Equal(t, "0-100 100-200", f.shape())
			})
		})
	}
}

func TestABrokerThatIsCutOffMarksNothing(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100)
		f.write(1, 100, 200)
		f.backfill()
		began := time.Now()
		agent := f.leading(100)
		attempts := func() int { return strings.Count(f.lines.String(), "connection to its controller") }
		f.await("the wait to pass", func() bool { return attempts() > 0 && time.Since(began) > rewindWait+time.Second })
		before := attempts()
		f.await("another attempt", func() bool { return attempts() > before })
		require.Empty(t, f.rewound())

		f.log.Append(200, st.Run(200, 300, 10).InEpoch(2))
		f.log.Append(300)
		agent.broker.lead(f, 2, 300)
		f.awaitShape("0-100 100-200 200-300")
	})
}

func TestOtherAgentsObeyTheMark(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	f.backfill()
	archive, err := manifest.Open(t.Context(), f.store, st.ClusterID)
	require.NoError(t, err)
	var mark rewoundMark
	require.NoError(t, mark.check(t.Context(), archive))
	_, err = archive.Update(t.Context(), func(r *manifest.ArchiveRecord) error { r.Rewound = "why"; return nil })
	require.NoError(t, err)
	require.NoError(t, mark.check(t.Context(), archive), "it does not read the catalog for each upload")
	mark.read = mark.read.Add(-markRefresh)
	require.ErrorContains(t, mark.check(t.Context(), archive), "(why)")
}

func TestABackfillOfEpochsFromBeforeTheyStartedAgainMarksNothing(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(7, 0, 100)
		f.backfill()
		broker := newFakeBroker()
		broker.rewound = true
		broker.lead(f, 0, 100)
		f.start(broker)
		f.await("the epoch to be forgotten", func() bool { return f.manifest().EndEpoch == manifest.NoEpoch || f.rewound() != "" })
		require.Empty(t, f.rewound())
	})
}

func TestATopicWithoutAnIdThatIsCreatedAgainMarksNothing(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Remove(filepath.Join(f.log.Path, "partition.metadata")))
	job := &syncJob{replica: f.identify(), sync: syncState{rewoundSince: time.Now().Add(-rewindWait)}}
	require.Equal(t, layout.ZeroTopicID, job.replica.ID.TopicID)
	require.ErrorIs(t, job.checkRewind(t.Context(), ingest.RewindError("a lower epoch")), manifest.ErrStale)
}
