package offload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/internal/retention"
)

// maxSegments is the most that one move deletes, which bounds the time and memory of its proof.
const maxSegments = 1000

// move is one attempt to move one partition's log start. Each guard can only shorten it.
type move struct {
	Partition
	retention Retention

	// files and log are the segments from the log start on. The oldest are due.
	files    ingest.Segments
	log, due []Segment
	nextDue  time.Time
	// allowed are the first of due, as far as no guard has objected. stop says why there are no more.
	allowed []Segment
	stop    stop
	// floor is the offset below which the archive has removed the records on purpose.
	floor int64
	// requested is the log start that the broker was asked for, or 0. requestedBytes lie below it.
	requested, requestedBytes int64
}

// stop is a guard's objection.
type stop struct {
	cause Cause
	err   error
}

func compareMoves(a, b *move) int {
	return cmp.Or(cmp.Compare(a.Replica.ID.Topic, b.Replica.ID.Topic), cmp.Compare(a.Replica.ID.Index, b.Replica.ID.Index))
}

func (m *move) id() cluster.Partition { return cluster.Partition(m.Replica.ID) }

// findDue lists the partition's directory, and allows all that the local retention asks for.
func (m *move) findDue(now time.Time) error {
	if m.ActiveBase <= m.Position.LogStart {
		return nil
	}
	listed, err := m.Replica.List(m.Position.LogStart)
	if err == nil {
		m.files, err = logdir.History(listed, zerolog.Nop())
	}
	if err != nil {
		return fmt.Errorf("list the segments: %w", err)
	}
	for i, file := range m.files {
		m.log = append(m.log, Segment{file.Range, m.sizeOf(file), listed[i].Newest})
	}
	m.due, m.nextDue = m.retention.Due(m.log, now)
	m.allowed = m.due[:min(len(m.due), maxSegments)]
	return nil
}

// sizeOf counts only the committed part of the active segment, whose file log.preallocate fills with zeros.
func (m *move) sizeOf(file ingest.Segment) int64 {
	if file.Rolled {
		return file.Size
	}
	end, _ := file.Find(m.Position.HighWatermark) // after a failure the position is lower, which keeps more
	return end.Position
}

// target returns the log start that the guards so far allow.
func (m *move) target() int64 {
	if len(m.allowed) == 0 {
		return m.Position.LogStart
	}
	return m.allowed[len(m.allowed)-1].End
}

// limit keeps the log start from passing an offset. The log start stays at a segment's
// boundary, since Kafka deletes only whole segments.
func (m *move) limit(offset int64, cause Cause, err error) {
	if beyond := slices.IndexFunc(m.allowed, func(s Segment) bool { return s.End > offset }); beyond >= 0 {
		m.allowed, m.stop = m.allowed[:beyond], stop{cause, err}
	}
}

// block keeps the log start where it is.
func (m *move) block(cause Cause, err error) { m.allowed, m.stop = nil, stop{cause, err} }

// startAt takes in a log start that something else has moved.
func (m *move) startAt(logStart int64) {
	for len(m.due) > 0 && m.due[0].End <= logStart {
		m.due, m.allowed = m.due[1:], m.allowed[min(len(m.allowed), 1):]
	}
	m.Position.LogStart = logStart
}

// describe adds the offsets, bytes and reason of a request to a log line.
func (m *move) describe(line *zerolog.Event) {
	var limits []string
	if m.retention.Age > 0 {
		limits = append(limits, "local_retention "+retention.DescribeDuration(m.retention.Age))
	}
	if m.retention.Bytes > 0 {
		limits = append(limits, "local_retention_bytes "+humanize.IBytes(uint64(m.retention.Bytes)))
	}
	line.Stringer("partition", m.Replica.ID).Str("topic_id", m.Replica.ID.TopicID).
		Int64("first", m.Position.LogStart).Int64("end", m.requested).Int64("bytes", m.requestedBytes).
		Str("reason", strings.Join(limits, " or "))
	if m.floor > m.Position.LogStart {
		line.Int64("expired_below", min(m.floor, m.requested)) // these records are now in neither tier
	}
}
