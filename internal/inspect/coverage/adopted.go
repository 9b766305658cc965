package coverage

import (
	"context"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/manifest"
)

// addHistory makes the summary that of the whole log.
func (a *archiveSummary) addHistory(ctx context.Context, m *manifest.Manifest, history archive.History) error {
	a.adopted, a.sealed = m.Adopted, m.Sealed
	if a.uploaded.Before(m.Adopted.Time) { // no record can have waited for an agent since before the restore
		a.uploaded = m.Adopted.Time
	}
	if !m.HasAdopted() {
		return nil
	}
	// What a predecessor has dropped is gone for good, like that below the floor.
	a.First, a.floor = history.Start, history.Start
	gaps, err := history.Gaps(ctx)
	a.gaps = append(gaps, a.gaps...)
	for _, part := range slices.Backward(history.Parts) {
		if part.Cloned && a.cloned.Len() == 0 {
			a.cloned, a.clonedFrom = manifest.Range{First: history.Start, End: part.Shown.End}, part.Link.TopicRef
		}
		if a.newest < 0 && err == nil { // without it, the tail's first record would seem to be the first that waits
			var totals manifest.Totals
			totals, err = part.ReadTotals(ctx)
			a.newest = totals.MaxTimestamp
		}
	}
	return err
}

// adoptedFrom returns the entries of a manifest's history that end after an offset.
func adoptedFrom(
	ctx context.Context, partition *manifest.Partition, m *manifest.Manifest, offset int64,
) (entries []manifest.Entry, _ error) {
	later := *m
	later.Floor = max(m.Floor, offset)
	history, err := archive.ReadHistory(ctx, partition, &later)
	if err != nil {
		return nil, err
	}
	for _, part := range history.Parts {
		shown, err := part.ReadEntries(ctx)
		if err != nil {
			return nil, err
		}
		for _, e := range shown {
			e.End = min(e.End, part.Shown.End)
			entries = append(entries, e)
		}
	}
	return entries, history.Err
}

// checkRestore comes before the check of the agent, which these faults stop.
func (e evaluation) checkRestore() finding {
	switch a := e.archived; {
	case a == nil:
	case a.sealed:
		return finding{Incomplete, "A restore has adopted the topic and sealed its archive, so no later record is archived. " +
			"Send producers to the restored topic, which sediment ls names."}
	case e.position.LogStart < a.adopted.Tail, e.position.HighWatermark < a.adopted.Offset:
		return finding{Diverged, fmt.Sprintf("The log of broker %d is not the one that the restore gave it, so its records "+
			"have offsets that belong to the adopted history. Stop the producers, delete the topic, and restore it again.", e.leader)}
	}
	return finding{}
}
