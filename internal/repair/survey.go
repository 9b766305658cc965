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

// survey is a partition's objects, each read once. It stays good while agents
// commit, so a repair that loses a race need not read them again.
type survey struct {
	audit.Listing
	// before is the manifest from before the listing. What it names must be in the listing.
	before stored

	mu sync.Mutex
	// logs has, by name, the .log objects that are still there, less those that a sweep may delete.
	logs map[string]scanned
	// rebuilt has the names of the indexes that were missing or damaged.
	rebuilt []string
}

func (p *partition) survey(ctx context.Context) (*survey, error) {
	before, err := p.load(ctx)
	if err != nil {
		return nil, err
	}
	s := &survey{before: before, logs: map[string]scanned{}}
	if s.Listing, err = audit.List(ctx, p.place); err != nil || before.manifest != nil && before.manifest.Tombstone {
		return s, err
	}
	prover := audit.Prover{
		Place: p.place, Listing: s.Listing, Floor: before.removedBelow(),
		History: before.history, Diverged: before.soundDiverged(),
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
			return p.surveyLog(ctx, s, prover, object)
		})
	}
	err = cmp.Or(group.Wait(), err)
	slices.Sort(s.rebuilt)
	return s, err
}

func (p *partition) surveyLog(ctx context.Context, s *survey, prover audit.Prover, object audit.Object) error {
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
		found, indexes = found.disowned(e), nil
	}
	wrong, err := p.wrongIndexes(ctx, s, indexes, e)
	if err == nil && !p.DryRun {
		err = wrong.Put(ctx, p.place)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[object.Name], s.rebuilt = found, slices.AppendSeq(s.rebuilt, maps.Keys(wrong))
	return err
}

// readLog scans an object. A quick repair takes a named one on trust, if all its entry's objects have their sizes.
func (p *partition) readLog(
	ctx context.Context, s *survey, object audit.Object, onRead func(int64),
) (scanned, entry.Indexes, error) {
	if e, isNamed := s.before.entry(object.Name); isNamed && p.Quick && s.hasAll(e) && !s.before.isDamaged(e) {
		trusted, err := p.trust(ctx, e)
		if !isLost(err) {
			return scanned{object: object, pieces: []piece{trusted}}, nil, err
		}
	}
	file := openLog(ctx, p.place, object, onRead)
	defer file.close()
	return file.scan(ctx)
}

func (s *survey) hasAll(e manifest.Entry) bool {
	for name, want := range e.Objects() {
		if object, listed := s.Objects[name]; !listed || object.Size != want.Size {
			return false
		}
	}
	return true
}

func (s stored) isDamaged(e manifest.Entry) bool {
	return slices.ContainsFunc(s.diverged, func(d storedDivergence) bool {
		return d.Damaged && d.entries != nil && d.entries[0].Stem == e.Stem
	})
}

// rebuiltIndexes leaves out those that a writer was only yet to upload, and has committed since.
func (s *survey) rebuiltIndexes(now stored) []string {
	return slices.DeleteFunc(slices.Clone(s.rebuilt), func(name string) bool {
		log := audit.Object{Name: name}.Stem() + layout.LogSuffix
		return s.before.named[log] == nil && now.named[log] != nil
	})
}

// trust returns an entry as a piece, without reading its .log.
func (p *partition) trust(ctx context.Context, e manifest.Entry) (piece, error) {
	transactions, err := p.place.ReadTransactions(ctx, e)
	transactions.Aborted = nil
	object := audit.Object{Name: logName(e), Size: e.Log.Size}
	object.Generation = generationOf(object.Name)
	return piece{
		Entry: e, transactions: transactions, sparse: e.Txn.Size == 0 && e.Records < e.Len(),
		object: object, to: object.Size, base: e.First, inPlace: true,
	}, err
}

// is reports whether the object is the one that an entry describes.
func (s scanned) is(e manifest.Entry) bool {
	return len(s.pieces) == 1 && s.pieces[0].inPlace && s.pieces[0].Log == e.Log && s.pieces[0].Range == e.Range
}

// disowned returns the scan of an object that is not what its entry describes.
// Readers may remember the entry, so its name is not used for anything else.
func (s scanned) disowned(e manifest.Entry) scanned {
	switch {
	case s.damage != nil:
	case s.object.Size == e.Log.Size:
		// Each batch has passed its own checksum, so the change is in an offset or an epoch.
		s.pieces, s.damage = nil, errors.New("the checksum of the whole object does not match")
	default:
		s.damage = sizeError{s.object.Size, e.Log.Size}
	}
	for i := range s.pieces {
		s.pieces[i].inPlace = false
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
func (p *partition) wrongIndexes(
	ctx context.Context, s *survey, rebuilt entry.Indexes, named manifest.Entry,
) (entry.Indexes, error) {
	wrong := entry.Indexes{}
	for name, data := range rebuilt {
		var have []byte
		object, listed := s.Objects[name]
		if listed && object.Size > 0 && object.Size <= max(int64(len(data)), named.Objects()[name].Size) {
			var err error
			if have, _, err = p.place.Store().Get(ctx, p.place.Key(name)); err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, fmt.Errorf("read %s: %w", p.place.Key(name), err)
			}
		}
		// A .txn of another release can differ in its bytes, and be what the entry describes.
		recorded, isNamed := named.Objects()[name]
		sound := slices.Equal(have, data) || isNamed && recorded == manifest.Describe(have)
		if !listed || object.Size != int64(len(have)) || !sound {
			wrong[name] = data
		}
	}
	return wrong, nil
}
