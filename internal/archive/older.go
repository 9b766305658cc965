package archive

import (
	"context"
	"iter"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// OlderPrefix looks at the records of a data entry, from an offset on, up to the
// first that is stamped at or after timestamp. It returns the offset after the
// last older one, or 0 if there is none, and whether a newer one follows.
func (r *Reader) OlderPrefix(
	ctx context.Context, partition *manifest.Partition, e manifest.Entry, from, timestamp int64,
) (end int64, newerFollows bool, _ error) {
	v := view{reader: r, partition: partition}
	times, err := v.reader.index(ctx, entry.TimeIndex(v.partition, e))
	if err != nil {
		return 0, false, err
	}
	if skipped := segment.SeekTime(times, e.First, timestamp); skipped > max(e.First, from) {
		from, end = skipped, skipped
	}
	for s, err := range v.recordStamps(ctx, e, from) {
		switch {
		case err != nil:
			return 0, false, err
		case s.Time >= timestamp:
			return end, true, nil
		case s.Time >= 0:
			end = s.Offset + 1
		}
	}
	return end, false, nil
}

// OlderOffsets yields the offsets of a data entry's records, from an offset on,
// that are stamped before timestamp. No index has them, so it reads every batch.
func (r *Reader) OlderOffsets(
	ctx context.Context, partition *manifest.Partition, e manifest.Entry, from, timestamp int64,
) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		for s, err := range (view{reader: r, partition: partition}).recordStamps(ctx, e, from) {
			if (err != nil || s.Time >= 0 && s.Time < timestamp) && !yield(s.Offset, err) {
				return
			}
		}
	}
}

// recordStamps leaves out transaction markers, which no consumer sees, and ends at an error.
func (v view) recordStamps(ctx context.Context, e manifest.Entry, from int64) iter.Seq2[segment.Stamp, error] {
	return func(yield func(segment.Stamp, error) bool) {
		wanted := func(b segment.Batch) bool { return !b.IsControl() }
		err := v.stamps(ctx, e, max(from, e.First), from, wanted, func(s segment.Stamp) bool { return yield(s, nil) })
		if err != nil {
			yield(segment.Stamp{}, err)
		}
	}
}
