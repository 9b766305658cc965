package archive

import (
	"context"
	"errors"
	"fmt"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Found is the answer to a lookup by time. As in Kafka's protocol, both fields
// are -1 if there is no such record.
type Found struct{ Offset, Timestamp int64 }

func notFound() Found { return Found{-1, -1} }

// OffsetAt returns the first record whose timestamp is at least the given one,
// if it lies below [Bounds.Limit]. Unless gaps are skipped, it is [ErrGap] if no
// earlier record stands between a gap and the answer: the time may lie in the gap.
func (r *Reader) OffsetAt(ctx context.Context, p layout.Partition, timestamp int64, committed bool) (Found, error) {
	return r.lookUp(ctx, p, committed, func(v view) (Found, error) {
		found, err := v.offsetAt(ctx, max(timestamp, 0))
		if err == nil && !r.options.SkipGaps {
			err = v.checkNoGapBefore(ctx, found, timestamp)
		}
		return found, err
	})
}

// MaxTimestamp returns the first record that has the partition's largest
// timestamp, if it lies below [Bounds.Limit].
func (r *Reader) MaxTimestamp(ctx context.Context, p layout.Partition, committed bool) (Found, error) {
	return r.lookUp(ctx, p, committed, func(v view) (Found, error) {
		largest, err := v.maxTimestamp(ctx)
		if err != nil || largest < 0 {
			return notFound(), err
		}
		return v.offsetAt(ctx, largest)
	})
}

func (r *Reader) lookUp(
	ctx context.Context, p layout.Partition, committed bool, find func(view) (Found, error),
) (Found, error) {
	v, err := r.view(ctx, p, r.options.Refresh)
	if err != nil {
		return notFound(), err
	}
	found, err := withView(ctx, v, func(v view) (Found, error) {
		found, err := find(v)
		if err != nil || found.Offset >= v.Limit(committed) {
			return notFound(), err
		}
		return found, nil
	})
	return found, r.evictIfDamaged(err)
}

func (v view) offsetAt(ctx context.Context, timestamp int64) (Found, error) {
	for part, err := range v.parts(0) {
		if err != nil {
			return notFound(), err
		}
		if found, err := part.ownOffsetAt(ctx, timestamp); err != nil || found != notFound() {
			return found, err
		}
	}
	return notFound(), nil
}

func (v view) ownOffsetAt(ctx context.Context, timestamp int64) (Found, error) {
	for e, err := range v.entriesOf(ctx, v.Start, func(p manifest.Page) bool { return p.MaxTimestamp >= timestamp }) {
		if err != nil || e.First >= v.End {
			return notFound(), err
		}
		if e.Kind != manifest.Data || e.MaxTimestamp < timestamp {
			continue
		}
		// An entry can have no answer after all: the record is below the floor, or was compacted away.
		if found, err := v.offsetIn(ctx, e, timestamp); err != nil || found != notFound() {
			return found, err
		}
	}
	return notFound(), nil
}

func (v view) offsetIn(ctx context.Context, e manifest.Entry, timestamp int64) (Found, error) {
	times, err := v.reader.index(ctx, entry.TimeIndex(v.partition, e))
	if err != nil {
		return notFound(), err
	}
	found := notFound()
	err = v.scan(ctx, e, segment.SeekTime(times, e.First, timestamp), timestamp, func(s segment.Stamp) bool {
		found = Found{s.Offset, s.Time}
		return false
	})
	return found, err
}

// scan calls take with each record of e, from offset and the floor on, that has
// at least the timestamp, until take returns false.
func (v view) scan(ctx context.Context, e manifest.Entry, offset, timestamp int64, take func(segment.Stamp) bool) error {
	start := v.startOf(e.End)
	wanted := func(b segment.Batch) bool { return b.MaxTime >= timestamp }
	return v.stamps(ctx, e, max(offset, start), start, wanted, func(s segment.Stamp) bool {
		return s.Offset < v.End && (s.Time < timestamp || take(s))
	})
}

// stamps calls yield with the stamps, from offset first on, of e's wanted batches
// that end after offset seek, until yield returns false. yield must not decode.
func (v view) stamps(
	ctx context.Context, e manifest.Entry, seek, first int64,
	wanted func(segment.Batch) bool, yield func(segment.Stamp) bool,
) error {
	log := v.openLog(e)
	for batch, err := range log.batches(ctx, seek) {
		if err != nil {
			return err
		}
		if !wanted(batch) {
			continue
		}
		more := true
		err := v.reader.decoder.Stamps(ctx, batch, first, func(s segment.Stamp) bool {
			more = yield(s)
			return more
		})
		switch {
		case errors.Is(err, segment.ErrMalformed):
			return log.object.Stored.Damaged(err)
		case errors.Is(err, ErrTooLarge):
			return fmt.Errorf("%s: %w", v.partition, err)
		case err != nil || !more:
			return err
		}
	}
	return nil
}

// maxTimestamp returns the largest timestamp from the floor on, or -1.
func (v view) maxTimestamp(ctx context.Context) (largest int64, _ error) {
	largest = -1
	for part, err := range v.parts(0) {
		if err == nil {
			largest, err = part.ownMaxTimestamp(ctx, largest)
		}
		if err != nil {
			return 0, err
		}
	}
	return largest, nil
}

// ownMaxTimestamp returns largest, unless the manifest's own entries show a larger timestamp.
func (v view) ownMaxTimestamp(ctx context.Context, largest int64) (int64, error) {
	partly := func(p manifest.Page) bool { return v.hidesSome(p.Range) }
	for _, page := range v.manifest.Pages {
		if !partly(page) {
			largest = max(largest, page.MaxTimestamp)
		}
	}
	var trimmed []manifest.Entry
	for e, err := range v.entriesOf(ctx, v.Start, partly) {
		switch {
		case err != nil:
			return 0, err
		case e.Kind != manifest.Data, e.First >= v.End, e.End <= v.Start:
		case v.hidesSome(e.Range):
			trimmed = append(trimmed, e)
		default:
			largest = max(largest, e.MaxTimestamp)
		}
	}
	for _, e := range trimmed {
		if e.MaxTimestamp <= largest {
			continue
		}
		err := v.scan(ctx, e, v.Start, largest+1, func(s segment.Stamp) bool {
			largest = max(largest, s.Time)
			return largest < e.MaxTimestamp
		})
		if err != nil {
			return 0, err
		}
	}
	return largest, nil
}

func (v view) hidesSome(r manifest.Range) bool { return r.First < v.startOf(r.End) || r.End > v.End }

// checkNoGapBefore returns the gap that found, or with nothing the archive's end, directly follows.
func (v view) checkNoGapBefore(ctx context.Context, found Found, timestamp int64) error {
	offset := found.Offset
	if found == notFound() {
		offset = v.End
	}
	for offset > v.Start {
		e, err := v.entryAt(ctx, offset-1)
		switch {
		case err != nil:
			return err
		case e.First >= offset:
			return nil // a branch of diverged entries starts here
		case e.Kind == manifest.Gap:
			return gapError(v.partition, e.Range)
		case e.Kind == manifest.Data:
			if earlier, err := v.hasEarlier(ctx, e, offset, timestamp); earlier || err != nil {
				return err
			}
		}
		offset = e.First
	}
	return nil
}

// hasEarlier reports whether e has a record below offset, or a batch that is stamped before the time.
func (v view) hasEarlier(ctx context.Context, e manifest.Entry, offset, timestamp int64) (earlier bool, _ error) {
	switch {
	case e.Records == 0 && e.MaxTimestamp < 0: // an erasure has emptied it
		return false, nil
	case offset == e.End, offset == v.End, 0 <= e.FirstTimestamp && e.FirstTimestamp < timestamp:
		return true, nil
	}
	v, err := v.at(offset - 1)
	if err != nil {
		return false, err
	}
	// Its first records may have no timestamp, as in format 0. The block is mostly the one that had the answer.
	everyBatch := func(segment.Batch) bool { return true }
	err = v.stamps(ctx, e, e.First, e.First, everyBatch, func(s segment.Stamp) bool {
		earlier = s.Offset < offset
		return false
	})
	return earlier, err
}

// entryAt returns the entry that has an offset of the archive.
func (v view) entryAt(ctx context.Context, offset int64) (e manifest.Entry, err error) {
	if v, err = v.at(offset); err != nil {
		return e, err
	}
	for e, err = range v.entries(ctx, offset) {
		break
	}
	return e, err
}
