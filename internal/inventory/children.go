// Package inventory finds archives, topics and partitions from the keys of
// their objects alone, for when the catalog cannot be relied on. It lists
// folders, so its cost does not grow with the number of entries.
package inventory

import (
	"context"
	"iter"
	"strings"

	"github.com/sediment-kafka/sediment/store"
)

// Children yields the objects directly under prefix, which is empty or ends in
// a slash, and each folder there as an object whose key ends in a slash.
func Children(ctx context.Context, s store.Store, prefix string) iter.Seq2[store.Object, error] {
	if lister, ok := s.(store.FolderLister); ok {
		return lister.ListFolder(ctx, prefix)
	}
	return func(yield func(store.Object, error) bool) {
		last := ""
		for object, err := range s.List(ctx, prefix) {
			if name, _, deeper := strings.Cut(strings.TrimPrefix(object.Key, prefix), "/"); deeper {
				object = store.Object{Key: prefix + name + "/"}
			}
			if (err != nil || object.Key != last) && !yield(object, err) {
				return
			}
			last = object.Key
		}
	}
}
