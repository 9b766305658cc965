package audit

import (
	"context"
	"fmt"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// judgeByLabel is for an encrypted object whose writer stopped before it had stored the table of its batches.
// All that it shows without a key is where its log had got to, and the leader epoch there. Two logs with one epoch
// at one offset are the same up to there, so the history must have that epoch there, and a record at each offset before.
// Diverged entries and the history are different logs, so a diverged entry counts only alone, for a rewrite of it.
func (c *comparison) judgeByLabel(ctx context.Context) (Worth, string, error) {
	label, err := c.unnamed.Label(ctx)
	if err != nil {
		return Needed, "", err
	}
	if label.End <= c.object.First() {
		return Needed, encrypted + "any offsets", nil
	}
	worth, why, err := c.compareLabel(ctx, label, c.History)
	for _, e := range c.Diverged {
		e.First = Object{Name: e.Stem}.First() // [From] may have raised it
		rewritten := e.Kind == manifest.Data && e.First == c.object.First() && e.End == label.End && (label.Copy || e.Erased > 0)
		if err != nil || worth == Redundant || !rewritten {
			continue
		}
		other, reason, err := c.compareLabel(ctx, label, []manifest.Entry{e})
		if err != nil {
			return Needed, "", err
		}
		if other < worth {
			worth, why = other, reason
		}
	}
	return worth, why, err
}

const encrypted = "it is encrypted, and may have "

// compareLabel holds a label against the entries of one log.
func (c *comparison) compareLabel(ctx context.Context, label keys.Label, log []manifest.Entry) (worth Worth, why string, _ error) {
	c.closeUnless(nil)
	history := Prover{History: log}
	for offset := max(c.object.First(), c.Floor); offset < label.End; {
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
			next, whole = batch.End, batch.First <= offset && !hasHoles(batch) || c.isOnlyTrimmed(e, batch)
		}
		switch {
		case whole, worth != Redundant:
		case label.Copy && (c.predatesObject(e) || e.Merges > 0 || e.Erased > 0): // a copy has no more than its source
		case e.Erased > 0:
			worth, why = judgeErased(e, offset)
		default:
			worth = Uncompacted
			why = fmt.Sprintf(encrypted+"records from offset %d on that compaction removed from the archive's copy", offset)
		}
		offset = next
	}
	return worth, why, nil
}

// predatesObject reports whether the unnamed object can have been made from an entry.
func (c *comparison) predatesObject(e manifest.Entry) bool {
	generation, _ := layout.Generation(e.Stem + layout.LogSuffix)
	return generation <= c.object.Generation
}

// eitherIsCopy reports whether the unnamed object may have been made from an entry, or the entry from it.
func (c *comparison) eitherIsCopy(ctx context.Context, e manifest.Entry) (bool, error) {
	if generation, _ := layout.Generation(e.LogName()); generation >= c.object.Generation {
		if e.Merges > 0 || e.Erased > 0 {
			return true, nil
		}
		if copied, err := c.isCopy(ctx, e, entry.NewLog(c.Partition, e, nil)); copied || err != nil {
			return copied, err
		}
	}
	copied, err := c.isCopy(ctx, manifest.Entry{Encoding: c.object.Encoding()}, c.unnamed)
	return copied, err
}

func (c *comparison) isCopy(ctx context.Context, e manifest.Entry, log entry.Log) (_ bool, err error) {
	label, known := c.labels[log.Stored.Key]
	if !known && e.Encrypted() {
		label, err = log.Label(ctx)
	}
	if err != nil && !isDamage(err) {
		return false, err
	}
	c.labels[log.Stored.Key] = label
	return err == nil && label.Copy, nil
}
