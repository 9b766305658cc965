package restore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/watcher"
)

// checkHost makes sure that the log directories are those of a running broker of the target.
func (j *seedJob) checkHost(ctx context.Context) error {
	h := j.host
	cluster, err := j.client.lookUpCluster(ctx, nil)
	switch _, running := cluster.brokers[h.node]; {
	case err != nil:
		return err
	case cluster.id != h.clusterID:
		return fmt.Errorf("%s is of cluster id %s, and the brokers are %s", h.dirs[0].path, h.clusterID, cluster.id)
	case !running:
		return fmt.Errorf("%s is of broker %d, which is not running; start it, or restore into stopped brokers "+
			"by leaving out --to-brokers", h.dirs[0].path, h.node)
	}
	h.brokers = cluster.brokers
	paths, err := j.client.logDirs(ctx, h.node)
	if err != nil || len(paths) == 1 && len(h.dirs) == 1 {
		return err
	}
	for _, dir := range h.dirs {
		i := slices.IndexFunc(paths, func(path string) bool { return isSameFile(path, dir.path) })
		if i < 0 {
			return fmt.Errorf("%s is none of the log directories of broker %d, which are %q; where a broker has several, "+
				"the restore must see them at the broker's own paths", dir.path, h.node, paths)
		}
		dir.brokersPath = paths[i]
	}
	return nil
}

func isSameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// ownSeeds returns the replicas of this host's broker.
func (j *seedJob) ownSeeds() map[watcher.Name]*seed {
	seeds := map[watcher.Name]*seed{}
	for i, t := range j.plan.Topics {
		for index, replicas := range t.Replicas {
			if name := (watcher.Name{Topic: t.Name, Index: int32(index)}); slices.Contains(replicas, j.host.node) {
				seeds[name] = &seed{Name: name, bytes: j.topics[i].plan.Partitions[index].Bytes}
			}
		}
	}
	return seeds
}

// seedReplicas is each host's part in staging and placing.
func (j *seedJob) seedReplicas(ctx context.Context) error {
	if j.host.seeds == nil {
		if err := j.stageReplicas(ctx); err != nil {
			return err
		}
	}
	err := j.host.checkNoRestart()
	if err == nil && j.state.Phase == placing {
		err = j.placeReplicas(ctx)
	} else if err == nil {
		err = j.host.unplace() // another host has given up
	}
	if err != nil {
		return err
	}
	return j.records.mark(ctx, j.state.ID, j.host.node, j.state.awaitedMark())
}

func (j *seedJob) stageReplicas(ctx context.Context) error {
	if err := j.readPlan(ctx); err != nil {
		return err
	}
	if err := j.host.prepare(j.state.ID, j.ownSeeds()); err != nil {
		return err
	}
	for _, s := range j.host.seeds {
		if s.state == unwritten {
			j.total += s.bytes
		}
	}
	j.advance(0)
	// A restarted broker deletes the stage, and takes a file that appears there meanwhile for a failed disk.
	const watchInterval = 200 * time.Millisecond
	ctx, stop := context.WithCancel(ctx)
	var watch sync.WaitGroup
	var danger error
	watch.Go(func() {
		defer stop()
		for danger == nil && times.Sleep(ctx, watchInterval) == nil {
			danger = j.host.checkWhileWriting()
		}
	})
	err := j.eachPartition(ctx, j.stageReplica)
	stop()
	watch.Wait()
	return cmp.Or(j.host.checkNoRestart(), danger, err)
}

func (j *seedJob) stageReplica(ctx context.Context, t *Topic, p *Partition) error {
	s := j.host.seeds[watcher.Name{Topic: t.Name, Index: p.Index}]
	if s == nil || s.state != unwritten {
		return nil
	}
	return j.copyPartition(ctx, t, p.Index, func(from *source) error {
		return s.write(func(into brokerDir) error {
			_, err := writeLog(ctx, from, into, segmentBytes(t.Source.Configs))
			return err
		})
	})
}

func (j *seedJob) placeReplicas(ctx context.Context) error {
	cluster, err := j.client.lookUpCluster(ctx, j.plan.names())
	if err != nil {
		return err
	}
	if len(cluster.topics) > 0 {
		if err := j.refresh(ctx); err != nil || j.state.Phase != placing {
			return err // the coordinator has gone by the mark of this host's earlier run
		}
		return fmt.Errorf("another client has created %s during the restore; stop that client, delete what it has created, "+
			"and run the same command again", describeTopics(slices.Sorted(maps.Keys(cluster.topics))))
	}
	var pins kadm.AlterReplicaLogDirsReq
	for _, s := range j.host.seeds {
		if s.dir.brokersPath != "" {
			pins.Add(s.dir.brokersPath, kadm.TopicsSet{s.Topic: {s.Index: {}}})
		}
	}
	if len(pins) > 0 {
		if err := j.client.pin(ctx, j.host.node, pins); err != nil {
			return err
		}
	}
	return j.host.place()
}
