package uploader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/groups"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/state"
	"github.com/sediment-kafka/sediment/watcher"
)

// Rule is how an agent treats one topic.
type Rule struct {
	Upload bool
	// MaxUploadInterval is how long committed records may wait in the active segment.
	MaxUploadInterval time.Duration
	// Policy goes to the catalog.
	Policy manifest.Policy
}

// AgentOptions describe an agent.
type AgentOptions struct {
	Options
	// StateDir holds the checkpoint.
	StateDir string
	// RescanInterval is how often the agent looks at everything, whatever it has been told.
	RescanInterval time.Duration
	// RetentionInterval is how often a partition's retention is applied, if
	// anything can have expired. Zero means a minute.
	RetentionInterval time.Duration
	// SweepInterval is how often orphans are swept. Zero means an hour.
	SweepInterval time.Duration
	// GroupsInterval is how often consumer groups' offsets are saved. Zero saves none.
	GroupsInterval time.Duration
	// Rules gives a topic's rule. It is called often, from several goroutines.
	Rules func(topic string) Rule
	// Metrics, if set, gets the agent's metrics.
	Metrics prometheus.Registerer

	// leaveAfter is how long a broker may show no sign of life before it counts as gone.
	leaveAfter time.Duration
}

// Agent archives the partitions that the brokers of its log directories lead.
type Agent struct {
	options AgentOptions
	metrics *metrics
	quota   *quota.Quota
	rules   atomic.Pointer[func(string) Rule]
	// reloaded tells the loop of new rules.
	reloaded chan struct{}

	started   time.Time
	snapshot  atomic.Pointer[snapshot]
	pulse     atomic.Pointer[time.Time] // when the loop last came round
	heldBytes atomic.Int64
}

// NewAgent returns an agent that has not started.
func NewAgent(o AgentOptions) *Agent {
	o.RetentionInterval, o.SweepInterval = cmp.Or(o.RetentionInterval, time.Minute), cmp.Or(o.SweepInterval, time.Hour)
	o.leaveAfter = cmp.Or(o.leaveAfter, leaveAfter)
	a := &Agent{
		options: o, quota: quota.New(o.UploadRate), reloaded: make(chan struct{}, 1),
		started: time.Now(),
	}
	a.snapshot.Store(&snapshot{})
	a.pulse.Store(&a.started)
	a.metrics = newMetrics(a)
	a.rules.Store(&o.Rules)
	return a
}

// SetRules replaces the rules, and has their policies written to the catalog.
// It is safe for concurrent use.
func (a *Agent) SetRules(rules func(topic string) Rule) {
	a.rules.Store(&rules)
	select {
	case a.reloaded <- struct{}{}:
	default:
	}
}

func (a *Agent) rule(topic string) Rule { return (*a.rules.Load())(topic) }

// SetUploadRate changes UploadRate, also for the uploads under way. It is safe for concurrent use.
func (a *Agent) SetUploadRate(bytesPerSecond int64) { a.quota.SetRate(bytesPerSecond) }

// Run works until ctx ends, finishes the uploads under way, and returns nil.
// It returns an error only if it cannot start: later failures are logged, show
// in Health, and are tried again.
func (a *Agent) Run(ctx context.Context) error {
	if o := a.options; len(o.LogDirs) == 0 || len(o.Brokers) == 0 || o.Store == nil || o.Rules == nil || min(o.RescanInterval, o.RetentionInterval, o.SweepInterval) <= 0 {
		return fmt.Errorf("%w: an agent needs log directories, brokers, a store, rules and positive intervals", ErrOptions)
	}
	client, err := cluster.New(a.options.Brokers, a.options.ClientOptions...)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := a.run(ctx, kafka{client}); ctx.Err() == nil {
		return err
	}
	return nil
}

// brokers is the cluster, as an agent questions it. See [cluster.Client].
type brokers interface {
	ID(ctx context.Context, expected string) (string, error)
	Topic(ctx context.Context, name string) (cluster.Topic, error)
	node(clusterID string, id int32) node
	keeper() retention.Brokers
	// saveGroups saves the offsets of the groups that some nodes coordinate, until ctx ends.
	saveGroups(ctx context.Context, archive *manifest.Archive, nodes func() []int32, o AgentOptions)
}

// node is one broker. See [cluster.Node].
type node interface {
	Positions(ctx context.Context, partitions []cluster.Partition) (map[cluster.Partition]cluster.Position, error)
	Confirm(ctx context.Context, p cluster.Partition, epoch int32) error
	EpochEnd(ctx context.Context, p cluster.Partition, current, asked int32) (epoch int32, end int64, err error)
	Behind(ctx context.Context, p cluster.Partition, epoch int32) (bool, error)
	Stability(ctx context.Context, p cluster.Partition, epoch int32) (cluster.Stability, error)
	Coordination(ctx context.Context, p cluster.Partition, producer int64) cluster.Coordination
}

type kafka struct{ *cluster.Client }

func (k kafka) node(clusterID string, id int32) node { return k.Node(clusterID, id) }

func (k kafka) keeper() retention.Brokers { return k.Client }

func (k kafka) saveGroups(ctx context.Context, archive *manifest.Archive, nodes func() []int32, o AgentOptions) {
	groups.NewSaver(archive, k.Client, nodes, o.Log, o.GroupsInterval).Run(ctx)
}

func (a *Agent) run(ctx context.Context, brokers brokers) error {
	o := &a.options
	clusterID, err := a.identify(ctx, brokers)
	if err != nil {
		return err
	}
	claim, err := o.claim(clusterID)
	if err != nil {
		return err
	}
	archive, err := claim.Open(ctx, a.metrics.count(o.Store))
	if err != nil {
		return err
	}
	engine, err := newEngine(ctx, archive, a.quota)
	if err != nil {
		return err
	}
	checkpoint, err := state.Open(o.StateDir, archive.ID())
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	if checkpoint.Discarded != nil {
		o.Log.Warn().Err(checkpoint.Discarded).Msg("starting a new checkpoint from what the store has")
	}
	o.Log.Info().Str("cluster", archive.Cluster()).Str("cluster_id", clusterID).Strs("log_dirs", o.LogDirs).Msg("agent started")
	newLoop(a, engine, brokers, clusterID, checkpoint).run(ctx)
	o.Log.Info().Msg("agent stopped")
	return nil
}

// identify returns the cluster's id. An agent may well start before its broker,
// so it waits for one only if no directory that was given by name states the
// id. What a pattern matches may be another cluster's.
func (a *Agent) identify(ctx context.Context, brokers brokers) (string, error) {
	dirs, failed := a.options.openDirs()
	if err := a.options.namedFailure(failed); err != nil {
		return "", err
	}
	stated, err := clusterIDOf(slices.DeleteFunc(dirs, func(d watcher.Dir) bool { return !a.options.names(d.Path) }))
	if err != nil {
		return "", err
	}
	for {
		id, err := brokers.ID(ctx, stated)
		if err == nil || errors.Is(err, cluster.ErrOtherCluster) {
			return id, err
		}
		if stated != "" {
			return stated, nil
		}
		a.options.Log.Warn().Err(err).Msg("waiting for a broker to tell the cluster's id")
		a.snapshot.Store(&snapshot{Health: Health{Problems: []string{err.Error()}}})
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(a.options.RescanInterval):
		}
	}
}
