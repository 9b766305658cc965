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

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// partitionScan is a partition's objects, each read once. It stays good while agents
// commit, so a repair that loses a race need not read them again.
type partitionScan struct {
	audit.Listing
	// before is the manifest from before the listing. What it names must be in the listing.
	before stored

	mu sync.Mutex
	// logs has, by name, the .log objects that are still there, less those that a sweep may delete.
	logs map[string]scannedLog
	// rebuilt has the names of the indexes that were missing or damaged.
	rebuilt []string
}

func (p *partitionRepair) scanPartition(ctx context.Context) (*partitionScan, error) {
	before, err := p.load(ctx)
	if err != nil {
		return nil, err
	}
	s := &partitionScan{before: before, logs: map[string]scannedLog{}}
	s.Listing, err = audit.List(ctx, p.partition)
	if err != nil || before.manifest != nil && before.manifest.Tombstone {
		return s, err
	}
	prover := audit.Prover{
		Partition: p.partition, Listing: s.Listing, Floor: before.removedBelow(),
		History: before.history, Diverged: before.readableDiverged(),
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, name := range slices.Sorted(maps.Keys(s.Objects)) {
		object := s.Objects[name]
		if !object.IsLog() {
			continue
		}
		if err = p.readers.Acquire(ctx, 1); err != nil {
			break
		}
		group.Go(func() error {
			defer p.readers.Release(1)
			return p.scanLog(ctx, s, prover, object)
		})
	}
	err = cmp.Or(group.Wait(), err)
	slices.Sort(s.rebuilt)
	return s, err
}

func (p *partitionRepair) scanLog(ctx context.Context, s *partitionScan, prover audit.Prover, object audit.Object) error {
	var counted int64
	onRead := func(bytes int64) {
		bytes = min(bytes, object.Size-counted)
		counted += bytes
		p.advance(bytes)
	}
	defer onRead(object.Size)

	e, isNamed := s.before.entry(object.Name)
	if !isNamed {
		// A sweep may be deleting what is redundant, so the repair must not come to name it.
		verdict, err := prover.Judge(ctx, object)
		if err == nil && verdict.Worth == audit.Redundant {
			return nil
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	found, indexes, err := p.readLog(ctx, s, object, onRead)
	if errors.Is(err, store.ErrNotFound) {
		return nil // it has been deleted since the listing
	}
	if err != nil {
		return err
	}
	if isNamed && s.before.isDamaged(e) && (e.Log.CRC32C == 0 || e.Log.Size != object.Size) {
		e, isNamed = manifest.Entry{}, false // the entry does not say what the object should be
	}
	if isNamed && !found.is(e) {
		found, indexes = found.asMismatch(e), nil
	}
	wrong, err := p.wrongIndexes(ctx, s, indexes, e)
	if err == nil && !p.DryRun {
		err = wrong.Put(ctx, p.partition)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[object.Name], s.rebuilt = found, slices.AppendSeq(s.rebuilt, maps.Keys(wrong))
	return err
}

// readLog scans an object. A quick repair takes a named one on trust, if all its entry's objects have their sizes.
func (p *partitionRepair) readLog(
	ctx context.Context, s *partitionScan, object audit.Object, onRead func(int64),
) (scannedLog, entry.Indexes, error) {
	if e, isNamed := s.before.entry(object.Name); isNamed && p.Quick && s.HasAll(e) && !s.before.isDamaged(e) {
		recorded, err := p.rangeFromEntry(ctx, e)
		if !isLost(err) {
			return scannedLog{object: object, ranges: []logRange{recorded}}, nil, err
		}
	}
	file := openLog(ctx, p.partition, object, onRead)
	defer file.close()
	return file.scan(ctx)
}

func (s stored) isDamaged(e manifest.Entry) bool {
	return slices.ContainsFunc(s.diverged, func(d storedDivergence) bool {
		return d.Damaged && d.entries != nil && d.entries[0].Stem == e.Stem
	})
}

// rebuiltIndexes leaves out those that a writer was only yet to upload, and has committed since.
func (s *partitionScan) rebuiltIndexes(now stored) []string {
	return slices.DeleteFunc(slices.Clone(s.rebuilt), func(name string) bool {
		log := audit.Object{Name: name}.Stem() + layout.LogSuffix
		return s.before.named[log] == nil && now.named[log] != nil
	})
}

// rangeFromEntry returns an entry as a range, without reading its .log.
func (p *partitionRepair) rangeFromEntry(ctx context.Context, e manifest.Entry) (logRange, error) {
	transactions, err := p.partition.ReadTransactions(ctx, e)
	transactions.Aborted = nil
	object := audit.Object{Name: logName(e), Size: e.Log.Size}
	object.Generation = generationOf(object.Name)
	return logRange{
		Entry: e, transactions: transactions, sparse: e.Txn.Size == 0 && e.Records < e.Len(),
		object: object, to: object.Size, base: e.First, inPlace: true,
	}, err
}

// is reports whether the object is the one that an entry describes.
func (s scannedLog) is(e manifest.Entry) bool {
	return len(s.ranges) == 1 && s.ranges[0].inPlace && s.ranges[0].Log == e.Log && s.ranges[0].Range == e.Range
}

// asMismatch returns the scan of an object that is not what its entry describes.
// Readers may remember the entry, so its name is not used for anything else.
func (s scannedLog) asMismatch(e manifest.Entry) scannedLog {
	switch {
	case s.damage != nil:
	case s.object.Size == e.Log.Size:
		// Each batch has passed its own checksum, so the change is in an offset or an epoch.
		s.ranges, s.damage = nil, errors.New("the checksum of the whole object does not match")
	default:
		s.damage = sizeError{s.object.Size, e.Log.Size}
	}
	for i := range s.ranges {
		s.ranges[i].inPlace = false
	}
	return s
}

// sizeError is an object of whole, sound batches that are not all of its entry's.
type sizeError struct{ size, recorded int64 }

func (e sizeError) Error() string {
	return fmt.Sprintf("it has %d bytes instead of %d", e.size, e.recorded)
}

// wrongIndexes returns those of the rebuilt indexes that the store lacks, or has otherwise.
// named is the entry that describes them, if there is one.
func (p *partitionRepair) wrongIndexes(
	ctx context.Context, s *partitionScan, rebuilt entry.Indexes, named manifest.Entry,
) (entry.Indexes, error) {
	wrong := entry.Indexes{}
	for name, data := range rebuilt {
		var have []byte
		object, listed := s.Objects[name]
		if listed && object.Size > 0 && object.Size <= max(int64(len(data)), named.Objects()[name].Size) {
			var err error
			have, _, err = p.partition.Store().Get(ctx, p.partition.Key(name))
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, fmt.Errorf("read %s: %w", p.partition.Key(name), err)
			}
		}
		// A .txn of another release can differ in its bytes, and be what the entry describes.
		recorded, isNamed := named.Objects()[name]
		intact := slices.Equal(have, data) || isNamed && recorded == manifest.Describe(have)
		if !listed || object.Size != int64(len(have)) || !intact {
			wrong[name] = data
		}
	}
	return wrong, nil
}
