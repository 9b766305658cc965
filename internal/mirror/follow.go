package mirror

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/failure"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// progressPeriod is how often a long run logs its lag.
	progressPeriod = 10 * time.Second

	subjectRun     = "the copying"
	subjectCatalog = "the copying of the catalog"
)

// FollowOptions say how to keep a copy current.
type FollowOptions struct {
	// Open returns what to copy. It is called again for as long as a store is unavailable.
	Open func(context.Context) (Options, error)
	// Interval is from the start of one run to that of the next.
	Interval time.Duration
	// OnReport, if set, gets each run's report first, and may reword its errors.
	OnReport func(*Report)
	Log      zerolog.Logger
	Metrics  prometheus.Registerer
}

// Follower makes one run after another.
type Follower struct {
	options  FollowOptions
	failures failure.Set
	// failing has the partitions that have a problem, as subjects of failures.
	failing map[string]bool
	// logged is when the lag was last logged.
	logged time.Time
	copied prometheus.Counter

	mu sync.Mutex
	// opened means that both stores have answered.
	opened bool
	// asOf is the start of the last run that left nothing to copy, by this host's clock.
	asOf time.Time
	// pending is the bytes that were found and are not yet copied, and found the most that this run has known of.
	pending, found int64
}

// NewFollower registers the follower's metrics. It makes no request.
func NewFollower(o FollowOptions) *Follower {
	f := &Follower{options: o, failures: failure.Set{Log: o.Log}, asOf: time.Now()}
	factory := promauto.With(o.Metrics)
	gauge := func(name, help string, value func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Namespace: "sediment", Name: name, Help: help}, value)
	}
	gauge("copy_lag_seconds", "Time since the start of the last run that left nothing to copy.", func() float64 {
		lag, _ := f.Lag()
		return lag.Seconds()
	})
	gauge("copy_lag_bytes", "Bytes that were found in the source and are not yet copied.", func() float64 {
		_, bytes := f.Lag()
		return float64(bytes)
	})
	gauge("copy_interval_seconds", "The time between the starts of two runs.", o.Interval.Seconds)
	gauge("copy_problems", "Problems that /healthz names.", func() float64 {
		_, problems := f.Health()
		return float64(len(problems))
	})
	f.copied = factory.NewCounter(prometheus.CounterOpts{
		Namespace: "sediment", Name: "copy_copied_bytes_total", Help: "Bytes written to the copy by runs that have ended.",
	})
	return f
}

// Lag returns how old the copy is, and how many bytes it is known to lack. For
// a copy that was never complete, the time counts from the follower's start.
func (f *Follower) Lag() (age time.Duration, bytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.asOf), f.pending
}

// Health reports whether the stores are open, and what an operator should know.
func (f *Follower) Health() (ready bool, problems []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.opened, f.failures.Problems(time.Now())
}

// Run returns nil once ctx ends. It returns an error if it cannot start, or after [manifest.ErrNotACopy].
func (f *Follower) Run(ctx context.Context) error {
	copier, err := f.open(ctx)
	for err == nil && ctx.Err() == nil {
		var next time.Time
		if next, err = f.runOnce(ctx, copier); err == nil {
			err = times.Sleep(ctx, time.Until(next))
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (f *Follower) open(ctx context.Context) (*Copier, error) {
	o, err := f.options.Open(ctx)
	for errors.Is(err, store.ErrUnavailable) && ctx.Err() == nil {
		retryAt := f.failures.Note(subjectRun, err)
		if err := times.Sleep(ctx, time.Until(retryAt)); err != nil {
			return nil, err
		}
		o, err = f.options.Open(ctx)
	}
	if err != nil {
		return nil, err
	}
	o.OnProgress = f.noteProgress
	recorded := recordedAsOf(ctx, o)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.opened = true
	f.asOf = times.Earlier(f.asOf, recorded) // so that restarts do not hide a lag
	return New(o), nil
}

// recordedAsOf returns the oldest time that the copy's archives are as of, or zero if none is known.
func recordedAsOf(ctx context.Context, o Options) (asOf time.Time) {
	archives, _ := manifest.OpenAll(ctx, o.To) // the first run reports any failure
	for _, a := range archives {
		record := a.CopyRecord()
		if record != nil && (o.Cluster == "" || a.Cluster() == o.Cluster) {
			asOf = times.Earlier(asOf, record.AsOf)
		}
	}
	return asOf
}

// runOnce returns when to run again.
func (f *Follower) runOnce(ctx context.Context, copier *Copier) (next time.Time, _ error) {
	began := time.Now()
	f.logged = began
	report, err := copier.Run(ctx)
	if ctx.Err() != nil || errors.Is(err, manifest.ErrNotACopy) {
		return time.Time{}, err
	}
	if f.options.OnReport != nil {
		f.options.OnReport(&report)
	}
	sum := report.Sum()
	f.copied.Add(float64(sum.Bytes))
	f.noteEnd(began, err == nil && sum.Current, sum.Bytes)
	if retryAt := f.failures.Note(subjectRun, err); err != nil {
		return retryAt, nil
	}
	f.noteProblems(report)
	message := "the copy is behind"
	if sum.Current {
		message = "the copy is current"
	}
	f.logLag().Int64("objects", sum.Objects).Int64("bytes", sum.Bytes).Int64("deleted_objects", sum.Deleted).
		Float64("expiry_delay_seconds", report.ExpiryDelay.Seconds()).Msg(message)
	return began.Add(f.options.Interval), nil
}

func (f *Follower) noteProgress(done, total int64) {
	f.mu.Lock()
	f.pending, f.found = max(total-done, 0), max(f.found, total)
	f.mu.Unlock()
	if time.Since(f.logged) > progressPeriod {
		f.logged = time.Now()
		f.logLag().Int64("bytes", done).Msg("copying")
	}
}

func (f *Follower) noteEnd(began time.Time, current bool, copied int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case current:
		f.asOf, f.pending = began, 0
	case f.found > 0: // progress stops counting what a run gives up
		f.pending = max(f.found-copied, 0)
	}
	f.found = 0
}

// noteProblems takes the report of a run that has reached every partition.
func (f *Follower) noteProblems(report Report) {
	f.failures.Note(subjectCatalog, errors.Join(report.Problems...))
	failing := map[string]bool{}
	for _, p := range report.Partitions {
		if p.Err != nil {
			subject := fmt.Sprintf("the copying of %s (id %s, archive %s)", p.Partition, p.TopicID, p.Cluster)
			failing[subject] = true
			f.failures.Note(subject, fmt.Errorf("%s: %w", p.Partition, p.Err))
		}
	}
	for subject := range f.failing {
		if !failing[subject] {
			f.failures.Note(subject, nil)
		}
	}
	f.failing = failing
}

func (f *Follower) logLag() *zerolog.Event {
	lag, bytes := f.Lag()
	return f.options.Log.Info().Float64("lag_seconds", lag.Round(time.Millisecond).Seconds()).Int64("lag_bytes", bytes)
}
