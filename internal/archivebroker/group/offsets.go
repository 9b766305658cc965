package group

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// MaxMetadata is the longest text that a commit may carry, as in Kafka.
	MaxMetadata = 4096
	// maxOffsetBytes bounds the offsets of all groups together.
	maxOffsetBytes = 128 << 20
	// keepIdle is how long an unused group's offsets are safe when room runs out.
	keepIdle = 7 * 24 * time.Hour
)

// Partition includes the topic's id, so that a topic that is created again starts afresh.
type Partition struct {
	Topic, TopicID string
	Index          int32
}

// Position is what a group has committed for a partition.
type Position struct {
	Offset int64
	// LeaderEpoch is that of the record before Offset, or -1.
	LeaderEpoch int32
	Metadata    string
}

// groupOffsets is one group's offsets.
type groupOffsets struct {
	positions map[Partition]Position
	committed time.Time
}

// offsets keeps every group's offsets in memory, and writes each change through to a file.
type offsets struct {
	file      *file
	maxGroups int

	mu     sync.Mutex
	groups map[string]*groupOffsets
	bytes  int
}

func openOffsets(options Options) (o *offsets, err error) {
	o = &offsets{maxGroups: options.MaxGroups, groups: map[string]*groupOffsets{}}
	if options.StateDir != "" {
		o.file, err = openFile(options.StateDir, options.Archive, o.apply)
	}
	return o, err
}

// Offsets returns a copy of what a group has committed.
func (c *Coordinator) Offsets(id string) map[Partition]Position {
	c.offsets.mu.Lock()
	defer c.offsets.mu.Unlock()
	if l := c.offsets.groups[id]; l != nil {
		return maps.Clone(l.positions)
	}
	return nil
}

func (o *offsets) has(id string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.groups[id] != nil
}

func (o *offsets) ids() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.groups))
}

// The methods below need the lock.

func (o *offsets) save(id string, positions map[Partition]Position, inUse func(string) bool) error {
	if o.checkRoom(id, positions) != nil {
		if err := o.forgetIdle(func(other string) bool { return other == id || inUse(other) }); err != nil {
			return err
		}
		if err := o.checkRoom(id, positions); err != nil {
			return err
		}
	}
	now := time.Now()
	if err := o.file.put(id, positions, now); err != nil {
		return err
	}
	for partition, position := range positions {
		o.apply(id, partition, position, now)
	}
	return nil
}

func (o *offsets) checkRoom(id string, positions map[Partition]Position) error {
	l, total := o.groups[id], o.bytes
	for partition, position := range positions {
		total += l.growth(partition, position)
	}
	switch {
	case l == nil && len(o.groups) >= o.maxGroups:
		return fmt.Errorf("%w: %d groups have offsets; delete some with kafka-consumer-groups", ErrLimit, len(o.groups))
	case total > maxOffsetBytes:
		return fmt.Errorf("%w: offsets take %d MiB; delete some groups with kafka-consumer-groups", ErrLimit,
			maxOffsetBytes>>20)
	}
	return nil
}

func (o *offsets) apply(id string, partition Partition, position Position, committed time.Time) {
	if o.groups[id] == nil {
		o.groups[id] = &groupOffsets{positions: map[Partition]Position{}}
	}
	l := o.groups[id]
	o.bytes += l.growth(partition, position)
	l.positions[partition] = position
	if committed.After(l.committed) {
		l.committed = committed
	}
}

func (o *offsets) forgetIdle(inUse func(string) bool) error {
	for id, l := range o.groups {
		if time.Since(l.committed) > keepIdle && !inUse(id) {
			if err := o.forget(id); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *offsets) forget(id string) error {
	if err := o.file.delete(id); err != nil {
		return err
	}
	for partition, position := range o.groups[id].positions {
		o.bytes -= positionSize(partition, position)
	}
	delete(o.groups, id)
	return nil
}

func (l *groupOffsets) growth(partition Partition, position Position) int {
	if l != nil {
		if old, ok := l.positions[partition]; ok {
			return len(position.Metadata) - len(old.Metadata)
		}
	}
	return positionSize(partition, position)
}

func positionSize(partition Partition, position Position) int {
	return overhead + len(partition.Topic) + len(position.Metadata)
}
