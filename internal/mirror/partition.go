package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// maxRaces is how often in a row other writers may undo an attempt that has copied nothing.
const maxRaces = 20

var (
	errChanged = errors.New("the source's catalog changed during the run; run the copy again")
	// errOvertaken means that a commit to the source or to the copy has made an attempt's plan void.
	errOvertaken = errors.New("other writers keep changing the partition")
)

// leftovers says whether the copy has objects that an attempt has uploaded and not committed.
type leftovers int

const (
	// leftoversUnknown is how a process starts. A run that was killed has left the copy behind its source.
	leftoversUnknown leftovers = iota
	leftoversNone
	// leftoversLikely follows an attempt that has failed. If it lost to another run, the copy may look current.
	leftoversLikely
)

// partitionState is what a [Copier] remembers of a partition from one run to the next.
type partitionState struct {
	// settled is the copy's manifest without its entries, if the last run left nothing undone.
	settled   *manifest.Manifest
	leftovers leftovers
	// damaged has the source's objects that have failed their checksum, so that each run need not download them.
	damaged map[string]damage
}

// partitionJob is one run's work on one partition.
type partitionJob struct {
	copier         *run
	topic          *topicPair
	source, target *manifest.Partition
	state          *partitionState
	result         Result
}

func (r *run) newPartitionJob(t *topicPair, index int32) *partitionJob {
	id := t.source.Partition(index)
	job := &partitionJob{
		copier: r, topic: t, source: t.archive.source.Partition(id), target: t.archive.target.Partition(id),
		result: Result{Partition: id, Cluster: t.archive.source.Cluster()},
	}
	prefix := t.archive.target.ID() + "/" + job.source.Key("")
	if r.partitions[prefix] == nil {
		r.partitions[prefix] = &partitionState{damaged: map[string]damage{}}
	}
	job.state = r.partitions[prefix]
	return job
}

func (j *partitionJob) policy() policy {
	return policy{now: j.copier.now(), delay: j.topic.archive.expiryDelay(), held: j.topic.held.Load()}
}

func (j *partitionJob) run(ctx context.Context) error {
	if settled := j.state.settled; settled != nil { // Most partitions have not changed, and cost one request.
		if source, err := j.source.Load(ctx); err == nil && j.settle(settled, source) {
			return nil
		}
	}
	j.state.settled = nil
	for races := 0; ; races++ {
		copied := j.result.Objects
		err := j.attempt(ctx)
		if j.result.Objects > copied {
			races = 0
		}
		raced := errors.Is(err, errOvertaken) || errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrAborted)
		if !raced || races == maxRaces {
			return err
		}
	}
}

// settle reports whether the copy's manifest needs no change, and if so notes that.
func (j *partitionJob) settle(target, source *manifest.Manifest) bool {
	if mark := target.Copy; mark.Source != source.Digest() || mark.Unswept || j.policy().hasDue(mark) {
		return false
	}
	j.noteCurrent(target, source)
	j.state.settled = &manifest.Manifest{Floor: target.Floor, End: target.End, Copy: target.Copy}
	return true
}

func (j *partitionJob) noteCurrent(target, source *manifest.Manifest) {
	j.result.Current = true
	if target.Floor < source.Floor {
		j.result.Delayed = manifest.Range{First: target.Floor, End: source.Floor}
	}
}

// attempt makes one plan, and commits it. An error with [Result.Current] set names what the source has lost.
func (j *partitionJob) attempt(ctx context.Context) error {
	// The copy's manifest is read first, so that of two runs at once the one with the older source loses the commit.
	base, source, err := j.load(ctx)
	if err != nil || source == nil {
		j.result.Current = err == nil
		return err
	}
	if base != nil && j.state.leftovers != leftoversLikely && j.settle(base, source) {
		return nil
	}
	if err := j.checkCatalog(ctx, base, source); err != nil {
		return err
	}
	if base, err = j.prepare(ctx, base, source); err != nil {
		return err
	}
	t := &transfer{job: j, sourceManifest: source, policy: j.policy(), present: map[string]bool{}}
	if j.state.leftovers != leftoversNone || base.Copy.Unswept || isErased(base, source) || source.Tombstone {
		if t.listing, err = audit.List(ctx, j.target); err != nil {
			return err
		}
	}
	j.state.leftovers = leftoversLikely
	next, findings, err := t.build(ctx, base)
	if err != nil {
		return err
	}
	if next, err = t.commitAndSweep(ctx, base, next); err != nil {
		return err
	}
	j.state.leftovers = leftoversNone
	if !j.settle(next, source) {
		j.noteCurrent(next, source)
	}
	return errors.Join(findings...)
}

