package manifest

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/store"
)

// Manifest says what an archive has of one partition. It is a snapshot:
// treat it as read-only, and change the stored one with [Partition.Update].
type Manifest struct {
	header
	// Revision counts commits.
	Revision int64 `json:"revision"`
	// Generation is the only one whose objects a commit may add.
	Generation int64 `json:"generation"`
	// LeaderEpoch is the highest under which an agent has committed.
	LeaderEpoch int32 `json:"leader_epoch"`
	// Tombstone marks a purged partition, which takes no more entries.
	Tombstone bool `json:"tombstone,omitzero"`
	// Sealed marks a partition that a restore has adopted. See [Edit.Seal].
	Sealed bool `json:"sealed,omitzero"`
	// Adopted is zero unless another partition has the offsets below a joint.
	Adopted Adopted `json:"adopted,omitzero"`
	// Floor is the offset below which data was removed on purpose. It hides adopted history too.
	Floor int64 `json:"floor"`
	// BelowLogStart is the offsets that the floor hides only because the log start
	// lay inside a batch. Should a writer drop it, the floor just stays for good.
	BelowLogStart Range `json:"below_log_start,omitzero"`
	// ErasedBelow is an offset below which a writer must apply the partition's erasure records.
	ErasedBelow int64 `json:"erased_below,omitzero"`
	// LastErasure is when an erasure last began or ended its search. It never falls.
	LastErasure time.Time `json:"last_erasure,omitzero"`
	// End is where the entries end or, while there are none, where they will start.
	End int64 `json:"end"`
	// EndEpoch is the leader epoch of the last batch, even if that has expired.
	EndEpoch int32 `json:"end_epoch"`
	// Open lists the transactions that have no outcome at End, oldest first.
	Open []OpenTransaction `json:"open_transactions,omitempty"`
	// Pages have the older entries, and Entries the newest.
	Pages    []Page       `json:"pages,omitempty"`
	Entries  []Entry      `json:"entries,omitempty"`
	Diverged []Divergence `json:"diverged,omitempty"`
	// Copy is nil unless a copy has made the last commit.
	Copy *CopyMark `json:"copy,omitempty"`

	version store.Version
}

// Divergence is the entries that one cut took out of the partition's history.
type Divergence struct {
	// Offset is where the cluster's log parted from them. The first entry can start before it.
	Offset int64     `json:"offset"`
	Time   time.Time `json:"time"`
	Pages  []Page    `json:"pages"`
	// Damaged marks one entry whose .log a repair could not read whole. It only
	// names the object, so that age or a trim removes it. Readers leave it out.
	Damaged bool `json:"damaged,omitzero"`
}

// Start returns the first offset that the archive answers for, apart from adopted history.
func (m *Manifest) Start() int64 { return max(m.Floor, m.Span().First) }

// StableOffset returns an offset up to which every transaction has an outcome.
// Where one began below the start, only the entries can show a higher one.
func (m *Manifest) StableOffset() int64 {
	for _, o := range m.Open {
		if !o.Abandoned {
			return max(o.First, m.Start())
		}
	}
	return m.End
}

// Totals adds up the entries, without reading a page.
func (m *Manifest) Totals() Totals {
	totals := total(m.Entries)
	for _, page := range m.Pages {
		totals.add(page.Totals)
	}
	return totals
}

// Span returns the offsets that the entries cover. It can reach below the floor.
func (m *Manifest) Span() Range {
	switch {
	case len(m.Pages) > 0:
		return Range{m.Pages[0].First, m.End}
	case len(m.Entries) > 0:
		return Range{m.Entries[0].First, m.End}
	}
	return Range{m.End, m.End}
}

func (m *Manifest) check() error {
	if m.Floor < 0 || m.End < m.Floor || m.Generation < 0 {
		return fmt.Errorf("floor %d, end %d and generation %d cannot all be right", m.Floor, m.End, m.Generation)
	}
	if m.ErasedBelow < 0 || m.ErasedBelow > 0 && m.Format < Format2 {
		return fmt.Errorf("it states format %d, and erasures below offset %d", m.Format, m.ErasedBelow)
	}
	for _, d := range m.Diverged {
		if len(d.Pages) == 0 {
			return fmt.Errorf("the divergence at %d has no page", d.Offset)
		}
		if _, err := checkPages(d.Pages, d.Pages[0].First); err != nil {
			return err
		}
	}
	next, err := checkPages(m.Pages, m.Span().First)
	if err != nil {
		return err
	}
	return cmp.Or(checkEntries(m.Entries, Range{next, m.End}), m.checkHolds(m.Entries), m.checkLink())
}
