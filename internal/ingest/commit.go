package ingest

import (
	"context"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/manifest"
)

// Commit sums up what one write of the manifest has added.
type Commit struct {
	manifest.Range
	// These count only entries that have a .log.
	Entries, Bytes, Records int64
	// Erased counts the records that were left out, since an erasure has removed them.
	Erased int64
	// StoredBytes is what the .log objects take in the store.
	StoredBytes int64
	// MissingDeletions counts the entries from which compaction may have removed a tombstone.
	MissingDeletions int64
	Gaps             []manifest.Range
}

// Damage is a batch of the source that has failed its checks.
type Damage struct {
	// Err names the file, the fault and the remedy.
	Err     error
	Segment Segment
	// Offset is where the sound batches before it end.
	Offset int64
	// AtEnd means that the archive has nothing after it.
	AtEnd bool
}

// commitResults commits what is sound in results, and returns how many ranges that
// finishes. Only the last of them can have failed.
func (p *Partition) commitResults(ctx context.Context, results []uploadResult) (int, error) {
	sound, last := results, results[len(results)-1]
	if last.err != nil {
		sound = results[:len(results)-1]
	}
	if err := p.commit(ctx, sound); err != nil {
		return 0, err
	}
	p.noteRefusals(sound)
	err := last.err
	if err == nil && last.damage != nil {
		err = p.reportDamage(ctx, last)
	}
	if err != nil {
		return len(results) - 1, err
	}
	return len(results), nil
}

func (p *Partition) reportDamage(ctx context.Context, r uploadResult) error {
	offset := AsDamage(r.damage).Offset
	// A log that is being truncated looks damaged.
	if err := p.job.Fence.Confirm(ctx, min(offset+1, r.End)); err != nil {
		return err
	}
	return p.job.Supervisor.OnDamage(Damage{
		Err:     fmt.Errorf("%w; a backfill from another replica repairs the archive", r.damage),
		Segment: r.Segment, Offset: offset, AtEnd: r.End > p.current.End,
	})
}

// commit adds the entries of results to the manifest, in one conditional write.
func (p *Partition) commit(ctx context.Context, results []uploadResult) error {
	// Readers take an entry that is older than one before it for a sign of a backfill.
	now, end := p.engine.Now(), int64(0)
	var entries []*entry.Written
	for _, r := range results {
		for i := range r.entries {
			e := &r.entries[i]
			if e.Kind == manifest.Data {
				e.Uploaded = now
			}
			entries, end = append(entries, e), max(end, e.End)
		}
	}
	if len(entries) == 0 {
		return nil
	}
	if err := p.markDeletions(ctx, entries); err != nil {
		return err
	}
	if err := p.job.Fence.Confirm(ctx, end); err != nil {
		return err
	}
	var gaps []manifest.Range
	next, err := p.archived.Update(ctx, p.current, func(edit *manifest.Edit) (err error) {
		gaps, err = p.addResults(ctx, edit, results)
		return err
	})
	if err != nil {
		return err
	}
	p.current = next
	p.report(entries, gaps)
	return nil
}

// addResults puts results into the edit, and returns the gaps that this opens.
func (p *Partition) addResults(ctx context.Context, edit *manifest.Edit, results []uploadResult) (gaps []manifest.Range, _ error) {
	if p.job.Fence.Leads() {
		if err := edit.Fence(p.job.Fence.Epoch()); err != nil {
			return nil, err
		}
	}
	for _, r := range results {
		if err := p.checkPlanHolds(edit.Base(), r.Range); err != nil {
			return nil, err
		}
		entries := slices.Clone(r.entries)
		if r.End <= p.planned.Start() {
			slices.Reverse(entries)
		}
		for _, e := range entries {
			gap, err := p.addEntry(ctx, edit, r.Segment, e)
			if err != nil {
				return nil, err
			}
			if gap.Len() > 0 {
				gaps = append(gaps, gap)
			}
		}
	}
	return gaps, nil
}

func (p *Partition) addEntry(ctx context.Context, edit *manifest.Edit, from Segment, e entry.Written) (gap manifest.Range, err error) {
	e.Abandoned, err = p.lostMarkers(ctx, edit, from, e)
	if err != nil {
		return gap, err
	}
	if len(e.Abandoned) > 0 {
		p.job.Log.Warn().Int64("first", e.First).Ints64("producer_ids", e.Abandoned).
			Msg("compaction may have removed the markers of transactions that are open here; they count as aborted")
	}
	gap, err = edit.Add(ctx, e.Entry, e.Transactions)
	if e.Kind == manifest.Gap {
		gap = e.Range
	}
	// A batch from before the cluster's epochs started again must not fence its leader.
	epoch, n := p.job.Fence.Epoch(), len(e.Epochs)
	if n > 0 && e.End > p.current.End && epoch != manifest.NoEpoch && e.Epochs[n-1].Epoch > epoch {
		edit.ForgetEpoch()
	}
	return gap, err
}

// checkPlanHolds refuses a range if another writer has undone what its plan rested on.
func (p *Partition) checkPlanHolds(stored *manifest.Manifest, r manifest.Range) error {
	appends := r.End > p.current.End
	if stored.Generation != p.planned.Generation || stored.Floor > r.First || appends && stored.End != p.current.End {
		return fmt.Errorf("%w since offsets [%d, %d) were planned", manifest.ErrStale, r.First, r.End)
	}
	return nil
}

func (p *Partition) report(entries []*entry.Written, gaps []manifest.Range) {
	log := &p.job.Log
	sum := Commit{Range: manifest.Range{First: entries[0].First, End: entries[len(entries)-1].End}, Gaps: gaps}
	for _, e := range entries {
		if e.Kind == manifest.Data {
			sum.Entries, sum.Bytes, sum.Records = sum.Entries+1, sum.Bytes+e.Log.Size, sum.Records+e.Records
			sum.StoredBytes, sum.Erased = sum.StoredBytes+e.StoredLog().Size, sum.Erased+e.Erased
			log.Debug().Int64("first", e.First).Int64("end", e.End).Int64("bytes", e.Log.Size).Str("stem", e.Stem).
				Msg("committed an entry")
		}
		if e.Deletions == manifest.DeletionsMissing {
			sum.MissingDeletions++
			log.Warn().Int64("first", e.First).Int64("end", e.End).
				Msg("deletions may be missing: compaction may have removed tombstones at these offsets before they were copied")
		}
	}
	for _, gap := range gaps {
		log.Warn().Int64("first", gap.First).Int64("end", gap.End).
			Msg("recorded a gap: these offsets could not be read here; a backfill from a replica that has them fills it")
	}
	p.job.Supervisor.OnCommit(sum)
}

// recordGapTo records as lost whatever lies between the archive's end and offset.
func (p *Partition) recordGapTo(ctx context.Context, offset int64) error {
	lost := manifest.Range{First: p.current.End, End: offset}
	if lost.Len() == 0 {
		return nil
	}
	gap := entry.Written{Entry: manifest.Entry{Range: lost, Kind: manifest.Gap}}
	return p.commit(ctx, []uploadResult{{SegmentRange: SegmentRange{Range: lost}, entries: []entry.Written{gap}}})
}
