package erasure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// An archive and its copy may each have erasure records that the other lacks.

// LoadBoth is [Loader.Load] for what is to be taken from a copy of a partition. It reads the records of both stores.
//
// stale, if set, is the copy's manifest. An erasure that the copy has seen no trace of then covers all that the copy has.
// That is all from before the erasure, whose bounds leave out what the archive had lost or dropped by then.
func (l Loader) LoadBoth(
	ctx context.Context, own, copied *manifest.Partition, erasedBelow int64, stale *manifest.Manifest,
) (*Filter, error) {
	copiedRecords := map[string]store.Object{}
	err := eachRecord(ctx, copied, func(object store.Object) error {
		copiedRecords[object.Key] = object
		return nil
	})
	if err != nil {
		return nil, err
	}
	load := l.begin(own, erasedBelow)
	err = eachRecord(ctx, own, func(object store.Object) error {
		load.stale = stale
		if _, isCopied := copiedRecords[object.Key]; isCopied {
			load.stale = nil
		}
		delete(copiedRecords, object.Key)
		return load.add(ctx, object)
	})
	if err != nil {
		return nil, err
	}
	load.partition, load.stale = copied, nil
	for _, key := range slices.Sorted(maps.Keys(copiedRecords)) {
		if err := load.add(ctx, copiedRecords[key]); err != nil {
			return nil, fmt.Errorf("read the copy's erasure records of %s: %w", copied, err)
		}
	}
	return load.finish(), nil
}

// hasSeen reports whether a manifest may be from after an erasure began. It compares no
// two clocks: an erasure notes its own time in the manifest, after it has stored its record.
func hasSeen(m *manifest.Manifest, began time.Time, bounds []Bound) bool {
	if m.LastErasure.IsZero() { // a rebuilt manifest has lost it
		return m.ErasedBelow >= EndOf(bounds)
	}
	return !m.LastErasure.Before(began)
}

// MayCover reports whether an erasure may cover a record of e. That needs no key.
func (f *Filter) MayCover(e manifest.Entry) bool {
	lowest := manifest.NoEpoch // that of the old message formats, which come first
	if len(e.Epochs) > 0 && e.Epochs[0].First <= e.First {
		lowest = slices.MinFunc(e.Epochs, func(a, b manifest.Epoch) int { return cmp.Compare(a.Epoch, b.Epoch) }).Epoch
	}
	return f.Check(e.First, lowest) != nil ||
		slices.ContainsFunc(f.erasures, func(bounds []Bound) bool { return covers(bounds, e.First, lowest) })
}

// Description is what an erasure's record shows with no key.
type Description struct {
	Bounds    []Bound
	Salt      Salt
	Encrypted bool
}

// Describe checks a whole record. The error is [manifest.ErrDamaged] if it is not sound.
func Describe(key string, data []byte) (Description, error) {
	r, err := codec.Decode(key, data)
	if err != nil {
		return Description{}, err
	}
	return Description{r.Bounds, Salt(r.Salt), r.Encrypted}, nil
}
