package logdir

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

// TopicConfig tells those of a topic's settings that no file in a log directory does.
type TopicConfig interface {
	// CleanupPolicy returns "" if it is unknown.
	CleanupPolicy(ctx context.Context) string
	DeleteRetention(ctx context.Context) (retention time.Duration, known bool)
}

// Source returns the replica as a source whose log is segments.
func (r *Replica) Source(segments ingest.Segments, topic TopicConfig) ingest.Source {
	return source{topic, r, segments}
}

type source struct {
	TopicConfig
	replica  *Replica
	segments ingest.Segments
}

func (s source) Segments() ingest.Segments { return s.segments }

func (s source) Relist(from int64) (ingest.Segments, func(), error) {
	log := s.replica.Dir.relistings.Log(s.replica.StatedID)
	if err := log.Refresh(s.replica.Disk, from); err != nil {
		log.Close()
		return nil, nil, err
	}
	live := slices.DeleteFunc(log.Segments(), func(s watcher.Segment) bool { return s.Dropped })
	return convert(live), log.Close, nil
}

// List returns the live segments that may have offsets from one on. It holds none of them open.
func (r *Replica) List(from int64) ([]watcher.Segment, error) {
	log := r.Dir.relistings.Log(r.StatedID)
	defer log.Close()
	log.HoldBelow(0)
	err := log.Refresh(r.Disk, from)
	return slices.DeleteFunc(log.Segments(), func(s watcher.Segment) bool { return s.Dropped }), err
}

// Compacted goes by the topic's config, or else by the cleaner's notes.
func (s source) Compacted(ctx context.Context) (bool, error) {
	if strings.Contains(s.CleanupPolicy(ctx), "compact") {
		return true, nil
	}
	cleaned, err := s.replica.Dir.cleaned()
	_, found := cleaned.Offsets[s.replica.Disk.Name]
	return found, err
}

// History returns the segments that are, or were, part of the log. Truncation leaves
// deleted files too. One that retention dropped ends exactly where the rest of the log starts.
func History(segments []watcher.Segment, log zerolog.Logger) (ingest.Segments, error) {
	var kept []watcher.Segment // newest first
	for _, s := range slices.Backward(segments) {
		if !s.Doubtful {
			kept = append(kept, s)
			continue
		}
		if len(kept) == 0 {
			continue
		}
		s.Next = kept[len(kept)-1].Base
		last, err := ingest.Segment{File: &segmentFile{Segment: s}}.Find(math.MaxInt64)
		switch {
		case err == nil && last.End == s.Next:
			kept = append(kept, s)
		case err != nil && ingest.AsDamage(err) == nil && !errors.Is(err, watcher.ErrGone):
			return nil, err
		default:
			log.Warn().Err(err).Str("file", s.Path()).Int64("end", last.End).Int64("log_start", s.Next).
				Msg("left out a deleted segment that does not end where the log starts")
		}
	}
	slices.Reverse(kept)
	return convert(kept), nil
}

// Extent returns the offsets for which the i-th segment is the one to read.
func Extent(segments []watcher.Segment, i int) manifest.Range {
	r := manifest.Range{First: segments[i].Base, End: math.MaxInt64}
	if segments[i].Next > 0 {
		r.End = segments[i].Next
	}
	if i+1 < len(segments) {
		r.End = min(r.End, segments[i+1].Base)
	}
	return r
}

func convert(segments []watcher.Segment) ingest.Segments {
	converted := make(ingest.Segments, len(segments))
	for i, s := range segments {
		converted[i] = ingest.Segment{
			Range: Extent(segments, i), File: &segmentFile{Segment: s}, Size: s.Size,
			Rolled: s.Next > 0, Dropped: s.Dropped, Swapping: s.Swapping,
		}
	}
	return converted
}

type segmentFile struct {
	watcher.Segment
	// positions stands in for an index that is missing, so that the file is walked only once.
	positions segment.Positions
}

func (f *segmentFile) Open() (ingest.OpenFile, error) {
	file, err := f.Segment.Open()
	if err != nil {
		return ingest.OpenFile{}, err
	}
	described := segment.File{Data: file, Size: file.Size, Base: f.Base, Index: file.Index}
	if !f.Swapping {
		described.Limit = f.Next
	}
	if file.Index == nil || file.Index.Size() == 0 || f.Next == 0 {
		described.Positions = &f.positions
	}
	return ingest.OpenFile{File: described, Modified: file.Modified, Close: file.Close}, nil
}
