package uploader

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync/atomic"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	// pollDelay is how long a poll waits for others to share its requests with.
	pollDelay = 20 * time.Millisecond
	// minTailPoll bounds how often time alone makes the agent poll a partition.
	minTailPoll = 200 * time.Millisecond
	// publishPeriod is the least time between two snapshots.
	publishPeriod = time.Second
	// An idle partition's directory is checked only once in idleListings rescans.
	idleListings = 6
)

// errNoAnswer stands in for the position of a partition whose broker did not answer, or was not asked.
var errNoAnswer = errors.New("no answer")

// notifier is a [watcher.Notifier].
type notifier interface {
	Watch(dir string)
	Unwatch(dir string)
	Wake() <-chan struct{}
	Changes() ([]string, error)
	Close()
}

// dirWorker is the goroutine that owns the partitions of one log directory. It reads
// that directory and questions its broker, and leaves all that touches the store to
// sync jobs. So it holds segments while the store is down, or another disk hangs.
type dirWorker struct {
	agent *Agent
	path  string
	// These three are nil unless the worker archives what is at the path.
	dir      *logdir.Dir
	broker   node
	notifier notifier

	foreign bool

	partitions map[partitionKey]*partition
	byPath     map[string]*partition // those that are not removed
	// polls says when to poll a partition before the next rescan. nextPoll is the earliest, or zero.
	polls                                     map[*partition]time.Time
	nextPoll, rescanAt, discoverAt, publishAt time.Time
	// mergeable has the partitions that wait for the agent's one merge.
	mergeable map[*partition]bool
	rescans   int
	jobs      int // queued or running
	changed   bool

	failedPaths    map[string]error
	brokerRetryAt  time.Time // zero while the broker answers
	warnedOfEvents bool

	// Other goroutines use these.
	identity  fs.FileInfo // of dir; the lock of dirWorkers guards it
	nodeID    int32       // the same
	cancel    context.CancelFunc
	rescanNow chan struct{}
	finished  chan *syncJob
	polled    chan struct{} // closed after the first rescan
	snapshot  atomic.Pointer[snapshot]
	tiers     tierReaders
	busySince atomic.Pointer[time.Time] // nil while it waits for something to do
}

func newDirWorker(a *Agent, path string, cancel context.CancelFunc) *dirWorker {
	return &dirWorker{
		agent: a, path: path, cancel: cancel, tiers: newTierReaders(),
		partitions: map[partitionKey]*partition{}, byPath: map[string]*partition{}, polls: map[*partition]time.Time{},
		mergeable: map[*partition]bool{},
		rescanNow: make(chan struct{}, 1), finished: make(chan *syncJob), polled: make(chan struct{}),
	}
}

// run works until ctx ends. Its jobs use jobsCtx, which outlasts that.
func (w *dirWorker) run(ctx, jobsCtx context.Context) {
	w.step(ctx, jobsCtx)
	close(w.polled)
	for ctx.Err() == nil {
		var fileEvents <-chan struct{}
		if w.notifier != nil {
			fileEvents = w.notifier.Wake()
		}
		select {
		case <-ctx.Done():
			continue
		case <-fileEvents:
			w.takeFileEvents(time.Now())
		case job := <-w.finished:
			w.finish(job, time.Now())
		case <-w.rescanNow:
			w.rescanAt = time.Now()
			for _, p := range w.partitions {
				p.failure.RetryAt = time.Time{}
			}
		case <-time.After(time.Until(w.nextStep())):
		}
		w.finishEndedJobs()
		w.step(ctx, jobsCtx)
	}
	w.stop(jobsCtx)
}

// takeFileEvents has the partitions whose directories have changed polled soon.
func (w *dirWorker) takeFileEvents(now time.Time) {
	w.agent.held.changed.Store(true)
	dirs, err := w.notifier.Changes()
	if err != nil && !w.warnedOfEvents {
		w.warnedOfEvents = true
		w.agent.options.Log.Warn().Err(err).
			Msg("some file events are lost, so some changes wait for a rescan; check the fs.inotify limits")
	}
	for _, dir := range dirs {
		p := w.byPath[dir]
		if p != nil {
			w.pollAt(p, now.Add(pollDelay))
		}
		if p == nil || p.replica.StatedID == "" {
			w.discoverAt = times.Earlier(w.discoverAt, now.Add(5*pollDelay))
		}
	}
}

