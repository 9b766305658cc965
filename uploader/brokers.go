package uploader

import (
	"context"
	"errors"
	"sync"

	"github.com/sediment-kafka/sediment/internal/access"
	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/groups"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// brokers is the cluster, as an agent questions it. See [cluster.Client].
type brokers interface {
	ID(ctx context.Context, expected string) (string, error)
	Topic(ctx context.Context, name string) (cluster.Topic, error)
	LiveBrokers(ctx context.Context, clusterID string) ([]int32, error)
	node(clusterID string, id int32) node
	forRetention() retention.Brokers
	// saveGroups saves the offsets of the groups that some nodes coordinate, until ctx ends.
	saveGroups(ctx context.Context, archive *manifest.Archive, nodes func() []int32, o AgentOptions)
	// saveAccess saves the ACLs and client quotas in those nodes' turns, until ctx ends.
	saveAccess(ctx context.Context, archive *manifest.Archive, nodes func() []int32, o AgentOptions)
}

// node is one broker. See [cluster.Node].
type node interface {
	Positions(ctx context.Context, partitions []cluster.Partition) (map[cluster.Partition]cluster.Position, error)
	Confirm(ctx context.Context, p cluster.Partition, epoch int32) error
	EpochEnd(ctx context.Context, p cluster.Partition, current, asked int32) (epoch int32, end int64, err error)
	AllBelowEpoch(ctx context.Context, p cluster.Partition, epoch int32) (bool, error)
	StableOffsets(ctx context.Context, p cluster.Partition, epoch int32) (cluster.StableOffsets, error)
	CoordinatorState(ctx context.Context, p cluster.Partition, producer int64) cluster.CoordinatorState
	offload.Broker
}

type kafka struct {
	*cluster.Client
	// nodes are by id. A broker's directories share one, which batches their requests.
	nodes *sync.Map
}

func (k kafka) node(clusterID string, id int32) node {
	shared, _ := k.nodes.LoadOrStore(id, k.Node(clusterID, id))
	return shared.(node)
}

func (k kafka) forRetention() retention.Brokers { return k.Client }

func (k kafka) saveGroups(ctx context.Context, archive *manifest.Archive, nodes func() []int32, o AgentOptions) {
	groups.NewSaver(archive, k.Client, nodes, o.Log, o.GroupsInterval).Run(ctx)
}

func (k kafka) saveAccess(ctx context.Context, archive *manifest.Archive, nodes func() []int32, o AgentOptions) {
	access.NewSaver(archive, k.Client, nodes, o.Log, o.GroupsInterval).Run(ctx)
}

// leaderFence is a broker that leads a partition at an epoch, as an [ingest.Fence] and an [ingest.Leader].
type leaderFence struct {
	broker    node
	partition cluster.Partition
	epoch     int32
}

func (f leaderFence) Epoch() int32 { return f.epoch }

func (leaderFence) Leads() bool { return true }

// Confirm needs no offset: a leader truncates nothing while its epoch lasts.
func (f leaderFence) Confirm(ctx context.Context, _ int64) error {
	return f.broker.Confirm(ctx, f.partition, f.epoch)
}

func (f leaderFence) EpochEnd(ctx context.Context, asked int32) (end ingest.EpochOffset, err error) {
	end.Epoch, end.Offset, err = f.broker.EpochEnd(ctx, f.partition, f.epoch, asked)
	return end, err
}

func (f leaderFence) AllBelowEpoch(ctx context.Context, epoch int32) (bool, error) {
	return f.broker.AllBelowEpoch(ctx, f.partition, epoch)
}

// topicDescriber asks the brokers about a topic by name. See [cluster.Client.Topic].
type topicDescriber func(ctx context.Context, topic string) (cluster.Topic, error)

// incarnation describes p's topic. It returns nil if the name is another's now.
func (describe topicDescriber) incarnation(ctx context.Context, p layout.Partition) (*cluster.Topic, error) {
	topic, err := describe(ctx, p.Topic)
	if errors.Is(err, cluster.ErrNoTopic) || err == nil && topic.ID != p.TopicID {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &topic, nil
}
