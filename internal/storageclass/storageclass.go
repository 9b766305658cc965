// Package storageclass finds the entries that lie in a storage class that charges for early deletion.
package storageclass

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// WritesCold reports whether s is set to write new records in a cold class.
func WritesCold(s store.Store) bool {
	lister, ok := s.(store.ColdLister)
	return ok && lister.WritesCold()
}

// Cold returns the stems of those entries, which are in order, that have any object in a cold class.
// The requests do not depend on the size of the rest of the partition.
func Cold(ctx context.Context, partition *manifest.Partition, entries []manifest.Entry) (map[string]bool, error) {
	cold := map[string]bool{}
	lister, ok := partition.Store().(store.ColdLister)
	if !ok {
		return cold, nil
	}
	stems := map[string][]string{} // by key; two entries can share a .log
	var names []string
	for _, e := range entries {
		for name := range e.Objects() {
			stems[partition.Key(name)] = append(stems[partition.Key(name)], e.Stem)
			names = append(names, name)
		}
	}
	for _, prefix := range prefixes(names) {
		for object, err := range lister.ListCold(ctx, partition.Key(prefix)) {
			if err != nil {
				return nil, fmt.Errorf("find the storage classes of %s: %w", partition, err)
			}
			for _, stem := range stems[object.Key] {
				cold[stem] = true
			}
		}
	}
	return cold, nil
}

// prefixes returns one or two that cover the names, each of which starts with an offset of fixed width.
// They span at most twenty times the offsets that the names do.
func prefixes(names []string) []string {
	if len(names) == 0 {
		return nil
	}
	first, _, _ := strings.Cut(slices.Min(names), ".")
	last, _, _ := strings.Cut(slices.Max(names), ".")
	low, _ := strconv.ParseInt(first, 10, 64) // A manifest has only well-formed names.
	high, _ := strconv.ParseInt(last, 10, 64)
	fixed := len(first) - len(strconv.FormatInt(high-low, 10))
	return slices.Compact([]string{first[:fixed], last[:fixed]})
}
