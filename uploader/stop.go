package uploader

import (
	"context"
	"time"
)

// stopRetry is the pause between attempts while the agent stops.
const stopRetry = 250 * time.Millisecond

// stop lets jobs finish what they have begun, until jobsCtx ends. Segments that
// Kafka has deleted go with this process, so it keeps trying to save those.
func (w *dirWorker) stop(jobsCtx context.Context) {
	w.snapshot.Store(&snapshot{})
	for _, p := range w.partitions {
		w.withdrawJob(p)
		if p.leader != nil && p.state != excluded {
			w.apply(p, brokerSilent) // it may be stopping too
			w.list(p)
		}
		w.cancelMergeIfNeeded(p, Rule{}, time.Now())
	}
	for retries := time.Tick(stopRetry); jobsCtx.Err() == nil && w.rescue(jobsCtx) || w.jobs > 0; {
		for waiting := true; waiting; {
			select {
			case job := <-w.finished:
				w.finish(job, time.Now())
				waiting = job.err != nil && jobsCtx.Err() == nil
			case <-retries:
				waiting = false
			}
		}
	}
	for _, p := range w.partitions {
		if p.holdsDeleted() {
			w.agent.options.Log.Error().Stringer("partition", p.replica.ID).Int64("first", p.leader.sync.doneOffset).
				Msg("stopping with segments that Kafka has deleted and the archive may lack")
		}
		if p.leader != nil {
			p.leader.log.Close()
			w.agent.merges.noteBehind(p, false)
		}
	}
	w.agent.noteFailedPaths("directory", w.failedPaths, nil)
	w.closeDir()
}

// rescue starts jobs for the deleted segments that can still be archived, and reports
// whether there are any. If any directory has some, the other jobs give up their share.
func (w *dirWorker) rescue(jobsCtx context.Context) (needed bool) {
	a, conn, now := w.agent, w.agent.connection.Load(), time.Now()
	if conn == nil || conn.err != nil {
		return false
	}
	for _, p := range w.partitions {
		l, rule := p.leader, a.rule(p.replica.ID.Topic)
		if p.holdsDeleted() && l.listed && rule.Upload && l.bound(p.state, l.log.Segments(), rule, now) > l.sync.doneOffset {
			needed = true
			a.scheduler.rescuing.Store(true)
			if p.job == nil {
				w.queueJob(jobsCtx, p, rule, conn, now)
			}
		}
	}
	for _, p := range w.partitions {
		if a.scheduler.rescuing.Load() && p.job != nil && !p.holdsDeleted() {
			p.job.cancel()
		}
	}
	a.scheduler.dispatch()
	return needed
}
