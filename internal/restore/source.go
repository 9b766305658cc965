package restore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// source is one partition of the archive, as a plan sees it.
type source struct {
	partitionPlan
	job       *job
	partition layout.Partition
	entries   []archive.Served
}

// copyPartition calls attempt, and again after it has added any damage to the plan.
func (j *job) copyPartition(ctx context.Context, t *Topic, index int32, attempt func(*source) error) error {
	for {
		s, err := j.openSource(ctx, t, index)
		if err == nil {
			err = attempt(s)
		}
		d, damaged := errors.AsType[*archive.EntryError](err)
		switch {
		case !damaged:
			return err
		case !j.Reader.SkipGaps:
			return fmt.Errorf("%w; %s", err, skipAdvice)
		}
		// Files need each transaction's marker, and only a whole entry tells which ones it has.
		offsets := d.Range
		if t.currentPlan().Method == byProducing {
			offsets.First = d.Offset
		}
		err = j.updatePlan(ctx, t, func(p *plan) {
			if x := &p.Partitions[index]; !slices.Contains(x.Damaged, offsets) {
				x.Damaged = append(x.Damaged, offsets)
			}
		})
		if err != nil {
			return err
		}
	}
}

func (j *job) openSource(ctx context.Context, t *Topic, index int32) (*source, error) {
	s := &source{partitionPlan: t.currentPlan().Partitions[index], job: j, partition: t.Source.Partition(index)}
	if s.Len() == 0 {
		return s, nil
	}
	bounds, entries, err := j.reader.ServedFrom(ctx, s.partition, s.First, 0)
	if err != nil {
		return nil, err
	}
	if bounds.Start > s.First || bounds.End < s.Horizon {
		return nil, fmt.Errorf("the restore began with offsets [%d, %d) of %s, and the archive now has [%d, %d); "+
			"only a restore into a new topic can use those", s.First, s.Horizon, s.partition, bounds.Start, bounds.End)
	}
	s.entries = slices.DeleteFunc(entries,
		func(e archive.Served) bool { return e.Shown.End <= s.First || e.Shown.First >= s.Horizon })
	for i, e := range s.entries {
		s.entries[i] = e.Below(s.Horizon) // it may have been merged with later ones
		// A live topic can be truncated, and go on after a gap.
		r := e.Shown.Intersect(s.Range)
		if e.Kind == manifest.Gap && r.Len() > 0 && (!within(s.Gaps, r.First) || !within(s.Gaps, r.End-1)) {
			return nil, fmt.Errorf("%s has lost offsets [%d, %d) since the restore began; "+
				"only a restore into a new topic can leave them out", s.partition, r.First, r.End)
		}
	}
	return s, nil
}

// batches yields those that have offsets from one on. The first and the last can reach out of the range.
func (s *source) batches(ctx context.Context, from int64, uncommitted bool) iter.Seq2[archive.Batch, error] {
	return s.job.reader.Batches(ctx, archive.Scan{
		Partition: s.partition, Range: manifest.Range{First: from, End: s.End}, Entries: s.entries,
		Gaps: s.Gaps, Damaged: s.Damaged, Uncommitted: uncommitted, OnRead: s.job.advance,
	})
}
