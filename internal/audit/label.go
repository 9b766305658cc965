package audit

import (
	"context"
	"fmt"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/manifest"
)

// judgeByLabel is for an encrypted object whose writer stopped before it had stored the table of its batches.
// All that it shows without a key is where its log had got to, and the leader epoch there. Two logs with one epoch
// at one offset are the same up to there, so the history must have that epoch there, and a record at each offset before.
// Diverged entries prove nothing, since they and the history are different logs.
func (c *comparison) judgeByLabel(ctx context.Context, object Object, log entry.Log) (worth Worth, why string, _ error) {
	label, err := log.Label(ctx)
	if err != nil {
		return Needed, "", err
	}
	const encrypted = "it is encrypted, and may have "
	if label.End <= object.First() {
		return Needed, encrypted + "any offsets", nil
	}
	history := Prover{History: c.History}
	for offset := max(object.First(), c.Floor); offset < label.End; {
		entries := history.entriesAt(offset)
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
			if batch.First < label.End && label.End <= batch.End && batch.Epoch != label.Epoch {
				return Needed, fmt.Sprintf(encrypted+"other records up to offset %d than the archive has", label.End-1), nil
			}
			next, whole = batch.End, batch.First <= offset && batch.Records == batch.End-batch.First
		}
		if !whole && worth == Redundant {
			worth = Uncompacted
			why = fmt.Sprintf(encrypted+"records from offset %d on that compaction removed from the archive's copy", offset)
		}
		offset = next
	}
	return worth, why, nil
}
