package groups

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const readers = 16

// Load returns the latest saved position of each group in each incarnation of
// a topic, in order of group and topic.
func Load(ctx context.Context, a *manifest.Archive) ([]Position, error) {
	latest, err := loadLatest(ctx, a, "")
	positions := slices.DeleteFunc(slices.Collect(maps.Values(latest)), func(p Position) bool { return len(p.Offsets) == 0 })
	sortPositions(positions)
	return positions, err
}

// loadLatest merges every broker's record but the one with the key except.
func loadLatest(ctx context.Context, a *manifest.Archive, except string) (map[positionKey]Position, error) {
	var keys []string
	for object, err := range a.Store().List(ctx, layout.GroupsPrefix(a.Cluster())) {
		if err != nil {
			return nil, fmt.Errorf("list the groups' offsets: %w", err)
		}
		if object.Key != except && strings.HasSuffix(object.Key, ".json") {
			keys = append(keys, object.Key)
		}
	}
	records := make([]record, len(keys))
	loaders, ctx := errgroup.WithContext(ctx)
	loaders.SetLimit(readers)
	for i, key := range keys {
		loaders.Go(func() (err error) {
			records[i], err = read(ctx, a.Store(), key)
			return err
		})
	}
	if err := loaders.Wait(); err != nil {
		return nil, err
	}
	latest := map[positionKey]Position{}
	for _, r := range records {
		for _, p := range r.Positions {
			if other, known := latest[p.key()]; !known || p.supersedes(other) {
				latest[p.key()] = p
			}
		}
	}
	return latest, nil
}

func (p Position) supersedes(other Position) bool {
	return p.Seen.After(other.Seen) || p.Seen.Equal(other.Seen) && other.Left && !p.Left
}
