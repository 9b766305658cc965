package logdir

import (
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// Usage is what a log has on disk.
type Usage struct {
	// Bytes is the size of the .log files, but for those that lie wholly below the log start.
	Bytes int64
	// Oldest and Newest are the timestamps of the first and the last committed batch, or [segment.None].
	Oldest, Newest int64
}

// Usage lists the log, and reads a little at each end of its committed offsets.
// A batch that cannot be read has no time: it is for an upload to report damage.
func (r *Replica) Usage(committed manifest.Range) (Usage, error) {
	listed, err := r.List(committed.First)
	if err != nil {
		return Usage{}, err
	}
	segments, last := convert(listed), manifest.Range{First: max(committed.First, committed.End-1), End: committed.End}
	usage := Usage{Oldest: firstTimes(segments, committed).First, Newest: firstTimes(segments, last).Max}
	for _, s := range segments {
		usage.Bytes += s.Size
	}
	return usage, nil
}

// firstTimes returns the times of the first batch with one of the offsets. Compaction can leave segments that have none.
func firstTimes(segments ingest.Segments, offsets manifest.Range) segment.BatchTimes {
	for _, s := range segments {
		if s.Intersect(offsets).Len() == 0 {
			continue
		}
		file, err := s.File.Open()
		if err != nil {
			break
		}
		times, found, err := file.TimesAt(offsets.First, offsets.End)
		file.Close()
		if found || err != nil {
			return times
		}
	}
	return segment.BatchTimes{First: segment.None, Max: segment.None}
}
