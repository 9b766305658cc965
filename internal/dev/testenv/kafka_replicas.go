package testenv

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Replicas asks some broker, and no cache, for a partition's leader, leader
// epoch, replicas and those of them that are in sync.
func (c *Cluster) Replicas(ctx context.Context, topic string, partition int32) (found kmsg.MetadataResponseTopicPartition, _ error) {
	response, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).RequestWith(ctx, c.Client)
	if err != nil {
		return found, fmt.Errorf("describe %s: %w", topic, err)
	}
	for _, described := range response.Topics[0].Partitions {
		if described.Partition == partition {
			return described, nil
		}
	}
	return found, fmt.Errorf("describe %s-%d: %w", topic, partition, kerr.UnknownTopicOrPartition)
}

// Assign puts a partition on these brokers. It waits until all of them are in
// sync, and the first leads.
func (c *Cluster) Assign(ctx context.Context, topic string, partition int32, brokers ...int32) error {
	var order kadm.AlterPartitionAssignmentsReq
	order.Assign(topic, partition, brokers)
	return retry(ctx, fmt.Sprintf("assign %s-%d to %v", topic, partition, brokers), func(ctx context.Context) error {
		now, err := c.Replicas(ctx, topic, partition)
		switch {
		case err != nil:
		case !slices.Equal(now.Replicas, brokers):
			assigned, failure := c.Admin.AlterPartitionAssignments(ctx, order)
			err = errors.Join(fmt.Errorf("it is on %v", now.Replicas), failure, assigned.Error())
		case len(now.ISR) < len(brokers):
			err = fmt.Errorf("only %v are in sync", now.ISR)
		case now.Leader != brokers[0]:
			failure := c.Elect(ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {partition: {}}})
			err = errors.Join(fmt.Errorf("broker %d leads", now.Leader), failure)
		}
		return err
	})
}

// Elect asks for elections, and does not wait for their outcome. Under ZooKeeper a
// broker can miss that one has ended, and then holds kadm's request for a minute.
func (c *Cluster) Elect(ctx context.Context, how kadm.ElectLeadersHow, partitions kadm.TopicsSet) error {
	request := kmsg.NewPtrElectLeadersRequest()
	request.ElectionType, request.TimeoutMillis = int8(how), 2000
	for _, topic := range partitions.IntoList() {
		request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: topic.Topic, Partitions: topic.Partitions})
	}
	_, err := request.RequestWith(ctx, c.Client)
	return err
}

// ElectUnclean waits until a broker that is out of sync leads a partition that has no leader.
func (c *Cluster) ElectUnclean(ctx context.Context, topic string, partition, broker int32) error {
	return retry(ctx, fmt.Sprintf("elect broker %d for %s-%d", broker, topic, partition), func(ctx context.Context) error {
		now, err := c.Replicas(ctx, topic, partition)
		if err != nil || now.Leader == broker {
			return err
		}
		err = c.Elect(ctx, kadm.ElectLiveReplica, kadm.TopicsSet{topic: {partition: {}}})
		return errors.Join(fmt.Errorf("the leader is %d", now.Leader), err)
	})
}

// MoveToDir moves a broker's replica to one of its LogDirs, and waits for that.
func (c *Cluster) MoveToDir(ctx context.Context, b *Broker, topic string, partition int32, dir string) error {
	var order kadm.AlterReplicaLogDirsReq
	order.Add(dir, kadm.TopicsSet{topic: {partition: {}}})
	return retry(ctx, fmt.Sprintf("move %s-%d to %s", topic, partition, dir), func(ctx context.Context) error {
		now := b.PartitionDir(topic, partition)
		if filepath.Dir(now) == dir {
			return nil
		}
		_, err := c.Admin.AlterBrokerReplicaLogDirs(ctx, b.ID, order)
		return errors.Join(fmt.Errorf("it is in %q", now), err)
	})
}

// retry calls attempt until it succeeds, or kafkaTimeout runs out.
func retry(ctx context.Context, what string, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	for {
		err := attempt(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s: %w", what, err)
		case <-time.After(4 * pollInterval):
		}
	}
}
