package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// partitionScan is a partition's objects, each read once. It stays good while agents
// commit, so a repair that loses a race need not read them again.
type partitionScan struct {
	audit.Listing
	// before is the manifest from before the listing. What it names must be in the listing.
	before stored
	// onlyNamed means that it has passed over the objects that no manifest names.
	onlyNamed bool

	mu sync.Mutex
	// logs has, by name, the .log objects that are still there, less those that a sweep may delete.
	logs map[string]scannedLog
	// rebuilt has the names of the indexes that were missing or damaged, and that of the .log of each.
	rebuilt map[string]string
	// unread are the objects that are yet to be scanned.
	unread []audit.Object
	// locked has, by name, why each object that must be scanned cannot be.
	locked map[string]error
}

func (p *partitionRepair) scanPartition(ctx context.Context, spareCopying bool) (*partitionScan, error) {
	before, err := p.load(ctx)
	if err != nil {
		return nil, err
	}
	s := &partitionScan{
		before: before, logs: map[string]scannedLog{}, rebuilt: map[string]string{}, locked: map[string]error{},
	}
	s.onlyNamed = spareCopying && p.isBeingCopied(before)
	s.Listing, err = audit.List(ctx, p.partition)
	if err != nil || before.manifest != nil && before.manifest.Tombstone {
		return s, err
	}
	if err := p.surveyErasures(ctx, before); err != nil {
		return s, err
	}
	logs := slices.DeleteFunc(slices.Collect(maps.Values(s.Objects)), func(o audit.Object) bool { return !o.IsLog() })
	if s.onlyNamed {
		logs = slices.DeleteFunc(logs, func(o audit.Object) bool { return before.named[o.Name] == nil })
	}
	if slices.ContainsFunc(logs, func(o audit.Object) bool { return o.Encoding() != "" }) {
		if err := p.archive.RequireFormat(ctx, manifest.Format2); err != nil {
			return s, fmt.Errorf("it has compressed or encrypted objects, so archive.json may be an older version: %w", err)
		}
	}
	// It has no key, and so judges as a sweep does.
	prover := audit.Prover{
		Partition: p.partition, Listing: s.Listing, Floor: before.removedBelow(),
		History: before.history, Diverged: before.readableDiverged(),
	}
	// A scan writes indexes as it goes, so it starts only if each object that must be read can be.
	err = p.forEach(ctx, logs, func(ctx context.Context, log audit.Object) error { return p.triage(ctx, s, prover, log) })
	if err == nil {
		err = p.checkLocked(ctx, s)
	}
	if err != nil {
		return s, err
	}
	return s, p.forEach(ctx, s.unread, func(ctx context.Context, log audit.Object) error { return p.scanLog(ctx, s, log) })
}

func (p *partitionRepair) forEach(
	ctx context.Context, logs []audit.Object, do func(context.Context, audit.Object) error,
) error {
	slices.SortFunc(logs, func(a, b audit.Object) int { return cmp.Compare(a.Name, b.Name) })
	return inParallel(ctx, p.readers, logs, do)
}

func inParallel[T any](ctx context.Context, readers *semaphore.Weighted, all []T, do func(context.Context, T) error) (err error) {
	group, ctx := errgroup.WithContext(ctx)
	for _, one := range all {
		if err = readers.Acquire(ctx, 1); err != nil {
			break
		}
		group.Go(func() error {
			defer readers.Release(1)
			return do(ctx, one)
		})
	}
	return cmp.Or(group.Wait(), err)
}

func (p *partitionRepair) scanLog(ctx context.Context, s *partitionScan, object audit.Object) error {
	var counted int64
	onRead := func(bytes int64) {
		bytes = min(bytes, object.Size-counted)
		counted += bytes
		p.advance(bytes)
	}
	defer onRead(object.Size)

	found, indexes, err := p.readLog(ctx, s.before, object, onRead)
	if errors.Is(err, store.ErrNotFound) {
		return nil // it has been deleted since the listing
	}
	if err != nil {
		return err
	}
	recorded := map[string]manifest.Object{}
	for _, e := range s.before.named[object.Name] {
		if !s.before.isDamaged(object.Name) { // the indexes of such an entry may be empty stand-ins
			maps.Copy(recorded, e.Objects())
		}
	}
	wrong, err := p.wrongIndexes(ctx, s, indexes, recorded)
	if err == nil && !p.DryRun {
		err = wrong.Put(ctx, p.partition)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[object.Name] = found
	for name := range wrong {
		s.rebuilt[name] = object.Name
	}
	return err
}

// readLog scans an object, and holds it against the entries that name it. It returns the indexes that it should have.
func (p *partitionRepair) readLog(
	ctx context.Context, before stored, object audit.Object, onRead func(int64),
) (scannedLog, entry.Indexes, error) {
	file, err := p.openLog(ctx, object, before.recorded(object.Name))
	if err != nil {
		return scannedLog{}, nil, err
	}
	defer file.close()
	file.onRead = onRead
	found, indexes, err := file.scan(ctx)
	if err != nil {
		return found, nil, err
	}
	// An entry says itself why it has holes.
	if e, owned := before.owner(object.Name); !owned || e.Erased > 0 && found.damage != nil {
		for i, r := range found.ranges {
			if found.ranges[i], err = p.explainHoles(file, r); err != nil {
				return found, nil, err
			}
		}
	}
	if found = found.against(before); found.damage != nil {
		return found, nil, nil
	}
	if _, owned := before.owner(object.Name); !owned && !before.isUnclaimed(object) {
		clear(indexes) // they went with their entry
	}
	found.heads = map[string]logRange{}
	for _, e := range before.named[object.Name] {
		if !isHead(*e) {
			continue
		}
		whole := found.ranges[0]
		whole.to = min(whole.to, e.Log.Size)
		head, own, _, err := file.describeRange(whole, e.Range, e.Stem)
		if err != nil {
			return found, nil, err
		}
		head.inPlace = true
		found.heads[e.Stem] = head
		maps.Copy(indexes, own)
	}
	return found, indexes, nil
}

// rebuiltIndexes leaves out those that a writer was only yet to upload, and has committed since.
func (s *partitionScan) rebuiltIndexes(now stored) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.rebuilt)), func(name string) bool {
		log := s.rebuilt[name]
		return s.before.named[log] == nil && now.named[log] != nil
	})
}

