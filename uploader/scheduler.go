package uploader

import (
	"context"
	"errors"
	"math"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sediment-kafka/sediment/internal/failure"
	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// maxJobs is how many partitions are synced at once.
	maxJobs = 16
	// A job makes way after timeSlice if others wait, and after longestJob in any
	// case, so that the files that it has archived are let go.
	timeSlice  = 2 * time.Second
	longestJob = 10 * time.Second
	// longestDeferral is how long a partition that is far from losing data lets
	// others go first. It is finite, so that none is starved.
	longestDeferral = time.Minute
	// A margin above safeMargin counts as safeMargin.
	safeMargin = 7 * 24 * time.Hour
)

// scheduler runs the sync jobs of all log directories, those nearest to losing data
// first. It is safe for concurrent use.
type scheduler struct {
	mu      sync.Mutex
	queue   []*syncJob // by queueOrder
	running int
	// rescuing means that the agent is stopping with segments that only it keeps.
	rescuing atomic.Bool
}

// queueIfDue queues a sync if one is due, and the last failure is long enough ago.
func (w *dirWorker) queueIfDue(jobsCtx context.Context, p *partition, rule Rule, conn *connection, now time.Time) {
	w.agent.merges.noteBehind(p, p.uploadDue(rule, now) && !p.stuck(now))
	if p.job != nil {
		return // its end brings another poll
	}
	switch {
	case !w.syncDue(p, rule, now):
		w.noteNothingDue(p, now)
		if w.mergeDue(p, rule, conn, now) {
			w.mergeable[p] = true
		}
	case now.Before(p.failure.RetryAt):
		w.pollAt(p, p.failure.RetryAt)
	case conn != nil: // or else the first attempt to open the archive brings another poll
		w.queueJob(jobsCtx, p, rule, conn, now)
	}
}

// noteNothingDue ends a partition's failure, and a former leader's wait once that is over.
func (w *dirWorker) noteNothingDue(p *partition, now time.Time) {
	l := p.leader
	p.queueOrder = time.Time{}
	switch {
	case !p.state.formerLeader():
		if p.state.leads() || !w.brokerRetryAt.IsZero() { // unless the broker has failed this very partition
			w.succeed(p)
		}
	case l.handedOver() || now.Sub(l.lingerFrom) > linger || firstLive(l.log.Segments()) < 0:
		w.retire(p)
	default:
		w.pollAt(p, l.checkAt)
	}
}

func (w *dirWorker) syncDue(p *partition, rule Rule, now time.Time) bool {
	l := p.leader
	if p.state.leads() {
		catalogStale := l.topic.recorded.Load().stale(rule, l.position.Partitions, true, now)
		if catalogStale || l.retention.sweepDue(now) || l.retention.expiryDue(rule.Policy, l.position.LogStart, now) {
			return true
		}
	}
	segments := l.log.Segments()
	switch {
	case len(segments) == 0:
		return false
	case l.bound(p.state, segments, rule, now) > l.sync.doneOffset:
		return true
	case p.state == leading:
		return !l.sync.known || l.archive.recheckDue(now) || l.archive.transaction.due(l.position, l.sync.doneOffset, now)
	}
	return p.state.formerLeader() && !l.handedOver() && !now.Before(l.checkAt)
}

// queueJob queues a sync of the partition as it was just listed.
func (w *dirWorker) queueJob(jobsCtx context.Context, p *partition, rule Rule, conn *connection, now time.Time) {
	at := now
	if !p.holdsDeleted() {
		at = now.Add(deferral(p.leader.lag.lossAt, now))
	}
	p.queueOrder = times.Earlier(p.queueOrder, at)
	p.job = w.newSyncJob(jobsCtx, p, rule, conn, now)
	w.jobs++
	w.agent.scheduler.add(p.job)
}

// withdrawJob takes a partition's job out of the queue, unless it has begun.
func (w *dirWorker) withdrawJob(p *partition) {
	if p.job != nil && w.agent.scheduler.remove(p.job) {
		p.job.cancel()
		p.job = nil
		w.jobs--
	}
}