// load returns the two manifests. Either is nil if its partition was never archived.
func (j *partitionJob) load(ctx context.Context) (base, source *manifest.Manifest, err error) {
	if base, err = loadCopy(ctx, j.target); err != nil {
		return nil, nil, err
	}
	source, err = j.source.Load(ctx)
	switch {
	case errors.Is(err, store.ErrNotFound) && base != nil:
		return nil, nil, fmt.Errorf("the source has lost %s, so the copy stays as it is; %s",
			j.source.Key(layout.ManifestName), refillAdvice)
	case errors.Is(err, store.ErrNotFound):
		return nil, nil, j.source.CheckAbsence(ctx)
	}
	return base, source, err
}

// loadCopy returns nil if the copy has no manifest yet, and refuses one that another writer has committed.
func loadCopy(ctx context.Context, target *manifest.Partition) (*manifest.Manifest, error) {
	m, err := target.Load(ctx)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("in the copy: %w", err)
	case m.Copy == nil:
		return nil, fmt.Errorf("an agent or another command has since written the copy's %s; %w",
			target.Key(layout.ManifestName), manifest.ErrNotACopy)
	}
	return m, nil
}

// checkCatalog makes sure that the copy has all that a manifest relies on, before it gets that manifest.
func (j *partitionJob) checkCatalog(ctx context.Context, base, source *manifest.Manifest) error {
	t := j.topic
	if source.Format > t.archive.record.Format {
		return errChanged
	}
	if source.HasAdopted() {
		switch {
		case source.Adopted.TopicRef != t.source.Adopted(j.source.Index).TopicRef:
			return errChanged
		case base == nil && (t.predecessor == nil || !t.predecessor.current[j.source.Index]):
			return fmt.Errorf("the history that it has adopted from %s could not be copied", source.Adopted.TopicRef)
		}
	}
	if base == nil && source.ErasedBelow > 0 || base != nil && isErased(base, source) {
		return t.copyErasures(ctx)
	}
	return nil
}

// prepare returns a manifest of the copy's under which the source's objects may be uploaded:
// there is no object without a manifest, nor any of a later generation.
func (j *partitionJob) prepare(ctx context.Context, base, source *manifest.Manifest) (*manifest.Manifest, error) {
	if base != nil {
		raised := *base
		raised.Generation = max(base.Generation, source.Generation)
		return j.commit(ctx, base, raised)
	}
	if err := j.target.CheckAbsence(ctx); err != nil {
		return nil, fmt.Errorf("in the copy: %w", err)
	}
	empty := *source
	empty.End, empty.EndEpoch, empty.Copy = source.Start(), manifest.NoEpoch, &manifest.CopyMark{}
	empty.Open, empty.Pages, empty.Entries, empty.Diverged = nil, nil, nil, nil
	j.state.leftovers = leftoversNone
	return j.target.SaveCopy(ctx, nil, empty)
}

// commit writes nothing if nothing has changed.
func (j *partitionJob) commit(ctx context.Context, base *manifest.Manifest, next manifest.Manifest) (*manifest.Manifest, error) {
	next.Revision = base.Revision
	if next.Digest() == base.Digest() {
		return base, nil
	}
	return j.target.SaveCopy(ctx, base, next)
}

// policy says how long the copy keeps what the source has removed.
type policy struct {
	now   time.Time
	delay time.Duration
	held  bool
}

// delaySteps bounds how many floors a manifest remembers. The delay is longer by at most one step.
const delaySteps = 64

// stamp returns the time to record for what is first seen now.
func (p policy) stamp() time.Time {
	step := p.delay / delaySteps
	return p.now.Truncate(step).Add(step)
}

func (p policy) isDue(seen time.Time) bool {
	return !p.held && (p.delay == 0 || !p.now.Before(seen.Add(p.delay)))
}

func (p policy) hasDue(mark *manifest.CopyMark) bool {
	return slices.ContainsFunc(mark.Floors, func(f manifest.DelayedFloor) bool { return p.isDue(f.Seen) }) ||
		slices.ContainsFunc(mark.Extra, func(e manifest.ExtraDivergence) bool { return !e.Seen.IsZero() && p.isDue(e.Seen) })
}
