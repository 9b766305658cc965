package retention

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// partitionsAtOnce is how many partitions a pass works on together.
const partitionsAtOnce = 4

// lateUploadWindow is how long after a purge was due the agents still sweep its
// partitions for late uploads. gc always does.
const lateUploadWindow = 7 * 24 * time.Hour

// applyRetention expires and sweeps partitions.
func (p *pass) applyRetention(ctx context.Context, topics []manifest.Topic) {
	var partitions []layout.Partition
	records := map[layout.Partition]manifest.Topic{}
	for _, topic := range topics {
		if p.Spared != nil && topic.State == manifest.Purged && p.localTime().After(purgeAt(topic).Add(lateUploadWindow)) {
			continue
		}
		records[topic.Partition(0)] = topic
		for index := range topic.Partitions {
			partitions = append(partitions, topic.Partition(index))
		}
	}
	recordOf := func(id layout.Partition) manifest.Topic {
		return records[layout.Partition{Topic: id.Topic, TopicID: id.TopicID}]
	}
	if p.Choose != nil {
		partitions = p.Choose(partitions)
	}
	leaders := p.leaders(ctx, partitions, recordOf)
	var workers errgroup.Group
	workers.SetLimit(partitionsAtOnce)
	for _, id := range partitions {
		if ctx.Err() != nil {
			p.note(ctx.Err())
			break
		}
		workers.Go(func() error {
			p.applyRetentionTo(ctx, recordOf(id), id, leaders[id])
			return nil
		})
	}
	_ = workers.Wait() // failures are noted
}

func (p *pass) applyRetentionTo(ctx context.Context, topic manifest.Topic, id layout.Partition, leader *cluster.Position) {
	if topic.State != manifest.Purged {
		outlook, err := p.Expire(ctx, topic, id.Index, leader)
		p.note(err)
		p.mu.Lock()
		p.outcome.Waiting = append(p.outcome.Waiting, outlook.Waiting...)
		if outlook.StoppedBelow > 0 {
			p.outcome.Stopped[id] = outlook.StoppedBelow
		}
		p.mu.Unlock()
	} else if id.Index == 0 { // An erasure that began before the purge may have stored its record after it.
		p.note(p.deleteErasures(ctx, topic))
	}
	abandoned := anyLeftover
	if p.Spared != nil {
		abandoned = p.Spared.sawBefore(id)
	}
	result, err := p.sweep(ctx, topic, id.Index, abandoned)
	if p.note(err) && p.Spared != nil {
		p.Spared.remember(id, result.spared)
	}
	if !result.IsEmpty() {
		p.mu.Lock()
		p.outcome.Findings = append(p.outcome.Findings, result.Findings)
		p.mu.Unlock()
	}
}

// leaders asks for the log starts that some policy follows.
func (p *pass) leaders(ctx context.Context, partitions []layout.Partition, recordOf func(layout.Partition) manifest.Topic) map[layout.Partition]*cluster.Position {
	follows := func(policy manifest.Policy) bool { return policy.Retention == manifest.FollowTopic }
	var wanted []cluster.Partition
	for _, id := range partitions {
		topic := recordOf(id)
		if topic.State == manifest.Live && !adopted(topic) && slices.ContainsFunc(topic.Policies(time.Time{}), follows) {
			wanted = append(wanted, cluster.Partition(id))
		}
	}
	if p.Brokers == nil || len(wanted) == 0 || p.Archive.ClusterID() == "" {
		return nil
	}
	positions, err := p.Brokers.Positions(ctx, p.Archive.ClusterID(), wanted)
	if err != nil {
		p.note(fmt.Errorf("learn where the topics' logs start: %w", err))
	}
	leaders := map[layout.Partition]*cluster.Position{}
	for id, position := range positions {
		if position.Err == nil {
			leaders[layout.Partition(id)] = &position
		}
	}
	return leaders
}
