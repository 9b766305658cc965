package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

var (
	// ErrIncomplete means that matching records remain, or may. The report says where.
	ErrIncomplete = errors.New("the erasure is not complete")
	// ErrInSource means that a clone shows matching records of its source, which only an erasure there removes.
	ErrInSource = errors.New("the clone shows matching records of this source, which an erasure in a clone never changes")
	// ErrNotReached means that another part of the same partition's log has failed.
	ErrNotReached = errors.New("not finished, since another part of the same log has failed")
)

// DamagedError names diverged entries that a repair could not read, and so nobody can search.
type DamagedError struct{ Offsets []manifest.Range }

func (e *DamagedError) Error() string {
	text := "damaged entries, which a repair has set aside as diverged, cannot be searched: offsets"
	for _, r := range e.Offsets {
		text += fmt.Sprintf(" [%d, %d)", r.First, r.End)
	}
	return text
}

func (e *DamagedError) Unwrap() error { return manifest.ErrDamaged }

// Role says what a partition is to the job's topic.
type Role string

// The roles.
const (
	Own Role = "own"
	// Adopted is a predecessor, all of which is erased.
	Adopted Role = "adopted"
	// CloneSource is a predecessor that is only read, and only as far as the clone shows it.
	CloneSource Role = "clone_source"
)

// Counts adds up the work on entries.
type Counts struct {
	// Entries, Bytes and Records are what was searched.
	Entries, Bytes, Records int64
	// Matched records were erased, unless this is a dry run or a clone's source.
	Matched int64
	// Rewritten counts entries.
	Rewritten int64
	// Unnamed counts the objects that were searched although no manifest names them. Their matches are mostly copies.
	Unnamed, UnnamedMatched int64
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Entries += other.Entries
	c.Bytes += other.Bytes
	c.Records += other.Records
	c.Matched += other.Matched
	c.Rewritten += other.Rewritten
	c.Unnamed += other.Unnamed
	c.UnnamedMatched += other.UnnamedMatched
}

// Result is what became of one partition.
type Result struct {
	Cluster string
	layout.Partition
	Role Role
	// Offsets are those of its history that the erasure covers.
	Offsets manifest.Range
	// Gaps are those among them that the archive lacks.
	Gaps []manifest.Range
	Counts
	// UnnamedAbove counts the objects that no manifest names, and that reach above the offsets.
	UnnamedAbove int64
	// Err says what remains.
	Err error

	finished bool
}

// Report is what an erasure has searched, and what it has not.
type Report struct {
	Began, Ended time.Time
	// Results are in order of the partitions, each after its predecessors. There are none if the erasure was refused.
	Results []Result
	// DeletedKeys is how many [Job.EraseDeleted] has found.
	DeletedKeys int64
	// RecordKeys are the store's keys of the erasure's records.
	RecordKeys []string
	Elsewhere  Elsewhere
}

// Total adds up the results. Matches in a clone's source are left out, since they stay.
func (r Report) Total() (total Counts) {
	for _, result := range r.Results {
		if result.Role == CloneSource {
			result.Matched = 0
		}
		total.Add(result.Counts)
	}
	return total
}

func (r *run) refusal(cause error) (Report, error) {
	return Report{Began: r.began, Ended: time.Now(), RecordKeys: r.recordKeys}, fmt.Errorf("nothing was erased: %w", cause)
}

func (r *run) finish(ctx context.Context, chains []chain) (Report, error) {
	report := Report{Began: r.began, RecordKeys: slices.Sorted(slices.Values(r.recordKeys)), Elsewhere: r.findElsewhere(ctx)}
	var firstFailure error
	failed := 0
	for _, c := range chains {
		for _, t := range c {
			if t.Err != nil && firstFailure == nil {
				firstFailure = fmt.Errorf("%s: %w", t.Partition, t.Err)
			}
			if !t.finished {
				t.Err = cmp.Or(t.Err, ErrNotReached)
			}
			report.Results = append(report.Results, *t.Result)
		}
		if c.failed() {
			failed++
		}
	}
	report.Ended = time.Now()
	if failed == 0 {
		return report, nil
	}
	return report, fmt.Errorf("%w in %d of %d partitions; %w", ErrIncomplete, failed, len(chains), firstFailure)
}
