package archive

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// What a [Reader] can refuse, told apart with [errors.Is]. The caller's own
// context aside, any other error is a failure of the store, and may pass.
var (
	// ErrOutOfRange means an offset below the archive's start or above its end.
	ErrOutOfRange = errors.New("offset out of range")
	// ErrGap means offsets that Kafka dropped before they were copied.
	ErrGap = errors.New("gap")
	// ErrDamaged means that an object is missing, or is not what was written.
	ErrDamaged = manifest.ErrDamaged
	// ErrNewerFormat means that a later release wrote the archive.
	ErrNewerFormat = manifest.ErrNewerFormat
	// ErrNoKey means that an entry is encrypted, and that [ReaderOptions.Keyring] cannot decrypt it.
	ErrNoKey = entry.ErrNoKey
	// ErrRewound means that the cluster was put back to a state before the archive's.
	ErrRewound = errors.New("ahead of its cluster")
	// ErrTooLarge means that records need more memory to decode than [ReaderOptions.MaxRecordBytes] allows.
	ErrTooLarge = segment.ErrTooLarge
	// ErrUnknownTopic means that the archive has no such topic, or has purged it.
	ErrUnknownTopic = errors.New("unknown topic")
)

// Lasting reports whether err is damage, a gap, a newer format, a rewound cluster,
// a missing key or a record that is too large, which asking again does not fix.
func Lasting(err error) bool {
	return errors.Is(err, ErrDamaged) || errors.Is(err, ErrGap) || errors.Is(err, ErrNewerFormat) ||
		errors.Is(err, ErrRewound) || errors.Is(err, ErrNoKey) || errors.Is(err, ErrTooLarge)
}

// UnknownTopicError is an [ErrUnknownTopic] that suggests other names.
type UnknownTopicError struct {
	Name string
	// catalog is searched only for the text, since a server meets many such errors that nobody reads.
	catalog map[string][]string
}

func (e *UnknownTopicError) Error() string {
	near := nearest(e.Name, e.catalog)
	if len(near) == 0 {
		return fmt.Sprintf("the archive has no topic %q; 'sediment ls' shows what it has", e.Name)
	}
	return fmt.Sprintf("the archive has no topic %q; the nearest are: %s", e.Name, strings.Join(near, ", "))
}

func (e *UnknownTopicError) Unwrap() error { return ErrUnknownTopic }

func gapError(partition *manifest.Partition, gap manifest.Range) error {
	return fmt.Errorf("%s has a %w at offsets [%d, %d), which Kafka dropped before they were archived; "+
		"skipping gaps (--on-gap skip) reads on", partition, ErrGap, gap.First, gap.End)
}
