package archivebroker

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/wire"
	"github.com/sediment-kafka/sediment/layout"
)

var errUnknownPartition = fmt.Errorf("%w or partition", archive.ErrUnknownTopic)

// locate returns the partition that a name and an index mean now.
func (r *Broker) locate(ctx context.Context, name string, index int32) (layout.Partition, error) {
	topic, err := r.topic(ctx, name)
	if err == nil && (index < 0 || index >= topic.Partitions) {
		err = errUnknownPartition
	}
	return topic.Partition(index), err
}

func (r *Broker) topic(ctx context.Context, name string) (archive.Topic, error) {
	const maxName = 249
	if len(name) > maxName { // not worth a search for similar names
		return archive.Topic{}, archive.ErrUnknownTopic
	}
	topic, err := r.reader.Topic(ctx, name)
	if err != nil {
		return topic, err
	}
	return topic, topic.Err
}

// failed reports whether err is the archive's fault, and not the client's.
func failed(err error) bool {
	code := wire.Code(err)
	return code == kerr.PolicyViolation.Code || code == kerr.KafkaStorageError.Code
}

// report returns the code for err, and passes on the cause of a failure.
func (r *Broker) report(err error) int16 {
	if failed(err) && !errors.Is(err, context.Canceled) {
		r.metrics.errors.WithLabelValues(wire.Cause(err)).Inc()
		r.options.OnError(fmt.Errorf("read the archive: %w", err))
	}
	return wire.Code(err)
}
