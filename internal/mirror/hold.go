package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
)

// KeepHolds makes the holds on these topics the copy's own, so that they outlast
// those of the source. With no topics, it does that for the hold on the whole archive.
func KeepHolds(ctx context.Context, a *manifest.Archive, topics ...manifest.Topic) error {
	_, err := a.Update(ctx, func(record *manifest.ArchiveRecord) error {
		if record.Copy == nil {
			return nil
		}
		if len(topics) == 0 {
			setInherited(record.Copy, "", false)
		}
		for _, t := range topics {
			setInherited(record.Copy, holdName(t), false)
		}
		return nil
	})
	return err
}

// holdName is how [manifest.CopyRecord] names a topic's hold.
func holdName(t manifest.Topic) string { return t.ID + "/" + t.Name }

// followHold returns whether the copy is to be on hold, and whether only because the source is.
// A hold that an operator has put on the copy itself stays.
func followHold(source, target, inherited bool) (hold, nowInherited bool) {
	own := target && !inherited
	return source || own, source && !own
}

func setInherited(record *manifest.CopyRecord, hold string, inherited bool) {
	record.InheritedHolds = slices.DeleteFunc(record.InheritedHolds, func(other string) bool { return other == hold })
	if inherited {
		record.InheritedHolds = append(record.InheritedHolds, hold)
		slices.Sort(record.InheritedHolds)
	}
}

// readHolds reads afresh whether the copy has a hold on the archive, on the topic or on one that has adopted it.
func (t *topicPair) readHolds(ctx context.Context) error {
	switch err := retention.CheckHolds(ctx, t.archive.target, t.target); {
	case errors.Is(err, retention.ErrHeld):
		t.held.Store(true)
	case errors.Is(err, manifest.ErrNeedsRepair) && !errors.Is(err, manifest.ErrDamaged): // its successor is not copied
	case err != nil:
		return fmt.Errorf("read the copy's holds: %w", err)
	}
	return nil
}

// checkHolds comes before a commit that removes anything, since a run can take hours.
// It returns [errOvertaken] if the plan was made without a hold that there is now.
func (t *transfer) checkHolds(ctx context.Context) error {
	topic := t.job.topic
	if t.policy.held {
		return nil
	}
	if err := topic.readHolds(ctx); err != nil || !topic.held.Load() {
		return err
	}
	return errOvertaken
}
