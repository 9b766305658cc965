package archivebroker

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/wire"
)

// errFenced means that the partition was truncated since the client got its leader epoch.
var errFenced = errors.New("the leader epoch is fenced")

// divergedError means that a fetch's offset lies past the end of its LastFetchedEpoch.
// The response says so in a field of its own, and has no error code.
type divergedError struct{ end archive.EpochEnd }

func (divergedError) Error() string { return "the client's log has diverged" }

func errorCode(err error) int16 {
	if _, diverged := errors.AsType[divergedError](err); diverged {
		return 0
	}
	if errors.Is(err, errFenced) {
		return kerr.FencedLeaderEpoch.Code
	}
	return wire.Code(err)
}

// isArchiveError reports whether err is the archive's fault, and not the client's.
func isArchiveError(err error) bool {
	code := errorCode(err)
	return code == kerr.PolicyViolation.Code || code == kerr.KafkaStorageError.Code
}

// report returns the code for err, and passes on the cause of a failure.
func (b *Broker) report(err error) int16 {
	if isArchiveError(err) && !errors.Is(err, context.Canceled) {
		b.metrics.errors.WithLabelValues(wire.Cause(err)).Inc()
		b.options.OnError(fmt.Errorf("read the archive: %w", err))
	}
	return errorCode(err)
}
