package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

// ToLogDirs fills the empty partitions that a stopped broker has of the topics.
// It also returns the topics with an error, since it may have put a hold on them.
func ToLogDirs(ctx context.Context, a *manifest.Archive, paths []string, options Options) ([]*Topic, error) {
	f := &filesJob{job: newJob(a, options), replicas: map[watcher.Name]*replica{}}
	defer f.reader.Close()
	for _, path := range paths {
		dir, err := openLogDir(path, options)
		if err != nil {
			return nil, err
		}
		defer dir.close()
		f.dirs = append(f.dirs, dir)
	}
	err := f.run(ctx)
	return f.topics, err
}

// filesJob is a restore into log directories.
type filesJob struct {
	*job
	dirs     []*logDir
	replicas map[watcher.Name]*replica
}

func (f *filesJob) run(ctx context.Context) error {
	if err := f.choose(ctx, f.findReplicas); err != nil {
		return err
	}
	// A new cluster runs when the user comes to learn how to create the topics.
	for _, dir := range f.dirs {
		if dir.busy != nil && len(f.replicas) > 0 {
			return dir.busy
		} else if dir.busy != nil {
			f.topics[0].note("%v", dir.busy)
		}
	}
	for _, t := range f.topics {
		if err := f.checkTarget(t); err != nil {
			return err
		}
	}
	if err := f.prepare(ctx, byFiles); err != nil {
		return err
	}
	for _, t := range f.topics {
		t.describe()
	}
	if err := f.eachDir((*logDir).checkSpace); err != nil || f.DryRun {
		return err
	}
	for _, t := range f.topics {
		if !t.Absent {
			if err := f.savePlan(ctx, t); err != nil {
				return err
			}
		}
	}
	if err := f.eachDir((*logDir).clearCheckpoints); err != nil {
		return err
	}
	f.startProgress()
	err := f.eachPartition(ctx, f.restore)
	return errors.Join(err, f.eachDir((*logDir).checkpointEnds))
}

// findReplicas opens the directories' replicas of a topic, and returns its id.
func (f *filesJob) findReplicas(topic string) (id string, _ error) {
	for _, dir := range f.dirs {
		for _, p := range dir.partitions[topic] {
			r, err := dir.openReplica(p)
			if err != nil {
				return "", err
			}
			if id != "" && r.topicID != id || f.replicas[p.Name] != nil {
				return "", fmt.Errorf("%s does not belong with the other partitions of %s: "+
					"give each log directory of one broker once", p.Path, topic)
			}
			id, f.replicas[p.Name] = r.topicID, r
		}
	}
	return id, nil
}

// checkTarget lists the partitions to restore of a topic, or refuses one.
func (f *filesJob) checkTarget(t *Topic) error {
	count := t.Source.Partitions
	if t.plan.saved {
		count = int32(len(t.plan.Partitions))
	}
	if t.plan.Method == byProducing {
		return fmt.Errorf("topic %s is the target of a restore by producing; "+
			"go on with --to-brokers, or delete the topic to start again", t.Name)
	}
	for index := range count {
		r := f.replicas[watcher.Name{Topic: t.Name, Index: index}]
		if r == nil {
			continue
		}
		if r.used && (!r.restored || !t.plan.saved) {
			return fmt.Errorf("%s holds records, or has held some; restore only into a new topic, which --rename can name",
				r.Path)
		}
		t.Partitions = append(t.Partitions, Partition{Index: index, AlreadyRestored: r.used})
	}
	return nil
}

// eachDir calls do with the replicas that this run writes to each directory.
func (f *filesJob) eachDir(do func(*logDir, []*replica) error) error {
	var all []*replica
	for _, t := range f.topics {
		for _, p := range t.Partitions {
			if r := f.replicas[watcher.Name{Topic: t.Name, Index: p.Index}]; !p.AlreadyRestored {
				r.bytes, all = p.Bytes, append(all, r)
			}
		}
	}
	for _, dir := range f.dirs {
		if selected := slices.DeleteFunc(slices.Clone(all), func(r *replica) bool { return r.dir != dir }); len(selected) > 0 {
			if err := do(dir, selected); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *filesJob) restore(ctx context.Context, t *Topic, p *Partition) error {
	if p.AlreadyRestored {
		return nil
	}
	r := f.replicas[watcher.Name{Topic: t.Name, Index: p.Index}]
	return f.copyPartition(ctx, t, p.Index, func(s *source) error {
		return r.replace(func(into brokerDir) (end int64, err error) {
			return writeLog(ctx, s, into, segmentBytes(t.Source.Configs))
		})
	})
}
