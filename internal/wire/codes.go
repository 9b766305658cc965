package wire

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/manifest"
)

// Code returns the code for an error of the archive reader. Only an offset
// that really is outside the archive may make a client reset its position.
func Code(err error) int16 {
	switch {
	case err == nil:
		return 0
	case archive.Lasting(err), errors.Is(err, manifest.ErrOtherCluster):
		return kerr.PolicyViolation.Code // clients report it
	case errors.Is(err, archive.ErrOutOfRange):
		return kerr.OffsetOutOfRange.Code
	case errors.Is(err, archive.ErrUnknownTopic):
		return kerr.UnknownTopicOrPartition.Code
	}
	return kerr.KafkaStorageError.Code // clients try again
}

// FetchCode returns a code that the clients of this version of Fetch know.
func FetchCode(code, version int16) int16 {
	if code == kerr.KafkaStorageError.Code && version < 6 {
		return kerr.NotLeaderForPartition.Code
	}
	return code
}

// Causes returns all that [Cause] can.
func Causes() []string {
	return []string{"gap", "format", "damage", "rewound", "limit", "key", "store"}
}

// Cause names the kind of a failed read, for a metric's label.
func Cause(err error) string {
	switch {
	case errors.Is(err, archive.ErrGap):
		return "gap"
	case errors.Is(err, archive.ErrNewerFormat):
		return "format"
	case errors.Is(err, archive.ErrDamaged):
		return "damage"
	case errors.Is(err, archive.ErrRewound):
		return "rewound"
	case errors.Is(err, archive.ErrTooLarge):
		return "limit"
	case errors.Is(err, archive.ErrNoKey):
		return "key"
	}
	return "store"
}
