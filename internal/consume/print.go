package consume

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/segment"
)

// printRecords also moves the cursor.
func (s *session) printRecords(c *cursor, p fetchedPartition) error {
	defer s.records.reset()
	options := kgo.ProcessFetchPartitionOpts{
		Topic: s.Topic, Partition: c.partition, Offset: c.offset, Pools: []kgo.Pool{&s.records},
		DisableCRCValidation: !s.hasBrokers(), // the archive's reader, in this process, has just checked each batch
	}
	limit := p.HighWatermark
	if s.ReadCommitted {
		options.IsolationLevel, limit = kgo.ReadCommitted(), p.LastStableOffset
	}
	// A truncation can take the archive's end back. A new leader's only seems lower for a moment.
	if !s.Follow && (!s.hasBrokers() || s.settings.Mode == config.ArchiveOnly) {
		c.end = min(c.end, limit)
	}
	decoded, next := segment.Decode(options, p, s.decompressor)
	s.advanced = s.advanced || next > c.offset
	for _, record := range decoded.Records {
		c.offset = record.Offset // never past a record that was not printed, since a group commits it
		if record.Offset >= c.end || s.Count == 0 {
			return nil
		}
		if err := s.Printer.Print(record); err != nil {
			return err
		}
		s.Count--
	}
	c.offset = next
	if decoded.Err != nil && s.Count > 0 {
		return fmt.Errorf("%s, offset %d: %w", s.name(c.partition), next, decoded.Err)
	}
	return nil
}

// warnOfOpenTransaction says why a cursor goes no further although its partition has more.
func (s *session) warnOfOpenTransaction(c *cursor, p fetchedPartition) {
	if !s.ReadCommitted || s.Count == 0 || c.offset < p.LastStableOffset || c.offset >= p.HighWatermark {
		return
	}
	var delay time.Duration
	if s.Follow {
		delay = openTransactionDelay
	}
	if c.wait.shouldLog(p.LastStableOffset, delay, time.Now()) {
		s.Log.Warn().Str("partition", s.name(c.partition)).Int64("stable_offset", p.LastStableOffset).
			Int64("end", p.HighWatermark).Msg("an open transaction hides the records from the stable offset on; " +
			"--isolation read-uncommitted prints them, with aborted ones")
	}
}

// recordPool gives franz-go the same records for each answer, since they are printed at once.
type recordPool struct {
	records []kgo.Record
	used    int
}

var _ kgo.PoolRecords = (*recordPool)(nil)

func (r *recordPool) GetRecords(n int) []kgo.Record {
	if r.used+n > len(r.records) {
		r.records, r.used = make([]kgo.Record, 2*(len(r.records)+n)), 0
	}
	r.used += n
	return r.records[r.used-n : r.used : r.used]
}

func (*recordPool) PutRecords([]kgo.Record) {}

// reset makes the records free for reuse, and lets go of their bytes.
func (r *recordPool) reset() {
	clear(r.records[:r.used])
	r.used = 0
}