// rangeFromEntry returns an entry as a range, without reading its .log.
func (p *partitionRepair) rangeFromEntry(ctx context.Context, e manifest.Entry) (logRange, error) {
	transactions, err := p.partition.ReadTransactions(ctx, e)
	transactions.Aborted = nil
	object := audit.Object{Name: e.LogName(), Size: e.StoredLog().Size}
	object.Generation = generationOf(object.Name)
	return logRange{
		Entry: e, transactions: transactions, sparse: e.Txn.Size == 0 && e.Records < e.Len(),
		object: object, to: e.Log.Size, base: e.First, inPlace: true,
	}, err
}

// rangeOf returns an entry's batches, if the object has them as the entry describes.
func (s scannedLog) rangeOf(e manifest.Entry) (r logRange, intact bool) {
	if isHead(e) {
		r = s.heads[e.Stem]
	} else if len(s.ranges) == 1 {
		r = s.ranges[0]
	}
	return r, r.inPlace && r.Log == e.Log && r.Range == e.Range && r.Stored == e.Stored
}

// against returns the scan with damage if the object is not what the manifest describes.
// Readers may remember its entry, so its name is then not used for anything else.
func (s scannedLog) against(m stored) scannedLog {
	name := s.object.Name
	e, owned := m.owner(name)
	_, intact := s.rangeOf(e)
	recorded := m.recorded(name)
	switch {
	case !s.undecodable && recorded.SeekTableCRC32C != 0 && recorded.SeekTableCRC32C != s.stored.SeekTableCRC32C:
		s.ranges = nil
		return s.withDamage(entry.ErrOtherObject)
	case s.damage != nil:
		return s
	case s.object.Encoding() == "":
		// The entry of a damaged object may not say what that should be.
		if !owned || intact || m.isDamaged(name) && (e.Log.CRC32C == 0 || e.Log.Size != s.object.Size) {
			return s
		}
		if s.object.Size != e.Log.Size {
			return s.withDamage(sizeError{s.object.Size, e.Log.Size})
		}
		s.ranges = nil // each batch has passed its own checksum, so the change is in an offset or an epoch
	case len(s.ranges) != 1 || !s.ranges[0].inPlace:
		return s.withDamage(entry.ErrOtherObject)
	case m.named[name] == nil, m.isDamaged(name), recorded == s.stored && (intact || !owned):
		return s
	}
	return s.withDamage(errChecksum)
}

// sizeError is an object of whole, sound batches that are not all of its entry's.
type sizeError struct{ size, recorded int64 }

func (e sizeError) Error() string {
	return fmt.Sprintf("it has %d bytes instead of %d", e.size, e.recorded)
}

// wrongIndexes returns those of the rebuilt indexes that the store lacks, or has otherwise.
// named is what entries say of them.
func (p *partitionRepair) wrongIndexes(
	ctx context.Context, s *partitionScan, rebuilt entry.Indexes, named map[string]manifest.Object,
) (entry.Indexes, error) {
	wrong := entry.Indexes{}
	for name, data := range rebuilt {
		var have []byte
		object, listed := s.Objects[name]
		if listed && object.Size > 0 && object.Size <= max(int64(len(data)), named[name].Size) {
			var err error
			have, _, err = p.partition.Store().Get(ctx, p.partition.Key(name))
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, fmt.Errorf("read %s: %w", p.partition.Key(name), err)
			}
		}
		// A .txn of another release can differ in its bytes, and be what the entry describes.
		recorded, isNamed := named[name]
		intact := slices.Equal(have, data) || isNamed && recorded == manifest.Describe(have)
		if !listed || object.Size != int64(len(have)) || !intact {
			wrong[name] = data
		}
	}
	return wrong, nil
}
