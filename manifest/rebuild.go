package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// rebuiltPrefix starts the id of an archive whose record was rebuilt. It is in
// the id because every release keeps that.
const rebuiltPrefix = "rebuilt-"

// IsRebuilt reports whether a repair has written the record, which then has another id than the lost one.
func (r ArchiveRecord) IsRebuilt() bool { return strings.HasPrefix(r.ID, rebuiltPrefix) }

// Rebuild gives an archive whose record is lost or damaged a new one, on hold,
// and opens it. A sound record is left as it is. With dryRun nothing is written.
// The claim needs a Cluster and EntropyBits.
func (c Claim) Rebuild(ctx context.Context, s store.Store, dryRun bool) (*Archive, error) {
	return c.RebuildWith(ctx, s, ArchiveRecord{}, dryRun)
}

// RebuildWith is [Claim.Rebuild], and keeps the Rewound, Succession and Copy of known.
func (c Claim) RebuildWith(ctx context.Context, s store.Store, known ArchiveRecord, dryRun bool) (*Archive, error) {
	if c.EntropyBits == nil {
		return nil, errors.New("an archive's record cannot be rebuilt without its entropy bits")
	}
	if err := layout.CheckCluster(c.Cluster); err != nil {
		return nil, err
	}
	key := layout.ArchiveKey(c.Cluster)
	record, version, err := archiveCodec.Load(ctx, s, key)
	if isLostOrDamaged(err) {
		record, err = c.newArchiveRecord(), nil
		record.ID, record.Hold = rebuiltPrefix+record.ID, true
		record.Rewound, record.Succession, record.Copy = known.Rewound, known.Succession, known.Copy
		if !dryRun {
			_, err = archiveCodec.Save(ctx, s, key, &record, version)
		}
	}
	if err != nil {
		return nil, err
	}
	return newArchive(s, c.Cluster, record), nil
}

// RebuildTopic writes t, on hold, in place of a record that is lost or damaged.
// A sound record is left as it is.
func (a *Archive) RebuildTopic(ctx context.Context, t Topic) error {
	_, version, err := a.loadTopic(ctx, t.Name, t.ID)
	if isLostOrDamaged(err) {
		t.Format, t.Hold = max(t.Format, a.Format()), true
		_, err = topicCodec.Save(ctx, a.store, layout.TopicKey(a.cluster, t.Name, t.ID), &t, version)
	}
	return err
}

// CreateErased is [Partition.Create] for a partition whose erasure records have outlived all its
// objects. adopted may be zero. A manifest that is there already gets no mark.
func (p *Partition) CreateErased(ctx context.Context, start int64, adopted Adopted, erasedBelow int64) (*Manifest, error) {
	if adopted != (Adopted{}) {
		start = adopted.Offset
	}
	return p.create(ctx, Manifest{header: header{Format2}, End: start, Adopted: adopted, ErasedBelow: erasedBelow})
}

func isLostOrDamaged(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, ErrDamaged)
}

// Rebuilder replaces a partition's manifest and pages as a whole. Load the
// manifest, work out what it should be, and commit that; after
// [store.ErrConflict], do all three again. It deletes nothing.
type Rebuilder struct {
	partition *Partition
	base      *Manifest // nil if it is lost or damaged
	version   store.Version
	// pages were written by earlier attempts, and go by their content. With
	// them, a later attempt is quick enough to fit between an agent's commits.
	pages map[pageContent][]Page
}

type pageContent struct {
	Object
	Range
	generation int64
}

// Rebuilder returns a rebuilder of the partition.
func (p *Partition) Rebuilder() *Rebuilder {
	return &Rebuilder{partition: p, pages: map[pageContent][]Page{}}
}

// Load reads the manifest that the next commit replaces. The error is
// [store.ErrNotFound] or [ErrDamaged] if there is no sound one.
func (r *Rebuilder) Load(ctx context.Context) (*Manifest, error) {
	m, version, err := manifestCodec.Load(ctx, r.partition.store, r.partition.Key(layout.ManifestName))
	r.base, r.version = nil, version
	if err == nil {
		r.base = &m
	}
	return r.base, err
}

// Blueprint is what a rebuilt manifest is to name. All the objects must be in the store.
type Blueprint struct {
	// Generation must be above the stored manifest's, and at least that of each object.
	Generation int64
	// History covers its offsets, each once.
	History []Entry
	// Transactions returns the content of an entry's .txn object.
	Transactions func(Entry) Transactions
	// Diverged are divergences of the stored manifest that stay as they are.
	Diverged []Divergence
	// SetAside become new divergences.
	SetAside []Branch
	// Adopted and Sealed are for a manifest that lacks them. Those of the stored one stay.
	Adopted Adopted
	Sealed  bool
	// ErasedBelow raises that of the stored manifest.
	ErasedBelow int64
	// Floor raises that of the stored manifest. Each entry of History must end above it.
	Floor int64
	// EmptyEnd is where a manifest that is lost, and gets no History, ends.
	EmptyEnd int64
}

