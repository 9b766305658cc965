package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Seeding restores topics at their offsets on brokers that are running. A broker
// takes a partition's directory that exists before its topic is created, so the
// same command runs on each broker's host, and the hosts meet in the store:
//
//	planning  The first host, the coordinator, fixes the offsets and the replicas.
//	staging   Each host downloads its replicas, to where its broker does not look.
//	placing   Each renames them into place. This is brief, since a broker
//	          that restarts now, or creates the topic, would find them.
//	creating  The coordinator creates the topics, closed to producers. It checks
//	          each replica, links the history, commits the groups, and opens them.
//
// Every step can be repeated, so running the command again goes on after any crash.

// Mode is what a seeding does with the records that the brokers do not get.
type Mode string

const (
	// Copy gives the brokers all of them.
	Copy Mode = "copy"
	// Adopt links them to the new topic, and seals their source.
	Adopt Mode = "adopt"
	// Clone links them, and only reads their source.
	Clone Mode = "clone"
)

// Seeding says where a seeding goes, and how.
type Seeding struct {
	Cluster
	Mode Mode
	// LogDirs are those of this host's broker.
	LogDirs []string
	// Source names the archive to restore from, and Target the target cluster's. Both can mostly be found.
	Source, Target string
	// Local is how much of the most recent records the brokers get, unless the mode is Copy.
	Local time.Duration
	ACLs  bool
	// Request spells the flags that choose the records. Hosts work together only if theirs is the same.
	Request string
	// ExactSource means that the user has named the source by its topic id.
	ExactSource bool
	// Wait is how long a host waits while no other makes progress.
	Wait time.Duration
	// OnWaiting, if set, is told whom the host is waiting for, whenever that changes.
	OnWaiting func(whom string)
}

// Seeded is the result of a seeding, as far as it got.
type Seeded struct {
	// Source is nil if the run has not got as far as choosing one.
	Source *manifest.Archive
	// Target is the name of the archive that has the links.
	Target string
	Topics []*Topic
	// Notes are about no one topic.
	Notes []string
	// Earlier means that an earlier run had finished.
	Earlier bool
}

// withdrawTimeout bounds what a run does after it has been interrupted.
const withdrawTimeout = 10 * time.Second

// seedJob is one host's run.
type seedJob struct {
	Seeding
	options Options
	store   store.Store
	client  *client
	host    *seedHost
	records seedRecords

	// state is as it was last read or written.
	state seedState
	// These are set once the topics are chosen, or their plan is read. The plan's topics are in the job's order.
	*job
	plan   seedPlan
	result Seeded
}

// Seed takes one host's part in a seeding, and returns once all hosts have finished.
func Seed(ctx context.Context, s store.Store, seeding Seeding, options Options) (Seeded, error) {
	j, err := newSeedJob(ctx, s, seeding, options)
	if err != nil {
		return Seeded{}, err
	}
	defer j.close()
	err = j.run(ctx)
	if j.job != nil {
		j.result.Source, j.result.Target, j.result.Topics = j.archive, j.plan.Target, j.topics
	}
	return j.result, err
}

func newSeedJob(ctx context.Context, s store.Store, seeding Seeding, options Options) (*seedJob, error) {
	host, err := openSeedHost(seeding.LogDirs, options.onCrashPoint)
	if err != nil {
		return nil, err
	}
	client, err := connect(ctx, seeding.Cluster)
	if err != nil {
		return nil, err
	}
	return &seedJob{
		Seeding: seeding, options: options, store: s, client: client, host: host, records: seedRecords{s, host.clusterID},
	}, nil
}

func (j *seedJob) close() {
	j.forgetTopics()
	j.host.close()
	j.client.kafka.Close()
}

func (j *seedJob) forgetTopics() {
	if j.job != nil {
		j.reader.Close()
	}
	j.job, j.plan, j.result = nil, seedPlan{}, Seeded{}
}

func (j *seedJob) coordinates() bool { return j.state.Coordinator == j.host.node }

