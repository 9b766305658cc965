package inventory

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// Archive is what the keys of a store show of one archive.
type Archive struct {
	HasRecord bool
	// Topics has partition 0 of each topic that has a record.
	Topics []layout.Partition
	// Evidence is the key of a topic's record or of a partition's object, if one was seen.
	Evidence string
}

// Catalog returns, by name, the archives that have their own record or a topic's.
// It lists only the named one, or with no name all.
func Catalog(ctx context.Context, s store.Store, cluster string) (map[string]Archive, error) {
	prefix := layout.CatalogPrefix
	if cluster != "" {
		prefix += cluster + "/"
	}
	archives := map[string]Archive{}
	for object, err := range s.List(ctx, prefix) {
		if err != nil {
			return nil, fmt.Errorf("list the catalog: %w", err)
		}
		name, isRecord := layout.ParseArchiveKey(object.Key)
		a := archives[name]
		switch topic, id, isTopic := layout.ParseTopicKey(name, object.Key); {
		case isRecord:
			a.HasRecord = true
		case isTopic:
			a.Topics, a.Evidence = append(a.Topics, layout.Partition{Topic: topic, TopicID: id}), object.Key
		default:
			continue
		}
		archives[name] = a
	}
	return archives, nil
}

// Archives is [Catalog], with the archives of which only partitions' objects are left.
func Archives(ctx context.Context, s store.Store, cluster string) (map[string]Archive, error) {
	archives, err := Catalog(ctx, s, cluster)
	if err != nil {
		return nil, err
	}
	prefixes, _, err := archivePrefixes(ctx, s)
	if err != nil {
		return nil, err
	}
	// A folder such as 01101/ could be an archive of that name. It is not if all that it has is known archives.
	hasUnknown := map[string]bool{}
	for _, prefix := range prefixes {
		outer, name := path.Split(strings.TrimSuffix(prefix, "/"))
		hasUnknown[outer] = hasUnknown[outer] || !archives[name].HasRecord
	}
	for _, prefix := range prefixes {
		name := path.Base(prefix)
		if _, known := archives[name]; known || cluster != "" && name != cluster ||
			entropyFolder.MatchString(prefix) && !hasUnknown[prefix] {
			continue
		}
		key, err := Peek(ctx, s, name, prefix)
		if err != nil && !errors.Is(err, store.ErrDenied) { // what may not be listed is someone else's
			return nil, err
		}
		if key != "" {
			archives[name] = Archive{Evidence: key}
		}
	}
	return archives, nil
}
