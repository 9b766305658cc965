package offload_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/offload"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Each case starts from three segments that are due and archived, and then breaks one thing.
func TestTheLogStartStopsAtWhatIsNotSafe(t *testing.T) {
	object := func(f *fixture, suffix string) string { return f.archived().Key(f.manifest().Entries[1].Stem + suffix) }
	policy := func(p manifest.Policy) func(*fixture) {
		return func(f *fixture) {
			f.retention.Bytes = segmentSize
			f.changeTopic(func(t *manifest.Topic) { t.Policy = p })
		}
	}
	const hour = manifest.Milliseconds(3600 * 1000)
	for name, c := range map[string]struct {
		fault    func(*fixture)
		logStart int64
		cause    offload.Cause
	}{
		"nothing":                               {func(*fixture) {}, 300, ""},
		"the agent has not compared this epoch": {func(f *fixture) { f.seen[0].Archived = 0 }, 0, offload.NotArchived},
		"the archive ends sooner than the agent believes": {func(f *fixture) {
			f.edit(func(e *manifest.Edit) error { return e.Truncate(f.Context(), 200, time.Now()) })
		}, 200, offload.NotArchived},
		"the broker has an open transaction": {func(f *fixture) { f.stable = new(int64(199)) }, 100, offload.OpenTransaction},

		"a log object is missing": {func(f *fixture) { f.store.Remove(object(f, layout.LogSuffix)) }, 100, offload.Damage},
		"a log object is cut short": {func(f *fixture) {
			key := object(f, layout.LogSuffix)
			f.store.Write(key, f.store.Read(key)[1:])
		}, 100, offload.Damage},
		"a time index has another size":   {func(f *fixture) { f.store.Write(object(f, layout.TimeIndexSuffix), []byte("?")) }, 100, offload.Damage},
		"the manifest is missing":         {func(f *fixture) { f.store.Remove(f.archived().Key(layout.ManifestName)) }, 0, offload.Damage},
		"the manifest is damaged":         {func(f *fixture) { f.store.Write(f.archived().Key(layout.ManifestName), []byte("{")) }, 0, offload.Damage},
		"the topic's record is missing":   {func(f *fixture) { f.store.Remove(layout.TopicKey(st.ClusterID, "t", st.TopicID)) }, 0, offload.Damage},
		"the archive's record is missing": {func(f *fixture) { f.store.Remove(layout.ArchiveKey(st.ClusterID)) }, 0, offload.Damage},
		"listings fail": {func(f *fixture) {
			f.store.Before(memstoretest.Fail(memstoretest.List, "", store.ErrUnavailable))
		}, 0, offload.StoreFailed},
		"the mark cannot be written": {func(f *fixture) {
			f.store.Before(memstoretest.Fail(memstoretest.PutIf, "", store.ErrFull))
		}, 0, offload.StoreFailed},

		"a later leader has written the manifest": {func(f *fixture) {
			f.edit(func(e *manifest.Edit) error { e.RaiseGeneration(); return e.Fence(1) })
		}, 0, offload.OtherLineage},
		"the partition is purged": {func(f *fixture) {
			f.edit(func(e *manifest.Edit) error { e.MarkPurged(); return nil })
		}, 0, offload.Policy},
		"the cluster was rewound": {func(f *fixture) { f.changeRecord(func(r *manifest.ArchiveRecord) { r.Rewound = "so" }) }, 0, offload.Rewound},
		"the catalog has the topic as deleted": {func(f *fixture) {
			f.changeTopic(func(t *manifest.Topic) { t.State = manifest.Deleted })
		}, 0, offload.Policy},
		"the catalog follows the topic": {policy(manifest.Policy{Retention: manifest.FollowTopic}), 0, offload.Policy},
		"the catalog keeps no longer":   {policy(manifest.Policy{Retention: manifest.ByAge, MaxAge: hour}), 0, offload.Policy},
		"the catalog keeps no more":     {policy(manifest.Policy{Retention: manifest.ByAge, MaxAge: 2 * hour, MaxBytes: segmentSize}), 0, offload.Policy},
		"the catalog keeps just more":   {policy(manifest.Policy{Retention: manifest.ByAge, MaxAge: hour + 1, MaxBytes: segmentSize + 1}), 300, ""},

		"the archive's size limit has removed the oldest records": {func(f *fixture) { f.expireBySize(2, 200) }, 300, ""},
		"its age limit has": {func(f *fixture) {
			f.changeTopic(func(t *manifest.Topic) { t.Policy = manifest.Policy{Retention: manifest.ByAge, MaxAge: hour + 1} })
			f.expire(200)
		}, 300, ""},
		"the floor is inside a segment":         {func(f *fixture) { f.expireBySize(3, 150) }, 300, ""},
		"the limit has been raised since":       {func(f *fixture) { f.expireBySize(3, 200) }, 100, offload.BelowFloor},
		"a trim has removed the oldest records": {func(f *fixture) { f.expire(100) }, 0, offload.BelowFloor},
		"the leader's own copy is damaged": {func(f *fixture) {
			f.log.Replace(200, segment(200)[:9], st.Flip(segment(200)[9]))
			f.retention = offload.Retention{Bytes: 1}
		}, 300, ""},
		"zeros fill the active segment": {func(f *fixture) {
			require.NoError(f, os.Truncate(f.log.File(300), 100*segmentSize))
			f.retention = offload.Retention{Bytes: 3 * segmentSize}
		}, 100, ""},
		"a hold, with all archived": {func(f *fixture) { f.changeTopic(func(t *manifest.Topic) { t.Hold = true }) }, 300, ""},
		"a topic's hold, with records that only the broker has": {func(f *fixture) {
			f.expireBySize(3, 100)
			f.changeTopic(func(t *manifest.Topic) { t.Hold = true })
		}, 0, offload.Held},
		"the archive's hold, with records that only the broker has": {func(f *fixture) {
			f.expireBySize(3, 100)
			f.changeRecord(func(r *manifest.ArchiveRecord) { r.Hold = true })
		}, 0, offload.Held},

		"the agent may not delete":       {func(f *fixture) { f.denied = true }, 0, offload.Denied},
		"the broker refuses the request": {func(f *fixture) { f.answer = kerr.TopicAuthorizationFailed }, 0, offload.Denied},
		"the configs are hidden":         {func(f *fixture) { f.configs.Err = kerr.TopicAuthorizationFailed }, 0, offload.Denied},
		"the configs are unknown":        {func(f *fixture) { f.configs.Err = cluster.ErrNotReady }, 0, offload.BrokerFailed},
		"the topic is only compacted": {func(f *fixture) {
			f.configs, f.retention.Compacted = cluster.Retention{Compacts: true}, true
		}, 0, ""},
		"the topic is also compacted":                    {func(f *fixture) { f.configs.Compacts = true }, 0, ""},
		"the topic is also compacted, and its rule asks": {func(f *fixture) { f.configs.Compacts, f.retention.Compacted = true, true }, 300, ""},
		"Kafka tiers the topic itself":                   {func(f *fixture) { f.configs.Tiered = true }, 0, ""},
		"the topic is Kafka's own": {func(f *fixture) {
			replica := *f.seen[0].Replica
			replica.ID.Topic = "__remote_log_metadata"
			f.seen[0].Replica = &replica
		}, 0, ""},
		"the topic has no id": {func(f *fixture) {
			replica := *f.seen[0].Replica
			replica.ID.TopicID = layout.ZeroTopicID
			f.seen[0].Replica = &replica
		}, 0, ""},

		"the broker leads at a later epoch":             {func(f *fixture) { f.change(func(p *cluster.Position) { p.LeaderEpoch++ }) }, 0, offload.BrokerFailed},
		"the topic was created again":                   {func(f *fixture) { f.createAgain() }, 0, offload.BrokerFailed},
		"the log start is lower than was seen":          {func(f *fixture) { f.seen[0].Position.LogStart = 100 }, 0, offload.BrokerFailed},
		"the topic is created again at the last moment": {func(f *fixture) { f.beforeLastQuestion = f.createAgain }, 0, offload.BrokerFailed},
		"the broker has just lost the lead":             {func(f *fixture) { f.answer = kerr.NotLeaderForPartition }, 0, offload.BrokerFailed},
		"the agent freezes after the last check": {func(f *fixture) {
			f.beforeRequest = func() { time.Sleep(4 * time.Second); f.createAgain() }
		}, 0, offload.BrokerFailed},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.archiveFourSegments()
				c.fault(f)
				f.requireRound(c.logStart, c.cause)
				require.Equal(f, c.logStart/100*segmentSize, f.metric("offloaded_bytes_total", ""))
				if c.cause != "" {
					seen := f.seen[0].Position.LogStart
					require.Equal(f, (300-max(c.logStart, seen))/100*segmentSize, f.metric("offload_blocked_bytes", c.cause))
				}
			})
		})
	}
}

