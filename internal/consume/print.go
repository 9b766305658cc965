package consume

import (
	"context"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/segment"
)

// Record is a record, and where it is from.
type Record struct {
	Topic     string
	Partition int32
	segment.Record
}

// printRecords also moves the cursor, but never past a record that was not printed, since a group commits it.
func (s *session) printRecords(ctx context.Context, c *cursor, p fetchedPartition) error {
	limit := p.HighWatermark
	if s.ReadCommitted {
		limit = p.LastStableOffset
	}
	// A truncation can take the archive's end back. A new leader's only seems lower for a moment.
	if !s.Follow && (!s.hasBrokers() || s.settings.Mode == config.ArchiveOnly) {
		c.end = min(c.end, limit)
	}
	fetched := segment.NewFetched(p, segment.FetchOptions{
		Offset: c.offset, ReadCommitted: s.ReadCommitted,
		CheckCRC: s.hasBrokers(), // otherwise the archive's reader, in this process, has just checked each batch
	})
	record := &Record{Topic: s.Topic, Partition: c.partition}
	for fetched.Next() {
		s.advanced = true
		next := fetched.Batch.End
		if !fetched.Hidden {
			if whole, err := s.printBatch(ctx, c, fetched.Batch, record); !whole {
				return err
			}
			next = min(next, c.end)
		}
		c.offset = max(c.offset, next)
		if next < fetched.Batch.End {
			return nil
		}
	}
	return s.decodeError(c, fetched.Err)
}

// printBatch reports whether it has printed all of b that lies before the cursor's end.
func (s *session) printBatch(ctx context.Context, c *cursor, b segment.Batch, record *Record) (whole bool, _ error) {
	if b.First >= c.end {
		return true, nil
	}
	var printErr error
	whole = true
	err := s.decoder.Records(ctx, b, c.offset, c.end, &record.Record, func() bool {
		c.offset = record.Offset
		if s.Count > 0 {
			printErr = s.Printer.Print(record)
		}
		if whole = s.Count > 0 && printErr == nil; whole {
			c.offset++
			s.Count--
		}
		return whole
	})
	if err != nil {
		return false, s.decodeError(c, err)
	}
	return whole, printErr
}

// decodeError is nil once all that was asked for has been printed.
func (s *session) decodeError(c *cursor, err error) error {
	if err == nil || s.Count == 0 {
		return nil
	}
	return fmt.Errorf("%s, offset %d: %w", s.name(c.partition), c.offset, err)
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
