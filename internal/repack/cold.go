package repack

import (
	"context"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// ColdFunc says for each of some data entries of a partition whether it
// lies in a storage class that charges for early deletion.
type ColdFunc func(ctx context.Context, entries []manifest.Entry) ([]bool, error)

// ColdIn returns a [ColdFunc] that takes one listing, or nil if the partition's store has no classes.
func ColdIn(partition *manifest.Partition) ColdFunc {
	lister, ok := partition.Store().(store.ColdLister)
	if !ok {
		return nil
	}
	return func(ctx context.Context, entries []manifest.Entry) ([]bool, error) {
		owners, prefix := map[string][]int{}, entries[0].Stem
		for i, e := range entries {
			for name := range e.Objects() {
				owners[partition.Key(name)], prefix = append(owners[partition.Key(name)], i), commonPrefix(prefix, name)
			}
		}
		cold := make([]bool, len(entries))
		for object, err := range lister.ListCold(ctx, partition.Key(prefix)) {
			if err != nil {
				return nil, err
			}
			for _, i := range owners[object.Key] {
				cold[i] = true
			}
		}
		return cold, nil
	}
}

func commonPrefix(a, b string) string {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return a[:n]
}
