package repack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// maxAttempts is how often in a row other writers may overtake one step.
	maxAttempts = 10
	// A commit rewrites at most recodeEntries single entries, and stops taking more at recodeBytes.
	recodeEntries = 256
	recodeBytes   = 1 << 30
)

// partitionJob repacks one partition, in steps that each leave it whole.
type partitionJob struct {
	job      *Job
	rewriter *rewrite.Rewriter
	encoding entry.Encoding
	cold     ColdFunc
	manifest *manifest.Manifest
	// settled keeps a later pass from counting an entry of the history again.
	settled offsetSet
	report  Report
}

func (p *partitionJob) run(ctx context.Context) (err error) {
	if p.manifest, err = p.rewriter.Partition.Load(ctx); errors.Is(err, store.ErrNotFound) {
		return p.rewriter.Partition.CheckAbsence(ctx)
	}
	if err != nil || p.manifest.Tombstone {
		return err
	}
	if err := p.retry(ctx, p.measure); err != nil || p.report.Total.Before.Entries == 0 {
		return err
	}
	// The entry that the floor lies in comes first, since it can be merged only afterwards.
	floor := p.manifest.RemovedBelow()
	if err := p.recodeHistory(ctx, floor); err != nil {
		return err
	}
	p.settled = p.settled.with(manifest.Range{First: floor - 1, End: floor}) // Its first batch may still start there.
	if err := p.merge(ctx); err != nil {
		return err
	}
	if err := p.recodeHistory(ctx, p.manifest.End); err != nil {
		return err
	}
	return p.recodeDiverged(ctx)
}

// retry repeats a step, with a fresh manifest, for as long as other writers overtake it.
func (p *partitionJob) retry(ctx context.Context, step func(context.Context) error) error {
	for attempt := 1; ; attempt++ {
		err := staleIfOvertaken(ctx, p.rewriter.Partition, p.manifest, step(ctx))
		if !errors.Is(err, manifest.ErrStale) {
			return err
		}
		if attempt == maxAttempts {
			return fmt.Errorf("other writers keep changing it, so run this again later: %w", err)
		}
		m, err := p.rewriter.Partition.Load(ctx)
		if err != nil {
			return err
		}
		p.manifest = m
	}
}

func (p *partitionJob) measure(ctx context.Context) error {
	diverged, err := p.divergedEntries(ctx)
	if err != nil {
		return err
	}
	size := sizeOf(diverged...)
	for e, err := range p.rewriter.Partition.Entries(ctx, p.manifest, 0) {
		if err != nil {
			return err
		}
		size = size.plus(sizeOf(e))
	}
	p.report.Total = Change{size, size}
	return nil
}

