package deleted

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

const fetchBytes = 4 << 20

type fetchedPartition = kmsg.FetchResponseTopicPartition

// addRecords calls add with each committed record that has a key and lies within some offsets. It returns the next to fetch.
func (p *pass) addRecords(
	ctx context.Context, fetched *fetchedPartition, within manifest.Range, add func(*segment.Record),
) (next int64, _ error) {
	batches := segment.NewFetched(fetched, segment.FetchOptions{Offset: within.First, ReadCommitted: true, CheckCRC: true})
	var r segment.Record
	for next = within.First; batches.Next(); next = batches.Batch.End {
		if batches.Hidden {
			continue
		}
		err := p.finder.Reader.Decoder().Records(ctx, batches.Batch, within.First, within.End, &r, func() bool {
			if r.Key != nil {
				add(&r)
			}
			return true
		})
		if err != nil {
			return 0, err
		}
	}
	return next, batches.Err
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
		answer := fetchedPartition{RecordBatches: fetched.Batches}
		for _, a := range fetched.Aborted {
			answer.AbortedTransactions = append(answer.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.Producer, FirstOffset: a.First})
		}
		if _, err := p.addRecords(ctx, &answer, left, p.addArchived); err != nil {
			return err
		}
		left.First = fetched.Next
	}
	return ctx.Err()
}

// readLive returns the log start as it was at the end.
//
// The cleaner may remove a value ahead of the read, for one that was written after the read
// began. So the read ends only with an answer that itself reaches the stable offset.
func (p *pass) readLive(ctx context.Context, archivedEnd int64) (logStart int64, _ error) {
	live := &livePartition{client: p.finder.Live, id: p.id, offset: earliestOffset}
	for {
		fetched, err := live.fetch(ctx)
		if err != nil {
			return 0, fmt.Errorf("read the live topic: %w", err)
		}
		next, err := p.addRecords(ctx, fetched, manifest.Range{First: live.offset, End: math.MaxInt64}, p.addLive)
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
