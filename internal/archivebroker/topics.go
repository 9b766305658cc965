package archivebroker

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/wire"
	"github.com/sediment-kafka/sediment/layout"
)

var errUnknownPartition = fmt.Errorf("%w or partition", archive.ErrUnknownTopic)

// locate returns the partition that a name and an index mean now.
func (b *Broker) locate(ctx context.Context, name string, index int32) (layout.Partition, error) {
	topic, err := b.topic(ctx, name)
	if err == nil && (index < 0 || index >= topic.Partitions) {
		err = errUnknownPartition
	}
	return topic.Partition(index), err
}

func (b *Broker) topic(ctx context.Context, name string) (archive.Topic, error) {
	const maxName = 249
	if len(name) > maxName { // not worth a search for similar names
		return archive.Topic{}, archive.ErrUnknownTopic
	}
	topic, err := b.reader.Topic(ctx, name)
	if err != nil {
		return topic, err
	}
	return topic, topic.Err
}

// preload reads the records of a request's topics side by side. One after
// another, a few hundred would outlast lookupTimeout on every try.
func (b *Broker) preload(ctx context.Context, names []string) {
	names = distinct(names)
	if len(names) < 2 {
		return
	}
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(parallelLookups)
	for _, name := range names {
		if ctx.Err() != nil {
			break
		}
		lookups.Go(func() error {
			if _, err := b.topic(ctx, name); wire.Code(err) == kerr.KafkaStorageError.Code {
				return err
			}
			return nil
		})
	}
	_ = lookups.Wait() // the caller's own lookups meet any failure
}
