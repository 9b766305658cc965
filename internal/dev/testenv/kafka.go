package testenv

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// kafkaTimeout bounds each wait. It is long because JVMs start slowly on a busy machine.
const kafkaTimeout = 3 * time.Minute

// KafkaOptions describes a cluster. The zero value is one broker with one log directory.
type KafkaOptions struct {
	Brokers int
	// LogDirs is the number of log directories of each broker.
	LogDirs int
	// Counters makes [Broker.BytesOut] work. It takes a JDK.
	Counters bool
	// Properties are added to each node's server.properties, and win over the defaults.
	Properties map[string]string

	// listeners are added to those of a single broker, each after a comma.
	listeners string
	// javaOptions are added to each broker's command line.
	javaOptions []string
}

// Cluster is a real Apache Kafka cluster. In KRaft mode a single broker is its
// own controller. Several have a separate one, so that any of them can be
// killed. See also [UnderZooKeeper].
type Cluster struct {
	// ID is Kafka's cluster id.
	ID string
	// Dir holds the files of all nodes.
	Dir string
	// Brokers have the ids 1, 2 and so on.
	Brokers []*Broker
	// Client produces to the partition that each record names, without
	// compression. It and Admin are shared: do not close them.
	Client *kgo.Client
	Admin  *kadm.Client

	// nodes are the brokers, and then ZooKeeper or the controller if that is separate.
	nodes []*Broker
}

var sharedKafka shared[*Cluster]

// Kafka returns the cluster that the tests of this binary share: one broker
// with two log directories. Use topic names of your own, and do not stop it.
func Kafka(tb testing.TB) *Cluster {
	tb.Helper()
	toolDir(tb, kafkaTool())
	return sharedKafka.get(tb, func(dir string) (*Cluster, func(), error) {
		c, err := StartKafka(context.Background(), dir, KafkaOptions{LogDirs: 2})
		if err != nil {
			return nil, nil, err
		}
		return c, c.Close, nil
	})
}

// NewKafka starts a cluster that ends with the test.
func NewKafka(tb testing.TB, options KafkaOptions) *Cluster {
	tb.Helper()
	toolDir(tb, kafkaTool())
	c, err := StartKafka(tb.Context(), tb.TempDir(), options)
	require.NoError(tb, err)
	tb.Cleanup(c.Close)
	return c
}

// StartKafka starts a cluster whose files are under dir, for programs that are
// not tests. The context bounds only the start; call Close to end the cluster.
func StartKafka(ctx context.Context, dir string, options KafkaOptions) (*Cluster, error) {
	c, err := configureKafka(dir, options)
	if err != nil {
		return nil, err
	}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	err := c.eachNode(ctx, func(node *Broker, ctx context.Context) error {
		if err := node.format(ctx, c.ID); err != nil {
			return err
		}
		return node.Start(ctx)
	})
	if err != nil {
		return err
	}
	if err := c.connect(ctx); err != nil || !UnderZooKeeper() {
		return err
	}
	return c.createOffsetsTopic(ctx)
}

func (c *Cluster) connect(ctx context.Context) (err error) {
	c.Client, err = kgo.NewClient(c.ClientOptions()...)
	if err != nil {
		return fmt.Errorf("make a Kafka client: %w", err)
	}
	c.Admin = kadm.NewClient(c.Client)
	// Under ZooKeeper the brokers choose the id.
	return retry(ctx, "wait until the brokers know of each other", func(ctx context.Context) error {
		for _, seed := range c.Client.SeedBrokers() {
			metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, seed)
			if err != nil {
				return err
			}
			c.ID = *metadata.ClusterID
			if len(metadata.Brokers) < len(c.Brokers) {
				return fmt.Errorf("one knows only %d", len(metadata.Brokers))
			}
		}
		return nil
	})
}

func (c *Cluster) eachNode(ctx context.Context, do func(*Broker, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range c.nodes {
		group.Go(func() error { return do(node, ctx) })
	}
	return group.Wait()
}

// Stop shuts all nodes down cleanly. Dir can then be copied, or put back.
func (c *Cluster) Stop() {
	for _, node := range c.nodes {
		node.Stop()
	}
}

// Start starts a stopped cluster. Client and Admin are new, since the old ones
// may remember more than the cluster does.
func (c *Cluster) Start(ctx context.Context) error {
	if err := c.eachNode(ctx, (*Broker).Start); err != nil {
		return err
	}
	c.Client.Close()
	return c.connect(ctx)
}

// Close kills the cluster and leaves its files.
func (c *Cluster) Close() {
	if c.Client != nil {
		c.Client.Close()
	}
	for _, node := range c.nodes {
		node.Kill()
	}
}

// Bootstrap returns every broker's HOST:PORT.
func (c *Cluster) Bootstrap() []string {
	addresses := make([]string, len(c.Brokers))
	for i, b := range c.Brokers {
		addresses[i] = b.Address
	}
	return addresses
}

// Broker returns the broker with the given id, such as a partition's leader.
func (c *Cluster) Broker(id int32) *Broker { return c.Brokers[id-1] }

// ClientOptions returns the options of Client, followed by more that win over them.
func (c *Cluster) ClientOptions(more ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.SeedBrokers(c.Bootstrap()...),
		kgo.MetadataMinAge(50 * time.Millisecond),
		// Under ZooKeeper a broker serves clients before it has heard of its topics.
		kgo.UnknownTopicRetries(200),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		// Kafka refuses a batch that is larger than a segment, and tests have small ones.
		kgo.ProducerBatchMaxBytes(16 << 10),
	}, more...)
}

// NewClient returns a client of the test's own, with [Cluster.ClientOptions].
func (c *Cluster) NewClient(tb testing.TB, more ...kgo.Opt) *kgo.Client {
	tb.Helper()
	client, err := kgo.NewClient(c.ClientOptions(more...)...)
	require.NoError(tb, err)
	tb.Cleanup(client.Close)
	return client
}
