package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Adopted history goes in two steps. The successor's floor hides it, in one commit. Then each
// predecessor is expired up to that floor, by whoever next finds that this is still to do.

// predecessor is the catalog's word on one part of a history.
type predecessor struct {
	// collector works on its archive.
	collector *Collector
	topic     manifest.Topic
	// owned means that it is sealed and names its successor, and so does each predecessor on the way to it.
	owned bool
}

// checkPredecessors reads afresh the records of the predecessors in h that are not cloned.
// It returns [ErrHeld], in a [manifest.LinkError], if deletion is stopped for any.
func (c *Collector) checkPredecessors(ctx context.Context, topic manifest.Topic, h history) (all []predecessor, _ error) {
	successor, owned := c.Archive.Ref(topic), true
	for _, part := range h[1:h.notCloned()] {
		p, record, err := c.readLinked(ctx, part.Link.TopicRef)
		if err == nil {
			err = checkHolds(part.Link.Cluster, record, p.topic)
		}
		if err != nil {
			return nil, &manifest.LinkError{Predecessor: part.Link.TopicRef, Err: err}
		}
		owned = owned && p.topic.Sealed && part.Manifest.Sealed && p.topic.Successor == successor
		p.owned, successor = owned, part.Link.TopicRef
		all = append(all, p)
	}
	return all, nil
}

// readLinked reads the records of a topic in any archive of the store.
func (c *Collector) readLinked(ctx context.Context, ref manifest.TopicRef) (p predecessor, _ manifest.ArchiveRecord, _ error) {
	a, err := manifest.Open(ctx, c.Archive.Store(), ref.Cluster)
	if err != nil {
		return p, manifest.ArchiveRecord{}, err
	}
	p.collector = &Collector{Archive: a, DryRun: c.DryRun, Log: c.Log, Report: c.Report, Clock: c.Clock}
	p.topic, err = a.Topic(ctx, ref.Topic, ref.TopicID)
	if errors.Is(err, store.ErrNotFound) {
		// It does not wrap that error, which a commit would take for a race.
		key := layout.TopicKey(ref.Cluster, ref.Topic, ref.TopicID)
		err = fmt.Errorf("%s is missing; %w", key, manifest.NeedsRepair(ref.Cluster))
	}
	if err != nil {
		return p, manifest.ArchiveRecord{}, err
	}
	record, err := a.Record(ctx)
	return p, record, err
}

// checkLogDeletable is checkDeletable for records that readers get, which a successor's hold protects too.
func (c *Collector) checkLogDeletable(ctx context.Context, topic manifest.Topic) error {
	topic, _, err := c.checkDeletable(ctx, topic)
	if err != nil {
		return err
	}
	name := topic.Name
	for range manifest.MaxLinks {
		ref := topic.Successor
		if !hasSuccessor(topic) {
			break
		}
		next, record, err := c.readLinked(ctx, ref)
		removed := errors.Is(err, manifest.ErrNoArchive) && !errors.Is(err, manifest.ErrNeedsRepair)
		if removed || err == nil && next.topic.State == manifest.Purged {
			break
		}
		if err == nil {
			err = checkHolds(ref.Cluster, record, next.topic)
		}
		if err != nil {
			return fmt.Errorf("%s was adopted by %s: %w", name, ref, err)
		}
		topic = next.topic
	}
	return nil
}

// CheckHolds returns [ErrHeld] if a hold on the archive, on the topic or on one of its successors stops deletion now.
func CheckHolds(ctx context.Context, a *manifest.Archive, topic manifest.Topic) error {
	return (&Collector{Archive: a}).checkLogDeletable(ctx, topic)
}

// Unprotected returns the nearest predecessor that a hold on topic is not known to
// protect: a clone's source, or one that another topic has adopted since.
func Unprotected(ctx context.Context, a *manifest.Archive, topic manifest.Topic) (_ manifest.TopicRef, found bool) {
	c, successor := &Collector{Archive: a}, a.Ref(topic)
	for i := 0; len(topic.Joints) > 0 && i < manifest.MaxLinks; i++ {
		link := topic.Predecessor
		p, _, err := c.readLinked(ctx, link.TopicRef)
		if err != nil || link.Clone || p.topic.Successor != successor {
			return link.TopicRef, true
		}
		topic, successor = p.topic, link.TopicRef
	}
	return manifest.TopicRef{}, false
}

