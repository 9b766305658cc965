// Package retention deletes from an archive: entries that have expired or are
// trimmed, topics that Kafka has deleted, and objects that no manifest names.
// It obeys only the catalog, and deletes nothing without proof.
package retention

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// ErrHeld means that all deletion is stopped, for the archive or for a topic.
var ErrHeld = errors.New("deletion is on hold")

// Reason is the kind of a deletion.
type Reason string

// The reasons to delete.
const (
	Expired  Reason = "retention"
	Trimmed  Reason = "trim"
	Purged   Reason = "topic_deleted"
	Orphaned Reason = "orphan"
)

// Deletion is something that went from a partition, or in a dry run would go.
type Deletion struct {
	layout.Partition
	Reason Reason
	// Why gives the reason in words.
	Why string
	// Offsets are those that can no longer be read. Orphans have none.
	Offsets  manifest.Range
	Diverged bool
	// From is the predecessor that had them, if they are adopted history.
	From manifest.TopicRef
	// Hidden means that the predecessor keeps them, since they are not this topic's to delete.
	Hidden bool
	// Entries counts whole entries, and Objects what a sweep found.
	Entries, Objects, Bytes int64
	// Due, if set, means that it has not gone: it waits for a grace that ends then.
	Due time.Time
}

// Brokers is the cluster, as a collector questions it. See [cluster.Client].
type Brokers interface {
	CheckTopicIDs(ctx context.Context, clusterID string, topicIDs []string) (map[string]cluster.TopicExistence, error)
	Positions(ctx context.Context, clusterID string, partitions []cluster.Partition) (map[cluster.Partition]cluster.Position, error)
}

// Collector deletes from one archive. Any number may work on it at once, and each
// step can be repeated. It is safe for concurrent use.
type Collector struct {
	Archive *manifest.Archive
	// Brokers may be nil. Then no topic counts as deleted, and no log start is known.
	Brokers Brokers
	// DryRun reports what would go, and writes nothing.
	DryRun bool
	Log    zerolog.Logger
	// Report, if set, is told of each deletion. Calls may overlap.
	Report func(Deletion)
	// Clock, if set, stands in for this machine's.
	Clock func() time.Time

	progress progressByPartition
}

func (c *Collector) localTime() time.Time {
	if c.Clock != nil {
		return c.Clock()
	}
	return time.Now()
}

// times returns the earlier and the later of this machine's time and the
// store's. Waits start at the later and end by the earlier, so that one wrong
// clock cannot shorten them.
func (c *Collector) times(ctx context.Context) (earlier, later time.Time, err error) {
	byStore, err := c.Archive.Store().Now(ctx)
	if err != nil {
		return earlier, later, fmt.Errorf("read the store's clock: %w", err)
	}
	local := c.localTime()
	if byStore.Before(local) {
		return byStore, local, nil
	}
	return local, byStore, nil
}

// checkDeletable reads the catalog afresh, just before a deletion. It returns the
// topic's record and the time, or [ErrHeld].
func (c *Collector) checkDeletable(ctx context.Context, topic manifest.Topic) (_ manifest.Topic, now time.Time, err error) {
	if now, _, err = c.times(ctx); err != nil {
		return topic, now, err
	}
	record, err := c.Archive.Record(ctx)
	if err != nil {
		return topic, now, err
	}
	if !c.DryRun { // a dry run goes by the record as it would have left it
		if topic, err = c.Archive.Topic(ctx, topic.Name, topic.ID); err != nil {
			return topic, now, err
		}
	}
	return topic, now, checkHolds(c.Archive.Cluster(), record, topic)
}

// checkHolds returns [ErrHeld] if either record of the named archive stops deletion.
func checkHolds(name string, record manifest.ArchiveRecord, topic manifest.Topic) error {
	switch {
	// The mark is for good, and says not to believe the archive's cluster, which has no say once there is a successor.
	case record.Rewound != "" && !hasSuccessor(topic):
		return fmt.Errorf("%w: the archive is ahead of its cluster (%s)", ErrHeld, record.Rewound)
	case record.Hold:
		return fmt.Errorf("%w for the whole archive; 'sediment hold --release --cluster=%s' ends that", ErrHeld, name)
	case topic.Hold:
		return fmt.Errorf("%w for topic %s; 'sediment hold --release %s' ends that", ErrHeld, topic.Name, TopicFlags(name, topic))
	}
	return nil
}

// TopicFlags choose one topic in a command that is printed. A restore can leave
// several of one name, in one archive or in two. An id can start with a dash.
func TopicFlags(archive string, topic manifest.Topic) string {
	return fmt.Sprintf("--cluster=%s --topic=%s --topic-id=%s", archive, topic.Name, topic.ID)
}

// update changes a topic's record: in the catalog, or in a dry run only here.
func (c *Collector) update(ctx context.Context, topic *manifest.Topic, change func(*manifest.Topic)) error {
	if c.DryRun {
		change(topic)
		return nil
	}
	updated, err := c.Archive.UpdateTopic(ctx, topic.Name, topic.ID, func(t *manifest.Topic) error {
		if t.Partitions == 0 {
			return fmt.Errorf("the record of topic %s has gone from the catalog", t.Name)
		}
		change(t)
		return nil
	})
	if err == nil {
		*topic = updated
	}
	return err
}

func (c *Collector) report(d Deletion) {
	if c.Report != nil {
		c.Report(d)
	}
	if c.DryRun || !d.Due.IsZero() {
		return
	}
	if d.Hidden {
		c.Log.Info().Func(d.Describe).Msg("hidden from this topic's readers; its source is unchanged")
		return
	}
	c.Log.Info().Func(d.Describe).Msg("deleted")
}

// Describe adds what, how much and why to a log line.
func (d Deletion) Describe(line *zerolog.Event) {
	line.Stringer("partition", d.Partition).Str("topic_id", d.TopicID).Str("reason", string(d.Reason)).Str("why", d.Why).Int64("bytes", d.Bytes)
	if d.Offsets.Len() > 0 {
		line.Int64("first", d.Offsets.First).Int64("end", d.Offsets.End).Int64("entries", d.Entries)
	}
	if d.Objects > 0 {
		line.Int64("objects", d.Objects)
	}
	if d.Diverged {
		line.Bool("diverged", true)
	}
	if d.From != (manifest.TopicRef{}) {
		line.Stringer("from", d.From)
	}
	if !d.Due.IsZero() {
		line.Time("due", d.Due)
	}
}
