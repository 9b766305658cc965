package archivebroker

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// isArchiveError reports whether err is the archive's fault, and not the client's.
func isArchiveError(err error) bool {
	code := wire.Code(err)
	return code == kerr.PolicyViolation.Code || code == kerr.KafkaStorageError.Code
}

// report returns the code for err, and passes on the cause of a failure.
func (b *Broker) report(err error) int16 {
	if isArchiveError(err) && !errors.Is(err, context.Canceled) {
		b.metrics.errors.WithLabelValues(wire.Cause(err)).Inc()
		b.options.OnError(fmt.Errorf("read the archive: %w", err))
	}
	return wire.Code(err)
}
