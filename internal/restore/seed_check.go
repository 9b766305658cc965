package restore

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/watcher"
)

// Kafka does not document that it takes a seeded directory, so each replica is checked.

// replicaOffsets is what one broker has said of its replicas.
type replicaOffsets struct{ start, end, highWatermark map[watcher.Name]int64 }

// checkReplicas waits until each created topic is checked, or has failed.
func (j *seedJob) checkReplicas(ctx context.Context) error {
	const pause = 200 * time.Millisecond
	progressed, fewest := time.Now(), -1
	for {
		var pending []*seedTopic
		for i := range j.plan.Topics {
			if t := &j.plan.Topics[i]; !t.Checked && t.Failure == "" {
				pending = append(pending, t)
			}
		}
		unready, err := j.checkOnce(ctx, pending)
		switch {
		case err != nil || len(unready) == 0:
			return err
		case fewest < 0 || len(unready) < fewest:
			progressed, fewest = time.Now(), len(unready)
		case time.Since(progressed) > j.Wait:
			return fmt.Errorf("%d partitions are not ready after %s (--wait), and their topics stay closed to producers; "+
				"for example, %s. Run the same command again once all brokers are up", len(unready), j.Wait, unready[0])
		}
		if err := times.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// checkOnce returns why partitions cannot be judged yet.
func (j *seedJob) checkOnce(ctx context.Context, topics []*seedTopic) (unready []string, _ error) {
	cluster, err := j.client.lookUpCluster(ctx, j.plan.names())
	if err != nil {
		return nil, err
	}
	j.plan.failReplaced(cluster)
	offsets := j.askBrokers(ctx, topics)
	for _, t := range topics {
		before, seen := len(unready), cluster.topics[t.Name]
		if t.Failure != "" {
			continue
		}
		for index, x := range t.Plan.Partitions {
			name, leader := watcher.Name{Topic: t.Name, Index: int32(index)}, int32(noLeader)
			if p, known := seen.partitions[name.Index]; known {
				leader = p.Leader
			}
			switch wrong, waiting := judge(name, x, leader, t.Replicas[index], offsets); {
			case wrong != "":
				t.Failure = wrong
			case waiting != "":
				unready = append(unready, waiting)
			}
		}
		if t.Failure != "" {
			unready = unready[:before]
		}
		t.Checked = len(unready) == before && t.Failure == ""
	}
	return unready, ctx.Err()
}

// failReplaced also covers the topics that an interrupted run has checked.
func (p *seedPlan) failReplaced(cluster clusterView) {
	for i := range p.Topics {
		t := &p.Topics[i]
		if id := cluster.topics[t.Name].id; t.Failure == "" && id != "" && id != t.TargetID {
			t.Failure = "it was deleted, and " + createdByAnother
			if t.Checked { // it may have been opened, so one broker's word must not get it deleted
				t.TargetID = ""
			}
		}
	}
}

func (j *seedJob) askBrokers(ctx context.Context, topics []*seedTopic) map[int32]*replicaOffsets {
	replicas := map[int32]map[string][]int32{}
	for _, t := range topics {
		for index, nodes := range t.Replicas {
			for _, node := range nodes {
				if replicas[node] == nil {
					replicas[node] = map[string][]int32{}
				}
				replicas[node][t.Name] = append(replicas[node][t.Name], int32(index))
			}
		}
	}
	offsets := map[int32]*replicaOffsets{}
	var requests sync.WaitGroup
	for node, partitions := range replicas {
		o := new(replicaOffsets)
		offsets[node] = o
		requests.Go(func() {
			o.start = j.client.listOffsets(ctx, node, debuggingReplicaID, earliest, partitions)
			o.end = j.client.listOffsets(ctx, node, debuggingReplicaID, latest, partitions)
			o.highWatermark = j.client.listOffsets(ctx, node, consumerReplicaID, latest, partitions)
		})
	}
	requests.Wait()
	return offsets
}

// judge says what is wrong with a partition for good, or else what it is waiting for. A follower
// that has missed its directory copies the leader's log, so only the leader can be wrong.
func judge(
	name watcher.Name, x partitionPlan, leader int32, replicas []int32, offsets map[int32]*replicaOffsets,
) (wrong, waiting string) {
	partition := fmt.Sprint(name.Topic, "-", name.Index)
	if !slices.Contains(replicas, leader) {
		return "", partition + " has no leader"
	}
	start, hasStart := offsets[leader].start[name]
	end, hasEnd := offsets[leader].end[name]
	// Markers for the open transactions follow the planned end.
	if hasStart && hasEnd && (start != x.First || end < x.End) {
		return fmt.Sprintf("broker %d started %s with offsets [%d, %d) instead of [%d, %d), as happens after a restart",
			leader, partition, start, end, x.First, x.End), ""
	}
	for _, node := range replicas {
		ownStart, hasStart := offsets[node].start[name]
		ownEnd, hasEnd := offsets[node].end[name]
		switch {
		case !hasStart || !hasEnd:
			return "", fmt.Sprintf("broker %d does not answer for %s", node, partition)
		case ownStart != x.First || ownEnd != end:
			return "", fmt.Sprintf("broker %d has offsets [%d, %d) of %s, and the leader has [%d, %d)",
				node, ownStart, ownEnd, partition, start, end)
		}
	}
	if committed, known := offsets[leader].highWatermark[name]; !known || committed != end {
		return "", "the high watermark of " + partition + " has not reached its end"
	}
	return "", ""
}
