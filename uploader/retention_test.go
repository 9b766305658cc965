package uploader

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const century = manifest.Milliseconds(100 * 365 * 24 * time.Hour / time.Millisecond)

func rules(upload bool, policy manifest.Policy) func(string) Rule {
	return func(string) Rule { return Rule{Upload: upload, MaxUploadInterval: time.Hour, Policy: policy} }
}

func keeping(policy manifest.Policy) func(*AgentOptions) {
	return func(o *AgentOptions) { o.Rules, o.RetentionInterval = rules(true, policy), time.Millisecond }
}

func sweepOften(o *AgentOptions) { o.SweepInterval = 20 * time.Millisecond }

func (f *fixture) topic() manifest.Topic {
	a, err := manifest.Open(f.Context(), f.store, st.ClusterID)
	require.NoError(f, err)
	topic, _ := a.Topic(f.Context(), f.id.Topic, f.id.TopicID)
	return topic
}

func TestTheLeaderFollowsTheLogStartAndThenCostsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 300, 310)
		agent := f.leading(310, keeping(manifest.Policy{Retention: manifest.FollowTopic}))
		f.awaitShape("0-100 100-200 200-300")
		agent.broker.startAt(f, 150)
		f.awaitShape("100-200 200-300")
		agent.awaitMetric(agent.metrics.deletedBytes.WithLabelValues("retention"), float64(len(st.Run(0, 100, 10).Bytes())))
		require.EqualValues(t, 150, f.manifest().Start())
		require.Equal(t, 2, f.logObjects())

		agent.awaitPolls()
		f.store.ResetCounts()
		agent.awaitPolls()
		require.Zero(t, f.store.Count())
	})
}

func TestAnIdlePartitionsEntriesStillExpire(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.log.Append(0, st.Batch{End: 10, Time: time.Now().AddDate(200, 0, 0).UnixMilli()})
		f.log.Append(10)
		agent := f.leading(10, keeping(manifest.Policy{Retention: manifest.ByAge, MaxAge: 300}))
		agent.awaitMetric(agent.metrics.entries, 1)
		f.await("expiry", func() bool { return f.manifest().Floor == 10 && f.logObjects() == 0 })
	})
}

func TestSizeRetentionFollowsNewEntries(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 100, 200, 300)
		size := int64(len(st.Run(100, 200, 10).Bytes()))
		agent := f.leading(300, keeping(manifest.Policy{Retention: manifest.ByAge, MaxAge: century, MaxBytes: size}))
		f.awaitShape("100-200")
		agent.awaitPolls()
		f.log.Append(300)
		f.awaitShape("200-300")
	})
}

func TestAShorterRetentionWaitsAndSaysWhatItWillRemove(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		agent := f.leading(110, keeping(manifest.Policy{Retention: manifest.ByAge, MaxAge: century, Grace: century}))
		f.awaitShape("0-100")
		agent.SetRules(rules(true, manifest.Policy{Retention: manifest.ByAge, MaxAge: 1}))
		f.await("the warning", func() bool { return contains(f.lines, "when its grace ends") })
		require.Contains(t, f.lines.String(), `"first":0,"end":100,"entries":1,"due":"2`)
		require.Equal(t, "0-100", f.shape())
	})
}

func TestATopicThatIsTurnedOffKeepsItsDataAndItsRetention(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 210)
		policy := manifest.Policy{Retention: manifest.FollowTopic}
		agent := f.leading(210, keeping(policy), func(o *AgentOptions) { o.Rules = rules(false, policy) })
		agent.awaitPolls()
		require.Empty(t, f.topic().Name, "a topic that was never on has no record")

		agent.SetRules(rules(true, policy))
		f.awaitShape("0-100 100-200")
		agent.SetRules(rules(false, policy))
		agent.awaitMetric(agent.metrics.heldFiles, 0)
		f.log.Append(200, st.Run(210, 300, 10))
		f.write(0, 300, 400, 410)
		agent.broker.lead(f, 0, 410)
		agent.broker.startAt(f, 100)
		f.awaitShape("100-200")

		f.log.Delete(0, 100, 200)
		agent.SetRules(rules(true, manifest.Policy{Retention: manifest.Forever}))
		f.awaitShape("100-200 gap:200-300 300-400")
	})
}

func TestATopicThatIsOffGivesABackfillNoPolicy(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		f.backfill()
		f.leading(110, sweepOften, func(o *AgentOptions) { o.Rules = rules(false, manifest.Policy{Retention: manifest.ByAge, MaxAge: 1}) }).awaitPolls()
		require.Zero(t, f.topic().Policy)
	})
}

func TestATopicThatIsLeftOutIsNoProblemInAnOutage(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		other := f.sibling("u", st.OtherTopicID)
		other.write(0, 0, 100, 110)
		var asked atomic.Bool
		f.store.Before(func(_ context.Context, _ memstoretest.Op, key string) error {
			asked.CompareAndSwap(false, strings.Contains(key, "/topics/u/"))
			if strings.Contains(key, "/topics/u/") || strings.HasSuffix(key, layout.LogSuffix) && asked.Load() {
				return errStore
			}
			return nil
		})
		broker := newFakeBroker()
		broker.lead(other, 0, 110)
		agent := f.start(broker, func(o *AgentOptions) {
			o.Rules = func(topic string) Rule { return rules(topic == "t", manifest.Policy{})(topic) }
		})
		f.await("the look-up", asked.Load)
		broker.lead(f, 0, 110)
		agent.awaitProblem("partition t-0")
		require.Len(t, agent.Health().Problems, 1)
	})
}

