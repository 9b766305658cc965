// Package cluster reads metadata, offsets and configs from Kafka's brokers. Each
// request covers many partitions. Only [Node.DeleteRecords] changes the cluster.
package cluster

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// requestTimeout bounds one call, retries included. Callers ask again.
const requestTimeout = 10 * time.Second

// PermissionProbe is the name of a topic, group or transactional id that no ACL is
// meant to spell out. A listing leaves out with no error what the caller may not
// describe, but a request for this name is refused. Asking creates nothing.
const PermissionProbe = "sediment-permission-probe"

var (
	// ErrNotLeader means that the node does not lead the partition, or not at that epoch.
	ErrNotLeader = errors.New("not the leader")
	// ErrNotReady means that the broker will know shortly.
	ErrNotReady = errors.New("the broker is not ready to answer")
	// ErrNoTopic means that a broker knows no topic of that name. It proves no deletion.
	ErrNoTopic = kerr.UnknownTopicOrPartition
	// ErrOtherCluster means that the brokers are not the expected cluster's.
	ErrOtherCluster = errors.New("the brokers belong to another cluster")
)

// Partition identifies one partition of one incarnation of a topic.
type Partition struct {
	Topic   string
	TopicID string
	Index   int32
}

// Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	kafka *kgo.Client
	admin *kadm.Client
	seeds string
}

// New returns a client. It connects when it is first used, with the TLS and
// SASL options of security.
func New(brokers []string, security ...kgo.Opt) (*Client, error) {
	kafka, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.ClientID("sediment"),
		kgo.DisableClientMetrics(),
		kgo.DialTimeout(3 * time.Second),
		kgo.RequestRetries(2),
		kgo.MetadataMinAge(100 * time.Millisecond),
	}, security...)...)
	if err != nil {
		return nil, fmt.Errorf("brokers: %w", err)
	}
	return &Client{kafka, kadm.NewClient(kafka), strings.Join(brokers, ",")}, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.kafka.Close() }

// ID returns the cluster's id. If expected is not "", any other is [ErrOtherCluster].
func (c *Client) ID(ctx context.Context, expected string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	metadata, err := c.admin.BrokerMetadata(ctx)
	if err != nil {
		return "", c.unreachable(err)
	}
	return metadata.Cluster, c.checkID(metadata.Cluster, expected)
}

func (c *Client) unreachable(err error) error {
	return fmt.Errorf("reach the brokers at %s: %w", c.seeds, err)
}

func (c *Client) checkID(id, expected string) error {
	if expected != "" && id != expected {
		return fmt.Errorf("%w: %s is cluster id %s, and %s was expected; check --brokers",
			ErrOtherCluster, c.seeds, id, expected)
	}
	return nil
}

// metadata always asks a broker. kadm would answer from a cache, and would fail the
// whole request over one topic that the caller may not describe.
func metadata(ctx context.Context, broker kmsg.Requestor, topics []string) (*kmsg.MetadataResponse, error) {
	return metadataRequest(topics).RequestWith(ctx, broker)
}

func metadataRequest(topics []string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	request.Topics = []kmsg.MetadataRequestTopic{} // nil would mean all
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

// formatTopicID writes a topic id as partition.metadata does.
func formatTopicID(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }
