package retention

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// removal is what is to go from one manifest: a prefix, and some divergences.
type removal struct {
	floor    int64
	diverged []manifest.Divergence
}

func (r removal) isEmpty(m *manifest.Manifest) bool {
	return r.floor <= m.Start() && len(r.diverged) == 0
}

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
func older(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest, cutoff time.Time, maxBytes int64) (r removal, next time.Time, _ error) {
	for _, d := range m.Diverged {
		if divergenceDated(d).Before(cutoff) {
			r.diverged = append(r.diverged, d)
		}
	}
	left := m.Totals().Bytes
	for e, err := range archived.Entries(ctx, m, 0) {
		if err != nil {
			return removal{}, next, err
		}
		if e.Kind != manifest.Data {
			continue // it goes with the data after it
		}
		if left -= e.Log.Size; !dated(e).Before(cutoff) && (maxBytes == 0 || left < maxBytes) {
			return r, dated(e), nil
		}
		r.floor = e.End
	}
	return r, next, nil
}

// deletions spells out a removal, as copies of like.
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

// remove commits what decide chooses, and only then deletes the objects. If the
// manifest changes meanwhile, decide chooses again. It returns the new manifest.
func (c *Collector) remove(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest, like *Deletion, decide func(*manifest.Manifest) (removal, error)) (*manifest.Manifest, error) {
	var deletions []Deletion
	ctx = store.WithReserve(ctx) // The commit can need a new page, also when the store is full.
	m, err := archived.Update(ctx, m, func(edit *manifest.Edit) error {
		deletions = nil
		base := edit.Base()
		r, err := decide(base)
		if err != nil || base.Tombstone {
			return err
		}
		// Offsets past the end were never archived, so they are not ours to give up.
		r.floor = min(r.floor, base.End)
		if deletions, err = r.deletions(ctx, archived, base, *like); err != nil || c.DryRun {
			return err
		}
		// The floor rises even where nothing is below it, to keep a backfill out.
		if _, err := edit.Expire(ctx, r.floor); err != nil {
			return err
		}
		return edit.DropDiverged(ctx, r.drops)
	})
	if err != nil {
		return nil, err
	}
	for _, d := range deletions {
		c.report(d)
	}
	return m, nil
}

// load returns a partition's manifest, or nil if it was never archived.
func load(ctx context.Context, archived *manifest.Partition) (*manifest.Manifest, error) {
	m, err := archived.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return m, err
}
