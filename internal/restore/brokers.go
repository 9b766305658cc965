package restore

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/manifest"
)

// Cluster is a live cluster to restore to.
type Cluster struct {
	Brokers []string
	// Security has the options for TLS and SASL.
	Security []kgo.Opt
	// ClientConfig is the file that Security came from, for the commands that are printed.
	ClientConfig string
	// ReplicationFactor is that of new topics. Zero means the cluster's default.
	ReplicationFactor int16
	// MapDir is where the maps from old offsets to new go.
	MapDir string
	// Groups also commits the saved offsets of consumer groups.
	Groups bool
	// Check means that no topic is created, and no record produced.
	Check bool
}

// PartialError is the failure of some topics or groups, after the restore has gone on with the others.
type PartialError struct{ error }

func (e PartialError) Unwrap() error { return e.error }

// toolFlags returns the flags with which Kafka's own tools reach the cluster.
func (c Cluster) toolFlags() string {
	flags := []string{"--bootstrap-server", strings.Join(c.Brokers, ",")}
	if c.ClientConfig != "" {
		flags = append(flags, "--command-config", c.ClientConfig)
	}
	return shellescape.QuoteCommand(flags)
}

// ToBrokers creates the topics and produces their committed records, or goes on
// with that. Topics that were restored by files it only checks. It also
// returns the topics with an error, since it may have put a hold on them.
func ToBrokers(ctx context.Context, a *manifest.Archive, cluster Cluster, options Options) ([]*Topic, error) {
	client, err := connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	defer client.kafka.Close()
	b := &produceJob{job: newJob(a, options), Cluster: cluster, client: client, targets: map[string]*target{}}
	defer b.reader.Close()
	err = b.run(ctx)
	return b.topics, err
}

// produceJob is a restore to a live cluster.
type produceJob struct {
	*job
	Cluster
	client  *client
	targets map[string]*target
}

func (b *produceJob) run(ctx context.Context) error {
	positions, err := b.check(ctx)
	if err != nil {
		return err
	}
	if !b.DryRun {
		if err := b.produceAll(ctx); err != nil {
			return err
		}
	}
	return b.restoreGroups(ctx, positions)
}

// check does all that can refuse the restore before it changes the cluster.
func (b *produceJob) check(ctx context.Context) (positions []position, _ error) {
	err := b.choose(ctx, func(name string) (_ string, err error) {
		b.targets[name], err = b.client.describe(ctx, name)
		if b.targets[name] == nil {
			return "", err
		}
		return b.targets[name].formatID(), err
	})
	for i := 0; err == nil && i < len(b.topics); i++ {
		err = b.checkTarget(ctx, b.topics[i])
	}
	if err == nil && b.Groups {
		positions, err = loadPositions(ctx, b.archive, b.topics)
	}
	if err == nil {
		err = b.prepare(ctx, byProducing)
	}
	if err != nil {
		return nil, err
	}
	for _, t := range b.topics {
		for index := range t.plan.Partitions {
			t.Partitions = append(t.Partitions,
				Partition{Index: int32(index), AlreadyRestored: t.plan.Done || t.plan.Method == byFiles})
		}
		t.describe()
	}
	return positions, nil
}

// checkTarget refuses a target that exists and is not fit to be filled.
func (b *produceJob) checkTarget(ctx context.Context, t *Topic) error {
	target, need := b.targets[t.Name], int(t.Source.Partitions)
	if t.plan.saved {
		need = len(t.plan.Partitions)
	}
	switch {
	case t.Absent || t.plan.Done:
		return nil
	case len(target.leaders) < need:
		return fmt.Errorf("topic %s has %d partitions on the target, and needs %d", t.Name, len(target.leaders), need)
	case t.plan.Method == byFiles:
		return b.checkFiles(ctx, t, target)
	}
	for index := 0; index < need && !t.plan.saved; index++ {
		if end, err := b.client.partition(target, int32(index)).offset(ctx, latest); err != nil {
			return err
		} else if end > 0 {
			return fmt.Errorf("%s-%d on the target holds records, or has held some; "+
				"restore only into a new topic, which --rename can name", t.Name, index)
		}
	}
	switch {
	case expires(target.configs):
		return fmt.Errorf("topic %s on the target would expire old records; set its %s and %s to -1",
			t.Name, retentionTime, retentionBytes)
	case target.configs[timestampType] == "LogAppendTime":
		return fmt.Errorf("topic %s on the target would replace the timestamps; set its %s to CreateTime",
			t.Name, timestampType)
	}
	return nil
}

