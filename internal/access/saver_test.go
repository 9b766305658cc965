package access

import (
	"bytes"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// fakeCluster answers alike on each of its brokers.
type fakeCluster struct {
	size             int32
	acls             string
	rate             float64
	aclErr, quotaErr error
	gone             map[string]bool
	asked            atomic.Int64
	// answered, if set, runs between an answer about ACLs and its arrival.
	answered func()
}

func (c *fakeCluster) live(context.Context) (ids []int32, _ error) {
	for id := range c.size {
		ids = append(ids, id)
	}
	return ids, nil
}

func (c *fakeCluster) node(int32) broker { return c }

func (c *fakeCluster) ACLs(context.Context) (described kadm.DescribedACLs, _ error) {
	c.asked.Add(1)
	for _, a := range rules(c.acls) {
		described = append(described, kadm.DescribedACL{
			Type: kmsg.ACLResourceType(a.Resource), Name: a.Name, Pattern: kadm.ACLPattern(a.Pattern), Host: a.Host,
			Principal: a.Principal, Operation: kadm.OpRead, Permission: kmsg.ACLPermissionType(a.Permission),
		})
	}
	if c.answered != nil {
		c.answered()
	}
	return described, c.aclErr
}

func (c *fakeCluster) Quotas(context.Context) (kadm.DescribedClientQuotas, error) {
	if c.rate == 0 {
		return nil, c.quotaErr
	}
	return kadm.DescribedClientQuotas{
		{Entity: kadm.ClientQuotaEntity{{Type: "user"}}, Values: kadm.ClientQuotaValues{{Key: "rate", Value: c.rate}}},
	}, c.quotaErr
}

func (c *fakeCluster) UnknownTopics(context.Context, []string) (map[string]bool, error) {
	return c.gone, nil
}

type world struct {
	t       *testing.T
	store   *memstoretest.Store
	cluster *fakeCluster
	saver   *Saver
	log     bytes.Buffer
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, store: memstoretest.New(), cluster: &fakeCluster{size: 1, acls: "+a orders, +b *", rate: 7}}
		w.saver = &Saver{archive: w.archive("prod"), brokers: w.cluster, log: zerolog.New(&w.log), interval: time.Minute}
		test(w)
	})
}

func (w *world) archive(name string, continues ...string) *manifest.Archive {
	a, err := manifest.Claim{Cluster: name, ClusterID: name}.Open(w.t.Context(), w.store)
	require.NoError(w.t, err)
	if len(continues) > 0 {
		require.NoError(w.t, a.Upgrade(w.t.Context()))
		w.update(a, func(r *manifest.ArchiveRecord) { r.Succession = &manifest.Succession{Continues: continues} })
	}
	return a
}

func (w *world) update(a *manifest.Archive, change func(*manifest.ArchiveRecord)) {
	_, err := a.Update(w.t.Context(), func(r *manifest.ArchiveRecord) error { change(r); return nil })
	require.NoError(w.t, err)
}

// saveAfter returns what is saved once the time has passed and the saver has had a turn.
func (w *world) saveAfter(d time.Duration) Saved {
	time.Sleep(d)
	w.saver.save(w.t.Context(), turn{w.cluster, w.cluster})
	return w.load(w.saver.archive)
}

func (w *world) load(a *manifest.Archive) Saved {
	saved, err := Load(w.t.Context(), a)
	require.NoError(w.t, err)
	return saved
}

// restorable returns what the topic "orders" would get in its own cluster.
func restorable(s Saved) []acl {
	acls, _ := planACLs(s.acls, target{}, Options{Topics: map[string]string{"orders": "orders"}, SameCluster: true})
	return acls
}