// step does what is due.
func (w *dirWorker) step(ctx, jobsCtx context.Context) {
	now := time.Now()
	w.busySince.Store(&now)
	defer w.busySince.Store(nil)
	rescan := !now.Before(w.rescanAt)
	if rescan || !w.discoverAt.IsZero() && !now.Before(w.discoverAt) {
		w.discoverAt = time.Time{}
		w.discover(now)
	}
	if rescan {
		w.rescanAt = now.Add(w.agent.options.RescanInterval)
		w.rescans++
		for _, p := range w.partitions {
			_, planned := w.polls[p]
			w.pollAt(p, now)
			p.rescanOnly = !planned && (w.rescans+int(p.replica.ID.Index))%idleListings != 0
		}
	}
	if !w.nextPoll.IsZero() && !now.Before(w.nextPoll) {
		w.poll(ctx, jobsCtx, w.takeDue(now.Add(pollDelay)))
	}
	w.startMerge(jobsCtx, time.Now())
	if end := time.Now(); w.changed && !end.Before(w.publishAt) {
		w.changed, w.publishAt = false, end.Add(publishPeriod)
		w.publish(end)
	}
}

func (w *dirWorker) nextStep() time.Time {
	next := times.Earlier(w.rescanAt, times.Earlier(w.nextPoll, w.discoverAt))
	if len(w.mergeable) > 0 {
		next = times.Earlier(next, time.Now().Add(mergePause))
	}
	if w.changed {
		return times.Earlier(next, w.publishAt)
	}
	return next
}

// pollAt has a partition polled by a time. The zero time is at once.
func (w *dirWorker) pollAt(p *partition, at time.Time) {
	at = times.Earlier(w.polls[p], times.Later(at, time.Unix(0, 0)))
	w.polls[p], w.nextPoll, p.rescanOnly = at, times.Earlier(w.nextPoll, at), false
}

// takeDue removes the polls that are planned for before a time.
func (w *dirWorker) takeDue(before time.Time) (due []*partition) {
	w.nextPoll = time.Time{}
	for p, at := range w.polls {
		if at.Before(before) {
			due = append(due, p)
			delete(w.polls, p)
		} else {
			w.nextPoll = times.Earlier(w.nextPoll, at)
		}
	}
	return due
}

// poll asks the broker about partitions, and then lists their directories. In that
// order, the files have all that lies below the watermarks. It queues the syncs that are due.
func (w *dirWorker) poll(ctx, jobsCtx context.Context, due []*partition) {
	asked := time.Now()
	positions := w.askBroker(ctx, due)
	if ctx.Err() != nil {
		return
	}
	w.changed = true
	for _, p := range due {
		position, answered := positions[cluster.Partition(p.replica.ID)]
		if !answered || !w.serves(p) {
			position = cluster.Position{Err: errNoAnswer}
		}
		w.withdrawJob(p) // it would act on an older listing
		conn, rule := w.agent.connection.Load(), w.agent.rule(p.replica.ID.Topic)
		if w.update(p, position, rule, conn, asked) {
			w.queueIfDue(jobsCtx, p, rule, conn, time.Now())
		}
		w.cancelMergeIfNeeded(p, rule, time.Now())
		switch {
		case p.state == forgotten, p.state == removed:
		case errors.Is(position.Err, errNoAnswer):
			w.pollAt(p, w.brokerRetryAt)
		case eventOf(position, rule) == brokerSilent && rule.Upload:
			w.fail(p, position.Err, time.Now())
		}
	}
	w.agent.scheduler.dispatch()
}

// serves reports whether the directory is still that of the partition's broker.
func (w *dirWorker) serves(p *partition) bool {
	return w.dir != nil && w.dir.NodeID == p.replica.Dir.NodeID
}

func (w *dirWorker) askBroker(ctx context.Context, due []*partition) map[cluster.Partition]cluster.Position {
	var asked []cluster.Partition
	for _, p := range due {
		if w.serves(p) {
			asked = append(asked, cluster.Partition(p.replica.ID))
		}
	}
	if len(asked) == 0 {
		return nil
	}
	positions, err := w.broker.Positions(ctx, asked)
	if ctx.Err() == nil {
		w.noteBroker(err)
	}
	return positions
}

func (w *dirWorker) noteBroker(err error) {
	if err != nil || !w.brokerRetryAt.IsZero() {
		w.brokerRetryAt = w.agent.problems.Note(fmt.Sprint("broker ", w.dir.NodeID), err)
	}
}

