package manifest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// A copy of an archive says so in its record and in each manifest. Any other writer drops that
// mark, an earlier release because it does not know the field. So a copy never overwrites their work.

// ErrNotACopy means that the target of a copy has an archive, or a partition, that is not for the copy to change.
var ErrNotACopy = errors.New("refusing to overwrite it")

// copyPrefix starts the id of an archive that began as a copy. The id is not the
// source's, so that an agent's checkpoint of the one never passes for that of the other.
const copyPrefix = "copy-"

// CopyRecord is what the record of a copy says of the copying.
type CopyRecord struct {
	// Of is the source's id.
	Of string `json:"of"`
	// ExpiryDelayMs is how long the copy keeps what a commit has removed from the source.
	ExpiryDelayMs int64 `json:"expiry_delay_ms"`
	// InheritedHolds are the holds that came from the source, and go when the source's do.
	// Each is a topic's id, a slash and its name, or is empty for the whole archive.
	InheritedHolds []string `json:"inherited_holds,omitempty"`
	// AsOf is when the last run began that brought all of the archive up to date.
	AsOf time.Time `json:"as_of,omitzero"`
}

// CopyMark is what the manifest of a copy says of the copying.
type CopyMark struct {
	// Source is the [Manifest.Digest] of the source's manifest. It is zero while there is more to do or to report.
	Source Object `json:"source,omitzero"`
	// Floors are those that the source has had, and that the copy has yet to take, lowest first.
	Floors []DelayedFloor `json:"floors,omitempty"`
	// Extra describes the divergences that the source lacks.
	Extra []ExtraDivergence `json:"extra,omitempty"`
	// Unsearched means that an erasure has passed over entries that only the copy has.
	Unsearched bool `json:"unsearched,omitzero"`
	// Unswept means that objects that the last commit has dropped, or with erased or purged records, may be yet to delete.
	Unswept bool `json:"unswept,omitzero"`
}

// DelayedFloor is a floor of the source's, and a time by which the copy had seen it.
type DelayedFloor struct {
	Floor int64     `json:"floor"`
	Seen  time.Time `json:"seen"`
}

// ExtraDivergence says when a divergence may leave the copy.
type ExtraDivergence struct {
	// Page names its first page.
	Page string `json:"page"`
	// Seen is when the source was seen to have dropped it. If that is zero, the copy has set it
	// aside itself, and keeps it for the offsets below Until, which the history lacks.
	Seen  time.Time `json:"seen,omitzero"`
	Until int64     `json:"until,omitzero"`
}

// Digest tells the manifest from any other version of it. A revision cannot: a repair may start the count again.
func (m *Manifest) Digest() Object {
	data, _ := manifestCodec.Encode(m) // it has passed its check when it was loaded
	return Describe(data)
}

// CopyRecord returns what the archive's record said of the copying when it was opened. It is nil unless the archive is a copy.
func (a *Archive) CopyRecord() *CopyRecord { return a.record.Copy }

// WasCopy reports whether the archive began as a copy, whoever has written it since.
func (a *Archive) WasCopy() bool { return strings.HasPrefix(a.record.ID, copyPrefix) }

// CheckCopyOf returns [ErrNotACopy] unless r is the record of a copy of source, which no other writer has opened.
func (r ArchiveRecord) CheckCopyOf(source *Archive) error {
	was := ArchiveRecord{ClusterID: r.ClusterID, EntropyBits: r.EntropyBits}
	switch {
	case r.ID == source.ID():
		return fmt.Errorf("the target has archive %q itself, or a copy of it that another tool has made; %w", source.cluster, ErrNotACopy)
	case r.Copy == nil && strings.HasPrefix(r.ID, copyPrefix):
		return fmt.Errorf("the target's archive %q was a copy, and an agent or another writer has since written to it; %w",
			source.cluster, ErrNotACopy)
	case r.Copy == nil || r.Copy.Of != source.ID() && !source.record.wasRebuiltFrom(was):
		return fmt.Errorf("the target has another archive named %q; %w", source.cluster, ErrNotACopy)
	}
	return nil
}

// OpenCopy opens the copy of a in another store for writing, or creates it. change is given the copy's
// record, which it must bring up to date, and may run several times.
func (a *Archive) OpenCopy(ctx context.Context, to store.Store, change func(*ArchiveRecord) error) (*Archive, error) {
	codec := inArchive(archiveCodec, a.cluster)
	record, err := codec.Update(ctx, to, layout.ArchiveKey(a.cluster), func(r *ArchiveRecord) error {
		if r.ID == "" {
			if err := checkNoLostArchive(ctx, to, a.cluster); err != nil {
				return err
			}
			*r = ArchiveRecord{ID: copyPrefix + rand.Text(), EntropyBits: a.record.EntropyBits, Copy: &CopyRecord{Of: a.ID()}}
		}
		if err := r.CheckCopyOf(a); err != nil {
			return err
		}
		r.Copy.Of = a.ID()
		return change(r)
	})
	if err != nil {
		return nil, err
	}
	return newArchive(to, a.cluster, record), nil
}

// SaveCopy commits next, which has a [CopyMark], in place of base. That is nil if there is no manifest. All
// that next names must be in the store. It deletes nothing. After [store.ErrConflict], plan again.
func (p *Partition) SaveCopy(ctx context.Context, base *Manifest, next Manifest) (*Manifest, error) {
	expected := store.Absent
	next.Revision = 1
	if base != nil {
		expected, next.Revision = base.version, base.Revision+1
	}
	if next.Copy == nil || base != nil && base.Copy == nil {
		return nil, fmt.Errorf("%s is not a copy's; %w", p.Key(layout.ManifestName), ErrNotACopy)
	}
	if err := p.save(ctx, &next, expected); err != nil {
		return nil, err
	}
	return &next, nil
}
