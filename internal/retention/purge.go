package retention

import (
	"context"
	"errors"
	"time"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// prove asks the brokers about every topic that is not purged, and brings the
// records' states up to date.
func (k *Collector) prove(ctx context.Context, topics []manifest.Topic) error {
	var ids []string
	for _, topic := range topics {
		if topic.State != manifest.Purged {
			ids = append(ids, topic.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	fates, err := k.Brokers.Fates(ctx, k.Archive.ClusterID(), ids)
	// An uninformed broker proves no deletion, and can still disprove one.
	trusted := err == nil
	if !trusted && !errors.Is(err, cluster.ErrUninformed) {
		return err
	}
	for i := range topics {
		switch topic := &topics[i]; {
		case trusted && fates[topic.ID] == cluster.Deleted && topic.State == manifest.Live:
			err = errors.Join(err, k.markDeleted(ctx, topic))
		case fates[topic.ID] == cluster.Exists && topic.State == manifest.Deleted:
			err = errors.Join(err, k.update(ctx, topic, func(t *manifest.Topic) {
				if t.State == manifest.Deleted {
					t.State, t.DeletedAt, t.PurgeConfirmed = manifest.Live, time.Time{}, false
				}
			}))
		}
	}
	return err
}

func (k *Collector) markDeleted(ctx context.Context, topic *manifest.Topic) error {
	_, now, err := k.times(ctx)
	if err != nil {
		return err
	}
	err = k.update(ctx, topic, func(t *manifest.Topic) {
		if t.State == manifest.Live {
			t.State, t.DeletedAt = manifest.Deleted, now.UTC().Truncate(time.Millisecond)
		}
	})
	if err != nil || k.DryRun {
		return err
	}
	line := k.Log.Warn().Str("topic", topic.Name).Str("topic_id", topic.ID)
	if awaitsPurge(*topic) {
		line.Time("due", purgeAt(*topic)).Msg("Kafka has deleted this topic; its archive goes when the grace ends, unless you run 'sediment hold'")
	} else {
		line.Msg("Kafka has deleted this topic; its archive is kept")
	}
	return nil
}

// purge removes a deleted topic if its grace has ended and a second proof
// holds. The record changes last, so a purge that is cut short is taken up again.
func (k *Collector) purge(ctx context.Context, topic *manifest.Topic) error {
	current, now, err := k.licence(ctx, *topic)
	if err != nil {
		return err
	}
	if *topic = current; !purgeDue(current, now) {
		return nil
	}
	fates, err := k.Brokers.Fates(ctx, k.Archive.ClusterID(), []string{topic.ID})
	if err != nil || fates[topic.ID] != cluster.Deleted {
		return err
	}
	for index := range current.Partitions {
		if err := k.bury(ctx, current, index); errors.Is(err, errReprieved) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return k.update(ctx, topic, func(t *manifest.Topic) {
		if t.State == manifest.Deleted && t.Partitions == current.Partitions {
			t.State = manifest.Purged
		}
	})
}

func purgeDue(topic manifest.Topic, now time.Time) bool {
	// Without a grace there is nothing for two clocks to disagree about.
	return awaitsPurge(topic) && (!now.Before(purgeAt(topic)) || purgeAt(topic).Equal(topic.DeletedAt))
}

// errReprieved means that a topic's record changed while it was being purged.
var errReprieved = errors.New("the topic is to be kept after all")

// bury leaves a tombstone even where there was no manifest, so that a late
// writer cannot begin one.
func (k *Collector) bury(ctx context.Context, topic manifest.Topic, index int32) error {
	place := k.Archive.Partition(topic.Partition(index))
	m, err := load(ctx, place)
	if err != nil {
		return err
	}
	if k.DryRun {
		return k.foretellBurial(ctx, place, m)
	}
	if m == nil {
		if m, err = place.Create(store.WithReserve(ctx), 0); err != nil {
			return err
		}
	}
	_, err = place.Update(ctx, m, func(edit *manifest.Edit) error {
		current, now, err := k.licence(ctx, topic)
		if err == nil && current.State != manifest.Purged && !purgeDue(current, now) {
			err = errReprieved
		}
		edit.Bury()
		return err
	})
	if err != nil {
		return err
	}
	return k.Sweep(ctx, topic, index)
}

func (k *Collector) foretellBurial(ctx context.Context, place *manifest.Partition, m *manifest.Manifest) error {
	if m == nil {
		return nil
	}
	listing, err := audit.List(ctx, place)
	if err != nil {
		return err
	}
	found, err := unfinished(ctx, place, m.Generation)
	if err != nil {
		return err
	}
	for _, object := range listing.Objects {
		found = append(found, leftover{Object: object, key: place.Key(object.Name)})
	}
	return k.discard(ctx, place, &manifest.Manifest{Tombstone: true}, found)
}