func (j *seedJob) run(ctx context.Context) (err error) {
	if err := j.checkHost(ctx); err != nil {
		return err
	}
	if err := j.host.eachDir((*seedDir).checkWritable); err != nil {
		return err
	}
	if j.options.DryRun {
		return j.rehearse(ctx)
	}
	if err := j.join(ctx); err != nil {
		return err
	}
	j.result.Earlier = j.state.Phase == finished
	defer func() {
		if err != nil {
			err = errors.Join(err, j.withdraw(ctx))
		}
	}()
	if err := j.takePart(ctx); err != nil {
		return err
	}
	return j.conclude(ctx)
}

// join finds the seeding that this host's request belongs to, or begins it.
func (j *seedJob) join(ctx context.Context) error {
	for {
		state, version, err := j.records.loadState(ctx)
		if err != nil {
			return err
		}
		if current, err := j.isCurrent(ctx, state); err != nil || current {
			j.state = state
			return err
		}
		// Nothing is written for a request that can be seen to fail.
		if err := j.chooseTopics(ctx); err != nil {
			if _, later, _ := j.records.loadState(ctx); later != version {
				continue // another host has begun, and may have created the topics
			}
			return err
		}
		j.state, err = j.records.begin(ctx, j.Request, j.host.node, state, version)
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		j.forgetTopics()
	}
}

// isCurrent reports whether the stored seeding is this request's, and still stands.
func (j *seedJob) isCurrent(ctx context.Context, state seedState) (bool, error) {
	switch {
	case state.ID == "" || state.Phase == cancelled:
		return false, nil
	case state.Phase != finished && state.Request != j.Request:
		return false, fmt.Errorf("another restore into this cluster has not finished, with %s; "+
			"run that one again, or end it by adding --cancel on each host", state.Request)
	case state.Phase != finished:
		return true, nil
	case state.Request != j.Request:
		return false, nil
	}
	plan, err := j.records.loadPlan(ctx, state.ID)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	cluster, err := j.client.lookUpCluster(ctx, plan.names())
	return len(plan.Refused) == 0 && !slices.ContainsFunc(plan.Topics, func(t seedTopic) bool {
		return t.Failure != "" || cluster.topics[t.Name].id != t.TargetID
	}), err
}

// takePart does this host's share of each phase, until the seeding has ended.
func (j *seedJob) takePart(ctx context.Context) error {
	if err := j.records.unmark(ctx, j.state.ID, j.host.node); err != nil { // an earlier run's replicas may be gone
		return err
	}
	pauses := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, MaxInterval: time.Second, Multiplier: 1.2}
	var acted seedState
	var wait seedWait
	for j.state.Phase != finished {
		if j.state != acted {
			acted = j.state
			pauses.Reset()
			if err := j.working(ctx, j.act); err != nil {
				return err
			}
			continue
		}
		if err := j.await(ctx, &wait); err != nil {
			return err
		}
		if j.state == acted {
			if err := times.Sleep(ctx, pauses.NextBackOff()); err != nil {
				return err
			}
		}
	}
	return nil
}

// act does what a phase asks of this host, once.
func (j *seedJob) act(ctx context.Context) error {
	switch phase := j.state.Phase; {
	case phase == cancelled:
		return fmt.Errorf("the restore was ended on another host: %s", j.state.Reason)
	case phase == planning && j.coordinates():
		return j.fixPlan(ctx)
	case phase == staging || phase == placing:
		return j.seedReplicas(ctx)
	case phase == creating && j.coordinates():
		return j.createTopics(ctx)
	}
	return nil
}

// withdraw leaves a failed run's host with nothing that its broker could take by mistake.
// It keeps the downloads for the next run.
func (j *seedJob) withdraw(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	err := j.records.unmark(ctx, j.state.ID, j.host.node)
	if j.state.Phase == placing && err == nil {
		err = j.updateState(ctx, func(s *seedState) {
			if s.Phase == placing {
				s.Phase, s.Round = staging, s.Round+1
			}
		})
	}
	switch {
	case err != nil:
		return fmt.Errorf("tell the other hosts: %w", err)
	case j.state.Phase == staging:
		return j.host.unplace()
	case j.state.Phase == cancelled:
		return j.host.clear()
	}
	return nil
}
