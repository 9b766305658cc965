package archivebroker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// preload reads the records of a request's topics side by side. One after
// another, a few hundred would outlast lookupTimeout on every try.
func (r *Broker) preload(ctx context.Context, names []string) {
	if names = distinct(names); len(names) < 2 {
		return
	}
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(parallelLookups)
	for _, name := range names {
		if ctx.Err() != nil {
			break
		}
		lookups.Go(func() error {
			if _, err := r.topic(ctx, name); wire.Code(err) == kerr.KafkaStorageError.Code {
				return err
			}
			return nil
		})
	}
	_ = lookups.Wait() // the caller's own lookups meet any failure
}