// createAgain gives the first partition's name to a new topic with as many records.
func (f *fixture) createAgain() {
	other := f.id()
	other.TopicID = st.OtherTopicID
	f.positions = map[cluster.Partition]cluster.Position{other: {HighWatermark: 400}}
}

// The leader has segments at 0, 100, 200 and 300. The archive was written from another replica.
func TestTheLogStartStopsWhereTheArchiveIsNotTheLeadersLog(t *testing.T) {
	later := segment(200)
	for i := range later {
		later[i].Time = st.BaseTime + 1e9
	}
	for name, c := range map[string]struct {
		archived    map[int64]st.Piece
		leaderEpoch int32
		logStart    int64
		cause       offload.Cause
	}{
		"it rolled elsewhere": {map[int64]st.Piece{0: st.Raw(st.Join(segment(0), segment(100), segment(200), segment(300)))}, 0, 300, ""},
		"a gap":               {map[int64]st.Piece{0: st.Raw(st.Join(segment(0), segment(100)[:5])), 200: segment(200), 300: segment(300)}, 0, 100, offload.Gap},
		"it starts later":     {map[int64]st.Piece{100: segment(100), 200: segment(200), 300: segment(300)}, 0, 0, offload.Gap},
		"an open transaction": {map[int64]st.Piece{
			0: segment(0), 100: st.Raw(st.Join(segment(100)[:9], st.Txn(7, 190, 200))), 200: segment(200), 300: segment(300),
		}, 0, 100, offload.OpenTransaction},
		"another epoch's records": {map[int64]st.Piece{
			0: segment(0), 100: segment(100), 200: segment(200).InEpoch(1), 300: segment(300).InEpoch(1),
		}, 2, 0, offload.OtherLineage},
		"other records of the same epoch": {map[int64]st.Piece{0: segment(0), 100: segment(100), 200: later, 300: segment(300)}, 0, 0, offload.OtherLineage},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				for base := int64(0); base < 400; base += 100 {
					f.write(f.log, base, segment(base))
				}
				f.archiveOther(400, c.archived)
				f.lead(f.log, 0, 300, 400)
				f.change(func(p *cluster.Position) { p.LeaderEpoch = c.leaderEpoch })
				f.lead(f.log, 0, 300, 400)
				time.Sleep(2 * time.Hour)
				f.requireRound(c.logStart, c.cause)
			})
		})
	}
}