// hidden spells out what a floor hides and does not delete: what lies in the parts after the owned ones.
func (h history) hidden(floor int64, owned int, like Deletion) (all []Deletion) {
	for _, part := range slices.Backward(h[owned:]) {
		d := like
		d.Partition, d.From, d.Hidden = h[0].Partition.Partition, part.Link.TopicRef, true
		if d.Offsets = part.Shown.Intersect(manifest.Range{End: floor}); d.Offsets.Len() > 0 {
			all = append(all, d)
		}
	}
	return all
}

// expirePredecessors deletes what the partition's floor hides, and r's divergences. r has been committed
// to the partition's own manifest. Each step leaves a state from which the next call can go on.
func (c *Collector) expirePredecessors(ctx context.Context, topic manifest.Topic, h history, r removal, like Deletion) error {
	floors := h.floors(r.floor)
	for i := 1; i < h.affected(r); i++ {
		part := h[i]
		var deletions []Deletion
		_, err := part.Update(store.WithReserve(ctx), part.Manifest, func(edit *manifest.Edit) error {
			deletions = nil
			if err := c.checkLogDeletable(ctx, topic); err != nil {
				return err
			}
			base := edit.Base()
			predecessors, err := c.checkPredecessors(ctx, topic, h[:i+1])
			if err != nil || !predecessors[i-1].owned || !base.Sealed {
				return err
			}
			share := removal{floors[i], r.diverged}.and(removal{floors[i], part.Diverged}).within(base)
			deletions, err = share.deletions(ctx, part.Partition, base, like)
			if err != nil || c.DryRun {
				return err
			}
			if _, err := edit.ExpireSealed(ctx, share.floor); err != nil {
				return err
			}
			return edit.DropDiverged(ctx, share.drops)
		})
		if err != nil {
			return err
		}
		for _, d := range deletions {
			d.Partition, d.From = h[0].Partition.Partition, part.Link.TopicRef
			c.report(d)
		}
		c.progress.set(h[0].Partition, linkProgress{})
	}
	return nil
}

// sweepPredecessors finishes what a crash left of the deletion of adopted history. No other
// agent visits a lost cluster's archive. It costs no request until the floor moves again.
func (c *Collector) sweepPredecessors(
	ctx context.Context, topic manifest.Topic, archived *manifest.Partition, m *manifest.Manifest,
) error {
	floor := min(m.RemovedBelow(), m.Adopted.Offset)
	if m.Tombstone || m.Adopted.Clone || floor <= c.progress.get(archived).sweptBelow {
		return nil
	}
	h, err := loadHistory(ctx, archived, m)
	if err != nil {
		return err
	}
	// In a dry run, an expiry has just reported the same.
	if !c.DryRun || !Expires(topic, topic.Policy) {
		if err := c.expirePredecessors(ctx, topic, h, removal{}, alreadyHidden()); err != nil {
			return err
		}
	}
	var predecessors []predecessor
	if err = c.checkLogDeletable(ctx, topic); err == nil {
		predecessors, err = c.checkPredecessors(ctx, topic, h)
	}
	if errors.Is(err, ErrHeld) { // Nothing is known to wait for its end.
		return nil
	} else if err != nil {
		return err
	}
	progress := linkProgress{sweptBelow: floor, drained: !m.HasAdopted()}
	for i, p := range predecessors {
		if p.topic.Sealed && !hasSuccessor(p.topic) {
			return nil // The restore is yet to name it.
		}
		if !p.owned {
			break
		}
		if _, err := p.collector.sweepOwn(ctx, p.topic, archived.Index, anyLeftover); err != nil {
			return err
		}
		progress.drained = progress.drained && len(h[i+1].Diverged) == 0
	}
	c.progress.set(archived, progress)
	return nil
}

func alreadyHidden() Deletion { return Deletion{Reason: Expired, Why: "expired or trimmed earlier"} }

// historyToExpire is loadHistory, less the predecessors once nothing of theirs is left to delete.
func (c *Collector) historyToExpire(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest) (history, error) {
	if !m.HasAdopted() && c.progress.get(archived).drained {
		return ownHistory(archived, m), nil
	}
	return loadHistory(ctx, archived, m)
}

// linkProgress is what a collector has seen done in a partition's predecessors. It only saves requests.
type linkProgress struct {
	sweptBelow int64
	// drained means that they have nothing more that the partition could delete.
	drained bool
}

// progressByPartition is safe for concurrent use. The zero value is ready.
type progressByPartition struct {
	mu  sync.Mutex
	all map[layout.Partition]linkProgress
}

func (p *progressByPartition) get(archived *manifest.Partition) linkProgress {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.all[archived.Partition]
}

func (p *progressByPartition) set(archived *manifest.Partition, progress linkProgress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all == nil {
		p.all = map[layout.Partition]linkProgress{}
	}
	p.all[archived.Partition] = progress
}
