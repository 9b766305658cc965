package manifest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// ErrBelowJoint means that a writer has offsets which belong to a topic's adopted history.
var ErrBelowJoint = errors.New("below the joint with its adopted history")

// TopicRef names one incarnation of a topic, in any archive of the store.
type TopicRef struct {
	Cluster string `json:"cluster"`
	Topic   string `json:"topic"`
	TopicID string `json:"topic_id"`
}

func (r TopicRef) String() string {
	return fmt.Sprintf("topic %s (id %s) of archive %s", r.Topic, r.TopicID, r.Cluster)
}

func (r TopicRef) check() error {
	return errors.Join(layout.CheckCluster(r.Cluster), layout.CheckTopic(r.Topic, r.TopicID))
}

// Ref names one of the archive's topics.
func (a *Archive) Ref(t Topic) TopicRef { return TopicRef{a.cluster, t.Name, t.ID} }

// Link says which topic, the predecessor, has a topic's earlier records.
type Link struct {
	TopicRef
	// EntropyBits are those of the predecessor's archive.
	EntropyBits int `json:"entropy_bits"`
	// Clone means that the predecessor is only read, and stays under its own policy.
	Clone bool `json:"clone,omitzero"`
	// Time is when the joints were fixed.
	Time time.Time `json:"time"`
}

// LinkTo returns a link to one of the archive's topics.
func (a *Archive) LinkTo(t Topic, clone bool, now time.Time) Link {
	return Link{a.Ref(t), a.record.EntropyBits, clone, now.UTC()}
}

func (l Link) check() error {
	if l.EntropyBits < 0 || l.EntropyBits > layout.MaxEntropyBits {
		return fmt.Errorf("a link has %d entropy bits", l.EntropyBits)
	}
	return l.TopicRef.check()
}

// Joint is where one partition passes from its predecessor's records to its own.
type Joint struct {
	// Offset is the first of the partition's own.
	Offset int64 `json:"offset"`
	// Horizon is where the predecessor ended. No later marker decides a transaction.
	Horizon int64 `json:"horizon"`
	// Tail is the first offset that the brokers were given.
	Tail int64 `json:"tail"`
}

func (j Joint) check() error {
	if j.Tail < 0 || j.Offset < j.Tail || j.Horizon < j.Offset {
		return fmt.Errorf("tail %d, joint %d and horizon %d cannot all be right", j.Tail, j.Offset, j.Horizon)
	}
	return nil
}

// Adopted is a partition's link. Its manifest has a copy, so that readers and writers need no other record.
type Adopted struct {
	Link
	Joint
}

// SetPredecessor links the topic. joints has one element for each partition that it has so far.
func (t *Topic) SetPredecessor(link Link, joints []Joint) {
	t.Format, t.Predecessor, t.Joints = max(t.Format, Format2), link, joints
	t.Partitions = max(t.Partitions, int32(len(joints)))
}

// Adopted returns a partition's link, or the zero one. A partition that was added later has none.
func (t *Topic) Adopted(index int32) Adopted {
	if int(index) >= len(t.Joints) {
		return Adopted{}
	}
	return Adopted{t.Predecessor, t.Joints[index]}
}

// checkLinkable keeps links and seals out of the records that earlier releases accept, and would drop them from.
func (h header) checkLinkable(hasLinkOrSeal bool) error {
	if hasLinkOrSeal && h.Format < Format2 {
		return fmt.Errorf("it states format %d, and has a link or a seal, which need format %d", h.Format, Format2)
	}
	return nil
}

func (t *Topic) checkLinks() error {
	linked, succeeded := len(t.Joints) > 0 || t.Predecessor != Link{}, t.Successor != TopicRef{}
	errs := []error{t.checkLinkable(linked || succeeded || t.Sealed)}
	if linked {
		errs = append(errs, t.Predecessor.check())
	}
	for _, joint := range t.Joints {
		errs = append(errs, joint.check())
	}
	if succeeded {
		errs = append(errs, t.Successor.check())
	}
	return errors.Join(errs...)
}

// HasAdopted reports whether the partition still shows any of its predecessor's offsets.
func (m *Manifest) HasAdopted() bool { return m.Floor < m.Adopted.Offset && !m.Tombstone }

func (m *Manifest) checkLink() error {
	switch first, joint := m.Span().First, m.Adopted.Offset; {
	case m.Adopted == Adopted{}:
		return m.checkLinkable(m.Sealed)
	case first < joint:
		return fmt.Errorf("it starts at offset %d, %w at %d", first, ErrBelowJoint, joint)
	case first > joint && m.HasAdopted(): // a reader would pass those offsets unawares
		return fmt.Errorf("it says nothing of the offsets from its joint, %d, up to %d", joint, first)
	}
	return errors.Join(m.checkLinkable(true), m.Adopted.Link.check(), m.Adopted.Joint.check())
}

// checkAboveJoint refuses a change to the offsets that the predecessor answers for.
func (e *Edit) checkAboveJoint(offset int64) error {
	if joint := e.next.Adopted.Offset; offset < joint && joint > 0 {
		return fmt.Errorf("offset %d of %s is %w at %d", offset, e.partition, ErrBelowJoint, joint)
	}
	return nil
}

// CreateLinked is [Partition.Create] for a partition that goes on from its joint.
func (p *Partition) CreateLinked(ctx context.Context, adopted Adopted) (*Manifest, error) {
	m, err := p.create(ctx, Manifest{header: header{Format2}, End: adopted.Offset, Adopted: adopted})
	if err != nil || m.Tombstone {
		return m, err
	}
	if m.Adopted.TopicRef != adopted.TopicRef || m.Adopted.Offset != adopted.Offset {
		return nil, fmt.Errorf("%s was archived before it was linked to %s at offset %d", p, adopted.TopicRef, adopted.Offset)
	}
	return m, nil
}

