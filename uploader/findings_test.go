package uploader

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/failure"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func (f *fixture) key(name string) string {
	return layout.Dir(st.ClusterID, layout.DefaultEntropyBits, f.id) + name
}

func sweepAndExpireOften(o *AgentOptions) {
	o.SweepInterval, o.RetentionInterval = 30*time.Millisecond, 30*time.Millisecond
}

func TestAnAgentThatFindsNoManifestOverItsObjectsStopsAndHoldsItsSegments(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		agent := f.leading(200, sweepAndExpireOften)
		f.awaitShape("0-100")
		stored := f.store.Read(f.key(layout.ManifestName))
		f.store.Remove(f.key(layout.ManifestName))
		f.log.Append(200)
		agent.awaitProblem("sediment repair")
		agent.awaitGauge("repairs_needed", 1)
		f.log.Delete(0, 100)
		agent.awaitPolls()
		require.Equal(t, "none", f.shape())

		f.store.Write(f.key(layout.ManifestName), stored)
		f.awaitShape("0-100 100-200")
		agent.awaitHealthy()
		agent.awaitGauge("repairs_needed", 0)
	})
}

func TestARestartedAgentDoesNotMakeALostTopicRecordAgain(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		f.archiveAndStop(200, 100)
		record := layout.TopicKey(st.ClusterID, f.id.Topic, f.id.TopicID)
		f.store.Remove(record)

		expireAll := manifest.Policy{Retention: manifest.ByAge, MaxAge: 1}
		agent := f.leading(200, sweepAndExpireOften, func(o *AgentOptions) { o.Rules = rules(true, expireAll) })
		agent.awaitProblem(record + " is missing")
		agent.awaitGauge("repairs_needed", 1)
		require.Nil(t, f.store.Read(record))
		require.Equal(t, "0-100", f.shape())
	})
}

func TestASweepShowsMissingAndKeptObjects(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		agent := f.leading(200, sweepAndExpireOften)
		f.awaitShape("0-100")

		index := f.key(f.manifest().Entries[0].Stem + layout.TimeIndexSuffix)
		stored := f.store.Read(index)
		f.store.Remove(index)
		agent.awaitProblem(index + " is missing")
		agent.awaitGauge("missing_objects", 1)
		f.store.Write(index, stored)
		agent.awaitHealthy()

		// The broker has the records of the first, which only wait in its active segment.
		awaited, stray := f.key(layout.Stem(100, 1, 1)+layout.LogSuffix), f.key(layout.Stem(500, 1, 1)+layout.LogSuffix)
		f.store.Write(awaited, st.Run(100, 200, 10).Bytes())
		f.store.Write(stray, st.Run(500, 600, 10).Bytes())
		agent.awaitProblem("no manifest names " + stray)
		agent.awaitGauge("kept_objects", 2)
		f.store.Remove(stray)
		agent.awaitHealthy()
		agent.awaitGauge("kept_objects", 1)

		f.log.Append(200)
		f.await("the sweep", func() bool { return f.store.Read(awaited) == nil })
		f.requireBytes(st.Run(0, 200, 10))
	})
}

func TestAnyAgentCountsWhatADeletedTopicHasLost(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		gone := f.replica(2).sibling("u", st.OtherTopicID)
		gone.write(0, 0, 100)
		require.NoError(t, gone.backfill().Err)
		f.store.Remove(gone.key(layout.ManifestName))
		f.write(0, 0, 100)
		agent := f.leading(100, sweepAndExpireOften)
		f.await("a pass", func() bool { return contains(f.lines, "a pass over the catalog failed") })
		agent.awaitPolls()
		agent.awaitGauge("repairs_needed", 0) // while the topic is live, its leader's agent reports it

		agent.broker.change(func() { agent.broker.deleted = st.OtherTopicID })
		agent.awaitGauge("repairs_needed", 1)
	})
}

func TestAnIdleAgentUploadsWhatAManifestThatWasPutBackLacks(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		agent := f.leading(200, sweepAndExpireOften)
		f.awaitShape("0-100")
		older := f.store.Read(f.key(layout.ManifestName))
		f.log.Append(200)
		agent.awaitArchiveEnd(200)
		f.store.Write(f.key(layout.ManifestName), older)
		f.awaitShape("0-100 100-200")
		f.await("the sweep", func() bool { return f.logObjects() == 2 })
		agent.awaitProblem("its manifest was put back")
	})
}

func TestAManifestThatWasPutBackAndMadeGoodIsAProblemOnlyForAWhile(t *testing.T) {
	t.Parallel()
	u := retentionState{putBack: time.Now()}
	require.ErrorIs(t, u.problem(u.putBack), manifest.ErrNeedsRepair)
	require.NoError(t, u.problem(u.putBack.Add(2*failure.Tolerance)))
}
