package erase

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// target is one partition of the job's topic or of a predecessor. It keeps no manifest, since a topic can have thousands.
type target struct {
	*Result
	// topic is nil if its record cannot be read.
	topic     *topic
	partition *manifest.Partition
	// archived means that it has a manifest.
	archived bool
	bounds   []erasure.Bound
	// endEpoch is the leader epoch of its history's last batch.
	endEpoch int32
	// joint is where its successor's own records begin.
	joint int64
	bytes int64
	// oldest and newest are encrypted entries, or zero.
	oldest, newest manifest.Entry
	// damaged are the divergences that cannot be searched.
	damaged []manifest.Range
}

// chain is the predecessors of one partition, oldest first, and then the partition itself.
type chain []*target

func (c chain) own() *target { return c[len(c)-1] }

func (c chain) failed() bool {
	return slices.ContainsFunc(c, func(t *target) bool { return t.Err != nil })
}

// each stops at the first failure, which it notes, and reports whether there was none.
func (c chain) each(do func(*target) error) bool {
	for _, t := range c {
		if err := do(t); err != nil {
			t.Err = err
			return false
		}
	}
	return true
}

// checkNothingStays is for a target that was searched to its end, and may still have matching records.
func (t *target) checkNothingStays() error {
	switch {
	case t.Role == CloneSource && t.Matched > 0:
		return ErrInSource
	case len(t.damaged) > 0:
		return &DamagedError{t.damaged}
	}
	return nil
}

// topicsToWrite returns each topic once, successors first.
func topicsToWrite(chains []chain) (topics []*topic) {
	for _, c := range chains {
		for _, t := range slices.Backward(c) {
			if !c.failed() && t.Role != CloneSource && !slices.Contains(topics, t.topic) {
				topics = append(topics, t.topic)
			}
		}
	}
	return topics
}

func targetsIn(topic *topic, chains []chain) (targets []*target) {
	for _, c := range chains {
		for _, t := range c {
			if t.topic == topic && !c.failed() {
				targets = append(targets, t)
			}
		}
	}
	return targets
}

// plan returns a chain for each partition of the shard. One that cannot be followed has failed.
func (r *run) plan(ctx context.Context, own *topic) []chain {
	var indexes []int32
	for index := range own.Partitions {
		if r.Shard.Contains(own.Name, index) {
			indexes = append(indexes, index)
		}
	}
	chains := make([]chain, own.Partitions)
	forEach(indexes, func(index int32) {
		chains[index] = r.followLinks(ctx, own, index)
		slices.Reverse(chains[index])
	})
	return slices.DeleteFunc(chains, func(c chain) bool { return c == nil })
}

// followLinks returns the nearest first. Unlike a reader, it goes on to an adopted
// predecessor of which nothing shows, since that may have records past its joint.
func (r *run) followLinks(ctx context.Context, own *topic, index int32) chain {
	t := newTarget(own.archive.Partition(own.Partition(index)), Own, math.MaxInt64)
	t.topic = own
	shown := manifest.Range{End: math.MaxInt64}
	for c := (chain{t}); ; c = append(c, t) {
		link, floor, err := r.survey(ctx, t, shown)
		if err == nil && len(c) > manifest.MaxLinks {
			err = fmt.Errorf("it is %w: its links form a circle", manifest.ErrDamaged)
		}
		t.Err = err
		if err != nil || link.TopicRef == (manifest.TopicRef{}) {
			return c
		}
		role := Adopted
		if link.Clone || t.Role == CloneSource {
			role = CloneSource
		}
		shown = shown.Intersect(manifest.Range{First: floor, End: link.Offset})
		if role == CloneSource && shown.Len() == 0 {
			return c
		}
		t = newTarget(t.partition.Predecessor(link.Link), role, link.Offset)
		t.topic, t.Err = r.topics.open(ctx, r.Archive, link.TopicRef)
		if t.Err != nil && shown.Len() == 0 && isRemoved(ctx, t.partition) {
			return c
		}
		if t.Err != nil {
			return append(c, t)
		}
		t.partition = t.topic.archive.Partition(t.Partition) // A commit takes its format from the archive.
	}
}

func newTarget(p *manifest.Partition, role Role, joint int64) *target {
	return &target{Result: &Result{Cluster: p.Cluster(), Partition: p.Partition, Role: role}, partition: p, joint: joint}
}

// isRemoved reports whether nothing at all is left of a partition.
func isRemoved(ctx context.Context, p *manifest.Partition) bool {
	_, err := p.Load(ctx)
	return errors.Is(err, store.ErrNotFound) && p.CheckAbsence(ctx) == nil
}

// survey fills in a target from its manifest, and returns its link. shown is what its successors let through.
func (r *run) survey(ctx context.Context, t *target, shown manifest.Range) (link manifest.Adopted, floor int64, _ error) {
	link = t.topic.Adopted(t.Index)
	m, err := t.partition.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		if t.Role != Own && shown.Len() > 0 {
			return link, 0, fmt.Errorf("its manifest is missing; %w", manifest.NeedsRepair(t.Cluster))
		}
		return link, 0, t.partition.CheckAbsence(ctx)
	}
	if err != nil {
		return link, 0, err
	}
	t.archived = true
	if m.Tombstone { // A purge gives up the link.
		return manifest.Adopted{}, 0, nil
	}
	if m.Adopted.TopicRef != (manifest.TopicRef{}) {
		link = m.Adopted
	}
	lost, err := t.partition.Reread(ctx, m, func(m *manifest.Manifest) error { return t.read(ctx, m, shown) })
	if lost {
		err = lostError(t, err)
	}
	return link, m.Floor, err
}

func (t *target) read(ctx context.Context, m *manifest.Manifest, shown manifest.Range) (err error) {
	t.Offsets, t.endEpoch, t.bytes = manifest.Range{First: m.Start(), End: m.End}, m.EndEpoch, m.Totals().Bytes
	if t.Role == CloneSource {
		t.Offsets = t.Offsets.Intersect(shown)
		t.bounds = everything(t.Index, t.Offsets.End)
	} else if t.bounds, err = erasure.BoundsOf(ctx, t.partition, m); err != nil {
		return err
	}
	if t.Gaps, err = t.partition.Gaps(ctx, m, t.Offsets.First); err != nil {
		return err
	}
	t.Gaps = slices.DeleteFunc(t.Gaps, func(gap manifest.Range) bool { return gap.First >= t.Offsets.End })
	return t.findEncrypted(ctx, m)
}

// everything returns bounds that cover the offsets below end, whatever their leader epoch.
func everything(index int32, end int64) []erasure.Bound {
	return []erasure.Bound{{Partition: index, End: end, Epoch: math.MaxInt32}}
}

// lostError is for an object that is gone although the manifest still names it.
func lostError(t *target, notFound error) error {
	return fmt.Errorf("it is %w: %w; %w", manifest.ErrDamaged, notFound, manifest.NeedsRepair(t.Cluster))
}
