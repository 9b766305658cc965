// Package audit compares what lies in the store with what the archive's records
// say: which objects are missing, which have no name, and which of those hold
// records that exist nowhere else. It only reads.
package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Audit is one listing of a partition, compared with its manifest.
type Audit struct {
	Listing
	Partition *manifest.Partition
	// Manifest is the newest that was read. It is nil if the partition was never archived.
	Manifest *manifest.Manifest
	// These are the manifest's entries, less the damaged ones that no reader uses.
	History, Diverged []manifest.Entry

	// readable are the diverged entries as readers get them.
	readable []manifest.Entry
	named    map[string]manifest.Object
	// expected has the names that were committed before the listing began.
	expected map[string]manifest.Object
}

// Partition audits a partition. If its manifest or a page is lost or damaged,
// the error is [manifest.ErrNeedsRepair].
func Partition(ctx context.Context, partition *manifest.Partition) (*Audit, error) {
	a := &Audit{Partition: partition}
	m, err := partition.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return a, partition.CheckAbsence(ctx)
	}
	if err == nil {
		err = a.Follow(ctx, m)
	}
	if err != nil {
		return nil, err
	}
	a.expected = a.named
	a.Listing, err = List(ctx, partition)
	if err != nil {
		return nil, err
	}
	if len(a.Missing()) == 0 && len(a.Unnamed()) == 0 {
		return a, nil
	}
	// A commit during the listing may explain both.
	m, err = partition.Load(ctx)
	if err != nil {
		return nil, err
	}
	return a, a.Follow(ctx, m)
}

// Follow compares the same listing with a later manifest. It fails on any page
// that it cannot read, since that page may name any object.
func (a *Audit) Follow(ctx context.Context, m *manifest.Manifest) error {
	if a.Manifest != nil && a.Manifest.Revision == m.Revision && a.Manifest.Generation == m.Generation {
		return nil
	}
	lost, err := a.Partition.Reread(ctx, m, func(m *manifest.Manifest) error { return a.read(ctx, m) })
	if lost {
		return fmt.Errorf("%s is %w: a page is missing: %w; %w",
			a.Partition, manifest.ErrDamaged, err, manifest.NeedsRepair(a.Partition.Cluster()))
	}
	return err
}

func (a *Audit) read(ctx context.Context, m *manifest.Manifest) error {
	named := map[string]manifest.Object{}
	readPages := func(pages []manifest.Page) (all []manifest.Entry, _ error) {
		for _, page := range pages {
			entries, err := a.Partition.ReadPage(ctx, page)
			if err != nil {
				return nil, err
			}
			named[page.Name], all = page.Object, append(all, entries...)
		}
		return all, nil
	}
	history, err := readPages(m.Pages)
	if err != nil {
		return err
	}
	var diverged, damaged, readable []manifest.Entry
	for _, d := range m.Diverged {
		entries, err := readPages(d.Pages)
		switch {
		case err != nil:
			return err
		case d.Damaged:
			damaged = append(damaged, entries...)
		default:
			diverged, readable = append(diverged, entries...), append(readable, From(d.Offset, entries)...)
		}
	}
	a.Manifest, a.named, a.readable = m, named, readable
	a.History, a.Diverged = slices.Concat(history, m.Entries), diverged
	for _, e := range slices.Concat(a.History, a.Diverged, damaged) {
		maps.Copy(named, e.Objects())
	}
	return nil
}

// Unnamed returns, in order, the listed objects that the manifest does not name.
func (a *Audit) Unnamed() (unnamed []Object) {
	for name, object := range a.Objects {
		if _, isNamed := a.named[name]; !isNamed {
			unnamed = append(unnamed, object)
		}
	}
	slices.SortFunc(unnamed, func(a, b Object) int { return strings.Compare(a.Name, b.Name) })
	return unnamed
}

// Missing returns, in order, an error for each object that the manifest names
// and the store lacks, or has at another size.
func (a *Audit) Missing() (problems []error) {
	var names []string
	for name := range a.expected {
		if a.Check(name) != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		problems = append(problems, a.Check(name))
	}
	return problems
}

// Check returns an error if a named object is missing, or has another size.
func (a *Audit) Check(name string) error {
	want, isNamed := a.named[name]
	_, expected := a.expected[name]
	switch state := a.state(name, want); {
	case !isNamed:
	case state == absent && expected:
		return fmt.Errorf("%s is missing: %w", a.Partition.Key(name), store.ErrNotFound)
	case state == wrongSize:
		return fmt.Errorf("%s is %w: it has %d bytes instead of %d",
			a.Partition.Key(name), manifest.ErrDamaged, a.Objects[name].Size, want.Size)
	}
	return nil
}

// CheckCurrent returns [manifest.ErrNeedsRepair] if the listing shows that an
// older manifest was put in the place of the newest.
func (a *Audit) CheckCurrent() error {
	for _, object := range a.Unnamed() {
		if object.Ahead(a.Manifest) && !a.Manifest.Tombstone {
			return fmt.Errorf("%s was put back to an older version: it has generation %d, and %s is of generation %d; %w",
				a.Partition.Key(layout.ManifestName), a.Manifest.Generation, object.Name, object.Generation,
				manifest.NeedsRepair(a.Partition.Cluster()))
		}
	}
	return nil
}
