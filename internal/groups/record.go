// Package groups keeps consumer groups' committed offsets in the archive's
// catalog, one record for each broker. docs/format.md specifies the records.
package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/versioned"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

const format = 1

// Position is where one group stood in one incarnation of a topic.
type Position struct {
	Group   string `json:"group"`
	Topic   string `json:"topic"`
	TopicID string `json:"topic_id"`
	// Seen is when the coordinator said so, by the store's clock.
	Seen time.Time `json:"seen"`
	// Left means that this broker no longer answers for the position: the group
	// has moved, or the topic is gone.
	Left bool `json:"left,omitzero"`
	// Offsets is in order of partition. It is empty where they were deleted.
	Offsets []Offset `json:"offsets,omitempty"`
}

// Offset is the next offset that a group will read of a partition.
type Offset struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Metadata  string `json:"metadata,omitzero"`
}

// positionKey identifies a position.
type positionKey struct{ group, topic, topicID string }

func (p Position) key() positionKey { return positionKey{p.Group, p.Topic, p.TopicID} }

// current reports whether the broker had the position when its record was written.
func (p Position) current() bool { return !p.Left && len(p.Offsets) > 0 }

func sortPositions(positions []Position) {
	slices.SortFunc(positions, func(a, b Position) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.TopicID, b.TopicID))
	})
}

// record is one broker's object.
type record struct {
	Format    int        `json:"format"`
	Seen      time.Time  `json:"seen"`
	Positions []Position `json:"positions"`

	version store.Version
}

var codec = versioned.Codec[record]{Format: format, Check: (*record).check}

// read returns an empty record where there is none. One that is damaged still has its version.
func read(ctx context.Context, s store.Store, key string) (record, error) {
	r, version, err := codec.Load(ctx, s, key)
	if errors.Is(err, store.ErrNotFound) {
		return record{}, nil
	}
	r.version = version
	return r, err
}

func (r *record) check() error {
	for _, p := range r.Positions {
		if err := layout.CheckTopic(p.Topic, p.TopicID); err != nil {
			return err
		}
		if slices.ContainsFunc(p.Offsets, func(o Offset) bool { return o.Partition < 0 || o.Offset < 0 }) {
			return fmt.Errorf("group %q has a negative partition or offset", p.Group)
		}
	}
	return nil
}

// write replaces the version that r was read at.
func (r record) write(ctx context.Context, s store.Store, key string) (_ record, err error) {
	r.Format = format
	r.version, err = codec.Save(ctx, s, key, &r, r.version)
	return r, err
}