// Branch is entries that follow each other, and are no part of a partition's history.
type Branch struct {
	// Offset is where the history parts from them.
	Offset  int64
	Time    time.Time
	Entries []Entry
	// Damaged is as in [Divergence].
	Damaged bool
}

// Commit writes the manifest, provided that the stored one is still the one that was loaded.
func (r *Rebuilder) Commit(ctx context.Context, b Blueprint) (*Manifest, error) {
	// A revision that starts at the generation is unlike any that a reader remembers of a lost manifest.
	next := Manifest{Revision: b.Generation, LeaderEpoch: NoEpoch, End: b.EmptyEnd, EndEpoch: NoEpoch}
	if r.base != nil {
		next = *r.base
		if next.Tombstone || b.Generation <= next.Generation {
			return nil, fmt.Errorf("%w: generation %d cannot replace it", ErrStale, b.Generation)
		}
		next.Revision, next.Copy = max(next.Revision+1, b.Generation), nil
	}
	next.Format = max(next.Format, r.partition.format, formatOf(b.History))
	next.Adopted, next.Sealed = cmp.Or(next.Adopted, b.Adopted), next.Sealed || b.Sealed
	next.ErasedBelow = max(next.ErasedBelow, b.ErasedBelow)
	if next.Sealed || next.Adopted != (Adopted{}) || next.ErasedBelow > 0 {
		next.Format = max(next.Format, Format2)
	}
	next.Generation, next.Diverged = b.Generation, slices.Clone(b.Diverged)
	history := slices.Clone(b.History)
	next.replayHistory(history, b.Transactions)
	if b.Floor > next.Floor {
		next.Floor, next.BelowLogStart = b.Floor, Range{}
	}
	if next.Floor > next.End {
		next.End, next.EndEpoch = next.Floor, NoEpoch
	}

	paged := 0
	if paging := r.partition.paging; len(history) > paging.inline {
		paged = len(history) - paging.keep
	}
	var err error
	if next.Pages, err = r.writePages(ctx, history[:paged], b.Generation); err != nil {
		return nil, err
	}
	next.Entries = history[paged:]
	for _, branch := range b.SetAside {
		next.Format = max(next.Format, formatOf(branch.Entries))
		pages, err := r.writePages(ctx, branch.Entries, b.Generation)
		if err != nil {
			return nil, err
		}
		next.Diverged = append(next.Diverged, Divergence{branch.Offset, branch.Time, pages, branch.Damaged})
	}
	if err := r.partition.save(ctx, &next, r.version); err != nil {
		return nil, err
	}
	return &next, nil
}

// replayHistory works out what m says of its end from its whole history, whose entries it amends.
func (m *Manifest) replayHistory(history []Entry, transactions func(Entry) Transactions) {
	abandoned := slices.DeleteFunc(slices.Clone(m.Open), func(o OpenTransaction) bool { return !o.Abandoned })
	m.Open = nil
	if len(history) == 0 {
		return
	}
	endEpoch := NoEpoch
	for i, e := range history {
		e = withAbandoned(e, m.Open)
		m.Open = openAfter(m.Open, e, transactions(e))
		if e.End == m.End {
			markAbandoned(m.Open, abandoned)
		}
		e.Unstable = unstable(m.Open, e.End)
		history[i] = e
		if e.LastEpoch() != NoEpoch {
			endEpoch = e.LastEpoch()
		}
	}
	// The stored epoch may be that of a batch that is gone, or be withheld on purpose.
	if end := spanOf(history).End; end != m.End || m.EndEpoch != NoEpoch && history[len(history)-1].Kind == Data {
		m.End, m.EndEpoch = end, endEpoch
	}
}

// markAbandoned carries over what only the stored manifest knew of the transactions at its end.
func markAbandoned(open, abandoned []OpenTransaction) {
	for i, o := range open {
		open[i].Abandoned = slices.ContainsFunc(abandoned, func(a OpenTransaction) bool { return a.Producer == o.Producer })
	}
}

func (r *Rebuilder) writePages(ctx context.Context, entries []Entry, generation int64) (pages []Page, _ error) {
	for part := range slices.Chunk(entries, r.partition.paging.page) {
		data, err := json.Marshal(part)
		if err != nil {
			return nil, fmt.Errorf("encode a page: %w", err)
		}
		content := pageContent{Describe(data), spanOf(part), generation}
		if r.pages[content] == nil {
			if r.pages[content], err = r.partition.WritePages(ctx, part, generation); err != nil {
				return nil, err
			}
		}
		pages = append(pages, r.pages[content]...)
	}
	return pages, nil
}