// finishEndedJobs takes in every job that has ended. A busy worker polls at each
// step, so with one job for each step they would pile up behind the broker's answers.
func (w *dirWorker) finishEndedJobs() {
	for {
		select {
		case job := <-w.finished:
			w.finish(job, time.Now())
		default:
			return
		}
	}
}

// finish takes in the result of a job.
func (w *dirWorker) finish(job *syncJob, now time.Time) {
	p, l, a := job.owner, job.owner.leader, w.agent
	p.job, p.queueOrder, w.changed = nil, time.Time{}, true
	w.jobs--
	a.held.changed.Store(true)
	l.retention, l.archive, l.seal, l.merge = job.retention, job.archive, job.seal, job.merge
	if job.syncResets == l.syncResets {
		l.sync = job.sync
		l.log.Release(l.sync.doneOffset)
		if l.sync.known {
			a.checkpoints.note(p.replica.ID, new(l.progress()))
		}
	}
	if job.state.formerLeader() {
		l.noteCheck(job.err, now)
	}
	switch {
	case job.merges:
		w.pollAt(p, now)
	case job.err == nil:
		w.succeed(p)
		w.pollAt(p, now.Add(pollDelay))
	case !job.rule.Upload && !l.topic.archived():
		// It only failed to learn whether a topic that is left out was ever archived.
		p.failure = failure.State{RetryAt: now.Add(failure.MaxPause)}
		w.pollAt(p, p.failure.RetryAt)
	case errors.Is(job.err, context.Canceled):
		w.pollAt(p, p.failure.RetryAt)
	case errors.Is(job.err, manifest.ErrRestoring):
		if !l.topic.awaitedRestore.Swap(true) {
			a.options.Log.Info().Str("topic", p.replica.ID.Topic).Msg("waiting for a restore to link this topic to its history")
		}
		w.fail(p, job.err, now)
	case errors.Is(job.err, errOvertaken):
		w.retryOvertaken(p, job, now)
	default:
		a.metrics.failures.Inc()
		w.fail(p, job.err, now)
	}
}

// deferral is how long a partition lets others go first. It grows with the logarithm
// of its margin, so that seconds, minutes and hours are all told apart. It only
// orders the queue: while fewer than maxJobs run, its head begins at once.
func deferral(lossAt, now time.Time) time.Duration {
	if lossAt.IsZero() {
		return longestDeferral
	}
	margin := min(max(lossAt.Sub(now), 0), safeMargin)
	return time.Duration(float64(longestDeferral) * math.Log1p(margin.Seconds()) / math.Log1p(safeMargin.Seconds()))
}

func (s *scheduler) add(job *syncJob) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := sort.Search(len(s.queue), func(i int) bool { return s.queue[i].queueOrder.After(job.queueOrder) })
	s.queue = slices.Insert(s.queue, at, job)
}

func (s *scheduler) remove(job *syncJob) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(s.queue, job)
	if at >= 0 {
		s.queue = slices.Delete(s.queue, at, at+1)
	}
	return at >= 0
}

// dispatch starts jobs while there is room. Each one's worker waits for it.
func (s *scheduler) dispatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s.running < maxJobs && len(s.queue) > 0; s.running++ {
		job := s.queue[0]
		s.queue[0], s.queue = nil, s.queue[1:]
		go s.run(job)
	}
}

func (s *scheduler) run(job *syncJob) {
	job.err = panics.Recover(func() error { return job.run(job.ctx) })
	job.cancel()
	s.mu.Lock()
	s.running--
	s.mu.Unlock()
	s.dispatch() // before the job's worker hears of it, since that one may be waiting for its disk
	job.finished <- job
}

func (s *scheduler) runningJobs() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running
}

// timeIsUp reports whether a job that began then should make way.
func (s *scheduler) timeIsUp(began time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(began) > longestJob || time.Since(began) > timeSlice && len(s.queue) > 0
}
