package uploader

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// othersPerPass is how many partitions that it does not lead an agent visits
	// in a pass. Every agent makes passes, so they cover a large cluster between them.
	othersPerPass = 1000
	// suspicion is how long a topic whose directory has gone is asked about. The
	// other brokers can learn of a deletion a little later.
	suspicion = time.Minute
)

// janitor is the goroutine that makes an agent's passes over the catalog. They
// find and purge deleted topics, and cover the partitions that no agent leads.
type janitor struct {
	*Agent
	keeper   *retention.Collector
	wake     chan struct{}
	patience retention.Patience
	next     int // where among the other partitions the next pass starts
	trouble  trouble
	braked   bool
	// uninformed means that the brokers could prove no deletion in the last pass, and may later.
	uninformed bool
	// spread means that the rules have reached the topics that no agent leads.
	spread bool

	mu       sync.Mutex
	suspects map[string]time.Time // by topic id, since when
	reloaded bool
	led      map[layout.Partition]bool
	problem  error
	// leaderless has the findings in partitions of deleted topics, which no leader reports.
	leaderless map[layout.Partition]retention.Findings
}

func newJanitor(a *Agent, keeper *retention.Collector) *janitor {
	return &janitor{
		Agent: a, keeper: keeper, wake: make(chan struct{}, 1), next: int(rand.Int32()),
		suspects: map[string]time.Time{}, leaderless: map[layout.Partition]retention.Findings{},
	}
}

// tell changes what the janitor knows, and wakes it.
func (j *janitor) tell(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

func (j *janitor) suspect(topicID string) { j.tell(func() { j.suspects[topicID] = time.Now() }) }

func (j *janitor) rulesChanged() { j.tell(func() { j.reloaded = true }) }

// exchange takes in the partitions that the agent leads, and returns the janitor's problem.
func (j *janitor) exchange(led map[layout.Partition]bool) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.led = led
	return j.problem
}

func (j *janitor) run(ctx context.Context) {
	// The first pass finds the topics that were deleted while no agent ran.
	topicsAt, partitionsAt := time.Now(), jittered(j.options.SweepInterval)
	for ctx.Err() == nil {
		news, askAgain := j.news(ctx)
		if full := !time.Now().Before(partitionsAt); news || full || !time.Now().Before(topicsAt) {
			if full {
				partitionsAt = jittered(j.options.SweepInterval)
			}
			topicsAt = orElse(j.pass(ctx, full), partitionsAt)
		}
		select {
		case <-ctx.Done():
		case <-j.wake:
		case <-time.After(time.Until(earlier(earlier(topicsAt, partitionsAt), orElse(askAgain, partitionsAt)))):
		}
	}
}

// news reports whether the rules have changed or a suspect is proved deleted,
// and when to ask about the other suspects again.
func (j *janitor) news(ctx context.Context) (news bool, askAgain time.Time) {
	j.mu.Lock()
	ids := slices.Collect(maps.Keys(j.suspects))
	news, j.reloaded = j.reloaded, false
	j.spread = j.spread && !news
	j.mu.Unlock()
	if len(ids) == 0 {
		return news, askAgain
	}
	fates, _ := j.keeper.Brokers.Fates(ctx, j.keeper.Archive.ClusterID(), ids) // a pass reports what lasts
	j.mu.Lock()
	defer j.mu.Unlock()
	for id, since := range j.suspects {
		deleted := fates[id] == cluster.Deleted
		if news = news || deleted; deleted || time.Since(since) > suspicion {
			delete(j.suspects, id)
		} else if at := time.Now().Add(max(time.Since(since), shortestLook)); askAgain.IsZero() || at.Before(askAgain) {
			askAgain = at
		}
	}
	return news, askAgain
}

// pass returns when deleted topics next need one, or zero.
func (j *janitor) pass(ctx context.Context, full bool) time.Time {
	what := retention.Pass{
		Choose:   func([]layout.Partition) []layout.Partition { return nil },
		Patience: &j.patience,
	}
	if !j.spread {
		what.Policy = func(topic string) manifest.Policy { return j.rule(topic).Policy }
	}
	var visited []layout.Partition
	if full {
		what.Choose = func(all []layout.Partition) []layout.Partition {
			visited = j.choose(all)
			return visited
		}
	}
	var outcome retention.Outcome
	err := contained(func() (err error) {
		if outcome, err = j.keeper.Collect(ctx, what); full {
			err = errors.Join(err, j.keeper.ClearProbes(ctx))
		}
		return err
	})
	if ctx.Err() != nil {
		return time.Time{}
	}
	j.conclude(outcome, full, err)
	j.noteFindings(outcome, visited)
	j.spread = j.spread || outcome.Spread
	retry := time.Now().Add(j.options.RetentionInterval)
	switch {
	case err != nil:
		return earlier(retry, time.Now().Add(10*time.Until(j.trouble.retry)))
	case j.uninformed:
		// It can last for days, and each pass of each agent reads the whole catalog.
		return jittered(min(10*j.options.RetentionInterval, j.options.SweepInterval))
	case outcome.NextPurge.IsZero():
		return outcome.NextPurge
	case time.Until(outcome.NextPurge) > 0:
		// Every agent waits for it, and one is enough.
		return outcome.NextPurge.Add(rand.N(min(time.Until(outcome.NextPurge)/100, 10*time.Minute).Abs() + 1))
	}
	// The grace has ended by this clock and not by the store's. The further
	// apart the two are, the longer that will last.
	return time.Now().Add(max(time.Since(outcome.NextPurge), time.Second))
}

func (j *janitor) conclude(outcome retention.Outcome, full bool, err error) {
	log := j.options.Log
	if outcome.Braked && !j.braked {
		log.Warn().Msg("so many topics were deleted that none is purged until you run 'sediment gc --confirm'; try it with --dry-run first")
	}
	j.braked = outcome.Braked
	i := slices.IndexFunc(outcome.Held, func(err error) bool { return errors.Is(err, cluster.ErrUninformed) })
	if i >= 0 && !j.uninformed {
		log.Warn().Err(outcome.Held[i]).Msg("no deleted topic is marked or purged until this passes")
	}
	j.uninformed = i >= 0
	if err == nil {
		j.trouble.clear()
	} else if j.trouble.fail(err, time.Now()) {
		log.Error().Err(err).Msg("a pass over the catalog failed; trying again")
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	// One failure is routine, as when the agent starts before its broker. A lost
	// record is not, but a full pass can meet one in a partition that another agent leads.
	lasting := j.trouble.failures > 1 && time.Since(j.trouble.since) > patience
	if j.problem = nil; lasting || !full && errors.Is(err, manifest.ErrNeedsRepair) {
		j.problem = err
	}
}

// choose takes the next of the partitions that this agent does not lead, and
// those where the last pass left something to look at again.
func (j *janitor) choose(all []layout.Partition) (chosen []layout.Partition) {
	j.mu.Lock()
	others := slices.DeleteFunc(all, func(p layout.Partition) bool { return j.led[p] })
	j.mu.Unlock()
	for i := range others {
		p := others[(j.next+i)%len(others)]
		if _, found := j.leaderless[p]; found || i < othersPerPass || j.patience.Suspects(p) {
			chosen = append(chosen, p)
		}
	}
	j.next += othersPerPass
	return chosen
}
