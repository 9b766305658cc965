package mirror

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/inventory"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// archivePair is an archive and its copy.
type archivePair struct {
	source, target *manifest.Archive
	// record is the copy's, as of the start of the run.
	record manifest.ArchiveRecord
	// chosen is false for an archive that only has predecessors.
	chosen bool
}

func (a *archivePair) expiryDelay() time.Duration {
	return time.Duration(a.record.Copy.ExpiryDelayMs) * time.Millisecond
}

// openCatalog returns the topics to copy, each in a later level than its predecessor. It writes nothing before all checks have passed.
func (r *run) openCatalog(ctx context.Context) (levels [][]*topicPair, _ error) {
	sources, err := OpenArchives(ctx, r.options.From, r.options.Cluster)
	if err != nil {
		return nil, fmt.Errorf("the source: %w", err)
	}
	for _, source := range sources {
		r.archives = append(r.archives, &archivePair{source: source, chosen: true})
	}
	if levels, err = r.findTopics(ctx); err != nil {
		return nil, fmt.Errorf("the source: %w", err)
	}
	if r.options.Match != nil && len(levels) == 0 {
		return nil, errors.Join(append(r.report.Problems, ErrNoTopic)...)
	}
	if !r.probed {
		if err := r.checkTarget(ctx); err != nil {
			return nil, err
		}
		r.probed = true
	}
	for i, a := range r.archives {
		if err := r.copyArchiveRecord(ctx, a); err != nil {
			return nil, err
		}
		if i == 0 || a.expiryDelay() < r.report.ExpiryDelay {
			r.report.ExpiryDelay = a.expiryDelay()
		}
	}
	return levels, nil
}

// OpenArchives opens the named archive, or with no name all that a store has. It is an error if there is none.
func OpenArchives(ctx context.Context, s store.Store, cluster string) ([]*manifest.Archive, error) {
	if cluster == "" {
		if all, err := manifest.OpenAll(ctx, s); len(all) > 0 || err != nil {
			return all, err
		}
	}
	one, err := manifest.Open(ctx, s, cluster) // it says why there is none
	if err != nil {
		return nil, err
	}
	return []*manifest.Archive{one}, nil
}

// findArchive returns one of the run's archives, or nil.
func (r *run) findArchive(name string) *archivePair {
	if i := slices.IndexFunc(r.archives, func(a *archivePair) bool { return a.source.Cluster() == name }); i >= 0 {
		return r.archives[i]
	}
	return nil
}

// archiveNamed returns one of the run's archives, and adds it if need be.
func (r *run) archiveNamed(ctx context.Context, name string) (*archivePair, error) {
	if a := r.findArchive(name); a != nil {
		return a, nil
	}
	source, err := manifest.Open(ctx, r.options.From, name)
	if err != nil {
		return nil, err
	}
	r.archives = append(r.archives, &archivePair{source: source})
	return r.archives[len(r.archives)-1], nil
}

// checkTarget refuses a store that has any archive but copies of the source's, and clones of those.
func (r *run) checkTarget(ctx context.Context) error {
	found, err := inventory.Archives(ctx, r.options.To, "")
	if err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	var unmatched []*manifest.Archive
	for _, name := range slices.Sorted(maps.Keys(found)) {
		target, err := manifest.Open(ctx, r.options.To, name)
		if err != nil {
			return fmt.Errorf("the target: %w", err)
		}
		source, err := manifest.Open(ctx, r.options.From, name)
		if errors.Is(err, manifest.ErrNoArchive) {
			unmatched = append(unmatched, target)
			continue
		} else if err != nil {
			return fmt.Errorf("the source: %w", err)
		}
		if err := r.checkTargetArchive(ctx, source, target); err != nil {
			return err
		}
	}
	// Beside a copy of this source's, another copy is of an archive that the source has lost.
	hasCopy := len(unmatched) < len(found)
	for _, a := range unmatched {
		if !hasCopy || a.CopyRecord() == nil && !onlyClones(a) {
			return fmt.Errorf("the target has another archive, %q; %w", a.Cluster(), manifest.ErrNotACopy)
		}
	}
	return store.Probe(ctx, r.options.To, layout.ProbePrefix)
}

// onlyClones reports whether an archive is what a drill leaves: it reads the history of others, and changes none.
func onlyClones(a *manifest.Archive) bool {
	s := a.Succeeds()
	return len(s.Clones) > 0 && len(s.Continues) == 0
}

func (r *run) checkTargetArchive(ctx context.Context, source, target *manifest.Archive) error {
	if r.findArchive(source.Cluster()) == nil && target.WasCopy() && target.ID() != source.ID() { // clusters may move one at a time
		return nil
	}
	record, err := target.Record(ctx)
	if err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	return record.CheckCopyOf(source)
}

