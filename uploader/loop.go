package uploader

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/state"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	// gather is how long a look waits for others to share its questions with.
	gather = 20 * time.Millisecond
	// chorePeriod paces the limits on held files, the checkpoint and health.
	chorePeriod = time.Second
	// idleListings is in how many rescans an idle partition's directory is checked once.
	idleListings = 6
)

// loop is the one goroutine that owns the agent's view of its partitions. It
// reads directories and questions brokers, and leaves all that touches the
// store to rounds. So it goes on holding segments while the store is down.
type loop struct {
	*Agent
	scheduler
	log        zerolog.Logger
	brokers    brokers
	clusterID  string
	catalog    *registry
	janitor    *janitor
	checkpoint *state.Checkpoint
	holder     *watcher.Holder
	notifier   *watcher.Notifier

	nodes      map[int32]node
	partitions map[partitionKey]*partition
	byPath     map[string]*partition
	watched    map[string]bool // log directories
	foreign    map[string]bool // those of other clusters
	// looks says when to look at a partition before the next rescan.
	looks     map[*partition]time.Time
	firstLook time.Time // the earliest of those, or zero
	// troubles are those of directories, brokers and the checkpoint, by subject.
	troubles map[string]*trouble
	unsaved  map[layout.Partition]*state.Progress

	rescanAt, discoverAt, choresAt time.Time
	rescans                        int
	warnedOfEvents                 bool
	// changed means that there is news to publish, and stirred that held files may have changed.
	changed bool
	stirred atomic.Bool
}

func newLoop(a *Agent, e *engine, brokers brokers, clusterID string, checkpoint *state.Checkpoint) *loop {
	keeper := &retention.Collector{Archive: e.archive, Brokers: brokers.keeper(), Log: a.options.Log, Report: a.metrics.deleted}
	return &loop{
		Agent: a, scheduler: newScheduler(e), log: a.options.Log, brokers: brokers, clusterID: clusterID,
		catalog: newRegistry(e, brokers.Topic, a.options.Log), janitor: newJanitor(a, keeper), checkpoint: checkpoint,
		holder: watcher.NewHolder(a.options.MaxHeldBytes), notifier: watcher.NewNotifier(),
		nodes: map[int32]node{}, partitions: map[partitionKey]*partition{}, byPath: map[string]*partition{},
		watched: map[string]bool{}, looks: map[*partition]time.Time{}, troubles: map[string]*trouble{},
		unsaved: map[layout.Partition]*state.Progress{},
	}
}

func (l *loop) run(ctx context.Context) {
	defer l.notifier.Close()
	var background sync.WaitGroup
	defer background.Wait()
	rounds, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	background.Go(func() { l.janitor.run(ctx) })
	background.Go(func() { l.limitHeld(rounds) })
	l.step(ctx, time.Now()) // It finds this machine's brokers.
	background.Go(func() {
		l.brokers.saveGroups(ctx, l.engine.archive, func() []int32 { return l.snapshot.Load().brokers }, l.options)
	})
	for ctx.Err() == nil {
		l.step(ctx, time.Now())
		l.dispatch(rounds)
		select {
		case <-ctx.Done():
		case <-l.notifier.Wake():
			l.takeHints(time.Now())
		case <-l.reloaded:
			l.catalog.keep(nil)
			l.janitor.rulesChanged()
			l.rescanAt = time.Now()
		case r := <-l.finished:
			l.finish(r, time.Now())
		case <-time.After(time.Until(l.nextStep())):
		}
	}
	defer time.AfterFunc(stopGrace, abandon).Stop()
	l.stop(rounds)
}

func (l *loop) step(ctx context.Context, now time.Time) {
	rescan := !now.Before(l.rescanAt)
	if rescan || !l.discoverAt.IsZero() && !now.Before(l.discoverAt) {
		l.discoverAt, l.changed = time.Time{}, true
		l.discover(now)
	}
	if rescan {
		l.rescanAt = now.Add(l.options.RescanInterval)
		l.rescans++
		for _, p := range l.partitions {
			_, planned := l.looks[p]
			l.lookAt(p, now)
			p.routine = !planned && (l.rescans+int(p.id.Index))%idleListings != 0
		}
	}
	if !now.Before(l.nextLook()) {
		l.changed = true
		l.look(ctx, l.takeDue(now.Add(gather)))
	}
	if !now.Before(l.choresAt) {
		l.choresAt = now.Add(chorePeriod)
		l.chores(time.Now())
	}
}

func (l *loop) lookAt(p *partition, at time.Time) {
	at, p.routine = orElse(at, time.Unix(0, 0)), false // the zero time is at once
	if planned, ok := l.looks[p]; !ok || at.Before(planned) {
		l.looks[p], l.firstLook = at, earlier(at, orElse(l.firstLook, at))
	}
}

// takeDue removes the looks that are planned for before a time.
func (l *loop) takeDue(before time.Time) (due []*partition) {
	l.firstLook = time.Time{}
	for p, at := range l.looks {
		if at.Before(before) {
			due = append(due, p)
			delete(l.looks, p)
		} else {
			l.firstLook = earlier(at, orElse(l.firstLook, at))
		}
	}
	return due
}

func (l *loop) nextLook() time.Time { return earlier(l.rescanAt, orElse(l.firstLook, l.rescanAt)) }

func (l *loop) nextStep() time.Time {
	return earlier(earlier(l.nextLook(), l.choresAt), orElse(l.discoverAt, l.choresAt))
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func (l *loop) takeHints(now time.Time) {
	l.stirred.Store(true)
	dirs, err := l.notifier.Changes()
	if err != nil && !l.warnedOfEvents {
		l.warnedOfEvents = true
		l.log.Warn().Err(err).Msg("some file events are lost, so some changes wait for a rescan; check the fs.inotify limits")
	}
	for _, dir := range dirs {
		p := l.byPath[dir]
		if p != nil {
			l.lookAt(p, now.Add(gather))
		}
		if p == nil || p.statedID == "" {
			l.discoverAt = orElse(l.discoverAt, now.Add(5*gather))
		}
	}
}
