package cluster_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 25*time.Millisecond)
}

// fixture is a real cluster, and the client under test.
type fixture struct {
	t      *testing.T
	kafka  *testenv.Cluster
	client *cluster.Client
}

func shared(t *testing.T) fixture { return on(t, testenv.Kafka(t)) }

func on(t *testing.T, kafka *testenv.Cluster) fixture {
	client, err := cluster.New(kafka.Bootstrap())
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return fixture{t, kafka, client}
}

func (f fixture) node(id int32) *cluster.Node { return f.client.Node(f.kafka.ID, id) }

func newName() string { return "topic-" + rand.Text() }

// create returns a new topic's partition 0. Its id comes from the disk, as an agent's does.
func (f fixture) create(name string, partitions int32, configs map[string]string) cluster.Partition {
	require.NoError(f.t, f.kafka.CreateTopic(f.t.Context(), name, partitions, configs))
	p := cluster.Partition{Topic: name}
	eventually(f.t, func(t *assert.CollectT) {
		text, err := os.ReadFile(filepath.Join(f.kafka.Broker(1).PartitionDir(name, 0), "partition.metadata"))
		require.NoError(t, err)
		_, id, found := strings.Cut(string(text), "topic_id: ")
		require.True(t, found)
		p.TopicID = strings.TrimSpace(id)
	})
	return p
}

func (f fixture) delete(p cluster.Partition) {
	_, err := f.kafka.Admin.DeleteTopic(f.t.Context(), p.Topic)
	require.NoError(f.t, err)
	eventually(f.t, func(t *assert.CollectT) { require.Empty(t, f.kafka.Broker(1).PartitionDir(p.Topic, 0)) })
}

func (f fixture) produce(p cluster.Partition, count int) { f.produceWith(f.kafka.Client, p, count) }

func (f fixture) produceWith(client *kgo.Client, p cluster.Partition, count int) {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: p.Topic, Partition: p.Index, Value: []byte("value")}
	}
	require.NoError(f.t, client.ProduceSync(f.t.Context(), records...).FirstErr())
}

func (f fixture) position(node int32, p cluster.Partition) cluster.Position {
	f.t.Helper()
	positions, err := f.node(node).Positions(f.t.Context(), []cluster.Partition{p})
	require.NoError(f.t, err)
	require.Contains(f.t, positions, p)
	return positions[p]
}

func at(p cluster.Partition, index int32) cluster.Partition {
	p.Index = index
	return p
}
