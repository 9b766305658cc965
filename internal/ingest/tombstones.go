package ingest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Compaction removes a key's values when it first meets the key's tombstone, and
// the tombstone delete.retention.ms later. An archive that has such a value and
// not the tombstone would bring the key back.

// Uncleaned is a time at which the log cleaner had not touched the offsets from one on.
type Uncleaned struct {
	At   time.Time
	From int64
}

// markDeletions sets Deletions in each entry that has an offset without a record.
func (p *Partition) markDeletions(ctx context.Context, entries []*entry.Written) (err error) {
	var run *entryRun
	for _, e := range entries {
		if run == nil || run.end != e.First {
			run = &entryRun{partition: p, first: e.First}
		}
		switch {
		case e.Kind == manifest.Gap, e.Records == e.Len():
		case e.Records+e.Markers+e.Erased == e.Len():
			e.Deletions = manifest.DeletionsKept
		default:
			e.Deletions, err = run.deletionsFrom(ctx, e.First)
		}
		if err != nil {
			return err
		}
		run.end = e.End
		if e.Kind == manifest.Data {
			run.written = times.Later(run.written, e.Written())
		}
	}
	return nil
}

// entryRun is new entries that follow each other. They are of one listing, so
// what they need to know is found out at most once.
type entryRun struct {
	partition  *Partition
	first, end int64
	written    time.Time

	before    *earlierData
	retention time.Duration
	// ifOld is the verdict on those that are old enough to have lost a tombstone.
	ifOld manifest.Deletions
}

// deletionsFrom decides for a compacted entry that starts at offset first.
func (r *entryRun) deletionsFrom(ctx context.Context, first int64) (manifest.Deletions, error) {
	p, now := r.partition, r.partition.engine.Now()
	if r.before == nil {
		before, err := p.dataBefore(ctx, r.first)
		if err != nil {
			return "", err
		}
		retention, known := p.job.Source.DeleteRetention(ctx)
		if !known {
			retention = new(manifest.Topic).DeleteRetention() // Kafka's default
		}
		r.before, r.retention = before, retention
	}
	untouched := times.Later(r.written, r.before.written)
	if first >= p.job.Uncleaned.From {
		untouched = times.Later(untouched, p.job.Uncleaned.At)
	}
	if now.Sub(untouched) < r.retention {
		return manifest.DeletionsKept, nil
	}
	if r.ifOld == "" {
		r.ifOld = manifest.DeletionsMissing
		before := *r.before
		p.addAdopted(ctx, &before)
		// A value that this replica still had so recently has its tombstone yet.
		recent := !before.firstUpload.Before(p.job.CopyingSince) && now.Sub(before.firstUpload) < r.retention
		if before.bytes == 0 || recent || p.sourceStillHas(&before) {
			r.ifOld = manifest.DeletionsUnneeded
		}
	}
	return r.ifOld, nil
}

// earlierData describes the archive's data before an offset.
type earlierData struct {
	manifest.Range
	bytes int64
	// erased are the entries that an erasure has made smaller than the source's copy.
	erased []manifest.Entry
	// Later offsets were written after written.
	firstUpload, written time.Time
}

func (p *Partition) dataBefore(ctx context.Context, offset int64) (*earlierData, error) {
	before := &earlierData{written: p.current.Adopted.Time} // a restore comes before all of its own records
	for e, err := range p.archived.Entries(ctx, p.current, 0) {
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
		if e.Erased > 0 {
			before.erased = append(before.erased, e)
		}
		before.End, before.bytes = e.End, before.bytes+e.Log.Size
		before.firstUpload, before.written = times.Earlier(before.firstUpload, firstUpload(e)), times.Later(before.written, e.Written())
	}
	return before, nil
}

// firstUpload returns a time before which none of an entry was uploaded. A merged one has that of its newest part.
func firstUpload(e manifest.Entry) time.Time {
	if e.Merges == 0 {
		return e.Uploaded
	}
	if written := time.UnixMilli(e.FirstTimestamp); written.Before(e.Uploaded) {
		return written
	}
	return time.UnixMilli(0)
}

// addAdopted counts adopted history among the earlier data. What cannot be read
// may have any key, and must not stop uploads, so it counts as a size that no source has.
func (p *Partition) addAdopted(ctx context.Context, before *earlierData) {
	unknown := earlierData{bytes: math.MaxInt64}
	ancestors, err := p.archived.Ancestors(ctx, p.current, (*manifest.Partition).Load)
	if err != nil {
		*before = unknown
		return
	}
	for _, a := range ancestors {
		for e, err := range a.ShownEntries(ctx) {
			if err != nil {
				*before = unknown
				return
			}
			if e.Kind != manifest.Data {
				continue
			}
			if before.bytes == 0 {
				before.Range = e.Range
			}
			// It was not copied from this source, however recently.
			before.bytes, before.firstUpload = before.bytes+e.Log.Size, time.Time{}
			before.First, before.End = min(before.First, e.First), max(before.End, min(e.End, a.Shown.End))
		}
	}
}

// sourceStillHas reports whether the source has those offsets as they were archived,
// so that compaction has removed no archived value. It goes by their size, which
// any removal changes. What cannot be read proves nothing.
func (p *Partition) sourceStillHas(archived *earlierData) bool {
	segments, release, err := p.job.Source.Relist(archived.First)
	if err != nil {
		return false
	}
	defer release()
	var bytes, counted int64
	for _, e := range archived.erased {
		size, same := segments.haveRecordsOf(e, maxCountedBytes-counted)
		if !same {
			return false
		}
		bytes, counted = bytes+e.Log.Size-size, counted+size
	}
	for _, r := range segments.Cover(0, archived.Range) {
		if r.Segment.Swapping || archived.bytes > maxCountedBytes && r.Segment.isRemote() {
			return false
		}
		bytes += r.Size()
	}
	return bytes == archived.bytes
}

// maxCountedBytes bounds what is read of the source to count the records that were erased from the archive,
// or the bytes of a remote log.
const maxCountedBytes = 256 << 20

// haveRecordsOf reports whether the log has as many records at an entry's offsets as it had before any erasure, and their size.
func (segments Segments) haveRecordsOf(e manifest.Entry, maxBytes int64) (size int64, same bool) {
	var records int64
	for _, r := range segments.Cover(0, e.Range) {
		if size += r.Size(); size > maxBytes {
			return 0, false
		}
		found, err := new(batchCounter).scan(r, func() bool { return false })
		if err != nil {
			return 0, false
		}
		records += found
	}
	return size, records == e.Records+e.Erased
}