func TestOneOfManyAgentsAsksAndNoneWritesWhileNothingChanges(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.size = 500
		w.store.ResetCounts()
		ctx, cancel := context.WithTimeout(w.t.Context(), 9*time.Minute+time.Second)
		defer cancel()
		var agents sync.WaitGroup
		for id := range w.cluster.size {
			s := *w.saver
			s.nodes = func() []int32 { return []int32{id} }
			agents.Go(func() { s.Run(ctx) })
		}
		agents.Wait()
		require.EqualValues(w.t, 10+1, w.cluster.asked.Load(), "ten turns, and one witness")
		require.Equal(w.t, 2, w.store.Count(memstoretest.PutIf))
	})
}

func TestAnyOneAgentIsEnough(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.size, w.saver.nodes = 3, func() []int32 { return []int32{2} }
		ctx, cancel := context.WithTimeout(w.t.Context(), 2*time.Minute+time.Second)
		defer cancel()
		w.saver.Run(ctx)
		require.Equal(w.t, rules(w.cluster.acls), w.load(w.saver.archive).acls.ACLs)
	})
}

func TestNoAuthorizerIsNoNews(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.aclErr = kerr.SecurityDisabled
		saved := w.saveAfter(0)
		require.Empty(w.t, saved.aclsFrom)
		require.Len(w.t, saved.quotas.Quotas, 1)
		require.Empty(w.t, w.log.String())
	})
}

func TestADeniedAgentWarnsOnceAndSavesWhatItMay(t *testing.T) {
	inWorld(t, func(w *world) {
		w.saveAfter(0)
		w.cluster.acls, w.cluster.quotaErr = "+c other", kerr.ClusterAuthorizationFailed
		w.cluster.rate = 0
		w.saveAfter(time.Minute)
		saved := w.saveAfter(2 * emptyGrace)
		require.Equal(w.t, rules("+c other"), saved.acls.ACLs)
		require.Len(w.t, saved.quotas.Quotas, 1)
		require.Equal(w.t, 1, strings.Count(w.log.String(), "\n"))
		require.Contains(w.t, w.log.String(), `"lacks":["DescribeConfigs"]`)
	})
}

func TestAnEmptyListMustLastADay(t *testing.T) {
	inWorld(t, func(w *world) {
		before := w.saveAfter(0)
		w.cluster.acls, w.cluster.rate = "", 0
		w.saveAfter(time.Minute)
		w.store.ResetCounts()
		saved := w.saveAfter(emptyGrace - time.Minute)
		require.Zero(w.t, w.store.Count(memstoretest.PutIf))
		require.Equal(w.t, before.acls.ACLs, saved.acls.ACLs)
		require.Equal(w.t, before.quotas.Quotas, saved.quotas.Quotas)
		require.Len(w.t, saved.acls.doubts("ACLs", "prod"), 1)
		require.Equal(w.t, 2, strings.Count(w.log.String(), "now lists no"))

		w.cluster.rate = 7
		saved = w.saveAfter(time.Minute)
		require.Empty(w.t, saved.acls.ACLs)
		require.True(w.t, saved.quotas.settled())
	})
}

func TestABrokerThatDisagreesWithTheNextIsNotBelieved(t *testing.T) {
	inWorld(t, func(w *world) {
		before := w.saveAfter(0)
		w.saver.save(w.t.Context(), turn{&fakeCluster{acls: "+b *", rate: 1}, w.cluster})
		require.Equal(w.t, before, w.load(w.saver.archive))
	})
}

func TestAnOldAnswerNeverReplacesANewerOne(t *testing.T) {
	for overtaken := range int64(2) {
		inWorld(t, func(w *world) {
			w.saveAfter(0)
			w.cluster.acls = "+old *"
			w.cluster.asked.Store(0)
			w.cluster.answered = func() {
				if w.cluster.asked.Load() == overtaken+1 {
					w.cluster.acls, w.cluster.answered = "+new *", nil
					w.saveAfter(time.Second)
				}
			}
			require.Equal(w.t, rules("+new *"), w.saveAfter(time.Minute).acls.ACLs)
			require.Empty(w.t, w.log.String())
		})
	}
}

