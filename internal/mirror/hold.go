package mirror

import (
	"context"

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
			setInherited(record.Copy, t.ID+"/"+t.Name, false)
		}
		return nil
	})
	return err
}
