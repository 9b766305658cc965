package retention

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// removal is what is to go from one log: a prefix, and some divergences.
type removal struct {
	floor    int64
	diverged []manifest.Divergence
}

func (r removal) isEmpty(h history) bool { return r.floor <= h.start() && len(r.diverged) == 0 }

// within leaves out what m does not have. Offsets past its end were never archived, so they are not ours to give up.
func (r removal) within(m *manifest.Manifest) removal { return r.and(removal{m.End, m.Diverged}) }

func (r removal) drops(d manifest.Divergence) bool {
	return slices.ContainsFunc(r.diverged, func(other manifest.Divergence) bool { return other.Pages[0].Name == d.Pages[0].Name })
}

// and returns what both would remove.
func (r removal) and(other removal) removal {
	return removal{min(r.floor, other.floor), slices.DeleteFunc(slices.Clone(r.diverged), func(d manifest.Divergence) bool { return !other.drops(d) })}
}

// dated returns the time from which an entry's age counts. A producer can stamp
// any time, and the upload caps that, so that one record cannot block expiry.
func dated(e manifest.Entry) time.Time {
	if written := e.Written(); !written.IsZero() {
		return written
	}
	return e.Uploaded
}

func divergenceDated(d manifest.Divergence) time.Time {
	return dated(manifest.Entry{MaxTimestamp: d.Totals().MaxTimestamp, Uploaded: d.Time})
}

// older returns the oldest entries, as far as each is dated before cutoff or is
// not needed to keep maxBytes. next is the date of the first one that stays.
func older(ctx context.Context, h history, cutoff time.Time, maxBytes int64) (r removal, next time.Time, err error) {
	for _, d := range h.diverged() {
		if divergenceDated(d).Before(cutoff) {
			r.diverged = append(r.diverged, d)
		}
	}
	var left int64
	if maxBytes > 0 {
		if left, err = h.adoptedBytes(ctx); err != nil {
			return removal{}, next, err
		}
		left += h[0].Manifest.Totals().Bytes
	}
	for e, err := range h.entries(ctx) { // A gap goes with the data after it.
		if err != nil {
			return removal{}, next, err
		}
		if left -= e.Log.Size; !dated(e.Entry).Before(cutoff) && (maxBytes == 0 || left < maxBytes) {
			return r, dated(e.Entry), nil
		}
		r.floor = e.shownEnd()
	}
	return r, next, nil
}

// deletions spells out a removal from one manifest, as copies of like.
func (r removal) deletions(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest, like Deletion) (all []Deletion, _ error) {
	like.Partition = archived.Partition
	if r.floor > m.Start() {
		d := like
		d.Offsets = manifest.Range{First: m.Start(), End: r.floor}
		for e, err := range archived.Entries(ctx, m, 0) {
			if err != nil {
				return nil, err
			}
			if e.End > r.floor {
				break
			}
			if e.Kind == manifest.Data {
				d.Entries, d.Bytes = d.Entries+1, d.Bytes+e.Log.Size
			}
		}
		all = append(all, d)
	}
	for _, diverged := range r.diverged {
		d := like
		d.Diverged, d.Offsets, d.Entries, d.Bytes = true, diverged.Range(), diverged.Totals().Entries, diverged.Totals().Bytes
		all = append(all, d)
	}
	return all, nil
}

// remove commits what decide chooses, and only then deletes the objects, the predecessors' last. If
// the manifest changes meanwhile, decide chooses again. It returns the new manifest.
func (c *Collector) remove(
	ctx context.Context, topic manifest.Topic, archived *manifest.Partition, m *manifest.Manifest, like *Deletion,
	decide func(*manifest.Manifest) (history, removal, error),
) (*manifest.Manifest, error) {
	var (
		h         history
		r         removal
		deletions []Deletion
	)
	ctx = store.WithReserve(ctx) // The commit can need a new page, also when the store is full.
	m, err := archived.Update(ctx, m, func(edit *manifest.Edit) (err error) {
		base := edit.Base()
		h, r, err = decide(base)
		if err != nil || base.Tombstone || base.Sealed && like.Reason != Trimmed {
			h, deletions = nil, nil
			return err
		}
		own := r.within(base)
		if deletions, err = c.checkRemoval(ctx, topic, h, own, *like); err != nil || c.DryRun {
			return err
		}
		// The floor rises even where nothing is below it, to keep a backfill out.
		if _, err := edit.ExpireSealed(ctx, own.floor); err != nil {
			return err
		}
		return edit.DropDiverged(ctx, own.drops)
	})
	if err != nil || h == nil {
		return m, err
	}
	for _, d := range deletions {
		c.report(d)
	}
	return m, c.expirePredecessors(ctx, topic, h, r, *like)
}

// checkRemoval spells out the commit of r to the partition's own manifest. The floor never
// falls again, so a hold on a predecessor stops it from hiding any of that one's history.
func (c *Collector) checkRemoval(
	ctx context.Context, topic manifest.Topic, h history, r removal, like Deletion,
) ([]Deletion, error) {
	reached := 1
	for i, part := range h {
		if part.Shown.Len() > 0 && part.Shown.First < r.floor {
			reached = i + 1
		}
	}
	predecessors, err := c.checkPredecessors(ctx, topic, h[:reached])
	if err != nil {
		return nil, err
	}
	owned := 1 + len(slices.DeleteFunc(predecessors, func(p predecessor) bool { return !p.owned }))
	own, err := r.deletions(ctx, h[0].Partition, h[0].Manifest, like)
	return append(h.hidden(r.floor, owned, like), own...), err
}

// load returns a partition's manifest, or nil if it was never archived.
func load(ctx context.Context, archived *manifest.Partition) (*manifest.Manifest, error) {
	m, err := archived.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return m, err
}
