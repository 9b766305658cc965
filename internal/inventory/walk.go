package inventory

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// listers is how many folders are listed at once.
const listers = 16

// Contents is what lies where an archive's objects do.
type Contents struct {
	// Folders is in order. In a directory store, one can be empty.
	Folders []Folder
	// Foreign has the objects and folders that are no part of the archive, other
	// than those inside a partition's folder. A folder may be another archive's.
	Foreign []string
}

// Walk finds the folders of an archive's partitions, whatever their entropy.
// It goes only into the topics whose names match.
func Walk(ctx context.Context, s store.Store, cluster string, match func(topic string) bool) (c Contents, _ error) {
	prefixes, foreign, err := archivePrefixes(ctx, s)
	if err != nil {
		return c, err
	}
	c.Foreign = foreign
	descend := func(prefixes []string, wanted func(name string) bool) ([]string, error) {
		children, err := childrenOf(ctx, s, prefixes)
		return slices.DeleteFunc(children, func(key string) bool {
			if !isFolder(key) {
				c.Foreign = append(c.Foreign, key)
			}
			return !isFolder(key) || !wanted(path.Base(key))
		}), err
	}
	prefixes = slices.DeleteFunc(prefixes, func(prefix string) bool {
		if path.Base(prefix) != cluster {
			c.Foreign = append(c.Foreign, prefix)
		}
		return path.Base(prefix) != cluster
	})
	every := func(string) bool { return true }
	for _, wanted := range []func(string) bool{match, every, every} { // topic, topic id, partition
		if prefixes, err = descend(prefixes, wanted); err != nil {
			return c, err
		}
	}
	for _, prefix := range prefixes {
		if folder, ok := parseFolder(prefix); ok && folder.Cluster == cluster {
			c.Folders = append(c.Folders, folder)
		} else {
			c.Foreign = append(c.Foreign, prefix)
		}
	}
	slices.SortFunc(c.Folders, func(a, b Folder) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.TopicID, b.TopicID), cmp.Compare(a.Index, b.Index))
	})
	slices.Sort(c.Foreign)
	return c, nil
}

// archivePrefixes returns the folders that can contain an archive's topics: those
// at the top, and those inside an entropy prefix. It also returns the objects beside them.
func archivePrefixes(ctx context.Context, s store.Store) (prefixes, objects []string, _ error) {
	top, err := childrenOf(ctx, s, []string{""})
	if err != nil {
		return nil, nil, err
	}
	entropy := slices.DeleteFunc(slices.Clone(top), func(key string) bool { return !entropyFolder.MatchString(key) })
	inner, err := childrenOf(ctx, s, entropy)
	for _, key := range slices.Concat(top, inner) {
		switch {
		case !isFolder(key):
			objects = append(objects, key)
		case key != layout.CatalogPrefix:
			prefixes = append(prefixes, key)
		}
	}
	return prefixes, objects, err
}

// IsEntropy reports whether a folder at the top of a store may be an entropy prefix.
func IsEntropy(prefix string) bool { return entropyFolder.MatchString(prefix) }

func isFolder(key string) bool { return strings.HasSuffix(key, "/") }

func childrenOf(ctx context.Context, s store.Store, prefixes []string) ([]string, error) {
	keys := make([][]string, len(prefixes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listers)
	for i, prefix := range prefixes {
		group.Go(func() error {
			for child, err := range Children(ctx, s, prefix) {
				if err != nil {
					return fmt.Errorf("list the folders under %q: %w", prefix, err)
				}
				keys[i] = append(keys[i], child.Key)
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(keys...), err
}
