package retention

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/layout"
)

// probeLife is far longer than a probe of the store takes.
const probeLife = 5 * time.Second

// ClearProbes removes what writers left under the catalog's probe prefix when
// they died. If there is anything, it waits to see that its writer has gone.
func (c *Collector) ClearProbes(ctx context.Context) error {
	first, err := c.probes(ctx)
	if err != nil || len(first) == 0 || c.DryRun {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(probeLife):
	}
	second, err := c.probes(ctx)
	old := among(first)
	if second = slices.DeleteFunc(second, func(l leftover) bool { return !old(l) }); err != nil || len(second) == 0 {
		return err
	}
	if err := c.delete(ctx, second); err != nil {
		return fmt.Errorf("delete under %s: %w", layout.ProbePrefix, err)
	}
	c.Log.Info().Str("prefix", layout.ProbePrefix).Int("objects", len(second)).Str("why", "a writer died while it probed the store").Msg("deleted")
	return nil
}

func (c *Collector) probes(ctx context.Context) (found []leftover, _ error) {
	for object, err := range c.Archive.Store().List(ctx, layout.ProbePrefix) {
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", layout.ProbePrefix, err)
		}
		found = append(found, leftover{key: object.Key})
	}
	for upload, err := range c.Archive.Store().Unfinished(ctx, layout.ProbePrefix) {
		if err != nil {
			return nil, fmt.Errorf("list the unfinished uploads under %s: %w", layout.ProbePrefix, err)
		}
		found = append(found, leftover{key: upload.Key, upload: &upload})
	}
	return found, nil
}
