// Package restore rebuilds topics from an archive. It keeps offsets by writing files,
// for running brokers (see [Seed]) or stopped ones, or else it produces the records.
// A plan in the catalog makes every run for one target write the same log.
package restore

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/manifest"
)

// workers is how many partitions are worked on at once.
const workers = 16

// Options says what to restore.
type Options struct {
	// Match selects incarnations of topics. Of each name, the newest is restored.
	Match func(name, id string) bool
	// Rename gives the target's name by the source's.
	Rename map[string]string
	// From and Until cut each partition before its first record of that time or later.
	From, Until Time
	// Reader's SkipGaps also leaves out what is damaged.
	Reader archive.ReaderOptions
	DryRun bool
	// Progress, if set, is told of the bytes read, first with none. Calls do not overlap.
	Progress func(done, total int64)

	// onCrashPoint is called after each change to a log directory.
	onCrashPoint func()
}

// Time is a bound on records' timestamps. The zero value is no bound.
type Time struct {
	// Text is how the user wrote it. "2h" must mean the same to each run for one target.
	Text      string `json:"text"`
	Timestamp int64  `json:"timestamp"`
}

// Topic is the restore of one topic, as far as it got.
type Topic struct {
	Source manifest.Topic
	// Name is the target's.
	Name string
	// Absent means that the target was not found, and was not created.
	Absent bool
	// Linked means that the target goes on from its source's history, which is adopted or cloned.
	Linked bool
	// Partitions has those that this run is about.
	Partitions []Partition
	// Notes are for the user.
	Notes []string
	// Err is why this topic was not restored, where the others went on.
	Err error

	targetID string
	mu       sync.Mutex // for plan and Notes, while partitions are worked on
	plan     plan
}

// Partition is the restore of one partition.
type Partition struct {
	Index int32
	// Offsets and Skipped are the source's. Bytes is an estimate where a time cuts an entry.
	Offsets manifest.Range
	Skipped []manifest.Range
	Bytes   int64
	// History is the offsets that 'sediment serve' serves through the link. It is zero unless the topic is linked.
	History manifest.Range
	// AlreadyRestored means that an earlier run has restored it.
	AlreadyRestored bool
}

// Bytes returns the size of what is to be restored of all the topic's partitions.
func (t *Topic) Bytes() (bytes int64) {
	for _, x := range t.plan.Partitions {
		bytes += x.Bytes
	}
	return bytes
}

func (t *Topic) note(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

// describe fills in the partitions from the plan.
func (t *Topic) describe() {
	for i := range t.Partitions {
		p := &t.Partitions[i]
		x := t.plan.Partitions[p.Index]
		p.Offsets, p.Skipped, p.Bytes = x.Range, x.skipped(), x.Bytes
		if t.Linked {
			p.History = manifest.Range{First: x.Start, End: x.End}
		}
	}
}

// job is one run.
type job struct {
	Options
	archive *manifest.Archive
	reader  *archive.Reader
	topics  []*Topic
	plans   planKeeper

	mu          sync.Mutex
	done, total int64
}

func newJob(a *manifest.Archive, options Options) *job {
	j := &job{Options: options, archive: a, reader: archive.NewReader(a, options.Reader)}
	j.plans = j
	return j
}

// eachTopic calls do for every topic and its index, and stops at the first error.
func (j *job) eachTopic(ctx context.Context, do func(context.Context, int, *Topic) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i, t := range j.topics {
		group.Go(func() error {
			err := ctx.Err()
			if err == nil {
				err = do(ctx, i, t)
			}
			if err != nil {
				return fmt.Errorf("topic %s: %w", t.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// eachPartition calls do for every partition, and stops at the first error.
func (j *job) eachPartition(ctx context.Context, do func(context.Context, *Topic, *Partition) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, t := range j.topics {
		for i := range t.Partitions {
			group.Go(func() error {
				err := ctx.Err()
				if err == nil {
					err = do(ctx, t, &t.Partitions[i])
				}
				if err != nil {
					return fmt.Errorf("%s-%d: %w", t.Name, t.Partitions[i].Index, err)
				}
				return nil
			})
		}
	}
	err := group.Wait()
	for _, t := range j.topics {
		t.describe()
	}
	return err
}

func (j *job) startProgress() {
	for _, t := range j.topics {
		for _, p := range t.Partitions {
			if !p.AlreadyRestored {
				j.total += p.Bytes
			}
		}
	}
	j.advance(0)
}

func (j *job) advance(bytes int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.done = min(j.done+bytes, j.total)
	if j.Progress != nil {
		j.Progress(j.done, j.total)
	}
}
