// Package mirror keeps a copy of a live archive in another store. It is the logic of `sediment copy`.
//
// Objects are copied byte for byte, before the manifest that names them, so the copy is sound at every moment
// and no key is needed. A copy's manifest is the source's, with two additions: what the source has removed
// on purpose stays for a while, and what the source has lost stays for good.
package mirror

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/shard"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// DefaultExpiryDelay is that of a new copy.
	DefaultExpiryDelay = 7 * 24 * time.Hour

	partitionsAtOnce = 16
	// objectsAtOnce is for all partitions together. The target's own pool bounds the bytes in memory.
	objectsAtOnce = 32
)

// Options say what to copy. Only From and To are needed.
type Options struct {
	From, To store.Store
	// Cluster names the archive. The default is all that From has. The history that a topic has adopted is always copied.
	Cluster string
	// Match chooses topics by name and id.
	Match func(topic, id string) bool
	Shard shard.Shard
	// ExpiryDelay, if set, replaces the one that the copy has recorded.
	ExpiryDelay *time.Duration
	// Rate limits the bytes a second. 0 is no limit.
	Rate int64
	// OnProgress, if set, is told how many of the bytes that a run has found so far are dealt with. Calls do not overlap.
	OnProgress func(done, total int64)
}

// Report is what one run did.
type Report struct {
	// Began is when it began, by the target's clock. If it has no problem, the copy has all that was committed by then.
	Began time.Time
	// ExpiryDelay is the one in effect, or the shortest if the archives differ.
	ExpiryDelay time.Duration
	// Topics counts those that Match chose.
	Topics     int
	Partitions []Result
	// Problems are those of the catalog.
	Problems []error
}

// Err returns all of the run's problems, or nil.
func (r Report) Err() error {
	errs := slices.Clone(r.Problems)
	for _, p := range r.Partitions {
		errs = append(errs, p.Err)
	}
	return errors.Join(errs...)
}

// Sum adds up the partitions' counts. It is current if the run has left nothing to copy.
func (r Report) Sum() Result {
	behind := slices.ContainsFunc(r.Partitions, func(p Result) bool { return !p.Current })
	sum := Result{Current: !behind && len(r.Problems) == 0}
	for _, p := range r.Partitions {
		sum.Objects, sum.Bytes, sum.Deleted = sum.Objects+p.Objects, sum.Bytes+p.Bytes, sum.Deleted+p.Deleted
	}
	return sum
}

// Result is what a run did with one partition.
type Result struct {
	layout.Partition
	Cluster string
	// Objects and Bytes were copied, and Deleted counts the objects that were removed from the copy.
	Objects, Bytes, Deleted int64
	// Delayed is offsets that the source has removed, and that the copy still shows.
	Delayed manifest.Range
	// Current means that the copy has all that it can have of the source. Err may still name a loss.
	Current bool
	Err     error
}

// Copier makes any number of runs, one at a time. It remembers enough to spare a later run most requests to the target.
type Copier struct {
	options Options
	quota   *quota.Quota
	objects *semaphore.Weighted
	// probed means that the target has passed its checks.
	probed     bool
	partitions map[string]*partitionState // by key prefix

	mu          sync.Mutex
	done, total int64
}

// New returns a copier. It makes no request.
func New(o Options) *Copier {
	return &Copier{
		options: o, quota: quota.New(o.Rate), objects: semaphore.NewWeighted(objectsAtOnce),
		partitions: map[string]*partitionState{},
	}
}

// Run brings the copy up to date once. One partition's failure does not stop the others, and is in the report.
// An error means that the whole could not start or go on. After [manifest.ErrNotACopy], no later run can either.
func (c *Copier) Run(ctx context.Context) (Report, error) {
	c.done, c.total = 0, 0
	began, err := c.options.To.Now(ctx)
	if err != nil {
		return Report{}, err
	}
	r := &run{Copier: c, report: Report{Began: began}, started: time.Now()}
	levels, err := r.openCatalog(ctx)
	if err != nil {
		return r.report, err
	}
	for _, topics := range levels {
		if err := r.copyTopics(ctx, topics); err != nil {
			return r.report, err
		}
	}
	return r.report, r.finishCatalog(ctx)
}

// run is one [Copier.Run].
type run struct {
	*Copier
	started  time.Time
	archives []*archivePair
	report   Report // guarded by mu
}

// now is by the target's clock, so that a host whose own is wrong cannot end a delay early.
func (r *run) now() time.Time { return r.report.Began.Add(time.Since(r.started)).UTC() }

func (r *run) noteProblem(err error) {
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.report.Problems = append(r.report.Problems, err)
	}
}

// copyTopics takes topics whose predecessors it has dealt with.
func (r *run) copyTopics(ctx context.Context, topics []*topicPair) error {
	err := each(ctx, topics, func(ctx context.Context, t *topicPair) error {
		t.err = t.copyRecord(ctx)
		return r.noteUnlessFatal(t.err)
	})
	if err != nil {
		return err
	}
	var jobs []*partitionJob
	for _, t := range topics {
		for index := range t.source.Partitions {
			if t.err == nil && r.options.Shard.Contains(t.root().source.Name, index) {
				jobs = append(jobs, r.newPartitionJob(t, index))
			}
		}
	}
	err = each(ctx, jobs, func(ctx context.Context, job *partitionJob) error {
		job.result.Err = job.run(ctx)
		return fatal(job.result.Err)
	})
	for _, job := range jobs {
		job.topic.current[job.result.Index] = job.result.Current
		r.report.Partitions = append(r.report.Partitions, job.result)
	}
	if err != nil {
		return err
	}
	return each(ctx, topics, func(ctx context.Context, t *topicPair) error { return r.noteUnlessFatal(t.finishPurge(ctx)) })
}

// fatal returns err if it must stop the run: the copy has another writer, whose records the rest would overwrite.
func fatal(err error) error {
	if errors.Is(err, manifest.ErrNotACopy) {
		return err
	}
	return nil
}

func (r *run) noteUnlessFatal(err error) error {
	if fatal(err) == nil {
		r.noteProblem(err)
	}
	return fatal(err)
}

// each works on several items at once, and stops at the first error.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(partitionsAtOnce)
	for _, item := range items {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return panics.Recover(func() error { return do(groupCtx, item) }) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (c *Copier) advance(done, total int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.done, c.total = c.done+done, c.total+total
	if c.options.OnProgress != nil {
		c.options.OnProgress(c.done, c.total)
	}
}