func TestSweepsClearOrphansWhetherOrNotTheAgentLeads(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		other := f.sibling("u", st.OtherTopicID)
		var orphans []string
		for _, each := range []*fixture{f, other} {
			each.write(0, 0, 100)
			each.backfill()
			archived, m, err := each.load()
			require.NoError(t, err)
			orphans = append(orphans, archived.Key(layout.Stem(100, m.Generation, 1)+layout.LogSuffix))
			f.store.Write(orphans[len(orphans)-1], []byte("half"))
		}
		f.leading(100, sweepOften)
		f.await("the sweeps", func() bool { return f.store.Read(orphans[0]) == nil && f.store.Read(orphans[1]) == nil })
		f.requireBytes(st.Run(0, 100, 10))
		other.requireBytes(st.Run(0, 100, 10))
	})
}

func TestADeletionThatFailsShowsInHealthAndStopsNoUpload(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
			if op == memstoretest.Delete && !strings.HasPrefix(key, layout.ProbePrefix) {
				return errStore
			}
			return nil
		})
		agent := f.leading(200, keeping(manifest.Policy{Retention: manifest.FollowTopic}), sweepOften)
		f.awaitShape("0-100")
		agent.broker.startAt(f, 100)
		agent.awaitProblem("apply retention")
		f.log.Append(200)
		f.awaitShape("100-200")
		f.store.Before(nil)
		f.await("the sweep", func() bool { return f.logObjects() == 1 })
		agent.awaitHealthy()
	})
}

func TestADeletedTopicIsFoundAtOnceAndPurgedWhenItsGraceEnds(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		agent := f.leading(110, keeping(manifest.Policy{Retention: manifest.Forever, Purge: true, Grace: 200}))
		f.awaitShape("0-100")
		agent.broker.resign(f)
		f.log.Remove()
		f.await("the tail", func() bool { return f.manifest().End == 110 }) // the brokers may learn of it later than this
		agent.broker.change(func() { agent.broker.deleted = f.id.TopicID })
		f.await("the purge", func() bool { return f.topic().State == manifest.Purged })
		require.True(t, f.manifest().Tombstone)
		f.await("the files to be closed", func() bool { return f.heldDeleted() == 0 })
	})
}

func TestNewRulesReachADeletedTopicOnlyToKeepMore(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		purging := manifest.Policy{Retention: manifest.Forever, Purge: true, Grace: century}
		agent := f.leading(110, keeping(purging))
		f.awaitShape("0-100")
		agent.broker.resign(f)
		agent.broker.change(func() { agent.broker.deleted = f.id.TopicID })
		f.log.Remove()
		f.awaitShape("0-100 100-110")
		f.await("the proof", func() bool { return f.topic().State == manifest.Deleted })

		agent.SetRules(rules(true, manifest.Policy{Retention: manifest.ByAge, MaxAge: 1}))
		f.await("the new policy", func() bool { return !f.topic().Policy.Purge })
		require.Equal(t, manifest.Policy{Retention: manifest.Forever, Grace: century}, f.topic().Policy)
	})
}

func TestRetentionMakesRoomInAFullStore(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 300)
		agent := f.leading(300, keeping(manifest.Policy{Retention: manifest.FollowTopic}))
		f.awaitShape("0-100 100-200")
		f.onUpload(200, func(context.Context) error {
			if f.logObjects() >= 2 {
				return errStore
			}
			return nil
		})
		f.log.Append(300)
		agent.awaitProblem(errStore.Error())
		agent.broker.startAt(f, 200)
		f.awaitShape("200-300")
	})
}

func TestKeepingMoreReachesATopicWithNoLeader(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		agent := f.leading(110, keeping(manifest.Policy{Retention: manifest.ByAge, MaxAge: century}))
		f.awaitShape("0-100")
		agent.broker.resign(f)
		agent.awaitGauge("partitions_led", 0)
		agent.SetRules(rules(true, manifest.Policy{Retention: manifest.Forever}))
		f.await("the new policy", func() bool { return f.topic().Policy.Retention == manifest.Forever })
	})
}

func TestTurningATopicOffFinishesTheUploadInFlight(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		begun, proceed := make(chan struct{}), make(chan struct{})
		f.onUpload(0, func(ctx context.Context) error { close(begun); <-proceed; return ctx.Err() })
		agent := f.leading(110)
		<-begun
		agent.SetRules(rules(false, manifest.Policy{Retention: manifest.Forever}))
		agent.awaitPolls()
		close(proceed)
		f.awaitShape("0-100")
	})
}

func TestAProofThatIsRefusedForNowIsSoughtAgain(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		var warnings atomic.Int32
		agent := f.leading(110, keeping(manifest.Policy{Retention: manifest.Forever, Purge: true}), func(o *AgentOptions) {
			o.Log = zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
				if strings.Contains(message, "no deleted topic is marked") {
					warnings.Add(1)
				}
			}))
		})
		f.awaitShape("0-100")
		agent.broker.change(func() { agent.broker.deleted, agent.broker.noProof = f.id.TopicID, cluster.ErrMetadataIncomplete })
		agent.SetRules(rules(true, manifest.Policy{Retention: manifest.Forever, Purge: true})) // makes a pass
		f.await("the warning", func() bool { return warnings.Load() > 0 })
		require.Equal(t, manifest.Live, f.topic().State)

		agent.broker.change(func() { agent.broker.noProof = nil })
		f.await("the purge", func() bool { return f.topic().State == manifest.Purged })
		require.EqualValues(t, 1, warnings.Load())
	})
}