func TestAFloorThatOnlyHidesRecordsDoesNotGiveThemUp(t *testing.T) {
	simulate(t, func(f *fixture) {
		dir := st.NewDir(f, st.ClusterID, 2)
		other := dir.Partition("t", 0, st.TopicID)
		for base := int64(0); base < 400; base += 100 {
			f.write(f.log, base, segment(base))
			other.Append(base, segment(base))
		}
		other.SetLogStart(105)
		f.backfill(dir, other, 400)
		f.lead(f.log, 0, 300, 400)
		require.EqualValues(f, 105, f.manifest().Floor)
		time.Sleep(2 * time.Hour)
		f.requireRound(0, offload.Gap)
	})
}

func TestAPageThatCannotBeReadStopsTheLogStart(t *testing.T) {
	simulate(t, func(f *fixture) {
		for base := int64(0); base <= 7000; base += 100 {
			f.write(f.log, base, segment(base))
		}
		f.backfill(f.dir, f.log, 7100)
		f.lead(f.log, 0, 7000, 7100)
		time.Sleep(2 * time.Hour)
		key := f.archived().Key(f.manifest().Pages[0].Name)
		page := f.store.Read(key)
		f.store.Remove(key)
		f.requireRound(0, offload.Damage)
		f.store.Write(key, page)
		f.store.Before(memstoretest.Once(memstoretest.Get, key, func() error { return store.ErrUnavailable }))
		f.requireRound(0, offload.StoreFailed)
		f.requireRound(7000, "")
	})
}

