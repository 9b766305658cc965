package cluster_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const zeroID = "AAAAAAAAAAAAAAAAAAAAAA"

type existences = map[string]cluster.TopicExistence

// waitExistences waits, since each broker hears of a change in its own time.
func (f fixture) waitExistences(want existences) {
	f.t.Helper()
	eventually(f.t, func(t *assert.CollectT) {
		got, err := f.client.CheckTopicIDs(f.t.Context(), f.kafka.ID, slices.Collect(maps.Keys(want)))
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestFates(t *testing.T) {
	f := shared(t)
	old := f.create(newName(), 1, nil)
	f.waitExistences(existences{old.TopicID: cluster.TopicExists})

	f.delete(old)
	fresh := f.create(old.Topic, 1, nil)
	f.waitExistences(existences{old.TopicID: cluster.TopicDeleted, fresh.TopicID: cluster.TopicExists, zeroID: cluster.ExistenceUnknown, "no id": cluster.ExistenceUnknown})
	f.waitExistences(existences{zeroID: cluster.ExistenceUnknown})

	got, err := f.client.CheckTopicIDs(t.Context(), "another-cluster-id-000", []string{old.TopicID})
	require.ErrorIs(t, err, cluster.ErrOtherCluster)
	require.Empty(t, got)
}

func TestFatesOfAHiddenTopic(t *testing.T) {
	t.Parallel()
	f := on(t, testenv.NewKafka(t, testenv.KafkaOptions{Properties: map[string]string{
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found": "true",
	}}))
	hidden, deleted := f.create(newName(), 1, nil), f.create(newName(), 1, nil)
	f.delete(deleted)
	_, err := f.kafka.Admin.CreateACLs(t.Context(), kadm.NewACLs().Topics(hidden.Topic, deleted.Topic).
		ResourcePatternType(kadm.ACLPatternLiteral).Deny("User:ANONYMOUS").DenyHosts("*").Operations(kadm.OpAll))
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) {
		listed, err := f.kafka.Admin.ListTopics(t.Context())
		require.NoError(c, err)
		require.Empty(c, listed, "in a listing, hidden and deleted look the same")
	})

	f.waitExistences(existences{hidden.TopicID: cluster.TopicExists, deleted.TopicID: cluster.TopicDeleted})
	positions, err := f.client.Positions(t.Context(), f.kafka.ID, []cluster.Partition{hidden})
	require.NoError(t, err)
	require.Empty(t, positions)
}

// Under ZooKeeper there is a moment when it knows the controller and no topic.
func TestAStartingBrokerDeniesNoTopic(t *testing.T) {
	t.Parallel()
	f := on(t, testenv.NewKafka(t, testenv.KafkaOptions{}))
	live := f.create(newName(), 50, nil)
	f.kafka.Broker(1).Stop()

	started := make(chan error, 1)
	go func() { started <- f.kafka.Broker(1).Start(t.Context()) }()
	defer func() { require.NoError(t, <-started) }()
	var existence cluster.TopicExistence
	eventually(t, func(c *assert.CollectT) {
		got, _ := f.client.CheckTopicIDs(t.Context(), f.kafka.ID, []string{live.TopicID})
		existence = got[live.TopicID]
		require.NotEqual(c, cluster.ExistenceUnknown, existence)
	})
	require.Equal(t, cluster.TopicExists, existence)
}
