package erasure

import (
	"context"
	"math"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// An archive and its copy may each have erasure records that the other lacks.

// LoadBoth is [Loader.Load] for the records of a partition and of its copy in another store.
// foreign reports whether the copy has any that the partition lacks.
func (l Loader) LoadBoth(
	ctx context.Context, own, copied *manifest.Partition, erasedBelow int64,
) (_ *Filter, foreign bool, _ error) {
	load, seen := l.begin(own, erasedBelow), map[string]bool{}
	for _, load.partition = range []*manifest.Partition{own, copied} {
		err := eachRecord(ctx, load.partition, func(object store.Object) error {
			if seen[object.Key] {
				return nil
			}
			seen[object.Key], foreign = true, load.partition == copied
			return load.add(ctx, object)
		})
		if err != nil {
			return nil, false, err
		}
	}
	return load.finish(), foreign, nil
}

// Covering counts the erasures that may cover a record of e. That needs no key.
// One whose bounds are lost counts twice, since it may stand for any number.
func (f *Filter) Covering(e manifest.Entry) (count int) {
	lowest := manifest.NoEpoch // that of the old message formats, which come first
	if len(e.Epochs) > 0 && e.Epochs[0].First <= e.First {
		lowest = slices.MinFunc(e.Epochs, func(a, b manifest.Epoch) int { return int(a.Epoch) - int(b.Epoch) }).Epoch
	}
	for _, bounds := range f.erasures {
		if covers(bounds, e.First, lowest) {
			count++
		}
	}
	for _, u := range f.unread {
		if !covers(u.bounds, e.First, lowest) {
			continue
		}
		count++
		if u.bounds[0].Epoch == math.MaxInt32 {
			count++
		}
	}
	return count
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
