package uploader

import (
	"context"
	"math"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/times"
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
