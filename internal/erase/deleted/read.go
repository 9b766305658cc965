package deleted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

const fetchBytes = 4 << 20

type fetchedPartition = kmsg.FetchResponseTopicPartition

// errOtherLog is for a live topic that may lack a key only because it has lost the record.
var errOtherLog = errors.New("the live topic is not the log that is archived, as after an unclean election; " +
	"run the erasure again once an agent has followed it")

// eachRecord calls add with each of a batch's records that has a key and lies within some offsets.
func (p *pass) eachRecord(ctx context.Context, b segment.Batch, within manifest.Range, add func(*segment.Record)) error {
	var r segment.Record
	return p.finder.Reader.Decoder().Records(ctx, b, within.First, within.End, &r, func() bool {
		if r.Key != nil {
			add(&r)
		}
		return true
	})
}

func committedFrom(fetched *fetchedPartition, offset int64) *segment.Fetched {
	return segment.NewFetched(fetched, segment.FetchOptions{Offset: offset, ReadCommitted: true, CheckCRC: true})
}

func (p *pass) readArchive(ctx context.Context, left manifest.Range, gaps []manifest.Range) error {
	session := p.finder.Reader.NewSession()
	defer session.Close()
	for left.Len() > 0 && ctx.Err() == nil {
		i := slices.IndexFunc(gaps, func(gap manifest.Range) bool { return gap.End > left.First })
		if i >= 0 && gaps[i].First <= left.First {
			left.First = gaps[i].End
			continue
		}
		fetched, err := session.Fetch(ctx, p.id, left.First, fetchBytes, true)
		if err != nil {
			return err
		}
		if fetched.Next <= left.First {
			return fmt.Errorf("the archive no longer has offset %d", left.First)
		}
		if err := p.addFromArchive(ctx, fetched, left); err != nil {
			return err
		}
		left.First = fetched.Next
	}
	return ctx.Err()
}

func (p *pass) addFromArchive(ctx context.Context, fetched archive.Fetched, within manifest.Range) (err error) {
	answer := fetchedPartition{RecordBatches: fetched.Batches}
	for _, a := range fetched.Aborted {
		answer.AbortedTransactions = append(answer.AbortedTransactions,
			kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.Producer, FirstOffset: a.First})
	}
	batches := committedFrom(&answer, within.First)
	for err == nil && batches.Next() {
		b := batches.Batch
		if !b.IsEmpty() { // A reader makes up empty ones.
			p.lastEnd, p.lastEpoch = min(b.End, within.End), b.Epoch()
		}
		switch {
		case !batches.Hidden:
			err = p.eachRecord(ctx, b, within, p.addArchived)
		case !b.IsControl() && isAmong(fetched.Lost, b):
			err = p.eachRecord(ctx, b, within, p.addDoubted)
		}
	}
	return cmp.Or(err, batches.Err)
}

func isAmong(transactions []archive.Aborted, b segment.Batch) bool {
	producer, _ := b.Producer()
	return slices.ContainsFunc(transactions, func(t archive.Aborted) bool { return t.Producer == producer && t.First < b.End })
}

// addFromLive returns the next offset to fetch. Where a key has its last record in the archive, the same log has that or none.
func (p *pass) addFromLive(ctx context.Context, fetched *fetchedPartition, offset int64, lastOffsets []int64) (next int64, err error) {
	var conflict error
	add := func(r *segment.Record) {
		if same := p.addLive(r); !same && conflict == nil {
			if _, archived := slices.BinarySearch(lastOffsets, r.Offset); archived {
				conflict = fmt.Errorf("offset %d has another key than in the archive: %w", r.Offset, errOtherLog)
			}
		}
	}
	batches := committedFrom(fetched, offset)
	for next = offset; err == nil && batches.Next(); next = batches.Batch.End {
		if !batches.Hidden {
			err = p.eachRecord(ctx, batches.Batch, manifest.Range{First: offset, End: math.MaxInt64}, add)
		}
	}
	return next, cmp.Or(err, batches.Err, conflict)
}

// checkLineage finds a truncation that no agent has followed yet, even if compaction has emptied the offsets since.
func (p *pass) checkLineage(ctx context.Context, live *livePartition) error {
	if p.lastEpoch == manifest.NoEpoch {
		return nil
	}
	end, err := live.epochEnd(ctx, p.lastEpoch)
	if err != nil {
		return fmt.Errorf("ask where leader epoch %d ends: %w", p.lastEpoch, err)
	}
	if end < p.lastEnd {
		return fmt.Errorf("leader epoch %d does not reach offset %d on the brokers: %w", p.lastEpoch, p.lastEnd-1, errOtherLog)
	}
	return nil
}

// readLive returns the log start as it was at the end.
//
// The cleaner may remove a value ahead of the read, for one that was written after the read
// began. So the read ends only with an answer that itself reaches the stable offset.
func (p *pass) readLive(ctx context.Context, live *livePartition, archivedEnd int64) (logStart int64, _ error) {
	lastOffsets := p.lastOffsets()
	for {
		fetched, err := live.fetch(ctx)
		if err != nil {
			return 0, fmt.Errorf("read the live topic: %w", err)
		}
		next, err := p.addFromLive(ctx, fetched, live.offset, lastOffsets)
		switch stable := fetched.LastStableOffset; {
		case err != nil:
			return 0, fmt.Errorf("read the live topic at offset %d: %w", live.offset, err)
		case stable < archivedEnd:
			return 0, fmt.Errorf("the live topic is stable up to offset %d and the archive up to %d, so a key that it lacks proves nothing",
				stable, archivedEnd)
		case next >= stable:
			return max(fetched.LogStartOffset, live.logStart), nil
		case next == live.offset:
			return 0, fmt.Errorf("the live topic gives no records at offset %d, below its end, %d", next, stable)
		}
		live.offset = next
	}
}
