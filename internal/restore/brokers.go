package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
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

// ToBrokers creates the topics and produces their committed records, or goes on with that.
// Topics that were restored by files it only checks, and then it begins no other. It
// also returns the topics with an error, since it may have put a hold on them.
func ToBrokers(ctx context.Context, a *manifest.Archive, cluster Cluster, options Options) ([]*Topic, error) {
	client, err := connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	defer client.kafka.Close()
	b := &produceJob{
		job: newJob(a, options), Cluster: cluster, client: client,
		targets: map[string]*target{}, creations: map[string]creation{}, relaxers: map[string]*relaxer{},
	}
	defer b.reader.Close()
	err = b.run(ctx)
	return b.topics, err
}

// produceJob is a restore to a live cluster.
type produceJob struct {
	*job
	Cluster
	client *client
	// working has the topics that have neither failed nor been left alone.
	working []*Topic
	// These are by the target's name. A target that is absent has a creation.
	targets   map[string]*target
	creations map[string]creation
	relaxers  map[string]*relaxer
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
	for _, t := range b.working {
		b.client.noteRetention(ctx, t, b.configsOf(t))
	}
	failures := []error{b.restoreGroups(ctx, positions)}
	for _, t := range b.topics {
		failures = append(failures, t.Err)
	}
	if err := errors.Join(failures...); err != nil && ctx.Err() == nil {
		return PartialError{err}
	}
	return ctx.Err()
}

// eachTopic calls do for the working topics, and drops those that fail.
func (b *produceJob) eachTopic(ctx context.Context, do func(context.Context, *Topic) error) {
	b.working = slices.DeleteFunc(b.working, func(t *Topic) bool {
		if t.Err == nil {
			t.Err = ctx.Err()
		}
		if t.Err == nil {
			t.Err = do(ctx, t)
		}
		return t.Err != nil
	})
}

// configsOf returns those that a target had in effect before it was produced to, or would have once it is created.
func (b *produceJob) configsOf(t *Topic) map[string]string {
	if t.Absent {
		return b.creations[t.Name].effective()
	}
	return b.targets[t.Name].configs
}

// check does all that can refuse a topic before the cluster is changed.
func (b *produceJob) check(ctx context.Context) ([]position, error) {
	err := b.choose(ctx, func(name string) (_ string, err error) {
		b.targets[name], err = b.client.describe(ctx, name)
		if b.targets[name] == nil {
			return "", err
		}
		return b.targets[name].formatID(), err
	})
	if err != nil {
		return nil, err
	}
	b.working = b.selectWork()
	b.eachTopic(ctx, b.checkTarget)
	var positions []position
	if b.Groups {
		if positions, err = loadPositions(ctx, b.archive, b.working); err != nil {
			return nil, err
		}
	}
	b.eachTopic(ctx, b.hold)
	b.eachTopic(ctx, b.planTopic)
	return positions, ctx.Err()
}

func (b *produceJob) planTopic(ctx context.Context, t *Topic) error {
	if err := b.prepareTopic(ctx, t, byProducing); err != nil {
		return err
	}
	restored := t.plan.Done || t.plan.Method == byFiles
	if !restored {
		if err := b.checkLimits(ctx, t); err != nil {
			return err
		}
	}
	for index := range t.plan.Partitions {
		t.Partitions = append(t.Partitions, Partition{Index: int32(index), AlreadyRestored: restored})
	}
	t.describe()
	return nil
}

func (b *produceJob) produceAll(ctx context.Context) error {
	if slices.ContainsFunc(b.working, func(t *Topic) bool { return t.plan.Method == byProducing }) {
		if err := os.MkdirAll(b.MapDir, 0o755); err != nil {
			return fmt.Errorf("--map-dir: %w", err)
		}
	}
	b.eachTopic(ctx, b.prepareTarget)
	b.startProgress()
	err := b.eachPartition(ctx, func(ctx context.Context, t *Topic, p *Partition) error {
		if t.failure() == nil {
			if err := b.produce(ctx, t, p); err != nil {
				t.fail(fmt.Errorf("%s-%d: %w", t.Name, p.Index, err))
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	b.eachTopic(ctx, b.finish)
	return ctx.Err()
}

// failure and fail are safe while partitions are worked on.
func (t *Topic) failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.Err
}

func (t *Topic) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Err = errors.Join(t.Err, err)
}

// prepareTarget creates the target and saves its plan. After a crash between the two,
// the next run finds an empty topic, which it accepts.
func (b *produceJob) prepareTarget(ctx context.Context, t *Topic) (err error) {
	if !t.plan.saved {
		if t.plan.ProducerID, t.plan.ProducerEpoch, err = b.client.newProducer(ctx); err != nil {
			return err
		}
	}
	if t.Absent {
		planned := b.creations[t.Name]
		configs, relaxed := planned.forProducing()
		created, err := b.client.create(ctx, t.Name, int32(len(t.plan.Partitions)), planned.Replicas, configs)
		if err != nil {
			return err
		}
		b.targets[t.Name], t.targetID, t.Absent, t.plan.Relaxed = created, created.formatID(), false, relaxed
	}
	b.relaxers[t.Name] = &relaxer{job: b, topic: t, configs: maps.Clone(b.targets[t.Name].configs)}
	return b.savePlan(ctx, t)
}

func (b *produceJob) finish(ctx context.Context, t *Topic) error {
	if t.plan.Method != byProducing {
		return nil
	}
	if !t.plan.Done {
		if err := b.updatePlan(ctx, t, func(p *plan) { p.Done = true }); err != nil {
			return err
		}
	}
	t.note("the maps from old offsets to new are in %s", b.mapDir(t))
	return b.endRelaxation(ctx, t)
}

// restoreGroups translates the offsets of the topics that were produced.
func (b *produceJob) restoreGroups(ctx context.Context, positions []position) error {
	byTopic := map[*Topic][]*groupMove{}
	for _, p := range positions {
		byTopic[p.topic] = append(byTopic[p.topic], newGroupMove(p))
	}
	var moves []*groupMove
	b.eachTopic(ctx, func(_ context.Context, t *Topic) error {
		for _, m := range byTopic[t] {
			if b.Reader.Diverged > 0 {
				t.note("the offsets of group %q count the records that replaced these diverged ones, "+
					"so it may skip or repeat any of these", m.group)
			}
			if t.plan.Method == byFiles {
				m.starts = b.targets[t.Name].starts
			}
		}
		for i := 0; i < len(t.Partitions) && t.plan.Method == byProducing && len(byTopic[t]) > 0; i++ {
			if err := b.translateMoves(t, t.Partitions[i].Index, byTopic[t]); err != nil {
				return fmt.Errorf("translate the groups' offsets in topic %s: %w", t.Name, err)
			}
		}
		moves = append(moves, byTopic[t]...)
		return nil
	})
	return b.client.moveGroups(ctx, moves, b.DryRun)
}