func TestADeletedTopicsACLsAreKeptForAWhile(t *testing.T) {
	deleted := func(w *world) {
		w.saveAfter(0)
		w.cluster.acls = "+b *"
		require.Empty(w.t, restorable(w.saveAfter(time.Minute)), "the topic is still there")
		w.cluster.gone = map[string]bool{"orders": true}
		require.Equal(w.t, rules("+a orders"), restorable(w.saveAfter(time.Minute)))
	}
	inWorld(t, func(w *world) {
		deleted(w)
		w.cluster.gone = nil // a producer has had it created again
		require.Equal(w.t, rules("+a orders"), restorable(w.saveAfter(keepRemoved-time.Hour)))
		w.update(w.saver.archive, func(r *manifest.ArchiveRecord) { r.Hold = true })
		require.Equal(w.t, rules("+a orders"), restorable(w.saveAfter(2*time.Hour)))
		w.update(w.saver.archive, func(r *manifest.ArchiveRecord) { r.Hold = false })
		require.Empty(w.t, w.saveAfter(time.Minute).acls.Removed)
	})
	inWorld(t, func(w *world) {
		deleted(w)
		w.cluster.acls, w.cluster.gone = "+b *, +newcomer orders", nil
		require.Equal(w.t, rules("+newcomer orders"), restorable(w.saveAfter(time.Minute)))
	})
	inWorld(t, func(w *world) {
		deleted(w)
		w.cluster.acls, w.cluster.gone = "+b *, +a orders", nil
		w.saveAfter(time.Minute)
		w.cluster.acls = "+b *"
		require.Empty(w.t, restorable(w.saveAfter(time.Minute)), "it was restored, and then revoked")
	})
}

func TestARevokedACLStaysRevokedWhenItsTopicGoesLater(t *testing.T) {
	inWorld(t, func(w *world) {
		w.saveAfter(0)
		w.cluster.acls = "+b *"
		w.saveAfter(time.Minute)
		w.cluster.gone = map[string]bool{"orders": true}
		require.Empty(w.t, restorable(w.saveAfter(deletionWindow+time.Minute)))
	})
}

func TestARewoundClusterSavesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.update(w.saver.archive, func(r *manifest.ArchiveRecord) { r.Rewound = "it is behind" })
		require.True(w.t, w.saveAfter(0).IsZero())
	})
}

func TestADamagedRecordIsReplacedAndANewerOneIsNot(t *testing.T) {
	inWorld(t, func(w *world) {
		const newer = `{"format":2}`
		w.store.Write(layout.ACLsKey("prod"), []byte(`{"format":1,"acls":[{"name":"orders"}]}`))
		_, err := Load(w.t.Context(), w.saver.archive)
		require.ErrorIs(w.t, err, manifest.ErrDamaged)
		require.Equal(w.t, rules(w.cluster.acls), w.saveAfter(0).acls.ACLs)

		w.store.Write(layout.ACLsKey("prod"), []byte(newer))
		w.saver.save(w.t.Context(), turn{w.cluster, w.cluster})
		require.Equal(w.t, newer, string(w.store.Read(layout.ACLsKey("prod"))))
		require.Contains(w.t, w.log.String(), "newer release")
	})
}

func TestLoadFallsBackOnlyWhereThereIsNoRecord(t *testing.T) {
	inWorld(t, func(w *world) {
		second := w.archive("second", "removed", "prod", "third")
		third := w.archive("third", "second")
		require.True(w.t, w.load(third).IsZero())
		first := w.saveAfter(0)
		require.Equal(w.t, first, w.load(third))

		w.saver.archive, w.cluster.acls, w.cluster.quotaErr = second, "", kerr.ClusterAuthorizationFailed
		w.saveAfter(time.Minute)
		saved := w.load(third)
		require.Equal(w.t, []string{"second", "prod"}, []string{saved.aclsFrom, saved.quotasFrom})
		require.Empty(w.t, saved.acls.ACLs)
	})
}
