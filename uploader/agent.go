package uploader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/failure"
	"github.com/sediment-kafka/sediment/internal/heartbeat"
	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	// stopGrace is how long uploads may go on after the agent is told to stop.
	stopGrace = 20 * time.Second
	// startTimeout is how long the start waits for a log directory. A slower one is checked later.
	startTimeout = 2 * time.Second
)

// Rule is how an agent treats one topic.
type Rule struct {
	Upload bool
	// MaxUploadInterval is how long committed records may wait in the active segment.
	MaxUploadInterval time.Duration
	// Policy goes to the catalog.
	Policy manifest.Policy
	// LocalRetention, unless it is zero, has the agent delete archived segments from the brokers.
	LocalRetention LocalRetention
	// Encoding says how new entries are stored.
	Encoding Encoding
	// MergeOff keeps the agent from merging small entries, which it otherwise does in an archive of format 2.
	MergeOff bool
}

// LocalRetention is what stays on the brokers once it is archived.
type LocalRetention = offload.Retention

// AgentOptions describe an agent.
type AgentOptions struct {
	Options
	// StateDir holds the checkpoint.
	StateDir string
	// RescanInterval is how often the agent looks at everything, whatever it has been told.
	RescanInterval time.Duration
	// RetentionInterval is how often a partition's retention is applied, if
	// anything can have expired, and also its local retention. Zero means a minute.
	RetentionInterval time.Duration
	// SweepInterval is how often orphans are swept. Zero means an hour.
	SweepInterval time.Duration
	// GroupsInterval is how often consumer groups' offsets, ACLs and client quotas are saved. Zero saves none.
	GroupsInterval time.Duration
	// Rules gives a topic's rule. It is called often, from several goroutines.
	Rules func(topic string) Rule
	// RulesDigest, if set, stands for Rules in the agent's heartbeats. Agents whose digests differ say so.
	RulesDigest string
	// Version is the program's, for the heartbeats.
	Version string
	// AmendHealth, if set, adds the program's own problems to those in the heartbeats.
	AmendHealth func(Health) Health
	// BackfillCommand, if set, spells the command that copies some topics from the brokers, for the log and the status.
	BackfillCommand func(topics []string) string
	// Metrics, if set, gets the agent's metrics.
	Metrics prometheus.Registerer
	// OpenStore is used if Store is nil, for each attempt to open the archive. The agent holds segments meanwhile.
	OpenStore func(context.Context) (store.Store, error)
	// RetryOpen has the agent wait also for a store or an archive that refuses it,
	// and not only for one that is unavailable.
	RetryOpen bool

	// Tests change these.
	leaveAfter, diskTimeout time.Duration
	newNotifier             func() notifier
}

// Agent archives the partitions that the brokers of its log directories lead.
type Agent struct {
	options AgentOptions
	started time.Time
	rules   atomic.Pointer[func(string) Rule]
	metrics *metrics
	quota   *quota.Quota

	heartbeats  *heartbeat.Reporter
	rulesDigest atomic.Pointer[string]

	// Each log directory has a worker. They share all that follows.
	workers     dirWorkers
	guard       iotimeout.Guard
	held        heldFiles
	scheduler   scheduler
	merges      mergeSlot
	topics      topicRegistry
	checkpoints checkpointer
	janitor     *retention.Janitor
	offloader   *offload.Offloader
	// problems are those that are not one partition's.
	problems failure.Set

	// brokers and clusterID are set before any worker starts.
	brokers   brokers
	clusterID string
	// connection is nil until the first attempt to open the archive has ended.
	connection      atomic.Pointer[connection]
	ready, stopping atomic.Bool
}

// NewAgent returns an agent that has not started.
func NewAgent(o AgentOptions) *Agent {
	o.RetentionInterval, o.SweepInterval = cmp.Or(o.RetentionInterval, time.Minute), cmp.Or(o.SweepInterval, time.Hour)
	o.leaveAfter = cmp.Or(o.leaveAfter, leaveAfter)
	if o.newNotifier == nil {
		o.newNotifier = func() notifier { return watcher.NewNotifier() }
	}
	a := &Agent{options: o, started: time.Now(), quota: quota.New(o.UploadRate)}
	a.guard.Timeout, a.problems.Log, a.topics.topics = o.diskTimeout, o.Log, map[layout.Partition]*ledTopic{}
	a.merges.quota, a.merges.behind = a.quota, map[*partition]bool{}
	a.held.holder = watcher.NewHolder(o.MaxHeldBytes)
	a.janitor = retention.NewJanitor(retention.JanitorOptions{
		RetentionInterval: o.RetentionInterval, SweepInterval: o.SweepInterval, Led: a.ledPartitions,
		Policy: func(topic string) manifest.Policy { return a.rule(topic).Policy },
	})
	a.offloader = newOffloader(a)
	a.metrics = newMetrics(a)
	a.heartbeats = heartbeat.NewReporter(heartbeatSource{a}, o.Log, o.Metrics)
	a.rules.Store(&o.Rules)
	a.rulesDigest.Store(&o.RulesDigest)
	return a
}