// checkFiles compares the leaders' logs with what was written to their directories.
func (b *produceJob) checkFiles(ctx context.Context, t *Topic, target *target) error {
	for index, x := range t.plan.Partitions {
		p := b.client.partition(target, int32(index))
		end, err := p.offset(ctx, latest)
		if err != nil {
			return err
		}
		if end < x.End {
			return fmt.Errorf("%s-%d ends at offset %d, and its restore by files at %d: "+
				"a replica was started before it was restored; stop the brokers and restore each",
				t.Name, index, end, x.End)
		}
		if start, err := p.offset(ctx, earliest); err != nil {
			return err
		} else if start > x.First {
			t.note("the target has already deleted offsets [%d, %d) of partition %d", x.First, start, index)
		}
	}
	if expires(target.configs) {
		t.note("the target expires old records: its %s or %s is not -1", retentionTime, retentionBytes)
	}
	return nil
}

func (b *produceJob) produceAll(ctx context.Context) error {
	producing := slices.DeleteFunc(slices.Clone(b.topics), func(t *Topic) bool { return t.plan.Method != byProducing })
	for _, t := range producing {
		if err := b.prepareTarget(ctx, t); err != nil {
			return err
		}
	}
	b.startProgress()
	if err := b.eachPartition(ctx, b.produce); err != nil {
		return err
	}
	for _, t := range producing {
		if err := b.updatePlan(ctx, t, func(p *plan) { p.Done = true }); err != nil {
			return err
		}
		t.note("the maps from old offsets to new are in %s", b.mapDir(t))
	}
	return nil
}

// prepareTarget creates the target and saves its plan. After a crash between the two,
// the next run finds an empty topic, which it accepts.
func (b *produceJob) prepareTarget(ctx context.Context, t *Topic) (err error) {
	if err := os.MkdirAll(b.MapDir, 0o755); err != nil {
		return fmt.Errorf("--map-dir: %w", err)
	}
	if t.Absent {
		if b.targets[t.Name], err = b.create(ctx, t); err != nil {
			return err
		}
		t.targetID, t.Absent = b.targets[t.Name].formatID(), false
	}
	if !t.plan.saved {
		if t.plan.ProducerID, t.plan.ProducerEpoch, err = b.client.newProducer(ctx); err != nil {
			return err
		}
	}
	return b.savePlan(ctx, t)
}

func (b *produceJob) create(ctx context.Context, t *Topic) (*target, error) {
	planned, err := b.client.planCreation(ctx, t, b.ReplicationFactor)
	if err != nil {
		return nil, err
	}
	for key, value := range producingConfigs() {
		if _, known := planned.Defaults[key]; known {
			planned.Configs[key] = value
		}
	}
	return b.client.create(ctx, t.Name, int32(len(t.plan.Partitions)), b.ReplicationFactor, planned.Configs)
}

// restoreGroups translates the offsets of the topics that were produced.
func (b *produceJob) restoreGroups(ctx context.Context, positions []position) error {
	var moves []*groupMove
	byTopic := map[*Topic][]*groupMove{}
	for _, p := range positions {
		m := newGroupMove(p)
		moves, byTopic[p.topic] = append(moves, m), append(byTopic[p.topic], m)
	}
	for _, t := range b.topics {
		for i := 0; i < len(t.Partitions) && t.plan.Method == byProducing && len(byTopic[t]) > 0; i++ {
			if err := b.translateMoves(t, t.Partitions[i].Index, byTopic[t]); err != nil {
				return err
			}
		}
	}
	return b.client.moveGroups(ctx, moves, b.DryRun)
}
