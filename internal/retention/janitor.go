package retention

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/failure"
	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// othersPerPass is how many partitions that it does not lead an agent visits
	// in a pass. Every agent makes passes, so they cover a large cluster between them.
	othersPerPass = 1000
	// suspectFor is how long a topic whose directory has gone is asked about. The
	// other brokers can learn of a deletion a little later.
	suspectFor = time.Minute
	// minSuspectPause is the least time between two such questions.
	minSuspectPause = 200 * time.Millisecond
)

// JanitorOptions describe a janitor.
type JanitorOptions struct {
	RetentionInterval, SweepInterval time.Duration
	// Policy returns the policy that the agent's rules give a topic.
	Policy func(topic string) manifest.Policy
	// Led returns the partitions that the agent expires and sweeps itself.
	Led func() map[layout.Partition]bool
}

// Janitor makes an agent's passes over the catalog. They find and purge deleted
// topics, and cover the partitions that no agent leads. It is safe for concurrent use.
type Janitor struct {
	options JanitorOptions
	wake    chan struct{}

	// Only Run's goroutine uses these.
	collector *Collector
	spared    Spared
	next      int // where among the other partitions the next pass starts
	failure   failure.State
	braked    bool
	// unproven means that the brokers could prove no deletion in the last pass, and may later.
	unproven bool
	// policiesApplied means that the rules have reached the topics that no agent leads.
	policiesApplied bool

	mu       sync.Mutex
	suspects map[string]time.Time // by topic id, since when
	reloaded bool
	problem  error
	// leaderless has the findings in partitions of deleted topics, which no leader reports.
	leaderless map[layout.Partition]Findings
}

// NewJanitor returns a janitor that has not started.
func NewJanitor(o JanitorOptions) *Janitor {
	return &Janitor{
		options: o, wake: make(chan struct{}, 1), next: int(rand.Int32()),
		suspects: map[string]time.Time{}, leaderless: map[layout.Partition]Findings{},
	}
}

// SuspectDeleted has the janitor ask whether a topic was deleted.
func (j *Janitor) SuspectDeleted(topicID string) {
	j.notify(func() { j.suspects[topicID] = time.Now() })
}

// PoliciesChanged has the janitor apply the policies again.
func (j *Janitor) PoliciesChanged() { j.notify(func() { j.reloaded = true }) }

