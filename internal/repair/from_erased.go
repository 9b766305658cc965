package repair

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// Any object of the copy may have erased records. Even one that the archive's manifest names
// may, since an erasure stops at an object that is missing. This file decides which may come back as they are.

// clockSkew is how far apart the clocks of an uploader and of an erasure may be.
const clockSkew = 15 * time.Minute

// copyErasures is what the archive and the copy together say was erased in a partition.
type copyErasures struct {
	filter *erasure.Filter
	// filteredAfter, if set, is a time after which each writer of the archive has applied them all.
	filteredAfter time.Time
}

// loadCopyErasures follows a read of the manifest.
func (p *partitionRepair) loadCopyErasures(ctx context.Context, now stored) error {
	f := p.refill
	if f.erasures != nil {
		return nil
	}
	marked := max(now.erasedBelow(), f.stored.erasedBelow())
	filter, foreign, err := erasure.Loader{Keyring: p.Keyring}.LoadBoth(ctx, p.partition, f.reader.partition, marked)
	if err != nil {
		return err
	}
	f.erasures = &copyErasures{filter: filter}
	if m := now.manifest; m != nil && !foreign && !m.LastErasure.IsZero() && filter.End() <= m.ErasedBelow {
		f.erasures.filteredAfter = m.LastErasure.Add(clockSkew)
	}
	return nil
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

// searchCopy searches an entry of the copy, if an erasure covers it. named means that the archive's manifest has that entry.
// A head that is covered is never clean, since the rest of its object is not searched.
func (p *partitionRepair) searchCopy(ctx context.Context, e manifest.Entry, named bool) (copySearch, error) {
	x := p.refill.erasures
	covering := x.filter.Covering(e)
	if covering == 0 {
		return copySearch{clean: true}, nil
	}
	rewriter := rewrite.Rewriter{Partition: p.refill.reader.partition, Keyring: p.Keyring, Decoder: p.decoder}
	part, err := rewriter.Search(ctx, e, x.filter, 0)
	switch {
	case err == nil:
		return copySearch{searchResult{Cleaned: part.Cleaned}, part.Cleaned.Dropped == 0 && !isHead(e)}, nil
	case errors.Is(err, entry.ErrNoKey), errors.Is(err, erasure.ErrUnreadable), errors.Is(err, segment.ErrTooLarge):
		if x.wasWrittenAfter(e, covering, named) {
			return copySearch{clean: true}, nil
		}
		return copySearch{searchResult: searchResult{refusal: err}}, nil
	}
	return copySearch{}, fmt.Errorf("search the copy for erased records: %w", err)
}

// wasWrittenAfter reports whether an entry's writer has applied each erasure that covers it. Neither its generation nor
// its age shows that of a merged entry, which may have a part that an erasure never reached.
func (x *copyErasures) wasWrittenAfter(e manifest.Entry, covering int, named bool) bool {
	if e.Merges > 0 || isHead(e) {
		return false
	}
	return covering == 1 && e.Erased > 0 || named && !x.filteredAfter.IsZero() && e.Uploaded.After(x.filteredAfter)
}
