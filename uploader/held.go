package uploader

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	// heldCheckPeriod is how often the limits on held files are checked while any may be deleted.
	heldCheckPeriod = time.Second
	// quietChecks is how many of those periods pass between checks while the workers see none deleted.
	quietChecks = 60
	// leaveAfter is three times as long as a running broker leaves its directory unwritten.
	leaveAfter = 15 * time.Second
	// rescuePeriods of that may go to saving deleted segments from a volume that has to be let go.
	rescuePeriods = 8
)

// heldFiles are the segments that the agent keeps open.
type heldFiles struct {
	holder *watcher.Holder
	// changed means that some may have been deleted or let go since the last check.
	changed      atomic.Bool
	deletedBytes atomic.Int64
}

// enforceHeldLimits has a goroutine of its own, so that the limits hold while a worker waits for its broker.
func (a *Agent) enforceHeldLimits(ctx context.Context) {
	for quiet := 1; sleep(ctx, heldCheckPeriod); quiet++ {
		workerBlocked := len(a.busyWorkers(2*heldCheckPeriod)) > 0
		if a.held.changed.Swap(false) || workerBlocked || a.held.deletedBytes.Load() > 0 || quiet == quietChecks {
			quiet = 0
			usage, evicted := enforceLimits(a.held.holder, a.options.Log)
			a.metrics.heldFiles.Set(float64(usage.Files))
			a.held.deletedBytes.Store(usage.DeletedBytes)
			a.metrics.evictions.Add(float64(evicted))
		}
	}
}

func enforceLimits(holder *watcher.Holder, log zerolog.Logger) (_ watcher.Usage, evicted int) {
	usage, evictions := holder.Enforce()
	for _, e := range evictions {
		log.Error().Str("file", e.Path).Int64("bytes", e.Size).Str("reason", e.Reason).
			Msg("let go of a deleted segment; what it had that is not archived will be a gap")
	}
	return usage, len(evictions)
}

// closeIfBrokerLeft closes the files of a partition whose broker has stopped or left,
// and reports whether it did. A stopped broker deletes nothing, and an open file
// would keep its volume from following it to another machine.
//
// Segments that only this process keeps stay open: for good in a directory that
// was given by name, and for a while in one that a pattern matched.
func (w *dirWorker) closeIfBrokerLeft(p *partition, now time.Time) bool {
	a, l := w.agent, p.leader
	if now.Sub(l.answered) < a.options.leaveAfter {
		return false
	}
	lastSign := l.answered
	if dir, err := p.replica.Dir.Stat(w.path); err == nil {
		lastSign = times.Later(lastSign, dir.ModTime())
	} else if !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	if now.Sub(lastSign) < a.options.leaveAfter {
		return false
	}
	if l.listed {
		w.list(p)
	}
	if p.holdsDeleted() {
		if a.options.names(w.path) || now.Sub(lastSign) < rescuePeriods*a.options.leaveAfter {
			return false
		}
		a.metrics.evictions.Inc()
		a.options.Log.Error().Stringer("partition", p.replica.ID).Int64("first", l.sync.doneOffset).
			Msg("let go of deleted segments, so that the volume of a broker that has left can be unmounted; the archive may lack them")
	}
	if p.job != nil {
		p.job.cancel()
	}
	l.log.Close()
	a.held.changed.Store(true)
	l.listed, l.lag = false, lag{}
	if p.state == removed {
		w.retire(p)
	}
	return true
}
