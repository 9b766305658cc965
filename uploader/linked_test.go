package uploader

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/ingest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// lostTopic has offsets 0 to 199 in the archive of a lost cluster.
var lostTopic = layout.Partition{Topic: "t", TopicID: st.OtherTopicID}

func (f *fixture) changeTopic(a *manifest.Archive, id layout.Partition, change func(*manifest.Topic)) {
	_, err := a.UpdateTopic(f.Context(), id.Topic, id.TopicID, func(t *manifest.Topic) error { change(t); return nil })
	require.NoError(f, err)
}

// adopt links the fixture's partition to lostTopic, at offset 200.
func (f *fixture) adopt(tail int64, change ...func(*manifest.Topic)) {
	lost := archivetest.Open(f, f.store, "lost")
	archivetest.Add(f, lost, lostTopic, 0, st.Run(0, 100, 10).InEpoch(7))
	archivetest.Add(f, lost, lostTopic, 100, st.Run(100, 200, 10).InEpoch(9))
	for _, apply := range change {
		f.changeTopic(lost, lostTopic, apply)
	}
	archivetest.Restore{
		From: lost, To: archivetest.Open(f, f.store, st.ClusterID), Source: lostTopic, Target: f.id,
		Joints: []manifest.Joint{{Offset: 200, Horizon: 200, Tail: tail}},
	}.Link(f)
}

func (f *fixture) setRestoring(topics ...string) {
	_, err := archivetest.Open(f, f.store, st.ClusterID).Update(f.Context(), func(r *manifest.ArchiveRecord) error {
		r.Succession = &manifest.Succession{Restoring: topics}
		return nil
	})
	require.NoError(f, err)
}

func (f *fixture) seal() {
	a, err := manifest.Open(f.Context(), f.store, st.ClusterID)
	require.NoError(f, err)
	archivetest.Restore{From: a, To: archivetest.Open(f, f.store, "next"), Source: f.id, Target: lostTopic}.Link(f)
}

func (r *running) awaitStatus(what string, holds func(PartitionStatus) bool) (p PartitionStatus) {
	r.Helper()
	r.await(what, func() bool {
		if all := r.Status().Partitions; len(all) == 1 {
			p = all[0]
			return holds(p)
		}
		return false
	})
	return p
}

func TestTheRestoredTailIsNeitherUploadedNorLag(t *testing.T) {
	for name, tail := range map[string]int64{"all": 0, "an hour": 150, "no tail": 200} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				f.adopt(tail)
				f.log.Append(tail, st.Run(tail, 200, 10))
				broker := newFakeBroker()
				broker.lead(f, 0, tail) // until the followers have fetched
				broker.startAt(f, tail)
				agent := f.start(broker)
				for _, committed := range []int64{tail, 200} {
					broker.lead(f, 0, committed)
					p := agent.awaitStatus("ok", func(p PartitionStatus) bool {
						return p.State() == "ok" && p.HighWatermark == committed
					})
					require.Equal(t, []int64{0, 200, 0, 0}, []int64{p.ArchiveStart, p.ArchiveEnd, p.LagBytes, p.GapOffsets})
					require.EqualValues(t, len(st.Run(0, 200, 10).Bytes()), p.ArchiveTier.Bytes)
					require.NotNil(t, p.ArchiveTier.OldestTimestamp)
					require.Nil(t, p.MarginSeconds)
				}
				require.Empty(t, f.shape())

				own := []st.Piece{st.Marker(5, 200, st.Abort), st.Marker(6, 201, st.Commit), st.Records(202, 210)}
				f.log.Append(tail, own...)
				f.log.Append(210)
				broker.lead(f, 1, 210)
				f.awaitShape("200-210")
				f.requireBytes(own...)
				require.EqualValues(t, 210, f.manifest().StableOffset())
				require.Zero(t, testutil.ToFloat64(agent.metrics.failures))
				require.NotContains(t, f.lines.String(), `"error"`)
			})
		})
	}
}

