package offload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/failure"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/watcher"
)

func errOpenTransaction(offset int64) error {
	return fmt.Errorf("a transaction that began at offset %d has not ended, or its marker is not archived yet", offset)
}

// prove shortens the move to what the store shows, just now, to be archived.
func (m *move) prove(ctx context.Context, archive *manifest.Archive) {
	unproved := *m
	err := failure.RetryMissing(func() error {
		*m = unproved
		m.proveOnce(ctx, archive)
		return m.stop.err
	})
	if errors.Is(err, failure.ErrRewriting) {
		m.block(NotArchived, err)
	}
}

func (m *move) proveOnce(ctx context.Context, archive *manifest.Archive) {
	archived := archive.Partition(m.Replica.ID)
	current, err := archived.Load(ctx)
	if err != nil {
		m.block(causeOf(err), err)
		return
	}
	m.checkManifest(current)
	if next := m.checkAdopted(ctx, archive, archived, current); next < current.Start() {
		m.limit(next, Gap, errGap(manifest.Range{First: next, End: current.Start()}))
	}
	m.checkObjects(ctx, archived, current, manifest.Range{First: current.Start(), End: current.End})
	m.checkLineage(ctx, archived, current)
}

// checkManifest needs no request.
func (m *move) checkManifest(current *manifest.Manifest) {
	epoch := m.Position.LeaderEpoch
	if written := max(current.LeaderEpoch, current.EndEpoch); written > epoch {
		m.block(OtherLineage, fmt.Errorf("the archive has leader epoch %d, and the broker reported %d", written, epoch))
	}
	if current.Tombstone {
		m.block(Policy, manifest.ErrTombstone)
	}
	if current.Sealed { // another topic's policy decides what it keeps
		m.block(Policy, manifest.ErrSealed)
	}
	m.limit(current.End, NotArchived, errNotArchived)
	m.limit(current.StableOffset(), OpenTransaction, errOpenTransaction(current.StableOffset()))

	m.floor = current.RemovedBelow() // checkFloor judges what lies below it
}

func errGap(r manifest.Range) error {
	return fmt.Errorf("the archive lacks offsets [%d, %d); run 'sediment backfill' on a replica that has them",
		r.First, r.End)
}

// checkObjects stops at the first gap, and at the first entry whose objects are not all there at their sizes.
func (m *move) checkObjects(
	ctx context.Context, archived *manifest.Partition, current *manifest.Manifest, shown manifest.Range,
) {
	entries := m.dataEntries(ctx, archived, current, shown)
	listing, err := audit.ListAround(ctx, archived, entries)
	if err != nil {
		m.block(StoreFailed, err)
		return
	}
	for _, e := range entries {
		if name := listing.Unreadable(e); name != "" {
			m.limit(e.First, Damage, fmt.Errorf("%s is missing or has the wrong size: %w; %w",
				archived.Key(name), store.ErrNotFound, manifest.NeedsRepair(archived.Cluster())))
			return
		}
	}
}

// dataEntries returns the entries that the move relies on. It ends the move at a gap, or at a page that it cannot read.
func (m *move) dataEntries(
	ctx context.Context, archived *manifest.Partition, current *manifest.Manifest, shown manifest.Range,
) (entries []manifest.Entry) {
	next := max(m.Position.LogStart, shown.First)
	if next >= m.target() {
		return nil
	}
	for e, err := range archived.Entries(ctx, current, next) {
		switch {
		case err != nil:
			m.limit(next, causeOf(err), err)
			return entries
		case e.Kind == manifest.Gap:
			m.limit(e.First, Gap, errGap(e.Range))
			return entries
		case e.Kind == manifest.Data:
			entries = append(entries, e)
		}
		next = e.End
		if next >= min(m.target(), shown.End) {
			break
		}
	}
	return entries
}

// checkLineage compares the broker's own segments with the archive, which may have other records at the same offsets.
func (m *move) checkLineage(ctx context.Context, archived *manifest.Partition, current *manifest.Manifest) {
	if len(m.allowed) == 0 {
		return
	}
	compared := ingest.Preview(ingest.Job{Source: m.Replica.Source(m.files, nil)}, archived, current)
	err := compared.CheckJoint()
	if err == nil {
		err = compared.CheckPrefix(ctx, m.target())
	}
	if err != nil {
		m.block(causeOf(err), err)
	}
}

// causeOf returns the cause of a failure to read the archive, or to compare it with the broker's disk.
func causeOf(err error) Cause {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case is(ingest.ErrOtherLineage, ingest.ErrWrongOffsets):
		return OtherLineage
	case is(store.ErrNotFound, manifest.ErrDamaged, manifest.ErrNeedsRepair), ingest.AsDamage(err) != nil:
		return Damage
	case is(watcher.ErrGone, iotimeout.ErrTimeout):
		return BrokerFailed
	}
	return StoreFailed
}
