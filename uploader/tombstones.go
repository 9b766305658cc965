package uploader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/watcher"
)

// Compaction removes a key's values when it first meets the key's tombstone, and
// the tombstone delete.retention.ms later. An archive that has such a value and
// not the tombstone would bring the key back.

// tombstoneCheck is what a pass needs to tell whether that can have happened.
type tombstoneCheck struct {
	replica
	// retention returns delete.retention.ms.
	retention func(context.Context) time.Duration
	// copyingSince is since when the archive has been written from this replica.
	copyingSince time.Time
	uncleaned    uncleaned
}

// uncleaned is a time at which the cleaner had not touched the offsets from one on.
type uncleaned struct {
	at   time.Time
	from int64
}

// precedent describes the archive's data before an offset.
type precedent struct {
	manifest.Range
	bytes int64
	// Later offsets were written after written.
	firstUpload, written time.Time
}

// judgeDeletions sets Deletions in each addition that has an offset without a record.
func (p *pass) judgeDeletions(ctx context.Context, ready []copied) error {
	// Additions that follow each other are of one listing, and so have the same precedent.
	var run *deletionRun
	for _, c := range ready {
		for i := range c.additions {
			a := &c.additions[i]
			if run == nil || run.end != a.First {
				run = &deletionRun{pass: p, first: a.First}
			}
			if err := run.judge(ctx, a); err != nil {
				return err
			}
		}
	}
	return nil
}

// deletionRun judges neighbouring additions. It finds out what it needs at most once.
type deletionRun struct {
	pass       *pass
	first, end int64
	written    time.Time

	before    *precedent
	retention time.Duration
	// ifOld is the verdict on those that are old enough to have lost a tombstone.
	ifOld manifest.Deletions
}

func (r *deletionRun) judge(ctx context.Context, a *addition) (err error) {
	switch {
	case a.Kind == manifest.Gap, a.Records == a.Len():
	case a.Records+a.markers == a.Len():
		a.Deletions = manifest.DeletionsKept
	case r.pass.tombstones != nil:
		a.Deletions, err = r.judgeCompacted(ctx, a.First)
	}
	if r.end = a.End; a.Kind == manifest.Data {
		r.written = later(r.written, a.Written())
	}
	return err
}

func (r *deletionRun) judgeCompacted(ctx context.Context, first int64) (_ manifest.Deletions, err error) {
	check, now := r.pass.tombstones, r.pass.stamp()
	if r.before == nil {
		if r.before, err = r.pass.precedent(ctx, r.first); err != nil {
			return "", err
		}
		r.retention = check.retention(ctx)
	}
	untouched := later(r.written, r.before.written)
	if first >= check.uncleaned.from {
		untouched = later(untouched, check.uncleaned.at)
	}
	if now.Sub(untouched) < r.retention {
		return manifest.DeletionsKept, nil
	}
	if r.ifOld == "" {
		r.ifOld = manifest.DeletionsMissing
		// A value that this replica still had so recently has its tombstone yet.
		recent := !r.before.firstUpload.Before(check.copyingSince) && now.Sub(r.before.firstUpload) < r.retention
		if r.before.bytes == 0 || recent || check.stillHas(r.before) {
			r.ifOld = manifest.DeletionsUnneeded
		}
	}
	return r.ifOld, nil
}

func (p *pass) precedent(ctx context.Context, offset int64) (*precedent, error) {
	before := &precedent{}
	for e, err := range p.place.Entries(ctx, p.current, 0) {
		if errors.Is(err, store.ErrNotFound) { // a later commit has replaced the page
			return nil, fmt.Errorf("%w: %w", manifest.ErrStale, err)
		}
		if err != nil {
			return nil, err
		}
		if e.End > offset {
			break
		}
		if e.Kind != manifest.Data {
			continue
		}
		if before.bytes == 0 {
			before.First, before.firstUpload = e.First, e.Uploaded
		}
		before.End, before.bytes = e.End, before.bytes+e.Log.Size
		before.firstUpload, before.written = earlier(before.firstUpload, e.Uploaded), later(before.written, e.Written())
	}
	return before, nil
}

// stillHas reports whether the replica has those offsets as they were archived,
// so that compaction has removed no archived value. It goes by their size, which
// any removal changes. What cannot be read proves nothing.
func (c *tombstoneCheck) stillHas(archived *precedent) bool {
	log := watcher.NewHolder(0).Log(c.statedID)
	defer log.Close()
	if err := log.Refresh(c.disk, archived.First); err != nil {
		return false
	}
	var bytes int64
	for _, p := range plan(log.Segments(), []manifest.Range{archived.Range}, 0, archived.End) {
		if p.segment.Dropped || p.segment.Swapping {
			return false
		}
		bytes += p.size()
	}
	return bytes == archived.bytes
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