func eventOf(position cluster.Position, rule Rule) partitionEvent {
	switch {
	case position.Err == nil && rule.Upload:
		return brokerLeads
	case position.Err == nil:
		return brokerLeadsExcluded
	case errors.Is(position.Err, cluster.ErrNotLeader):
		return brokerFollows
	}
	return brokerSilent
}

// update takes in the broker's answer, and lists the directory. It reports whether a sync can go by the result.
func (w *dirWorker) update(p *partition, position cluster.Position, rule Rule, conn *connection, asked time.Time) bool {
	before, event := p.state, eventOf(position, rule)
	idle := before == leading && event == brokerLeads && p.rescanOnly && p.leader.idle(position)
	w.apply(p, event)
	l := p.leader
	switch {
	case l == nil && event == brokerSilent && rule.Upload:
		return false
	case l == nil, !rule.Upload && !p.state.leads():
		w.retire(p)
		return false
	case p.state.leads():
		l.observe(position, before.leads())
	case errors.Is(position.Err, errNoAnswer) && w.closeIfBrokerLeft(p, asked):
		return false
	}
	if !l.restored && conn != nil && conn.err == nil {
		l.restored = true
		if saved, found := w.agent.checkpoints.take(p.replica.ID); found && p.state.leads() && p.job == nil {
			l.restore(saved)
		}
	}
	if p.state == excluded {
		l.log.Close()
		l.listed, l.firstReadable = false, -1
		return true
	}
	if !idle && !w.list(p) {
		return false
	}
	segments := l.log.Segments()
	if p.state == removed && position.Err == nil && firstLive(segments) < 0 {
		// The broker still leads, so the log has moved to another directory. That one's worker has it from its start on.
		l.position.HighWatermark = min(l.position.HighWatermark, position.LogStart)
		l.log.HoldBelow(l.position.HighWatermark)
	}
	if p.state == leading {
		if firstLive(segments) < 0 {
			w.fail(p, fmt.Errorf("the active segment of %s is %w", p.replica.Disk.Path, watcher.ErrGone), time.Now())
			return false
		}
		w.watchTail(p, segments, rule, asked)
		w.noteFetchable(p, asked)
	}
	if errors.Is(p.failure.Err, manifest.ErrRestoring) {
		l.lag = lag{cleaner: l.lag.cleaner} // It is closed to producers, and so has only what is archived already.
		return true
	}
	l.updateLag(segments, kafkaRetentionOf(l.topic.described.Load()), time.Now())
	return true
}

// list lists a partition's directory and holds its unarchived segments. It reports whether that worked.
func (w *dirWorker) list(p *partition) bool {
	l := p.leader
	needed := int64(math.MaxInt64)
	if p.state.formerLeader() {
		needed = l.position.HighWatermark // later segments would only crowd out those that it can upload
	}
	l.log.HoldBelow(needed)
	err := l.log.Refresh(p.replica.Disk, l.sync.doneOffset)
	gone := errors.Is(err, watcher.ErrGone)
	l.listed = err == nil || gone
	if !l.listed {
		w.fail(p, err, time.Now())
		return false
	}
	if p.holdsDeleted() {
		w.agent.held.changed.Store(true)
	}
	if gone && p.state != removed {
		w.discoverAt = time.Now()
	}
	l.noteListing(l.log.Segments())
	return true
}

// watchTail arranges the next poll for what no file event will announce: a rolled
// segment becoming committed, and the active one falling due.
func (w *dirWorker) watchTail(p *partition, segments []watcher.Segment, rule Rule, asked time.Time) {
	l := p.leader
	before := l.progress()
	l.tail.update(segments, max(l.sync.doneOffset, l.sync.savedEnd), l.position.HighWatermark, asked)
	if l.sync.known && l.progress() != before {
		w.agent.checkpoints.note(p.replica.ID, new(l.progress()))
	}
	if active := segments[len(segments)-1]; active.Base > l.position.HighWatermark {
		w.pollAt(p, asked.Add(max(2*pollDelay, asked.Sub(active.Modified)/2)))
	}
	// A tail that is due already has a sync, or a retry, ahead of it.
	if due := l.tail.dueAt(rule); due.After(asked) && due.Before(w.rescanAt) {
		w.pollAt(p, times.Later(due, asked.Add(minTailPoll)))
	}
}
