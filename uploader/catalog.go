package uploader

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/watcher"
)

// sighting is what a writer knows of a topic.
type sighting struct {
	partitions int32
	seen       time.Time
	// described is set if the brokers have described this very incarnation.
	described *cluster.Topic
	// policy is set by an agent.
	policy *manifest.Policy
	// live means that a broker has just been seen to lead the topic.
	live bool
}

// apply brings a topic's record up to date.
func (s sighting) apply(t *manifest.Topic, now time.Time) error {
	if t.State == manifest.Purged {
		return fmt.Errorf("topic %s with id %s: %w", t.Name, t.ID, manifest.ErrTombstone)
	}
	isNew := t.Partitions == 0
	if isNew || s.live && t.Policy == (manifest.Policy{}) && s.policy != nil {
		t.Seen = s.seen.UTC()
	}
	t.Partitions = max(t.Partitions, s.partitions)
	if s.described != nil {
		t.Partitions = max(t.Partitions, s.described.Partitions)
		t.Configs = s.described.Overrides
		retention.SetCleanupPolicy(t, s.described.CleanupPolicy, now)
	}
	if s.live {
		t.State, t.DeletedAt, t.PurgeConfirmed = manifest.Live, time.Time{}, false
	}
	switch {
	case s.policy == nil:
	case isNew:
		t.Policy = *s.policy
	default:
		t.SetPolicy(*s.policy, now)
	}
	return nil
}

// record writes a sighting to the catalog. It does not replace a record that is
// lost, which may have had a hold or a longer retention.
func (e *engine) record(ctx context.Context, p layout.Partition, s sighting) (manifest.Topic, error) {
	return e.archive.UpdateTopic(ctx, p.Topic, p.TopicID, func(t *manifest.Topic) error {
		isNew := t.Partitions == 0
		if err := s.apply(t, e.stamp()); err != nil || !isNew {
			return err
		}
		return e.archive.CheckTopicAbsence(ctx, *t)
	})
}

// loadOrCreate returns a partition's manifest, and creates it to start at offset start.
func (e *engine) loadOrCreate(ctx context.Context, place *manifest.Partition, start int64) (*manifest.Manifest, error) {
	m, err := place.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		// A manifest must not reappear in a store that was emptied meanwhile.
		if _, err = e.archive.Record(ctx); err == nil {
			m, err = place.Create(ctx, start)
		}
	}
	if err == nil && m.Tombstone {
		err = manifest.ErrTombstone
	}
	return m, err
}

// describer asks the brokers about a topic by name. See [cluster.Client.Topic].
type describer func(ctx context.Context, topic string) (cluster.Topic, error)

// incarnation describes p's topic. It returns nil if the name is another's now.
func (describe describer) incarnation(ctx context.Context, p layout.Partition) (*cluster.Topic, error) {
	topic, err := describe(ctx, p.Topic)
	if errors.Is(err, cluster.ErrNoTopic) || err == nil && topic.ID != p.TopicID {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &topic, nil
}

// isCompacted reports whether a topic's config or the cleaner's notes explain missing offsets.
func isCompacted(cleanupPolicy string, dir watcher.Dir, p layout.Partition) (bool, error) {
	if strings.Contains(cleanupPolicy, "compact") {
		return true, nil
	}
	cleaned, err := dir.Cleaned()
	_, found := cleaned.Offsets[watcher.Name{Topic: p.Topic, Index: p.Index}]
	return found, err
}