func (r *run) copyArchiveRecord(ctx context.Context, a *archivePair) error {
	source, err := a.source.Record(ctx)
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	a.target, err = a.source.OpenCopy(ctx, r.options.To, func(record *manifest.ArchiveRecord) error {
		switch delay := r.options.ExpiryDelay; {
		case delay != nil:
			record.Copy.ExpiryDelayMs = delay.Milliseconds()
		case record.Format == 0: // it is new
			record.Copy.ExpiryDelayMs = DefaultExpiryDelay.Milliseconds()
		}
		record.Format, record.ClusterID = max(record.Format, source.Format), cmp.Or(source.ClusterID, record.ClusterID)
		record.Rewound, record.Succession = source.Rewound, cmp.Or(source.Succession, record.Succession)
		inherited := slices.Contains(record.Copy.InheritedHolds, "")
		record.Hold, inherited = followHold(source.Hold, record.Hold, inherited)
		setInherited(record.Copy, "", inherited)
		a.record = *record
		return nil
	})
	return err
}

// updateRecord changes the copy's record, provided that it still is a copy's.
func (a *archivePair) updateRecord(ctx context.Context, change func(*manifest.ArchiveRecord)) error {
	_, err := a.target.Update(ctx, func(record *manifest.ArchiveRecord) error {
		if err := record.CheckCopyOf(a.source); err != nil {
			return err
		}
		change(record)
		return nil
	})
	return err
}

// finishCatalog copies the records that describe no entry, and notes how current the copy is.
func (r *run) finishCatalog(ctx context.Context) error {
	for _, a := range r.archives {
		// An agent may have taken the copy over while the partitions were copied.
		if err := a.updateRecord(ctx, func(*manifest.ArchiveRecord) {}); err != nil {
			return err
		}
		if r.options.Shard.IsFirst() {
			r.noteProblem(a.copyOtherRecords(ctx))
		}
		if r.options.Shard.IsFirst() && a.chosen {
			r.noteProblem(r.noteLostTopics(ctx, a))
		}
	}
	if r.options.Shard.IsFirst() && r.options.Cluster == "" {
		r.noteProblem(r.checkLostArchives(ctx))
	}
	if !r.report.Sum().Current || r.options.Match != nil || !r.options.Shard.IsWhole() {
		return ctx.Err()
	}
	for _, a := range r.archives {
		if !a.chosen {
			continue
		}
		if err := a.updateRecord(ctx, func(record *manifest.ArchiveRecord) { record.Copy.AsOf = r.report.Began.UTC() }); err != nil {
			return err
		}
	}
	return nil
}

// checkLostArchives returns an error for each archive that only the copy has.
func (r *run) checkLostArchives(ctx context.Context) error {
	copies, err := manifest.OpenAll(ctx, r.options.To)
	if err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	var errs []error
	for _, a := range copies {
		if r.findArchive(a.Cluster()) != nil || a.CopyRecord() == nil {
			continue
		}
		_, err := manifest.Open(ctx, r.options.From, a.Cluster()) // another run may have copied a new one
		if errors.Is(err, manifest.ErrNoArchive) {
			err = fmt.Errorf("the source has lost archive %q, which the copy keeps; %s, "+
				"or delete it from the copy if it was removed on purpose", a.Cluster(), refillAdviceFor(a.Cluster()))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// copyOtherRecords copies groups' offsets, ACLs, quotas and restores' plans. It deletes none.
func (a *archivePair) copyOtherRecords(ctx context.Context) error {
	cluster := a.source.Cluster()
	keys := []string{layout.ACLsKey(cluster), layout.QuotasKey(cluster)}
	for _, prefix := range []string{layout.GroupsPrefix(cluster), layout.RestoresPrefix(cluster)} {
		listed, err := listKeys(ctx, a.source.Store(), prefix)
		if err != nil {
			return err
		}
		keys = append(keys, listed...)
	}
	return each(ctx, keys, a.copyJSON)
}

// copyJSON copies a record as it is, unless the source lacks it.
func (a *archivePair) copyJSON(ctx context.Context, key string) error {
	// The copy's is read first, so that of two runs at once the one with the older record loses.
	old, version, err := a.target.Store().Get(ctx, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("read the copy of %s: %w", key, err)
	}
	data, _, err := a.source.Store().Get(ctx, key)
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && bytes.Equal(old, data):
		return nil
	case err != nil:
		return fmt.Errorf("read %s: %w", key, err)
	case !json.Valid(data):
		return fmt.Errorf("%s is %w in the source, so it was not copied", key, manifest.ErrDamaged)
	}
	if _, err := a.target.Store().PutIf(ctx, key, data, version); err != nil && !errors.Is(err, store.ErrConflict) {
		return fmt.Errorf("copy %s: %w", key, err)
	}
	return nil
}

// listKeys returns the keys of the JSON objects under a prefix, in order.
func listKeys(ctx context.Context, s store.Store, prefix string) (keys []string, _ error) {
	for object, err := range s.List(ctx, prefix) {
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", prefix, err)
		}
		if strings.HasSuffix(object.Key, ".json") {
			keys = append(keys, object.Key)
		}
	}
	return keys, nil
}
