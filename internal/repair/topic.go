package repair

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/manifest"
)

// topicRepair is the repair of one incarnation of a topic.
type topicRepair struct {
	*run
	// record has only its name and id if it is lost or damaged, which failure then tells.
	record  manifest.Topic
	failure error
	folders []folder
	// copied is the record in the copy, or zero. A lost record starts as that. refilled is what else its catalog has given.
	copied   manifest.Topic
	refilled Result
	// links does not change while its partitions are repaired.
	links topicLinks
	// shared means that another incarnation has the same name.
	shared bool
	// results gets one for each folder.
	results chan partitionResult

	mu sync.Mutex
	// held means that this repair has put the hold on it.
	held bool
	// recipients are those that the headers of its objects name.
	recipients []string
}

func (t *topicRepair) addRecipients(names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recipients = append(t.recipients, names...)
	slices.Sort(t.recipients)
	t.recipients = slices.Compact(t.recipients)
}

func (t *topicRepair) hasEncryptedObjects() bool {
	return slices.ContainsFunc(t.folders, func(f folder) bool { return f.encrypted })
}

// isEncrypted reads the record afresh, since a writer may have begun to encrypt. The objects tell if it is lost or old.
func (t *topicRepair) isEncrypted(ctx context.Context) (bool, error) {
	record, err := t.archive.Topic(ctx, t.record.Name, t.record.ID)
	if isLost(err) {
		err = nil
	}
	return len(record.Recipients)+len(t.copied.Recipients) > 0 || t.hasEncryptedObjects(), err
}

func (t *topicRepair) compacted() bool { return strings.Contains(t.record.CleanupPolicy, "compact") }

// hold stops all deletion in the topic. Without a record nothing is deleted anyway, and a rebuilt one has a hold.
func (t *topicRepair) hold(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure != nil || t.held {
		return nil
	}
	if t.DryRun {
		t.held = !t.record.Hold
		return nil
	}
	var wasHeld bool
	_, err := t.archive.UpdateTopic(ctx, t.record.Name, t.record.ID, func(record *manifest.Topic) error {
		wasHeld, record.Hold = record.Hold, true
		record.Partitions = max(record.Partitions, t.record.Partitions)
		return nil
	})
	t.held = err == nil && !wasHeld
	return err
}

// totals sum up the partitions of a topic.
type totals struct {
	partitions       int32
	tombstones, rest int
	newest           time.Time
}

func sumPartitions(results []partitionResult) (t totals) {
	for _, o := range results {
		switch {
		case o.tombstone:
			t.tombstones++
		case o.exists:
			t.rest++
		default:
			continue
		}
		t.partitions = max(t.partitions, o.index+1)
		if o.newest.After(t.newest) {
			t.newest = o.newest
		}
	}
	return t
}

// finish repairs the topic's record. That comes after its partitions, whose records tell when the topic existed.
func (t *topicRepair) finish(ctx context.Context, results []partitionResult) Result {
	found := sumPartitions(results)
	result := t.refilled
	result.Subject = "topic " + t.record.Name + " (id " + t.record.ID + ")"
	for _, o := range results {
		t.links.add(o.index, o.adopted, o.sealed)
	}
	switch {
	case t.failure != nil && (found.partitions > 0 || !isAbsent(t.failure) || t.copied.Name != ""):
		result.Changed = true
		result.Err = t.rebuild(ctx, found, results, &result)
	case t.failure == nil && found.partitions > t.record.Partitions:
		result.Err = t.addPartitions(ctx, found, &result)
	}
	if result.Err == nil && t.failure == nil && len(t.recipients) > 0 {
		result.Err = t.restoreRecipients(ctx, &result)
	}
	if result.Err == nil && t.failure == nil {
		result.Err = t.restoreLinks(ctx, &result)
	}
	if t.hasEncryptedObjects() && len(t.record.Recipients)+len(t.recipients) == 0 && result.Changed {
		result.note(Doubtful, "it was encrypted, and no object tells to whom; nothing refuses a writer that has no encrypt_to")
	}
	return result
}