// Predecessor returns the partition that has p's adopted history.
func (p *Partition) Predecessor(link Link) *Partition {
	id := layout.Partition{Topic: link.Topic, TopicID: link.TopicID, Index: p.Index}
	return &Partition{id, p.store, link.Cluster, layout.Dir(link.Cluster, link.EntropyBits, id), p.paging, Format1}
}

// MaxLinks is how many predecessors a partition can have.
const MaxLinks = 1000

// Ancestor is a predecessor at any remove, and what a partition shows of it.
type Ancestor struct {
	*Partition
	// Link is the one that leads to it.
	Link     Adopted
	Manifest *Manifest
	// Shown is those of its own offsets that the partition shows. Its Len may be 0,
	// and its End is still the lowest joint on the way, or else the manifest's end.
	Shown Range
	// Cloned means that a link on the way is a clone's, so the partition has no say in how long this stays.
	Cloned bool
}

// ShownEntries yields, in order, the entries that have any of the Shown offsets. The last may go on past a joint.
func (a Ancestor) ShownEntries(ctx context.Context) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if a.Shown.Len() == 0 {
			return
		}
		for e, err := range a.Entries(ctx, a.Manifest, a.Shown.First) {
			if err == nil && e.First >= a.Shown.End || !yield(e, err) || e.End >= a.Shown.End {
				return
			}
		}
	}
}

// ShownTotals adds up [Ancestor.ShownEntries]. It reads only the pages that show in part.
func (a Ancestor) ShownTotals(ctx context.Context) (Totals, error) {
	shown := Manifest{Entries: slices.Clone(a.Manifest.Entries)}
	for _, page := range a.Manifest.Pages {
		switch part := page.Intersect(a.Shown); {
		case part == page.Range:
			shown.Pages = append(shown.Pages, page)
		case part.Len() > 0:
			entries, err := a.ReadPage(ctx, page)
			if err != nil {
				return Totals{}, err
			}
			shown.Entries = append(shown.Entries, entries...)
		}
	}
	shown.Entries = slices.DeleteFunc(shown.Entries, func(e Entry) bool { return e.Intersect(a.Shown).Len() == 0 })
	return shown.Totals(), nil
}

// LinkError is why a predecessor cannot be read, or deleted from.
type LinkError struct {
	Predecessor TopicRef
	Err         error
}

func (e *LinkError) Error() string {
	return fmt.Sprintf("the history adopted from %s: %v", e.Predecessor, e.Err)
}

func (e *LinkError) Unwrap() error { return e.Err }

// loader reads a manifest, as [Partition.Load] does.
type loader = func(*Partition, context.Context) (*Manifest, error)

// Ancestors follows m's link for as long as any offset shows through, and returns the
// nearest first. With an error it returns those before. load reads a manifest, as [Partition.Load] does.
func (p *Partition) Ancestors(ctx context.Context, m *Manifest, load loader) ([]Ancestor, error) {
	return p.ancestors(ctx, m, load, false)
}

// AncestorsToExpire is [Partition.Ancestors] for retention. It goes on to the adopted ones that show nothing, since
// what a floor hides may be yet to delete. It accepts a clone's truncated source, so that a trim can end that link.
func (p *Partition) AncestorsToExpire(ctx context.Context, m *Manifest) ([]Ancestor, error) {
	return p.ancestors(ctx, m, (*Partition).Load, true)
}

func (p *Partition) ancestors(ctx context.Context, m *Manifest, load loader, toExpire bool) (all []Ancestor, _ error) {
	below, cloned := Range{m.Floor, m.End}, false
	// A purge raises the floor, and gives up nothing of the predecessor's.
	for m.Adopted.Offset > 0 && !m.Tombstone {
		link := m.Adopted
		below, cloned = below.Intersect(Range{m.Floor, link.Offset}), cloned || link.Clone
		hidden := below.Len() == 0
		if hidden && (cloned || !toExpire) {
			break
		}
		if len(all) == MaxLinks {
			return all, fmt.Errorf("%s is %w: its links form a circle", p, ErrDamaged)
		}
		p = p.Predecessor(link.Link)
		var err error
		m, err = load(p, ctx)
		switch missing := errors.Is(err, store.ErrNotFound); {
		case missing && hidden:
			return all, nil
		case missing: // It does not wrap that error, which would have a reader load its own manifest again.
			err = fmt.Errorf("it is %w: %s is missing; %w", ErrDamaged, p.Key(layout.ManifestName), NeedsRepair(p.cluster))
		case err == nil && !hidden && (!cloned || !toExpire):
			err = link.checkStillHeld(m, below.End)
		}
		if err != nil {
			return all, &LinkError{link.TopicRef, err}
		}
		all = append(all, Ancestor{p, link, m, below.Intersect(Range{m.Start(), m.End}), cloned})
	}
	return all, nil
}

// checkStillHeld refuses a predecessor whose offsets below end are no longer those that were linked.
// A clone's source is live, so an unclean election can truncate it.
func (a Adopted) checkStillHeld(m *Manifest, end int64) error {
	kept := m.End
	for _, d := range m.Diverged {
		if a.Clone && !d.Damaged && d.Time.After(a.Time) {
			kept = min(kept, d.Offset)
		}
	}
	switch {
	case kept >= end || m.Tombstone:
		return nil
	case a.Clone:
		return fmt.Errorf("it is %w: it had offsets up to %d, and has been truncated at %d", ErrDamaged, end, kept)
	}
	return fmt.Errorf("it is %w: it had offsets up to %d, and its manifest ends at %d, so that may be an older version; %w",
		ErrDamaged, end, kept, NeedsRepair(a.Cluster))
}
