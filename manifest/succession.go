package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/store"
)

// ErrRestoring means that a restore has created the topic, and has not yet linked it to its history.
var ErrRestoring = errors.New("a restore has not finished")

// Succession is what restores have noted in the record of their target's archive.
type Succession struct {
	// Continues names the other archives whose topics it has adopted, and Clones those that it has cloned.
	Continues []string `json:"continues,omitempty"`
	Clones    []string `json:"clones,omitempty"`
	// Restoring names the topics that a restore is creating. No other writer may record one of them.
	Restoring []string `json:"restoring,omitempty"`
}

// Succeeds returns a copy of the record's succession.
func (r ArchiveRecord) Succeeds() Succession {
	if r.Succession == nil {
		return Succession{}
	}
	s := r.Succession
	return Succession{slices.Clone(s.Continues), slices.Clone(s.Clones), slices.Clone(s.Restoring)}
}

// Succeeds returns the archive's succession, as it was when the archive was opened.
func (a *Archive) Succeeds() Succession { return a.record.Succeeds() }

// CheckNotRestoring returns [ErrRestoring] for a topic whose link is still to come. Call it
// before creating a topic's record: without the link, the restored tail would be uploaded again.
func (a *Archive) CheckNotRestoring(ctx context.Context, topic string) error {
	record, err := a.Record(ctx)
	if err == nil && slices.Contains(record.Succeeds().Restoring, topic) {
		err = fmt.Errorf("%w with topic %s; if it has stopped, run the same 'sediment restore' again", ErrRestoring, topic)
	}
	return err
}

// OpenAll opens every archive of the store for reading, in order of their names.
func OpenAll(ctx context.Context, s store.Store) ([]*Archive, error) {
	names, err := archiveNames(ctx, s)
	if err != nil {
		return nil, err
	}
	return openEach(ctx, s, names)
}

func openEach(ctx context.Context, s store.Store, names []string) (archives []*Archive, _ error) {
	for _, name := range names {
		a, err := open(ctx, s, name)
		if err != nil {
			return nil, err
		}
		archives = append(archives, a)
	}
	return archives, nil
}

// Latest returns the one of archives that continues all the others, or [ErrWhichArchive].
// A clone continues nothing: a command that is meant for it must not reach its source.
// Of two that continue each other, as after a restore back to the first cluster, neither is the latest.
func Latest(archives []*Archive) (*Archive, error) {
	var names []string
	var latest []*Archive
	for _, a := range archives {
		names = append(names, a.cluster)
		continued := a.origins(archives, func(s Succession) []string { return s.Continues })
		if !slices.ContainsFunc(archives, func(b *Archive) bool { return b != a && !continued[b.cluster] }) {
			latest = append(latest, a)
		}
	}
	if len(latest) != 1 {
		return nil, fmt.Errorf("the store has %w: %s", ErrWhichArchive, strings.Join(names, ", "))
	}
	return latest[0], nil
}

// origins returns the names of the archives that a comes from, at any remove.
func (a *Archive) origins(archives []*Archive, sources func(Succession) []string) map[string]bool {
	found := map[string]bool{}
	for next := sources(a.Succeeds()); len(next) > 0; next = next[1:] {
		name := next[0]
		i := slices.IndexFunc(archives, func(b *Archive) bool { return b.cluster == name })
		if i >= 0 && !found[name] {
			next = append(next, sources(archives[i].Succeeds())...)
		}
		found[name] = true
	}
	return found
}

// descendsFrom reports whether a continues or clones the named archive, at any remove.
func (a *Archive) descendsFrom(name string, archives []*Archive) bool {
	return a.origins(archives, func(s Succession) []string { return slices.Concat(s.Continues, s.Clones) })[name]
}

// findRestored returns the archive that a restore has made for the claim's cluster, or nil. That is the
// claim's own if its name is the lost cluster's, or is one that no archive has: settings outlive a cluster.
func (c Claim) findRestored(ctx context.Context, s store.Store, nameIsTaken bool) (*Archive, error) {
	if c.Cluster == "" || c.ClusterID == "" {
		return nil, nil
	}
	names, err := archiveNames(ctx, s)
	if errors.Is(err, store.ErrDenied) { // a writer may be confined to the archive that it names
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var archives []*Archive
	for _, name := range names {
		a, err := open(ctx, s, name)
		if err == nil {
			archives = append(archives, a)
		} else if !errors.Is(err, store.ErrDenied) && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewerFormat) {
			return nil, err
		}
	}
	for _, a := range archives {
		restored := a.ClusterID() == c.ClusterID && a.record.Succession != nil && a.record.Rewound == ""
		if restored && (nameIsTaken && a.descendsFrom(c.Cluster, archives) || !nameIsTaken && a.cluster == c.ClusterID) {
			return a, nil
		}
	}
	return nil, nil
}
