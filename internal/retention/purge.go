package retention

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// findDeleted asks the brokers about every topic that is not purged, and brings the
// records' states up to date.
func (c *Collector) findDeleted(ctx context.Context, topics []manifest.Topic) error {
	var ids []string
	for _, topic := range topics {
		if topic.State != manifest.Purged {
			ids = append(ids, topic.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	existences, err := c.Brokers.CheckTopicIDs(ctx, c.Archive.ClusterID(), ids)
	// An uninformed broker proves no deletion, and can still disprove one.
	trusted := err == nil
	if !trusted && !errors.Is(err, cluster.ErrMetadataIncomplete) {
		return err
	}
	for i := range topics {
		switch topic := &topics[i]; {
		case trusted && existences[topic.ID] == cluster.TopicDeleted && topic.State == manifest.Live:
			err = errors.Join(err, c.markDeleted(ctx, topic))
		case existences[topic.ID] == cluster.TopicExists && topic.State == manifest.Deleted:
			err = errors.Join(err, c.update(ctx, topic, func(t *manifest.Topic) {
				if t.State == manifest.Deleted {
					t.State, t.DeletedAt, t.PurgeConfirmed = manifest.Live, time.Time{}, false
				}
			}))
		}
	}
	return err
}

func (c *Collector) markDeleted(ctx context.Context, topic *manifest.Topic) error {
	_, now, err := c.times(ctx)
	if err != nil {
		return err
	}
	err = c.update(ctx, topic, func(t *manifest.Topic) {
		if t.State == manifest.Live {
			t.State, t.DeletedAt = manifest.Deleted, now.UTC().Truncate(time.Millisecond)
		}
	})
	if err != nil || c.DryRun || adopted(*topic) {
		return err
	}
	line := c.Log.Warn().Str("topic", topic.Name).Str("topic_id", topic.ID)
	if awaitsPurge(*topic) {
		line.Time("due", purgeAt(*topic)).Msgf("Kafka has deleted this topic; its archive goes when the grace ends, "+
			"unless you run 'sediment hold %s'", TopicFlags(c.Archive.Cluster(), *topic))
	} else {
		line.Msg("Kafka has deleted this topic; its archive is kept")
	}
	return nil
}

// purge removes a deleted topic if its grace has ended and a second proof
// holds. The record changes last, so a purge that is cut short is taken up again.
func (c *Collector) purge(ctx context.Context, topic *manifest.Topic) error {
	current, now, err := c.checkDeletable(ctx, *topic)
	if err != nil {
		return err
	}
	if *topic = current; !purgeDue(current, now) {
		return nil
	}
	existences, err := c.Brokers.CheckTopicIDs(ctx, c.Archive.ClusterID(), []string{topic.ID})
	if err != nil || existences[topic.ID] != cluster.TopicDeleted {
		return err
	}
	for index := range current.Partitions {
		err := c.purgePartition(ctx, current, index)
		if errors.Is(err, errReprieved) || errors.Is(err, manifest.ErrSealed) {
			return nil
		} else if err != nil {
			return err
		}
	}
	if err := c.deleteErasures(ctx, current); err != nil {
		return err
	}
	return c.update(ctx, topic, func(t *manifest.Topic) {
		if t.State == manifest.Deleted && t.Partitions == current.Partitions {
			t.State = manifest.Purged
		}
	})
}

// deleteErasures comes once each partition is a tombstone, which takes no upload. Keys can be guessed from these records.
func (c *Collector) deleteErasures(ctx context.Context, topic manifest.Topic) error {
	if c.DryRun {
		return nil
	}
	prefix := layout.ErasuresPrefix(c.Archive.Cluster(), topic.Name, topic.ID)
	var keys []string
	for object, err := range c.Archive.Store().List(ctx, prefix) {
		if err != nil {
			return fmt.Errorf("list %s: %w", prefix, err)
		}
		keys = append(keys, object.Key)
	}
	if len(keys) == 0 {
		return nil
	}
	// A partition that was added meanwhile may still need them.
	if now, _, err := c.checkDeletable(ctx, topic); err != nil || now.Partitions != topic.Partitions {
		return err
	}
	if err := c.Archive.Store().Delete(ctx, keys...); err != nil {
		return fmt.Errorf("delete under %s: %w", prefix, err)
	}
	return nil
}

func purgeDue(topic manifest.Topic, now time.Time) bool {
	// Without a grace there is nothing for two clocks to disagree about.
	return awaitsPurge(topic) && (!now.Before(purgeAt(topic)) || purgeAt(topic).Equal(topic.DeletedAt))
}

// errReprieved means that a topic's record changed while it was being purged.
var errReprieved = errors.New("the topic is to be kept after all")

// purgePartition leaves a tombstone even where there was no manifest, so that a late
// writer cannot begin one.
func (c *Collector) purgePartition(ctx context.Context, topic manifest.Topic, index int32) error {
	archived := c.Archive.Partition(topic.Partition(index))
	m, err := load(ctx, archived)
	if err != nil {
		return err
	}
	if m != nil && m.Sealed {
		return manifest.ErrSealed
	}
	if c.DryRun {
		return c.reportPurge(ctx, archived, m)
	}
	if m == nil {
		if m, err = archived.Create(store.WithReserve(ctx), 0); err != nil {
			return err
		}
	}
	_, err = archived.Update(ctx, m, func(edit *manifest.Edit) error {
		current, now, err := c.checkDeletable(ctx, topic)
		if err == nil && current.State != manifest.Purged && !purgeDue(current, now) {
			err = errReprieved
		}
		edit.MarkPurged()
		return err
	})
	if err != nil {
		return err
	}
	return c.Sweep(ctx, topic, index)
}

func (c *Collector) reportPurge(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest) error {
	if m == nil {
		return nil
	}
	listing, err := audit.List(ctx, archived)
	if err != nil {
		return err
	}
	found, err := unfinished(ctx, archived, m.Generation)
	if err != nil {
		return err
	}
	for _, object := range listing.Objects {
		found = append(found, leftover{Object: object, key: archived.Key(object.Name)})
	}
	return c.discard(ctx, archived, &manifest.Manifest{Tombstone: true}, found)
}
