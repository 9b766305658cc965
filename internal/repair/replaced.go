package repair

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// Only a manifest says which entries were merged or erased. Without it, these functions
// tell that from the objects: an erasure's holes from compaction's, and a copy from what it replaced.

// explainHoles takes a sparse range for an erased one if its batches show that. An erasure removes no
// whole batch, and takes the timestamp from one that it empties. Compaction does the opposite.
func (p *partitionRepair) explainHoles(file *logFile, r logRange) (logRange, error) {
	if !r.sparse {
		return r, nil
	}
	walker, err := file.section(r.from, r.to, r.base).Walk(r.First)
	var erased int64
	var thinned bool
	for next := r.First; err == nil && next < r.End; {
		var b segment.Header
		if b, err = walker.Next(); err != nil {
			break
		}
		holes, emptied := b.End-b.First-b.Records, b.Records == 0 && b.MaxTime == segment.None
		if b.First > next || holes > 0 && !emptied && (p.compacted || b.First >= p.erasures.End || b.Records == 0) {
			return r, nil
		}
		erased, thinned, next = erased+holes, thinned || holes > 0 && !emptied, b.End
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return r, err
	}
	if thinned && p.topic.record.CleanupPolicy == "" { // It may be either, and so does not show that the topic is compacted.
		r.mayBeErased = true
		return r, nil
	}
	r.sparse, r.Deletions = false, manifest.DeletionsKept
	if p.archive.Format() >= manifest.Format2 {
		r.Erased = erased
	}
	return r, nil
}

// onlyRewritten reports whether an entry says that its holes are not from compaction which could lose anything.
func onlyRewritten(e manifest.Entry, floor int64) bool {
	return e.Deletions == manifest.DeletionsKept && (e.Erased > 0 || e.First < floor)
}

// findReplaced links each unnamed candidate to a copy that was made to replace it. The candidates are in order.
func (pl *planner) findReplaced(ctx context.Context) error {
	unnamed := slices.DeleteFunc(slices.Clone(pl.candidates), func(c *candidate) bool {
		return c.named || c.borrowed || !c.inPlace || c.found.refusal != nil
	})
	for i, old := range unnamed {
		from := i
		for from > 0 && unnamed[from-1].First == old.First {
			from--
		}
		for _, c := range unnamed[from:] {
			if c.First != old.First || old.replacedBy != nil {
				break
			}
			if c == old || c.replacedBy == old || c.End < old.End || c.object.Generation < old.object.Generation {
				continue
			}
			replaces, err := pl.replaces(ctx, c, old)
			if err != nil {
				return err
			}
			if replaces {
				old.replacedBy = c
			}
		}
	}
	return nil
}

// replaces takes two candidates with the same first offset, of which c is neither the shorter nor the older.
func (pl *planner) replaces(ctx context.Context, c, old *candidate) (bool, error) {
	if c.End > old.End { // A merge wins by its length, unless the empty ranges that it spans make it look compacted.
		if !c.sparse || old.sparse {
			return false, nil
		}
		prover := pl.prover()
		prover.History, prover.Diverged = []manifest.Entry{pl.withStoredTable(c.Entry)}, nil
		verdict, err := prover.Judge(ctx, old.object)
		return verdict.Worth == audit.Redundant, err
	}
	if !slices.Equal(c.Epochs, old.Epochs) || c.Records-c.found.Dropped != old.Records-old.found.Dropped {
		return false, nil
	}
	if c.found.Dropped < old.found.Dropped {
		c.sparse, c.mayBeErased = old.sparse, old.mayBeErased
		if c.Erased = old.Erased + old.found.Dropped - c.found.Dropped; !c.sparse {
			c.Deletions = manifest.DeletionsKept
		}
		return true, nil
	}
	if c.Log.Size != old.Log.Size || c.MaxTimestamp != old.MaxTimestamp {
		return false, nil
	}
	if c.Encrypted() && old.Encrypted() { // It may have been encrypted to another key.
		label, err := pl.repair.logOf(c.object, nil).Label(ctx)
		return label.Copy, err
	}
	return cmp.Or(trueFirst(c.Encrypted(), old.Encrypted()), trueFirst(c.Compressed(), old.Compressed())) < 0, nil
}
