package repair

import (
	"context"
	"errors"
	"fmt"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// Any object of the copy may have erased records. Even one that the archive's manifest names
// may, since an erasure stops at an object that is missing. This file decides which may come back as they are.

// loadCopyErasures follows a read of the manifest.
func (p *partitionRepair) loadCopyErasures(ctx context.Context, now stored) (err error) {
	f := p.refill
	if f.erasures != nil {
		return nil
	}
	var stale *manifest.Manifest
	if f.followsArchive(p.run) {
		stale = f.stored.manifest
	}
	marked := max(now.erasedBelow(), f.stored.erasedBelow())
	f.erasures, err = erasure.Loader{Keyring: p.Keyring}.LoadBoth(ctx, p.partition, f.reader.partition, marked, stale)
	return err
}

// followsArchive reports whether the copy's manifest has nothing but what the archive's once had.
func (f *refill) followsArchive(r *run) bool {
	m := f.stored.manifest
	return m != nil && !r.isCopying() && (m.Copy != nil || r.from.ID() == r.archive.ID())
}

// forgetCopySearches is for when the archive has other erasure records than before.
func (p *partitionRepair) forgetCopySearches() {
	if f := p.refill; f != nil {
		f.erasures = nil
		clear(f.offers)
		clear(p.parts)
	}
}

// inheritMark keeps writers from an erasure's offsets where only the copy's manifest still tells of it.
func (pl *planner) inheritMark() {
	f := pl.repair.refill
	if f == nil || pl.stored.manifest != nil || f.stored.erasedBelow() <= pl.mark || f.stored.manifest.Copy == nil {
		return
	}
	pl.mark = f.stored.erasedBelow()
	pl.note(Doubtful, "the copy says that records were erased below offset %d, and the erasure's own record is lost; "+
		"run that erasure again, since no writer stores those offsets until then", pl.mark)
}

// copySearch is what is known of the erased records in one of the copy's objects.
type copySearch struct {
	searchResult
	// clean means that it has none, and so may come back as it is.
	clean bool
}

// searchCopy searches an entry of the copy, if an erasure covers it. Nothing but a search shows that the
// erasure has reached it: no manifest says which erasures an entry's writer has applied, and clocks prove nothing.
// A head that is covered is never clean, since the rest of its object is not searched.
func (p *partitionRepair) searchCopy(ctx context.Context, e manifest.Entry) (copySearch, error) {
	filter := p.refill.erasures
	if !filter.MayCover(e) {
		return copySearch{clean: true}, nil
	}
	rewriter := rewrite.Rewriter{Partition: p.refill.reader.partition, Keyring: p.Keyring, Decoder: p.decoder}
	part, err := rewriter.Search(ctx, e, filter, 0)
	switch {
	case err == nil:
		return copySearch{searchResult{Cleaned: part.Cleaned}, part.Cleaned.Dropped == 0 && !isHead(e)}, nil
	case errors.Is(err, entry.ErrNoKey), errors.Is(err, erasure.ErrUnreadable), errors.Is(err, segment.ErrTooLarge):
		return copySearch{searchResult: searchResult{refusal: err}}, nil
	}
	return copySearch{}, fmt.Errorf("search the copy for erased records: %w", err)
}

// noteUnsearched is for a copy that has followed an erasure, and has kept entries which the archive had lost by then.
// Where that was the archive's end, the erasure's bounds stop short of them.
func (pl *planner) noteUnsearched() {
	m := pl.repair.refill.stored.manifest
	if m != nil && m.Copy != nil && m.Copy.Unsearched && len(pl.borrowedRanges()) > 0 {
		pl.note(Doubtful, "the copy has entries that an erasure never saw, and that erasure covers only the offsets "+
			"that the archive knew of then; run each erasure since the loss again, before anyone reads the topic")
	}
}