func TestABackfillLeavesOutTheTailAndSaysNothingOfIt(t *testing.T) {
	f := newFixture(t)
	f.adopt(100)
	f.write(0, 100, 150, 250, 300)
	f.log.SetLogStart(160)
	for _, dryRun := range []bool{true, false} {
		result := f.backfill(func(o *BackfillOptions) { o.DryRun, o.IncludeDeleted = dryRun, dryRun })
		require.NoError(t, result.Err)
		require.EqualValues(t, 2, result.Entries)
		require.Zero(t, result.BelowLogStart)
	}
	require.Equal(t, "200-250 250-300", f.shape())
}

func TestALogAtTheWrongOffsetsFailsAndChangesNothing(t *testing.T) {
	for evidence, c := range map[string]struct {
		tail    int64
		offsets []int64
	}{
		"it starts at offset 0":            {150, []int64{0, 250, 300}},
		"it ends at offset 50":             {0, []int64{0, 30, 50}},
		"it has new records at offset 190": {0, []int64{0, 250, 300}},
	} {
		t.Run(evidence, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				f.adopt(c.tail)
				sound := f.replica(2)
				sound.write(0, c.tail, 220)
				require.NoError(t, sound.backfill().Err)

				f.write(1, c.offsets...)
				for _, dryRun := range []bool{true, false} {
					require.ErrorIs(t, f.backfill(func(o *BackfillOptions) { o.DryRun = dryRun }).Err, ingest.ErrWrongOffsets)
				}
				broker := newFakeBroker()
				broker.epochEnds[0] = ingest.EpochOffset{Offset: 200}
				broker.lead(f, 1, c.offsets[2])
				f.start(broker).awaitProblem(evidence)
				time.Sleep(time.Minute)
				require.Contains(t, f.lines.String(), evidence)
				require.Equal(t, "200-220", f.shape())
				require.Empty(t, f.rewound())
			})
		})
	}
}

func TestAnAgentWaitsForARestoreAndComplainsOnlyIfThatLasts(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.setRestoring("t")
		f.write(0, 100, 150, 200)
		require.ErrorIs(t, f.backfill(func(o *BackfillOptions) { o.DryRun = true }).Err, manifest.ErrRestoring)
		agent := f.leading(200, func(o *AgentOptions) { o.RescanInterval = 10 * time.Second })
		time.Sleep(9 * time.Minute)
		require.Empty(t, agent.Health().Problems)
		require.EqualValues(t, "starting", agent.Status().Partitions[0].State())
		require.Zero(t, agent.Status().Partitions[0].LagBytes)
		require.Equal(t, 1, strings.Count(f.lines.String(), "waiting for a restore"))
		time.Sleep(2 * time.Minute)
		agent.awaitProblem("run the same 'sediment restore' again")

		f.adopt(100)
		f.setRestoring()
		agent.awaitHealthy()
		require.Empty(t, f.shape())
	})
}

func TestAnOldAgentSaysOnceWhatASealRefusesAndHoldsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		agent := f.leading(110, keeping(manifest.Policy{Retention: manifest.FollowTopic}))
		f.awaitShape("0-100")
		f.seal()
		for end := int64(200); end <= 300; end += 100 {
			f.write(0, end-90, end, end+10)
			agent.broker.lead(f, int32(end), end+10)
			agent.broker.startAt(f, 100)
			agent.awaitStatus("the refusal", func(p PartitionStatus) bool {
				return p.HighWatermark == end+10 && strings.Contains(p.Problem, "offsets [100, ") && p.LagBytes == 0
			})
		}
		require.Equal(t, 1, strings.Count(f.lines.String(), `"level":"error"`))
		require.Equal(t, "0-100", f.shape())
		require.Empty(t, f.rewound())
		require.NoError(t, os.Remove(f.log.File(100)))
		agent.awaitPolls()
		require.Zero(t, f.heldDeleted())
		f.store.ResetCounts()
		agent.awaitPolls()
		require.Zero(t, f.store.Count())
	})
}