// merge goes round again while that helps, so that another repack finds nothing to do. A run can
// end at a limit that no longer binds once it is merged, such as that on the number of its parts.
func (p *partitionJob) merge(ctx context.Context) error {
	for range maxMerges {
		before := p.report.Merged
		for cursor, more := (Cursor{}), true; more; {
			err := p.retry(ctx, func(ctx context.Context) error {
				result, err := p.mergeStep(ctx, cursor)
				if err == nil {
					cursor, more = result.Next, result.More
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		if p.job.DryRun || p.report.Merged == before {
			break
		}
	}
	return nil
}

func (p *partitionJob) mergeStep(ctx context.Context, from Cursor) (result Result, err error) {
	g := Merger{Rewriter: p.rewriter, Encoding: p.encoding, Cold: p.cold, OnDemand: true, Clock: p.job.Clock, settled: p.settled}
	if p.job.DryRun {
		result, err = p.previewStep(ctx, &g, from)
	} else {
		result, err = g.Step(ctx, p.manifest, from)
	}
	if err != nil {
		return result, err
	}
	p.manifest = result.Manifest
	p.report.Merged += result.Before.Entries
	p.report.noteChange(result.Change)
	for _, e := range result.Cold {
		p.report.noteCold(e)
		p.settled = p.settled.with(e.Range)
	}
	for _, u := range result.Unreadable {
		p.report.noteUnreadable(p.rewriter.Partition, u)
		p.settled = p.settled.with(u.Entry.Range)
	}
	return result, nil
}

func (p *partitionJob) previewStep(ctx context.Context, g *Merger, from Cursor) (Result, error) {
	s, err := g.planStep(ctx, p.manifest, from)
	if err != nil {
		return Result{}, err
	}
	merged, err := s.preview(ctx)
	for _, r := range merged {
		p.settled = p.settled.with(r)
	}
	return s.result(), err
}

func (p *partitionJob) recoder(diverged bool) recoder {
	return recoder{rewriter: p.rewriter, encoding: p.encoding, manifest: p.manifest, diverged: diverged, dryRun: p.job.DryRun}
}

// recodeHistory is for the entries that start below end.
func (p *partitionJob) recodeHistory(ctx context.Context, end int64) error {
	for from := int64(0); from < end; {
		err := p.retry(ctx, func(ctx context.Context) error {
			c := p.recoder(false)
			batch, next, err := p.nextBatch(ctx, c, manifest.Range{First: from, End: end})
			if err != nil {
				return err
			}
			settled, err := p.recode(ctx, c, batch)
			if err != nil {
				return err
			}
			for _, e := range settled {
				p.settled = p.settled.with(e.Range)
			}
			from = next
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// nextBatch returns the entries for one commit, and the offset from which to go on.
func (p *partitionJob) nextBatch(ctx context.Context, c recoder, within manifest.Range) (batch []manifest.Entry, next int64, _ error) {
	var bytes int64
	for e, err := range p.rewriter.Partition.Entries(ctx, p.manifest, within.First) {
		switch {
		case err != nil:
			return nil, 0, err
		case e.First >= within.End, len(batch) == recodeEntries, bytes >= recodeBytes:
			return batch, e.First, nil
		case c.mayNeed(e) && !p.settled.overlaps(e.Range):
			batch, bytes = append(batch, e), bytes+e.Log.Size
		}
	}
	return batch, within.End, nil
}

func (p *partitionJob) recodeDiverged(ctx context.Context) error {
	if p.encoding.EncryptTo.IsZero() {
		return nil
	}
	for _, d := range p.manifest.Diverged {
		if d.Damaged {
			p.report.SetAside++
		}
	}
	seen := map[string]bool{}
	for more := true; more; {
		err := p.retry(ctx, func(ctx context.Context) error {
			c := p.recoder(true)
			batch, err := p.divergedEntries(ctx)
			if err != nil {
				return err
			}
			batch = slices.DeleteFunc(batch, func(e manifest.Entry) bool { return seen[e.Stem] || !c.mayNeed(e) })
			batch = batch[:min(len(batch), recodeEntries)]
			if _, err := p.recode(ctx, c, slices.Clone(batch)); err != nil {
				return err
			}
			for _, e := range batch {
				seen[e.Stem] = true
			}
			more = len(batch) == recodeEntries
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// divergedEntries leaves out those that a repair has set aside as damaged.
func (p *partitionJob) divergedEntries(ctx context.Context) (all []manifest.Entry, _ error) {
	for _, d := range p.manifest.Diverged {
		for _, page := range d.Pages {
			if d.Damaged {
				break
			}
			entries, err := p.rewriter.Partition.ReadPage(ctx, page)
			if err != nil {
				return nil, err
			}
			all = append(all, entries...)
		}
	}
	return all, nil
}

// recode rewrites those of some entries that need it, in one commit. It returns those
// that stay although they may need it. Cold ones are not even read, since that has a price too.
func (p *partitionJob) recode(ctx context.Context, c recoder, batch []manifest.Entry) (settled []manifest.Entry, err error) {
	cold := make([]bool, len(batch))
	if p.cold != nil && len(batch) > 0 {
		if cold, err = p.cold(ctx, batch); err != nil {
			return nil, fmt.Errorf("find the storage classes: %w", err)
		}
	}
	beforeWrite := sync.OnceValue(func() error { return allowWriting(ctx, p.rewriter.Archive, p.rewriter.Topic, p.encoding) })
	outcomes, written := make([]recoded, len(batch)), make([]rewrite.Replacement, len(batch))
	err = forEach(ctx, len(batch), parallelEntries, func(ctx context.Context, i int) (err error) {
		if !cold[i] {
			outcomes[i], err = c.recode(ctx, batch[i], beforeWrite)
			written[i] = outcomes[i].written
		}
		return err
	})
	var change Change
	if p.manifest, change, err = commit(ctx, p.rewriter, p.manifest, written, err); err != nil {
		return nil, err
	}
	for i, e := range batch {
		switch outcome := outcomes[i]; {
		case cold[i]:
			p.report.noteCold(e)
		case outcome.unreadable != nil:
			p.report.noteUnreadable(p.rewriter.Partition, Unreadable{e, outcome.unreadable})
		case outcome.planned != Change{}:
			change.Add(outcome.planned)
		default:
			continue
		}
		settled = append(settled, e)
	}
	p.report.Rewritten += change.Before.Entries
	p.report.noteChange(change)
	return settled, nil
}