// SetRules replaces the rules, and has their policies written to the catalog.
// It is safe for concurrent use.
func (a *Agent) SetRules(rules func(topic string) Rule) {
	a.rules.Store(&rules)
	a.topics.forgetAll()
	a.janitor.PoliciesChanged()
	a.workers.rescanAll()
}

func (a *Agent) rule(topic string) Rule { return (*a.rules.Load())(topic) }

// SetUploadRate changes UploadRate, also for the uploads under way. It is safe for concurrent use.
func (a *Agent) SetUploadRate(bytesPerSecond int64) { a.quota.SetRate(bytesPerSecond) }

// Run works until ctx ends, finishes the uploads under way, and returns nil.
// It returns an error only if it cannot start. It waits for a broker or a store
// that is down. Later failures are logged, show in Health, and are tried again.
func (a *Agent) Run(ctx context.Context) error {
	o := a.options
	complete := len(o.LogDirs) > 0 && len(o.Brokers) > 0 && (o.Store != nil || o.OpenStore != nil) && o.Rules != nil
	if !complete || min(o.RescanInterval, o.RetentionInterval, o.SweepInterval) <= 0 {
		return fmt.Errorf("%w: an agent needs log directories, brokers, a store, rules and positive intervals", ErrOptions)
	}
	client, err := cluster.New(o.Brokers, o.ClientOptions...)
	if err != nil {
		return err
	}
	defer client.Close()
	return a.run(ctx, kafka{client, new(sync.Map)})
}

// run starts the workers first, so that they hold segments whatever the store does.
func (a *Agent) run(ctx context.Context, brokers brokers) error {
	clusterID, err := a.identifyCluster(ctx, brokers)
	if err != nil || ctx.Err() != nil {
		return err
	}
	claim, err := a.options.claim(clusterID)
	if err != nil {
		return err
	}
	a.brokers, a.clusterID = brokers, clusterID

	polling, stopPolling := context.WithCancel(context.WithoutCancel(ctx))
	jobsCtx, stopJobs := context.WithCancel(context.WithoutCancel(ctx))
	var workers, background sync.WaitGroup
	polled := make(chan struct{})
	workers.Go(func() { a.runWorkers(polling, jobsCtx, polled) })
	background.Go(func() { a.enforceHeldLimits(jobsCtx) })

	conn, err := a.connect(ctx, claim)
	if conn != nil {
		background.Go(func() { a.saveCheckpoints(jobsCtx, conn.engine.Archive.ID()) })
		background.Go(func() { a.janitor.Run(ctx, conn.collector) })
		select {
		case <-ctx.Done():
		case <-polled:
			a.ready.Store(true)
			a.options.Log.Info().Str("cluster", conn.engine.Archive.Cluster()).Str("cluster_id", clusterID).
				Strs("log_dirs", a.options.LogDirs).Msg("agent started")
			background.Go(func() { brokers.saveGroups(ctx, conn.engine.Archive, a.brokerIDs, a.options) })
			background.Go(func() { brokers.saveAccess(ctx, conn.engine.Archive, a.brokerIDs, a.options) })
			background.Go(func() { a.offloader.Run(ctx, conn.engine.Archive) })
			background.Go(func() { a.heartbeats.Run(ctx, conn.engine.Archive) })
			<-ctx.Done()
		}
		defer a.options.Log.Info().Msg("agent stopped")
		a.options.Log.Info().Int("partitions", a.scheduler.runningJobs()).Msg("stopping: finishing the uploads under way")
	}

	a.ready.Store(false)
	a.stopping.Store(true)
	stopPolling()
	defer time.AfterFunc(stopGrace, stopJobs).Stop()
	workers.Wait()
	stopJobs()
	background.Wait()
	return err
}

// identifyCluster returns the cluster's id, or nothing if ctx ends. An agent may well
// start before its broker, so it waits for one only if no directory that was given
// by name states the id. What a pattern matches may be another cluster's.
func (a *Agent) identifyCluster(ctx context.Context, brokers brokers) (string, error) {
	dirs, failed := openDirs(&iotimeout.Guard{Timeout: startTimeout}, a.options.LogDirs)
	if err := a.options.wrongDirs(failed); err != nil {
		return "", err
	}
	stated, err := clusterIDOf(dirs)
	if err != nil {
		return "", err
	}
	defer a.problems.Note("the brokers", nil)
	for ctx.Err() == nil {
		id, err := brokers.ID(ctx, stated)
		switch {
		case err == nil || errors.Is(err, cluster.ErrOtherCluster):
			return id, err
		case stated != "":
			return stated, nil
		}
		a.problems.Note("the brokers", fmt.Errorf("waiting for a broker to tell the cluster's id: %w", err))
		sleep(ctx, a.options.RescanInterval)
	}
	return "", nil
}

// sleep reports whether ctx has lasted.
func sleep(ctx context.Context, d time.Duration) bool { return times.Sleep(ctx, d) == nil }