func (j *Janitor) notify(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

// Report returns what the passes have found in partitions that have no leader, and why they fail, if they do.
func (j *Janitor) Report() ([]Findings, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Collect(maps.Values(j.leaderless)), j.problem
}

// Run makes passes until ctx ends. The first finds the topics that were deleted while no agent ran.
func (j *Janitor) Run(ctx context.Context, collector *Collector) {
	j.collector = collector
	topicsAt, partitionsAt := time.Now(), times.Jittered(j.options.SweepInterval)
	for ctx.Err() == nil {
		changed, askAgain := j.checkChanges(ctx)
		full := !time.Now().Before(partitionsAt)
		if full {
			partitionsAt = times.Jittered(j.options.SweepInterval)
		}
		if changed || full || !time.Now().Before(topicsAt) {
			topicsAt = times.Earlier(j.runPass(ctx, full), partitionsAt)
		}
		select {
		case <-ctx.Done():
		case <-j.wake:
		case <-time.After(time.Until(times.Earlier(topicsAt, askAgain))):
		}
	}
}

// checkChanges reports whether the policies have changed or a suspect is proved
// deleted, and when to ask about the other suspects again.
func (j *Janitor) checkChanges(ctx context.Context) (changed bool, askAgain time.Time) {
	j.mu.Lock()
	ids := slices.Collect(maps.Keys(j.suspects))
	changed, j.reloaded = j.reloaded, false
	j.mu.Unlock()
	j.policiesApplied = j.policiesApplied && !changed
	if len(ids) == 0 {
		return changed, askAgain
	}
	answers, _ := j.collector.Brokers.CheckTopicIDs(ctx, j.collector.Archive.ClusterID(), ids) // a pass reports what lasts
	j.mu.Lock()
	defer j.mu.Unlock()
	for id, since := range j.suspects {
		deleted := answers[id] == cluster.TopicDeleted
		changed = changed || deleted
		if deleted || time.Since(since) > suspectFor {
			delete(j.suspects, id)
		} else {
			askAgain = times.Earlier(askAgain, time.Now().Add(max(time.Since(since), minSuspectPause)))
		}
	}
	return changed, askAgain
}

// runPass returns when deleted topics next need one, or zero. A full pass also visits partitions.
func (j *Janitor) runPass(ctx context.Context, full bool) time.Time {
	var visited []layout.Partition
	what := Pass{Spared: &j.spared, Choose: func(all []layout.Partition) []layout.Partition {
		if full {
			visited = j.choose(all)
		}
		return visited
	}}
	if !j.policiesApplied {
		what.Policy = j.options.Policy
	}
	var outcome Outcome
	err := panics.Recover(func() (err error) {
		outcome, err = j.collector.Collect(ctx, what)
		if full {
			err = errors.Join(err, j.collector.ClearProbes(ctx))
		}
		return err
	})
	if ctx.Err() != nil {
		return time.Time{}
	}
	j.noteOutcome(outcome, full, err)
	j.noteFindings(outcome, visited)
	return j.nextPass(outcome.NextPurge)
}

func (j *Janitor) nextPass(nextPurge time.Time) time.Time {
	switch {
	case j.failure.Err != nil:
		return time.Now().Add(min(10*time.Until(j.failure.RetryAt), j.options.RetentionInterval))
	case j.unproven:
		// It can last for days, and each pass of each agent reads the whole catalog.
		return times.Jittered(min(10*j.options.RetentionInterval, j.options.SweepInterval))
	case nextPurge.IsZero():
		return nextPurge
	case time.Until(nextPurge) > 0:
		// Every agent waits for it, and one is enough.
		return nextPurge.Add(rand.N(min(time.Until(nextPurge)/100, 10*time.Minute).Abs() + 1))
	}
	// The grace has ended by this clock and not by the store's. The further
	// apart the two are, the longer that will last.
	return time.Now().Add(max(time.Since(nextPurge), time.Second))
}

func (j *Janitor) noteOutcome(outcome Outcome, full bool, err error) {
	log, now := j.collector.Log, time.Now()
	if outcome.Braked && !j.braked {
		log.Warn().Msgf("so many topics were deleted that none is purged until you run 'sediment gc --confirm' "+
			"on this archive; try 'sediment gc --confirm --cluster=%s --dry-run' first", j.collector.Archive.Cluster())
	}
	i := slices.IndexFunc(outcome.Held, func(err error) bool { return errors.Is(err, cluster.ErrMetadataIncomplete) })
	if i >= 0 && !j.unproven {
		log.Warn().Err(outcome.Held[i]).Msg("no deleted topic is marked or purged until this passes")
	}
	j.braked, j.unproven, j.policiesApplied = outcome.Braked, i >= 0, j.policiesApplied || outcome.Spread
	if err == nil {
		j.failure.Clear()
	} else if j.failure.Fail(err, now) {
		log.Error().Err(err).Msg("a pass over the catalog failed; trying again")
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.problem = nil
	// One failure is routine, as when the agent starts before its broker. A lost
	// record is not, but a full pass can meet one in a partition that another agent leads.
	if now.Sub(j.failure.Since) > failure.Tolerance || !full && errors.Is(err, manifest.ErrNeedsRepair) {
		j.problem = err
	}
}

// noteFindings takes in what a pass found in the partitions that it visited. It
// leaves those of live topics to their leaders' agents.
func (j *Janitor) noteFindings(outcome Outcome, visited []layout.Partition) {
	live, found := map[layout.Partition]bool{}, map[layout.Partition]Findings{}
	for _, topic := range outcome.Topics {
		live[topic.Partition(0)] = topic.State == manifest.Live
	}
	for _, findings := range outcome.Findings {
		found[findings.Partition] = findings
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, p := range visited {
		earlier := j.leaderless[p]
		delete(j.leaderless, p)
		if live[layout.Partition{Topic: p.Topic, TopicID: p.TopicID}] {
			continue
		}
		findings := found[p].After(earlier)
		findings.Log(j.collector.Log.With().Stringer("partition", p).Str("topic_id", p.TopicID).Logger(), earlier)
		if !findings.IsEmpty() {
			j.leaderless[p] = findings
		}
	}
}

// choose takes the next of the partitions that this agent does not lead, and
// those where the last pass left something to look at again.
func (j *Janitor) choose(all []layout.Partition) (chosen []layout.Partition) {
	led := j.options.Led()
	others := slices.DeleteFunc(all, func(p layout.Partition) bool { return led[p] })
	for i := range others {
		p := others[(j.next+i)%len(others)]
		if _, found := j.leaderless[p]; found || i < othersPerPass || j.spared.has(p) {
			chosen = append(chosen, p)
		}
	}
	j.next += othersPerPass
	return chosen
}
