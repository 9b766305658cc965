package restore

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// retryTimeout is how long one step is tried again, as while a leader is elected.
const retryTimeout = 2 * time.Minute

// client talks to the target cluster.
type client struct {
	kafka   *kgo.Client
	admin   *kadm.Client
	cluster Cluster

	mu sync.Mutex
	// defaults is nil until [client.topicDefaults] has them.
	defaults map[string]string
	// adjusted has what [adjustConfigs] has found, by the source's configs. Many topics have the same.
	adjusted map[string]adjustment
}

// target is a topic of the target cluster.
type target struct {
	name    string
	id      [16]byte
	leaders map[int32]int32
	// configs has all that are in effect.
	configs map[string]string
	// starts has the log starts of a target that was restored by files, by partition.
	starts map[int32]int64
}

func (t *target) formatID() string { return base64.RawURLEncoding.EncodeToString(t.id[:]) }

func connect(ctx context.Context, c Cluster) (*client, error) {
	kafka, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.Brokers...), kgo.ClientID("sediment-restore"), kgo.DisableClientMetrics(),
		kgo.RequestRetries(2), kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.BrokerMaxReadBytes(1 << 30), // a resumed run fetches the last batch, whatever its size
	}, c.Security...)...)
	if err != nil {
		return nil, fmt.Errorf("--to-brokers: %w", err)
	}
	if err := kafka.Ping(ctx); err != nil {
		kafka.Close()
		return nil, fmt.Errorf("reach the brokers at %s: %w", strings.Join(c.Brokers, ","), err)
	}
	return &client{kafka: kafka, admin: kadm.NewClient(kafka), cluster: c, adjusted: map[string]adjustment{}}, nil
}

// retry calls try until it succeeds, or fails in a way that Kafka says will not pass.
func retry(ctx context.Context, try func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 50*time.Millisecond, 2*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := try()
		if isFinal(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(retryTimeout))
	return err
}

func isFinal(err error) bool {
	code, refused := errors.AsType[*kerr.Error](err)
	return refused && !code.Retriable && code != kerr.OutOfOrderSequenceNumber && code != kerr.DuplicateSequenceNumber
}

// brokerError adds the broker's message to an error code.
func brokerError(code int16, message *string) error {
	if message == nil {
		return kerr.ErrorForCode(code)
	}
	return withMessage(kerr.ErrorForCode(code), *message)
}

func withMessage(err error, message string) error {
	if err != nil && message != "" {
		return fmt.Errorf("%w (%s)", err, message)
	}
	return err
}

// lookUpTopic returns a topic without its configs. It bypasses kadm, which would answer from a cache.
func (c *client) lookUpTopic(ctx context.Context, name string) (*target, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation, request.Topics = false, []kmsg.MetadataRequestTopic{{Topic: &name}}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) == 0 {
		return nil, kerr.UnknownTopicOrPartition
	}
	topic := response.Topics[0]
	t := &target{name: name, id: topic.TopicID, leaders: map[int32]int32{}}
	for _, p := range topic.Partitions {
		t.leaders[p.Partition] = p.Leader
	}
	if topic.ErrorCode == 0 && t.id == [16]byte{} {
		return nil, backoff.Permanent(errors.New("it has no topic id, which takes Kafka 2.8 or later"))
	}
	return t, kerr.ErrorForCode(topic.ErrorCode)
}

// describe returns nil for a topic that does not exist.
func (c *client) describe(ctx context.Context, name string) (t *target, _ error) {
	err := retry(ctx, func() (err error) {
		t, err = c.lookUpTopic(ctx, name)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			t = nil
			return nil
		} else if err != nil {
			return err
		}
		described := c.describeConfigs(ctx, name)[name]
		t.configs = described.effective
		return described.err
	})
	if err != nil {
		return nil, fmt.Errorf("describe topic %s on the target: %w", name, err)
	}
	return t, nil
}

func (c *client) create(
	ctx context.Context, name string, partitions int32, replicas int16, configs map[string]string,
) (t *target, _ error) {
	created, err := c.admin.CreateTopic(ctx, partitions, cmp.Or(replicas, -1), configPointers(configs), name)
	if err != nil {
		return nil, fmt.Errorf("create topic %s: %w", name, withMessage(err, created.ErrMessage))
	}
	err = retry(ctx, func() (err error) {
		t, err = c.describe(ctx, name)
		if err == nil && t == nil {
			return fmt.Errorf("topic %s was created, and the brokers do not know it yet", name)
		}
		return err
	})
	return t, err
}

func (c *client) newProducer(ctx context.Context) (id int64, epoch int16, _ error) {
	err := retry(ctx, func() error {
		response, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		id, epoch = response.ProducerID, response.ProducerEpoch
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if err != nil {
		return 0, 0, fmt.Errorf("get a producer id from the target: %w", err)
	}
	return id, epoch, nil
}