func TestUploadsGoOnOnceASealIsTakenBack(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100)
		f.backfill()
		f.seal()
		require.NoError(t, f.backfill().Err, "the archive lacks nothing")
		f.write(0, 100, 200, 210)
		for _, dryRun := range []bool{true, false} {
			err := f.backfill(func(o *BackfillOptions) { o.DryRun = dryRun }).Err
			require.ErrorIs(t, err, manifest.ErrSealed)
			require.ErrorContains(t, err, "[100, 210)")
		}
		agent := f.leading(210, sweepOften)
		agent.awaitProblem("offsets [100, 210) are not archived")
		f.edit(func(edit *manifest.Edit) error { edit.Unseal(); return nil })
		f.awaitShape("0-100 100-200")
		agent.awaitHealthy()
	})
}

func TestTheRestoredArchiveStandsInAndTheOldCheckpointDoesNoHarm(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		// The old archive has the very same partition, and more of it.
		earlier := f.replica(1)
		earlier.write(0, 0, 300, 310)
		stateDir := func(o *AgentOptions) { o.StateDir = f.stateDir() }
		agent := earlier.leading(310, stateDir, func(o *AgentOptions) { o.Store, o.Cluster = f.store, "earlier" })
		agent.awaitStatus("the upload", func(p PartitionStatus) bool { return p.ArchiveEnd == 300 })
		agent.stop()
		f.store.Remove(f.store.Keys("")...)

		f.adopt(200)
		f.write(0, 200, 300, 310)
		f.leading(310, func(o *AgentOptions) { o.Cluster = "lost" })
		f.awaitShape("200-300")
		require.Contains(t, f.lines.String(), `"configured":"lost"`)
		require.NotContains(t, f.lines.String(), "gone back")
	})
}

func TestASuccessorsFirstPolicyWaitsForItsPredecessorsGrace(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.adopt(200, func(t *manifest.Topic) {
			t.CleanupPolicy, t.Policy = "delete", manifest.Policy{Retention: manifest.ByAge, MaxAge: century, Grace: 30_000}
		})
		f.log.Append(200)
		agent := f.leading(200, keeping(manifest.Policy{Retention: manifest.ByAge, MaxAge: 1}))
		time.Sleep(25 * time.Second)
		require.Contains(t, f.lines.String(), "a shorter retention will delete this")
		require.Equal(t, 2, f.logObjects())
		agent.awaitStatus("the expiry", func(p PartitionStatus) bool { return p.ArchiveStart == 200 })
		require.Zero(t, f.logObjects())
	})
}

func TestAHoldOnTheSourceIsLoggedOnceWithTheCommandThatEndsIt(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		policy := manifest.Policy{Retention: manifest.ByAge, MaxAge: 1}
		f.adopt(200, func(t *manifest.Topic) { t.CleanupPolicy, t.Policy, t.Hold = "delete", policy, true })
		f.log.Append(200)
		agent := f.leading(200, keeping(policy), func(o *AgentOptions) { o.SweepInterval = time.Second })
		time.Sleep(5 * time.Second) // each sweep meets the hold again
		release := "'sediment hold --release --cluster=lost --topic=t --topic-id=" + lostTopic.TopicID + "'"
		require.Equal(t, 1, strings.Count(f.lines.String(), release))
		require.Equal(t, 2, f.logObjects())

		f.changeTopic(archivetest.Open(f, f.store, "lost"), lostTopic, func(t *manifest.Topic) { t.Hold = false })
		agent.awaitStatus("the expiry", func(p PartitionStatus) bool { return p.ArchiveStart == 200 })
	})
}

func TestAnEncryptedTopicsSuccessorIsNotStoredInTheClear(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.adopt(200, func(t *manifest.Topic) { t.AddRecipients("age1someone") })
		f.write(0, 200, 300, 310)
		f.leading(310).awaitProblem("set encrypt_to")
		require.Empty(t, f.shape())
	})
}
