package uploader

import (
	"context"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/ingest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func keepingLocally(upload bool, local LocalRetention) func(string) Rule {
	return func(string) Rule {
		return Rule{Upload: upload, MaxUploadInterval: time.Hour, Policy: manifest.Policy{Retention: manifest.Forever}, LocalRetention: local}
	}
}

func (r *running) logStart() (offset int64) {
	r.broker.change(func() { offset = r.broker.positions[cluster.Partition(r.id)].LogStart })
	return offset
}

func (r *running) awaitBlocked(cause string) {
	r.Helper()
	r.await("offloading to be blocked by "+cause, func() bool {
		partitions := r.Status().Partitions
		return len(partitions) == 1 && partitions[0].OffloadBlocked == cause
	})
}

func TestOffloadingIsOptInAndFollowsTheRulesAndTheUploads(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		agent := f.leading(110, func(o *AgentOptions) { o.RetentionInterval = time.Second })
		f.awaitShape("0-100")
		for _, rules := range []func(string) Rule{keepingLocally(true, LocalRetention{}), keepingLocally(false, LocalRetention{Bytes: 1})} {
			agent.SetRules(rules)
			agent.awaitPolls()
			time.Sleep(5 * time.Second)
			agent.broker.change(func() { require.Zero(t, agent.broker.deletes) })
		}
		require.False(t, f.topic().Offloaded)

		end := f.outage()
		f.write(0, 110, 200, 210)
		agent.broker.lead(f, 0, 210)
		agent.SetRules(keepingLocally(true, LocalRetention{Bytes: 1}))
		agent.awaitBlocked("not_archived")
		require.EqualValues(t, 100, agent.logStart())
		require.EqualValues(t, len(st.Run(100, 200, 10).Bytes()), agent.Status().Partitions[0].OffloadBlockedBytes)
		require.True(t, f.topic().Offloaded)

		end()
		agent.awaitBlocked("")
		require.EqualValues(t, 200, agent.logStart())
	})
}

// No entry is left that could be compared with the new leader's log.
func TestANewLeaderDeletesNothingUntilItHasFollowedTheArchive(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		former := f.replica(2)
		former.write(0, 0, 100, 200)
		former.backfill()
		f.expire(200)
		f.write(0, 0, 100)
		f.write(1, 100, 200, 210)
		broker := newFakeBroker()
		broker.lead(f, 1, 210)
		broker.epochEnds[0] = ingest.EpochOffset{Epoch: 0, Offset: 100}
		f.store.Before(memstoretest.Fail(memstoretest.PutIf, "manifest.json", errStore))
		agent := f.start(broker, func(o *AgentOptions) {
			policy := manifest.Policy{Retention: manifest.ByAge, MaxAge: century, MaxBytes: 2}
			o.RetentionInterval, o.Rules = time.Second, func(string) Rule {
				return Rule{Upload: true, MaxUploadInterval: time.Hour, Policy: policy, LocalRetention: LocalRetention{Bytes: 1}}
			}
		})
		agent.awaitBlocked("not_archived")
		require.Zero(t, agent.logStart())

		f.store.Before(nil)
		f.await("the log start to move", func() bool { return agent.logStart() == 200 })
		require.Equal(t, "100-200", f.shape())
	})
}

func TestIdlePartitionsCostOffloadingNothingHoweverManyThereAre(t *testing.T) {
	t.Parallel()
	idleRequests := func(partitions int32) (requests int64) {
		synctest.Test(t, func(t *testing.T) {
			f, broker := fixtureWithClock(t, true), newFakeBroker()
			for index := range partitions {
				log := f.log
				if index > 0 {
					log = f.dir.Partition("t", index, st.TopicID)
				}
				log.Append(0, st.Records(0, 1))
				require.NoError(t, os.Chtimes(log.File(0), time.Now(), time.Now()))
				log.Append(1)
				broker.positions[cluster.Partition{Topic: "t", TopicID: st.TopicID, Index: index}] = cluster.Position{HighWatermark: 1, Partitions: partitions}
			}
			f.start(broker, func(o *AgentOptions) {
				o.Rules, o.RescanInterval, o.SweepInterval = keepingLocally(true, LocalRetention{Age: time.Nanosecond}), time.Minute, 24*time.Hour
			})
			time.Sleep(3*time.Minute + time.Second)
			require.EqualValues(t, partitions, strings.Count(f.lines.String(), "moved the log start"))

			var counted atomic.Int64
			f.store.Before(func(context.Context, memstoretest.Op, string) error { counted.Add(1); return nil })
			broker.change(func() { broker.deletes = fakeDeletes{} })
			time.Sleep(5 * time.Minute)
			broker.change(func() { require.Zero(t, broker.deletes) })
			requests = counted.Load()
		})
		return requests
	}
	require.LessOrEqual(t, idleRequests(200), idleRequests(20))
}
