package groups

import (
	"context"
	"errors"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// prune drops from the record at key the past positions that no restore can use.
func prune(ctx context.Context, a *manifest.Archive, key string, positions []Position) ([]Position, error) {
	if !slices.ContainsFunc(positions, func(p Position) bool { return !p.current() }) {
		return positions, nil
	}
	others, err := loadLatest(ctx, a, key)
	if err != nil {
		return nil, err
	}
	var kept []Position
	archived := map[positionKey]bool{}
	for _, p := range positions {
		other, elsewhere := others[p.key()]
		keep := true
		switch topic := (positionKey{topic: p.Topic, topicID: p.TopicID}); {
		case p.current():
		case elsewhere && other.supersedes(p):
			keep = false
		case !p.Left: // a deletion matters while it hides another record's offsets
			keep = elsewhere
		default:
			if _, known := archived[topic]; !known {
				if archived[topic], err = hasTopic(ctx, a, p); err != nil {
					return nil, err
				}
			}
			keep = archived[topic]
		}
		if keep {
			kept = append(kept, p)
		}
	}
	return kept, nil
}

func hasTopic(ctx context.Context, a *manifest.Archive, p Position) (bool, error) {
	topic, err := a.Topic(ctx, p.Topic, p.TopicID)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return topic.State != manifest.Purged, err
}
