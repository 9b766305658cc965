package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/manifest"
)

// hide denies everyone a topic, until show is called.
func (p *partition) hide() (show func()) {
	ctx, admin := p.t.Context(), p.rig.kafka.Admin
	waitListed := func(want bool) {
		waitFor(p.t, "the ACLs apply", func() bool {
			topics, err := admin.ListTopics(ctx)
			require.NoError(p.t, err)
			return topics.Has(p.topic) == want
		})
	}
	acl := kadm.NewACLs().Topics(p.topic).ResourcePatternType(kadm.ACLPatternLiteral).Deny("User:ANONYMOUS").DenyHosts("*").Operations(kadm.OpAll)
	created, err := admin.CreateACLs(ctx, acl)
	require.NoError(p.t, err)
	require.NoError(p.t, created[0].Err)
	waitListed(false)
	return func() {
		deleted, err := admin.DeleteACLs(ctx, acl)
		require.NoError(p.t, err)
		require.NoError(p.t, deleted[0].Err)
		waitListed(true)
	}
}

// These share a cluster of their own, and the last stops its broker.
func TestDeletionNeedsProof(t *testing.T) {
	t.Parallel()
	kafka := testenv.NewKafka(t, testenv.KafkaOptions{Properties: map[string]string{
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found": "true",
	}})
	rigFor := func(t *testing.T) *rig {
		r := newRigOn(t, kafka, testenv.Directory(t))
		r.rules = []string{"retention: topic, delete_grace: 0"}
		return r
	}
	t.Run("ACLs hide the topic", func(t *testing.T) { testHiddenTopic(t, rigFor(t)) })
	t.Run("the address is another cluster's", func(t *testing.T) { testOtherClustersWord(t, rigFor(t)) })
	t.Run("the brokers are down", func(t *testing.T) { testBrokersDown(t, rigFor(t)) })
}

func testHiddenTopic(t *testing.T, r *rig) {
	hidden, control := r.newPartition("hidden", nil), r.newPartition("control", nil)
	r.archiveAndStop(hidden, control)
	hidden.deleteRecords(120)
	show := hidden.hide()
	control.deleteTopic()

	agent := r.startRetentionAgent("--sweep-interval", "1s")
	control.waitState(manifest.Purged) // so a pass has asked about both
	agent.waitLog("needs Describe on topic " + hidden.topic)
	require.Contains(t, r.gc("--confirm").ok(t), "Nothing to delete.")
	require.Equal(t, manifest.Live, hidden.record().State)
	hidden.waitRange(0, hidden.rolled())

	show()
	hidden.waitRange(120, hidden.rolled())
	hidden.deleteTopic()
	hidden.waitState(manifest.Purged)
	hidden.requirePurged()
}

// The other cluster truly knows no such topic id.
func testOtherClustersWord(t *testing.T, r *rig) {
	p := r.newPartition("orders", nil)
	r.archiveAndStop(p)
	p.deleteTopic()
	other := newRig(t, r.bucket)

	other.gc("--confirm").failed(t, 1, "nothing was deleted", "another cluster")
	other.logDirs = r.logDirs
	start(t, other.agentCommand()).wait().failed(t, 1, "another cluster")
	require.Equal(t, manifest.Live, p.record().State)
	p.waitRange(0, p.rolled())

	p.purgeByGC()
}

func testBrokersDown(t *testing.T, r *rig) {
	deleted, live := r.newPartition("deleted", nil), r.newPartition("live", nil)
	r.archiveAndStop(deleted, live)
	deleted.deleteTopic()
	broker, before := r.kafka.Brokers[0], keys(t, r.bucket)
	broker.Stop()

	r.gc("--confirm").failed(t, 1, "nothing was deleted", broker.Address)
	// Its passes go on while the broker starts, when that knows no topic at all.
	agent := r.startRetentionAgent("--sweep-interval", "200ms")
	agent.waitLog("a pass over the catalog failed")
	require.Equal(t, before, keys(t, r.bucket))
	require.Equal(t, manifest.Live, deleted.record().State)

	require.NoError(t, broker.Start(t.Context()))
	deleted.waitState(manifest.Purged)
	deleted.requirePurged()
	require.Equal(t, manifest.Live, live.record().State)
	live.waitRange(0, live.rolled())
	r.waitOnlyNamed()
}