// duringProof runs do once, between the read of the manifest and the listing of its objects.
func (f *fixture) duringProof(do func()) {
	f.store.Before(memstoretest.Once(memstoretest.List, "", func() error { do(); return nil }))
}

func TestWhatChangesDuringTheProofIsSeenBeforeTheRequest(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*fixture)
		logStart int64
		cause    offload.Cause
	}{
		"entries expire": {func(f *fixture) { f.expireBySize(2, 200) }, 300, ""},
		"another agent sets the retention to topic": {func(f *fixture) {
			f.changeTopic(func(t *manifest.Topic) { t.Policy.Retention = manifest.FollowTopic })
		}, 0, offload.Policy},
		"the archive is marked as rewound": {func(f *fixture) {
			f.changeRecord(func(r *manifest.ArchiveRecord) { r.Rewound = "so" })
		}, 0, offload.Rewound},
		"the local retention is turned off": {func(f *fixture) { f.retention = offload.Retention{} }, 0, ""},
		"leadership moves and comes back":   {func(f *fixture) { f.change(func(p *cluster.Position) { p.LeaderEpoch += 2 }) }, 0, offload.BrokerFailed},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.archiveFourSegments()
				f.duringProof(func() { c.change(f) })
				f.requireRound(c.logStart, c.cause)
			})
		})
	}
}

func TestAnOldProofIsNotActedOn(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.archiveFourSegments()
		f.changeTopic(func(t *manifest.Topic) { t.Offloaded = true })
		proved := false
		f.store.After(func(_ context.Context, op memstoretest.Op, key string) error {
			proved = proved || op == memstoretest.GetRange
			if proved && strings.HasPrefix(key, layout.TopicsPrefix(st.ClusterID)) {
				time.Sleep(time.Hour) // frozen, with the last answer from the store in hand
			}
			return nil
		})
		f.requireRound(0, offload.BrokerFailed)
		f.store.After(nil)
		f.requireRound(300, "")
	})
}

func TestTheCatalogIsMarkedBeforeTheRequestAndOnlyForOne(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.archiveFourSegments()
		marked := func() bool { return f.changeTopic(func(*manifest.Topic) {}).Offloaded }
		f.store.Before(memstoretest.Fail(memstoretest.List, "", errors.New("down")))
		f.requireRound(0, offload.StoreFailed)
		require.False(f, marked())

		f.store.Before(nil)
		f.beforeRequest = func() { require.True(f, marked()) }
		f.requireRound(300, "")
	})
}

func TestAPolicyThatForbidsOffloadingCostsNoRequestForEachPartition(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.archiveFourSegments()
		f.leadMore(5)
		f.changeTopic(func(t *manifest.Topic) { t.Policy.Retention = manifest.FollowTopic })
		f.store.ResetCounts()
		f.requireRound(0, offload.Policy)
		require.Equal(f, 2, f.store.Count(), "the archive's record, and the topic's")
	})
}

func TestALogWhoseEpochsStartAgainIsOffloaded(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.write(f.log, 0, segment(0).InEpoch(7))
		time.Sleep(time.Hour)
		for base := int64(100); base < 400; base += 100 {
			f.write(f.log, base, segment(base))
		}
		f.backfill(f.dir, f.log, 400)
		f.lead(f.log, 0, 300, 400)
		time.Sleep(time.Minute)
		f.requireRound(100, "")
		time.Sleep(time.Hour)
		f.requireRound(300, "")
	})
}

func TestALogStartThatFallsIsProvedAgain(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.archiveFourSegments()
		f.seen[0].Archived = 100
		f.requireRound(100, offload.NotArchived)
		f.change(func(p *cluster.Position) { p.LogStart = 0 })
		f.seen[0].Archived = 400
		f.requireRound(0, offload.BrokerFailed)
		f.requireRound(300, "")
	})
}

func TestRecordsThatLeaveBothTiersAreLogged(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.archiveFourSegments()
		f.expireBySize(2, 200)
		f.requireRound(300, "")
		require.Equal(f, 1, f.logged(`"expired_below":200`))
	})
}
