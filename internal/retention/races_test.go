package retention

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// duringQuestion runs change while the brokers are asked for the n-th time from now.
func (f *fixture) duringQuestion(n int, change func()) {
	f.onFates = func() error {
		if n--; n == 0 {
			change()
		}
		return nil
	}
}

func TestAChangeOfMindStopsAPurgeUpToTheLastMoment(t *testing.T) {
	for name, change := range map[string]func(*manifest.Topic){
		"keep":         func(t *manifest.Topic) { t.Policy.Purge = false },
		"longer grace": func(t *manifest.Topic) { t.Policy.Grace *= 2 },
		"hold":         func(t *manifest.Topic) { t.Hold = true },
		"live again":   func(t *manifest.Topic) { t.State = manifest.Live },
	} {
		for _, question := range []int{1, 2} {
			t.Run(fmt.Sprint(name, " during proof ", question), func(t *testing.T) {
				f := newFixture(t)
				a := f.deleted("a", purging)
				f.wait(7 * day)
				f.duringQuestion(question, func() { a.change(change) })
				f.collect()
				require.False(t, a.manifest().Tombstone)
				require.NotEqual(t, manifest.Purged, a.record().State)
			})
		}
	}
}

func TestAPartitionThatAppearsDuringAPurgeIsPurgedByTheNext(t *testing.T) {
	f := newFixture(t)
	a := f.deleted("a", purging)
	f.wait(7 * day)
	f.duringQuestion(2, func() { a.change(func(t *manifest.Topic) { t.Partitions = 2 }) })
	f.collect()
	require.Equal(t, manifest.Deleted, a.record().State)
	f.collect()
	require.Len(t, f.store.Keys("c/a/"), 2)
}

func TestOnlyAProofStartsTheGraceAndOnlyOnce(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", purging, 0)
	f.existences[a.TopicID] = cluster.ExistenceUnknown
	f.collect()
	require.Equal(t, manifest.Live, a.record().State)

	f.existences[a.TopicID] = cluster.TopicDeleted
	f.duringQuestion(1, func() { a.change(func(t *manifest.Topic) { t.State = manifest.Purged }) })
	f.collect()
	require.Equal(t, manifest.Purged, a.record().State)
}

func TestAClusterThatCanProveNothingIsNoFailure(t *testing.T) {
	f := newFixture(t)
	f.topic("a", purging, 0)
	f.onFates = func() error { return cluster.ErrNoProof }
	require.Equal(t, []error{cluster.ErrNoProof}, f.collect().Held)
}

func TestAnUninformedClusterOnlyTakesDeletionsBack(t *testing.T) {
	f := newFixture(t)
	back, denied := f.deleted("back", purging), f.topic("denied", purging, 0)
	f.existences[back.TopicID], f.existences[denied.TopicID] = cluster.TopicExists, cluster.TopicDeleted
	f.onFates = func() error { return cluster.ErrMetadataIncomplete }
	require.ErrorIs(t, f.collect().Held[0], cluster.ErrMetadataIncomplete)
	require.Equal(t, manifest.Live, back.record().State)
	require.Equal(t, manifest.Live, denied.record().State)
}

func TestAConfirmationEndsWithTheDeletionThatItWasFor(t *testing.T) {
	f := newFixture(t)
	a := f.deleted("a", purging)
	f.collect(Pass{Confirm: true})
	require.True(t, a.record().PurgeConfirmed)
	f.existences[a.TopicID] = cluster.TopicExists
	f.collect()
	require.False(t, a.record().PurgeConfirmed)
}

func TestAConfirmationDoesNotCoverAPolicyThatCameSince(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", byAge(90*day), 30*day)
	a.change(func(t *manifest.Topic) { t.SetPolicy(byAge(60*day), f.now) })
	f.duringQuestion(1, func() { a.change(func(t *manifest.Topic) { t.SetPolicy(byAge(day), f.now) }) })
	f.collect(Pass{Confirm: true})
	a.requireLogs(0)
}

func TestARecordThatCannotBeReadDoesNotLiftTheBrake(t *testing.T) {
	f := newFixture(t)
	var topics []archived
	for i := range 4 {
		topics = append(topics, f.deleted(fmt.Sprint("t", i), purging))
	}
	f.wait(7 * day)
	f.store.Before(memstoretest.Fail(memstoretest.Get, topics[0].TopicID+".json", errDown))
	outcome, err := f.Collect(t.Context(), Pass{})
	require.ErrorIs(t, err, errDown)
	require.False(t, outcome.Spread)
	topics[1].requireLogs(0)
}

func TestARecordThatHasGoneIsNotMadeAgain(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", purging, 0)
	f.existences[a.TopicID] = cluster.TopicDeleted
	key := layout.TopicKey("c", "a", a.TopicID)
	f.duringQuestion(1, func() { f.store.Remove(key) })
	_, err := f.Collect(t.Context(), Pass{})
	require.ErrorContains(t, err, "has gone")
	require.Nil(t, f.store.Read(key))
}