func (t *topicRepair) rebuild(ctx context.Context, found totals, results []partitionResult, result *Result) error {
	record := t.record
	record.State, record.Partitions = cmp.Or(record.State, manifest.Live), max(record.Partitions, found.partitions, 1)
	record.Recipients = slices.Clone(record.Recipients)
	record.AddRecipients(t.recipients...)
	record.Seen = cmp.Or(record.Seen, found.newest, t.started).UTC()
	if found.tombstones > 0 && found.rest == 0 {
		record.State = manifest.Purged
	}
	if t.copied.Name != "" {
		result.note(Refilled, "its record is missing or damaged, and is taken from the copy, which may be older; "+
			"check its retention, and whether it was offloaded since, before you release the hold")
	} else {
		result.note(Rebuilt, "its record is missing or damaged; its hold and its retention are lost with it, "+
			"and any mark of offloading, so nothing expires until an agent leads the topic")
	}
	if described, ok := t.liveCluster.describe(ctx, record.Name, record.ID); ok {
		record.Partitions, record.Seen = max(record.Partitions, described.Partitions), t.started
		record.Configs, record.CleanupPolicy = described.Overrides, described.CleanupPolicy
	} else if record.State == manifest.Live && t.copied.Name == "" {
		result.note(Doubtful, "its configs are lost, and so is any partition after number %d that had nothing archived",
			record.Partitions-1)
		if t.shared {
			result.note(Doubtful, "other topics have had this name; which is the newest is taken from the records' timestamps")
		}
	}
	if err := t.noteLostErasures(ctx, result); err != nil {
		return err
	}
	t.rebuildLinks(&record, results, result)
	t.held = true
	if t.DryRun {
		return nil
	}
	return t.archive.RebuildTopic(ctx, record)
}

// noteLostErasures is for a topic that has lost its record, and so perhaps the rest of its catalog.
func (t *topicRepair) noteLostErasures(ctx context.Context, result *Result) error {
	if t.archive.Format() < manifest.Format2 && !t.summary.ArchiveHeld {
		return nil
	}
	exist, err := erasure.Exist(ctx, t.archive.Store(), t.archive.Cluster(), t.record.Partition(0))
	if err == nil && t.copied.Name != "" {
		result.note(Doubtful, "if its catalog was lost, so is the record of any erasure that the copy has not seen; "+
			"run those erasures again before anyone reads it or runs a backfill")
	} else if err == nil && !exist {
		result.note(Rebuilt, "any record of an erasure is lost with the catalog; if records were ever erased from it, "+
			"run those erasures again before anyone reads it or runs a backfill")
	}
	return err
}

// addPartitions is for a record that lacks some partitions, as an older version of it does.
func (t *topicRepair) addPartitions(ctx context.Context, found totals, result *Result) error {
	// An agent may have added them since the record was read.
	record, err := t.archive.Topic(ctx, t.record.Name, t.record.ID)
	if err != nil || record.Partitions >= found.partitions {
		return err
	}
	result.Changed = true
	result.note(Rebuilt,
		"its record has %d partitions instead of %d, so it may be an older version, with an older hold and retention",
		record.Partitions, found.partitions)
	if err := t.hold(ctx); err != nil || t.DryRun {
		return err
	}
	_, err = t.archive.UpdateTopic(ctx, record.Name, record.ID, func(record *manifest.Topic) error {
		record.Partitions = max(record.Partitions, found.partitions)
		return nil
	})
	return err
}

// restoreRecipients is for a record that lacks some of its objects' recipients, as an older version of it does.
func (t *topicRepair) restoreRecipients(ctx context.Context, result *Result) error {
	// An agent may have added them since the record was read.
	record, err := t.archive.Topic(ctx, t.record.Name, t.record.ID)
	lacking := slices.DeleteFunc(slices.Clone(t.recipients), func(name string) bool {
		return slices.Contains(record.Recipients, name)
	})
	if err != nil || len(lacking) == 0 {
		return err
	}
	result.Changed = true
	result.note(Rebuilt, "its record does not say that it is encrypted to %s, "+
		"so it may be an older version, with an older hold and retention", strings.Join(lacking, ", "))
	if err := t.hold(ctx); err != nil || t.DryRun {
		return err
	}
	return t.mark(ctx, lacking)
}

// mark adds recipients to the record, if there is one.
func (t *topicRepair) mark(ctx context.Context, names []string) error {
	if t.failure != nil {
		t.addRecipients(names)
		return nil
	}
	_, err := t.archive.UpdateTopic(ctx, t.record.Name, t.record.ID, func(record *manifest.Topic) error {
		record.Partitions = max(record.Partitions, t.record.Partitions)
		record.AddRecipients(names...)
		return nil
	})
	return err
}
