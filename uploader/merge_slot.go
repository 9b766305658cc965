package uploader

import (
	"context"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// mergePause lies between two merges, so that an agent that starts looks at its partitions a few at a time.
	mergePause = 500 * time.Millisecond
	// An upload that the rate allows in a tenth of a second, up to smallUpload, runs beside a merge for sharedFor.
	// Thousands of quiet partitions have one every second, so no merge would end if each cancelled it.
	smallUpload = 1 << 20
	sharedFor   = time.Second
)

// mergeSlot lets one merge run in the whole agent, and only while no upload is due. It is safe for concurrent use.
type mergeSlot struct {
	quota *quota.Quota

	mu sync.Mutex
	// behind has the partitions whose uploads are due: queued, under way, or waiting for another
	// attempt, unless they are [partition.stuck].
	behind map[*partition]bool
	// cancel is nil unless a merge runs.
	cancel context.CancelFunc
	freeAt time.Time
	// throttledBefore is the quota's count when the merge began, and throttledMerging what all merges have added to it.
	throttledBefore, throttledMerging time.Duration
}

func (s *mergeSlot) noteBehind(p *partition, behind bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if behind {
		s.behind[p] = true
	} else {
		delete(s.behind, p)
	}
}

// take reports whether a merge may begin, which must then call release.
func (s *mergeSlot) take(cancel context.CancelFunc, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancel != nil || len(s.behind) > 0 || now.Before(s.freeAt) {
		return false
	}
	s.cancel, s.throttledBefore = cancel, s.quota.Throttled()
	return true
}

func (s *mergeSlot) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel, s.freeAt = nil, time.Now().Add(mergePause)
	s.throttledMerging += s.quota.Throttled() - s.throttledBefore
}

// interrupt cancels the merge, if one runs.
func (s *mergeSlot) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancel != nil {
		s.cancel()
	}
}

// makeWay interrupts the merge for an upload that begins: at once, or if it is small and has not called done in time.
func (s *mergeSlot) makeWay(bytes int64, rescue bool) (done func()) {
	if rate := s.quota.Rate(); rescue || bytes > smallUpload || rate > 0 && bytes > rate/10 {
		s.interrupt()
		return func() {}
	}
	timer := time.AfterFunc(sharedFor, s.interrupt)
	return func() { timer.Stop() }
}

// uploadsThrottled leaves out the time of merges, which use all of the rate while nothing else needs it.
func (s *mergeSlot) uploadsThrottled() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancel != nil {
		return s.throttledBefore - s.throttledMerging
	}
	return s.quota.Throttled() - s.throttledMerging
}

// mergeDue reports whether the partition is caught up, and may have entries to merge.
func (w *dirWorker) mergeDue(p *partition, rule Rule, conn *connection, now time.Time) bool {
	if p.state != leading || p.job != nil || p.failure.Err != nil || !rule.Upload || conn == nil || conn.err != nil {
		return false
	}
	l := p.leader
	// Heartbeats and uploads read the archive's record, and so notice an upgrade.
	possible := conn.engine.Archive.Format() >= manifest.Format2 && !conn.classes.WritesCold()
	// A raised generation would hide from a sweep that the manifest was put back.
	sound := l.sync.known && !l.seal.sealed && l.retention.findings.Broken == nil
	return possible && sound && l.merge.due(rule, l.sync.seen, now) && !w.syncDue(p, rule, now)
}

// startMerge gives the slot to one of the partitions for which a poll has found a merge due.
func (w *dirWorker) startMerge(jobsCtx context.Context, now time.Time) {
	a := w.agent
	conn := a.connection.Load()
	for p := range w.mergeable {
		rule := a.rule(p.replica.ID.Topic)
		if !w.mergeDue(p, rule, conn, now) {
			delete(w.mergeable, p)
			continue
		}
		job := w.newSyncJob(jobsCtx, p, rule, conn, now)
		if !a.merges.take(job.cancel, now) {
			job.cancel()
			return
		}
		job.merges, p.job = true, job
		w.jobs++
		go func() { // The worker waits for it, as for any job.
			job.runMerge(job.ctx)
			job.cancel()
			a.merges.release()
			job.finished <- job
		}()
		return
	}
}

// cancelMergeIfNeeded ends the partition's merge once anything else is to be done there.
func (w *dirWorker) cancelMergeIfNeeded(p *partition, rule Rule, now time.Time) {
	if job := p.job; job != nil && job.merges && (p.state != leading || rule != job.rule || w.syncDue(p, rule, now)) {
		job.cancel()
	}
}