func TestNewRulesOnlyKeepMoreAndGiveABackfillNoPolicy(t *testing.T) {
	f := newFixture(t)
	short, long, none := f.topic("a", byAge(day)), f.topic("b", byAge(90*day)), f.topic("c", manifest.Policy{})
	f.collect(Pass{Policy: func(string) manifest.Policy { return byAge(9 * day) }})
	require.Equal(t, []manifest.Policy{byAge(9 * day), byAge(90 * day), {}},
		[]manifest.Policy{short.record().Policy, long.record().Policy, none.record().Policy})
}

func TestEndingKeepWaitsFromTheChangeAndNotFromTheDeletion(t *testing.T) {
	f := newFixture(t)
	a := f.deleted("a", manifest.Policy{Retention: manifest.Forever, Grace: ms(7 * day)})
	f.wait(30 * day)
	require.Equal(t, f.now.Add(7*day), purgeAt(a.change(func(t *manifest.Topic) { t.SetPolicy(purging, f.now) })))
}

func TestACleanupPolicyThatLetsRetentionApplyWaitsForTheGrace(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", byAge(day), 30*day)
	a.change(func(t *manifest.Topic) { SetCleanupPolicy(t, "compact", f.now) })
	a.change(func(t *manifest.Topic) { SetCleanupPolicy(t, "compact,delete", f.now) })
	require.Len(t, f.collect().Waiting, 1)
	f.wait(7 * day)
	f.collect()
	a.requireLogs()
}

func TestFollowingTheTopicSparesCompactedOnesAndLaterEpochs(t *testing.T) {
	f := newFixture(t)
	follow := manifest.Policy{Retention: manifest.FollowTopic}
	compacted, ahead := f.topic("a", follow, 0), f.topic("b", follow)
	compacted.change(func(t *manifest.Topic) { t.CleanupPolicy = "compact" })
	ahead.add(func(e *manifest.Entry) { e.Epochs = []manifest.Epoch{{Epoch: 5}} })
	for _, a := range []archived{compacted, ahead} {
		_, err := f.Expire(t.Context(), a.record(), 0, &cluster.Position{LeaderEpoch: 4, LogStart: 100})
		require.NoError(t, err)
		a.requireLogs(0)
	}
}

func TestAGapGoesOnlyWithTheDataAfterItAndAnUndatedEntryByItsUpload(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", byAge(day), 2*day)
	require.NoError(t, a.commit(manifest.Entry{Range: manifest.Range{First: 100, End: 200}, Kind: manifest.Gap}))
	a.add(func(e *manifest.Entry) { e.MaxTimestamp = -1 })
	f.collect()
	require.EqualValues(t, 100, a.manifest().Start())
	f.wait(day + time.Second)
	f.collect()
	require.EqualValues(t, 300, a.manifest().Start())
}

func TestATrimSetsTheFloorBelowTheStartAndNeverPastTheEnd(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{})
	f.store.Remove(a.Key(layout.ManifestName))
	_, err := a.Create(t.Context(), 500)
	require.NoError(t, err)
	a.add(func(*manifest.Entry) {})
	for _, c := range []struct{ before, floor int64 }{{300, 300}, {900, 600}} {
		require.NoError(t, f.Trim(t.Context(), a.record(), 0, Trim{BeforeOffset: c.before}))
		require.Equal(t, c.floor, a.manifest().Floor)
	}
	require.NoError(t, a.edit(func(e *manifest.Edit) error { e.MarkPurged(); return nil }))
	require.NoError(t, f.Trim(t.Context(), a.record(), 0, Trim{All: true}))
}

func TestASweepTakesWhatAFailedCutOrCommitLeftAndNothingFromTheFuture(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{})
	far := a.Key(layout.PageName(9, 1))
	f.store.Write(far, nil)
	_, err := f.Collect(t.Context(), Pass{})
	require.ErrorContains(t, err, "put back")
	require.EqualValues(t, 1, a.manifest().Generation)

	f.store.Remove(far)
	f.store.Write(a.Key(layout.PageName(2, 1)), nil)
	f.store.Plant(a.Key(layout.ManifestName))
	f.collect()
	require.Equal(t, []string{a.Key(layout.ManifestName)}, f.store.Keys(a.Key("")))
	for upload := range f.store.Unfinished(t.Context(), "") {
		require.Fail(t, "left", upload.Key)
	}
}

func TestAgentsStopVisitingAPurgedTopic(t *testing.T) {
	f := newFixture(t)
	f.deleted("a", purging)
	f.wait(7 * day)
	f.collect()
	f.wait(lateUploadWindow + time.Second)
	f.store.ResetCounts()
	f.collect(Pass{Spared: &Spared{}})
	require.Zero(t, f.store.Count(memstoretest.Unfinished))
}
