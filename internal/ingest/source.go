package ingest

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"time"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// Source is a copy of a partition's log, such as a replica's directory.
type Source interface {
	// Segments returns the log as it was when the job began.
	Segments() Segments
	// Relist returns the log as it is now, from an offset on, without what Kafka has dropped.
	Relist(from int64) (segments Segments, release func(), err error)
	// Compacted reports whether compaction explains missing offsets.
	Compacted(ctx context.Context) (bool, error)
	// DeleteRetention returns the topic's delete.retention.ms, or 0 and false if that is unknown.
	DeleteRetention(ctx context.Context) (retention time.Duration, known bool)
}

// Segments is a log, oldest first.
type Segments []Segment

// Segment is one file of a log.
type Segment struct {
	// Range has the offsets for which this is the file to read. That of an active segment has no end.
	manifest.Range
	File SegmentFile
	// Size is the file's when it was listed. That of a [segment.Remote] is an estimate, or 0.
	Size int64
	// Rolled means that the broker no longer appends to it.
	Rolled bool
	// Dropped means that Kafka has deleted it, so that this may be the last copy.
	Dropped bool
	// Swapping means that compaction was replacing it or a neighbour.
	Swapping bool
}

// SegmentFile is where a segment's bytes are.
type SegmentFile interface {
	Open() (OpenFile, error)
	// Path names it in messages.
	Path() string
}

// OpenFile is a segment that is being read.
type OpenFile struct {
	segment.File
	Modified time.Time
	Close    func()
}

// Find returns the first batch that has offset, or a later one.
func (s Segment) Find(offset int64) (segment.BatchPosition, error) {
	file, err := s.File.Open()
	if err != nil {
		return segment.BatchPosition{}, err
	}
	defer file.Close()
	batch, err := file.Find(offset)
	if err != nil {
		return batch, fmt.Errorf("%s: %w", s.File.Path(), err)
	}
	return batch, nil
}

// isRemote reports whether the segment is read by offset, so that its size takes reading it all.
func (s Segment) isRemote() bool {
	file, err := s.File.Open()
	if err != nil {
		return false
	}
	defer file.Close()
	return file.Remote != nil
}

// Start returns where the log starts.
func (segments Segments) Start() int64 {
	if len(segments) == 0 {
		return 0
	}
	return segments[0].First
}

// At returns the last segment that starts at or before offset. If there is none,
// it returns the first, or the zero one, and false.
func (segments Segments) At(offset int64) (Segment, bool) {
	if len(segments) == 0 {
		return Segment{}, false
	}
	later := sort.Search(len(segments), func(i int) bool { return segments[i].First > offset })
	return segments[max(later-1, 0)], later > 0
}

// HasBatchesFrom reports whether the log has anything at or after offset.
func (segments Segments) HasBatchesFrom(offset int64) bool {
	for _, s := range segments {
		if s.End <= offset {
			continue
		}
		if batch, err := s.Find(offset); err == nil && batch.End > batch.First {
			return true
		}
	}
	return false
}

// BatchStart returns where the batch that has offset starts, or offset if no sound batch has it.
func (segments Segments) BatchStart(offset int64) (int64, error) {
	s, found := segments.At(offset - 1)
	if !found || s.End <= offset {
		return offset, nil
	}
	batch, err := s.Find(offset)
	switch {
	case AsDamage(err) != nil: // the upload reports it
		return offset, nil
	case err != nil:
		return 0, err
	case batch.End <= offset:
		return offset, nil
	}
	return min(batch.First, offset), nil
}

// AsDamage returns the damaged batch that err tells of, or nil.
func AsDamage(err error) *segment.DamageError {
	damage, _ := errors.AsType[*segment.DamageError](err)
	return damage
}
