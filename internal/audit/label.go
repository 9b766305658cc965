package audit

import (
	"context"
	"fmt"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/manifest"
)

// judgeByLabel is for an encrypted object whose writer stopped before it had stored the table of its
// batches. All that it shows without a key is a bound on its offsets, and its writer's leader epoch.
// So the history must have a record at each of those offsets, and none from a later leader.
func (c *comparison) judgeByLabel(ctx context.Context, object Object, log entry.Log) (worth Worth, why string, _ error) {
	label, err := log.Label(ctx)
	if err != nil {
		return Needed, "", err
	}
	const encrypted = "it is encrypted, and may have "
	for offset := max(object.First(), c.Floor); offset < label.End; {
		entries := c.entriesAt(offset)
		c.closeUnless(entries)
		if len(entries) == 0 {
			return Needed, fmt.Sprintf(encrypted+"offsets from %d on, which the archive lacks", offset), nil
		}
		e, next, whole := entries[0], entries[0].End, false
		if e.Kind == manifest.Data {
			batch, usable, err := c.archivedAt(ctx, e, offset)
			if !usable {
				return Needed, unusable(offset), err
			}
			if label.Epoch != manifest.NoEpoch && batch.Epoch > label.Epoch && batch.First < label.End {
				return Needed, fmt.Sprintf(encrypted+"other records at offset %d than the archive has", batch.First), nil
			}
			next, whole = batch.End, batch.First <= offset && batch.Records == batch.End-batch.First
		}
		if !whole && worth == Redundant {
			worth, why = Uncompacted, fmt.Sprintf(encrypted+"records from offset %d on that compaction removed from the archive's copy", offset)
		}
		offset = next
	}
	return worth, why, nil
}
