package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/agnivade/levenshtein"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// catalogRefreshes is how many refresh intervals the catalog is kept for.
	catalogRefreshes = 5
	catalogReaders   = 64
	nearNames        = 5
	longestName      = 249
	// configSize is about the memory of one of a topic's configs.
	configSize = 100
)

// Topic is the incarnation that a name means.
type Topic struct {
	Name, ID   string
	Partitions int32
	// Configs has the topic's own overrides, and CleanupPolicy the one in effect. Do not change the map.
	Configs       map[string]string
	CleanupPolicy string
	// Err is why the topic's record cannot be read: damage or a newer format.
	// Only Name is then set.
	Err error
}

// Partition identifies one of the topic's partitions.
func (t Topic) Partition(index int32) layout.Partition {
	return layout.Partition{Topic: t.Name, TopicID: t.ID, Index: index}
}

// Topics returns a topic for each name, in order. A name means its newest
// incarnation that is not purged, even if Kafka has deleted that.
func (r *Reader) Topics(ctx context.Context) ([]Topic, error) {
	ids, err := r.catalog(ctx, func(ids map[string][]string) bool { return len(ids) > 0 })
	if err != nil {
		return nil, err
	}
	topics := make([]Topic, len(ids))
	var readers errgroup.Group
	var failed atomic.Bool
	readers.SetLimit(catalogReaders)
	for i, name := range slices.Sorted(maps.Keys(ids)) {
		if failed.Load() {
			break // each further name would start a load that nobody waits for
		}
		readers.Go(func() (err error) {
			topics[i], err = r.topic(ctx, name, ids[name])
			if Lasting(err) {
				topics[i], err = Topic{Name: name, Err: err}, nil
			}
			failed.CompareAndSwap(false, err != nil)
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(topics, func(t Topic) bool { return t.Name == "" }), nil
}

// Topic returns what one name means, or an [*UnknownTopicError]. It is cached,
// so a server can call it for each request.
func (r *Reader) Topic(ctx context.Context, name string) (Topic, error) {
	ids, err := r.catalog(ctx, func(ids map[string][]string) bool { return ids[name] != nil })
	if err != nil {
		return Topic{}, err
	}
	t, err := r.topic(ctx, name, ids[name])
	if err == nil && t.Name == "" {
		err = &UnknownTopicError{Name: name, catalog: ids}
	}
	return t, err
}

// KeepTopic makes the topic's name go on meaning that incarnation, as
// [ReaderOptions.TopicID] does. Call it before the reader is shared.
func (r *Reader) KeepTopic(t Topic) { r.options.TopicID = t.ID }

// CheckTopicID returns [ErrUnknownTopic] if the options have an id that no topic
// has. Every name would then quietly mean its newest incarnation.
func (r *Reader) CheckTopicID(ctx context.Context) error {
	if r.options.TopicID == "" {
		return nil
	}
	catalog, err := r.catalog(ctx, func(map[string][]string) bool { return false })
	for _, ids := range catalog {
		if slices.Contains(ids, r.options.TopicID) {
			return nil
		}
	}
	if err != nil {
		return err
	}
	elsewhere := Elsewhere(ctx, r.archive, func(_, id string) bool { return id == r.options.TopicID })
	return fmt.Errorf("%w id %q%s", ErrUnknownTopic, r.options.TopicID, cmp.Or(elsewhere, "; 'sediment ls' shows the ids"))
}

// catalog returns the ids of each name's incarnations. It reads no record, so
// that a reader of one topic does not pay for thousands. While the listing
// fails, the last one serves if it is enough: it cannot prove an absence.
func (r *Reader) catalog(ctx context.Context, enough func(map[string][]string) bool) (map[string][]string, error) {
	prefix := layout.TopicsPrefix(r.archive.Cluster())
	ids, stale, err := getOrStale(ctx, r, prefix, catalogRefreshes, r.listCatalog)
	if stale && !enough(ids) {
		return cache.Get(ctx, r.cache, cache.Key{Name: prefix}, catalogRefreshes*r.options.Refresh, r.listCatalog)
	}
	return ids, err
}

func (r *Reader) listCatalog(ctx context.Context) (ids map[string][]string, size int64, _ error) {
	ids = map[string][]string{}
	for object, err := range r.archive.Store().List(ctx, layout.TopicsPrefix(r.archive.Cluster())) {
		if err != nil {
			return nil, 0, fmt.Errorf("list the catalog: %w", err)
		}
		if name, id, ok := layout.ParseTopicKey(r.archive.Cluster(), object.Key); ok {
			ids[name] = append(ids[name], id)
			size += 2 * int64(len(object.Key))
		}
	}
	return ids, size, nil
}

// topic chooses among a name's incarnations. With none to read, it is the zero Topic.
func (r *Reader) topic(ctx context.Context, name string, ids []string) (Topic, error) {
	if len(ids) == 0 {
		return Topic{}, nil
	}
	if slices.Contains(ids, r.options.TopicID) {
		ids = []string{r.options.TopicID}
	}
	key := layout.TopicsPrefix(r.archive.Cluster()) + name
	topic, _, err := getOrStale(ctx, r, key, catalogRefreshes, func(ctx context.Context) (Topic, int64, error) {
		var incarnations []manifest.Topic
		for _, id := range ids {
			t, err := r.archive.Topic(ctx, name, id)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return Topic{}, 0, err
			}
			if err == nil {
				incarnations = append(incarnations, t)
			}
		}
		newest, _ := manifest.ChooseIncarnation(incarnations)
		return Topic{
			Name: newest.Name, ID: newest.ID, Partitions: newest.Partitions,
			Configs: newest.Configs, CleanupPolicy: newest.CleanupPolicy,
		}, int64(len(newest.Configs)) * configSize, nil
	})
	return topic, err
}

// nearest returns the other names that a user may have meant.
func nearest(name string, ids map[string][]string) []string {
	wanted := strings.ToLower(name[:min(len(name), longestName)])
	distances := map[string]int{}
	for other := range ids {
		lower := strings.ToLower(other)
		d := levenshtein.ComputeDistance(wanted, lower)
		if other != name && (d <= max(2, len(wanted)/3) || strings.Contains(lower, wanted) || len(ids) <= nearNames) {
			distances[other] = d
		}
	}
	near := slices.SortedFunc(maps.Keys(distances), func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	})
	return near[:min(len(near), nearNames)]
}
