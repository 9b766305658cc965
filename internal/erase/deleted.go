package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Finder finds the keys that a compacted partition no longer has.
type Finder interface {
	// Find calls each any number of times, with keys of which every record below end may go.
	Find(ctx context.Context, id layout.Partition, each func(digests []erasure.Digest, end int64) error) error
}

// errNoted stops a finder. The failure itself is noted in its target.
var errNoted = errors.New("the erasure has failed")

// EraseDeleted is [Job.Erase] for the keys that finder finds in each partition.
func (j Job) EraseDeleted(ctx context.Context, finder Finder) (Report, error) {
	r := j.newRun()
	if err := j.checkKeysCanBeDeleted(); err != nil {
		return r.refusal(err)
	}
	chains, err := r.prepare(ctx)
	if err != nil {
		return r.refusal(err)
	}
	var found atomic.Int64
	forEach(chains, func(c chain) { found.Add(r.eraseDeletedIn(ctx, c, finder)) })
	report, err := r.finish(ctx, chains)
	report.DeletedKeys = found.Load()
	return report, err
}

func (j Job) checkKeysCanBeDeleted() error {
	switch t, next := j.Topic, j.Topic.Successor; {
	case t.Sealed && next == manifest.TopicRef{}:
		return fmt.Errorf("a restore is adopting topic %s, whose keys may be written again; finish it, and erase in the new topic", t.Name)
	case t.Sealed:
		return fmt.Errorf("topic %s was adopted by %s, in which its keys may have been written again; erase there, with %s",
			t.Name, next, retention.TopicFlags(next.Cluster, manifest.Topic{Name: next.Topic, ID: next.TopicID}))
	case t.CleanupPolicy == "":
		return fmt.Errorf("--deleted-keys is for compacted topics, and no agent has recorded the cleanup.policy of %s; "+
			"run an agent that may describe the topic's configs, or name the keys with --keys-file", t.Name)
	case !strings.Contains(t.CleanupPolicy, "compact"):
		return fmt.Errorf("--deleted-keys is for compacted topics, and %s has cleanup.policy=%s", t.Name, t.CleanupPolicy)
	}
	return nil
}

// eraseDeletedIn returns how many keys it has found.
func (r *run) eraseDeletedIn(ctx context.Context, c chain, finder Finder) (found int64) {
	if !c.failed() && len(c) > 1 && !c.own().archived {
		c.own().Err = r.createLinked(ctx, c.own())
	}
	if c.failed() || !c.own().archived {
		c.finishUnlessFailed()
		return 0
	}
	err := finder.Find(ctx, c.own().Partition, func(digests []erasure.Digest, end int64) error {
		set := erasure.Keys(r.Salt(), digests)
		found += int64(set.Len())
		if set.Len() > 0 && !r.eraseDeletedKeys(ctx, c.below(end), set) {
			return errNoted
		}
		return nil
	})
	if err != nil && !c.failed() {
		c.own().Err = err
	}
	if !c.failed() {
		c.each(func(t *target) error { return r.finishEarlier(ctx, t) })
	}
	c.finishUnlessFailed()
	return found
}

// createLinked is for a linked partition that has had no writer yet. A finder sees its history only through a manifest.
func (r *run) createLinked(ctx context.Context, t *target) error {
	if r.DryRun {
		return errors.New("it has no manifest yet, without which its deleted keys cannot be counted; an agent, or --yes, makes one")
	}
	_, err := t.partition.CreateLinked(ctx, t.topic.Adopted(t.Index))
	t.archived = err == nil
	return err
}

func (c chain) finishUnlessFailed() {
	for _, t := range c {
		t.finished = !c.failed()
	}
}

// below returns a chain with the same results, whose bounds stop at end. All of a predecessor is older than its joint.
func (c chain) below(end int64) (clipped chain) {
	for _, original := range c {
		t := *original
		t.bounds = slices.Clone(t.bounds)
		for i, bound := range t.bounds {
			// Diverged entries of an earlier epoch are older than all that the history has from end on.
			overtaken := end >= t.Offsets.End && bound.Epoch < t.endEpoch
			if end < t.joint && !overtaken {
				t.bounds[i].End = min(bound.End, end)
			}
		}
		clipped = append(clipped, &t)
	}
	return clipped
}

// eraseDeletedKeys reports whether it has succeeded. A tombstone is the only memory of
// its key, so the history, which has the tombstone, is changed only once all else is clean.
func (r *run) eraseDeletedKeys(ctx context.Context, c chain, set *erasure.Set) bool {
	sources := slices.DeleteFunc(slices.Clone(c), func(t *target) bool { return t.Role != CloneSource })
	written := c[len(sources):]
	cleanSource := func(t *target) error {
		if err := r.searchSource(ctx, t, set); err != nil {
			return err
		}
		return t.checkNothingStays()
	}
	outsideHistory := func(t *target) error {
		if err := r.eraseOutsideHistory(ctx, t, set); err != nil {
			return err
		}
		return t.checkNothingStays()
	}
	history := func(t *target) error {
		if err := r.eraseHistory(ctx, t, set); err != nil || r.DryRun {
			return err
		}
		if err := outsideHistory(t); err != nil {
			return err
		}
		return r.noteEnd(ctx, t)
	}
	if !sources.each(cleanSource) {
		return false
	}
	if err := r.saveRecords(ctx, set, c); err != nil {
		c.own().Err = err
		return false
	}
	return written.each(func(t *target) error { return r.mark(ctx, t) }) && written.each(outsideHistory) && written.each(history)
}

// finishEarlier is for a run that was killed between its last commit and the deletion of
// the old objects. Its tombstones have gone, and only its record still knows the keys.
func (r *run) finishEarlier(ctx context.Context, t *target) error {
	if t.Role == CloneSource || r.DryRun {
		return nil
	}
	return r.eraseUnnamed(ctx, t, func() (*erasure.Filter, error) {
		m, err := t.partition.Load(ctx)
		if err != nil {
			return nil, err
		}
		return erasure.Loader{Keyring: r.Keyring}.Load(ctx, t.partition, m.ErasedBelow)
	})
}
