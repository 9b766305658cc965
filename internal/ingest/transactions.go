package ingest

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
)

// AbandonTransaction ends a transaction of which the leader has nothing open below
// its stable offset. Later records of the producer may be those of its next
// transaction, which the archive cannot tell apart, so that one's marker decides.
func (p *Partition) AbandonTransaction(ctx context.Context, o manifest.OpenTransaction, stable int64) (ended bool, _ error) {
	sameProducer := func(later manifest.OpenTransaction) bool { return later.Producer == o.Producer }
	for e, err := range p.archived.Entries(ctx, p.current, stable) {
		if err != nil {
			return false, p.staleIfReplaced(ctx, err)
		}
		t, err := p.archived.ReadTransactions(ctx, e)
		if err != nil || slices.ContainsFunc(t.Open, sameProducer) {
			return false, p.staleIfReplaced(ctx, err)
		}
	}
	if err := p.job.Fence.Confirm(ctx, p.current.End); err != nil {
		return false, err
	}
	err := p.updateIfUnchanged(ctx, func(edit *manifest.Edit) error {
		edit.Abandon(o.Producer)
		return edit.Fence(p.job.Fence.Epoch())
	})
	if err == nil {
		p.job.Log.Warn().Int64("first", o.First).Int64("producer_id", o.Producer).
			Msg("a transaction is over, and the leader's log has no marker for it; its records count as aborted")
	}
	return err == nil, err
}

// lostMarkers returns the producers whose transactions are open where e starts,
// and may have had their markers among the offsets that it lacks.
//
// Compaction removes a transaction's marker, delete.retention.ms after the last
// of its batches. If those were archived and the marker was not, the transaction
// would stay open for good, or take the outcome of its producer's next one.
func (p *Partition) lostMarkers(ctx context.Context, edit *manifest.Edit, from Segment, e entry.Written) (producers []int64, _ error) {
	if p.job.TrustMarkers || e.Kind == manifest.Gap || e.Records+e.Erased+int64(len(e.Transactions.FirstMarkers)) == e.Len() {
		return nil, nil
	}
	open, err := edit.OpenAt(ctx, e.First)
	if err != nil {
		return nil, err
	}
	for _, o := range open {
		lost, err := p.lostMarker(ctx, o, from, e)
		if err != nil {
			return nil, err
		}
		if lost {
			producers = append(producers, o.Producer)
		}
	}
	return producers, nil
}

func (p *Partition) lostMarker(ctx context.Context, o manifest.OpenTransaction, from Segment, e entry.Written) (bool, error) {
	kept, expired, err := p.sourceKeeps(o, e.First)
	if kept || err != nil {
		return false, err
	}
	if lacks, err := lacksOffsetsBeforeMarker(e, o.Producer, from); !lacks || err != nil {
		return false, err
	}
	written, err := p.writtenAt(ctx, o.First)
	if err != nil {
		return false, err
	}
	// Another replica may have been compacted long before this one was copied.
	// But what retention has taken may be the last values of its keys, so there
	// only the time since it was copied counts.
	began := o.Since
	if !written.IsZero() && !expired {
		began = times.Earlier(began, written)
	}
	markerLife, _ := p.job.Source.DeleteRetention(ctx)
	return p.engine.Now().Sub(began) >= markerLife, nil
}

// writtenAt returns about when an archived offset was written, or zero.
func (p *Partition) writtenAt(ctx context.Context, offset int64) (time.Time, error) {
	e, err := p.entryAt(ctx, offset)
	stamp := e.FirstTimestamp
	if err == nil && e.Merges > 0 { // Its first timestamp can be a day too early.
		var batch segment.Header
		if batch, err = headerAt(ctx, entry.NewLog(p.archived, e, nil), offset); batch.FirstTime > 0 {
			stamp = batch.FirstTime
		}
	}
	switch {
	case err != nil:
		return time.Time{}, p.staleIfReplaced(ctx, err)
	case stamp > 0:
		return time.UnixMilli(stamp), nil
	case e.Erased > 0:
		return e.Modified, nil
	}
	return time.Time{}, nil
}

// sourceKeeps reports whether the log still has a batch of o below offset end. Its
// marker is then there too, and its records may be the last of their keys.
// expired means that the log starts after o does.
func (p *Partition) sourceKeeps(o manifest.OpenTransaction, end int64) (kept, expired bool, _ error) {
	segments, release, err := p.job.Source.Relist(o.First)
	if err != nil {
		return false, false, err
	}
	defer release()
	expired = len(segments) == 0 || segments.Start() > o.First
	for _, r := range segments.Cover(0, manifest.Range{First: o.First, End: end}) {
		seen := &batchCounter{producer: o.Producer}
		_, err := seen.scan(r, func() bool { return seen.hasData })
		if seen.hasData || err != nil && AsDamage(err) == nil {
			return seen.hasData, expired, err
		}
	}
	return false, expired, nil
}

// lacksOffsetsBeforeMarker reports whether compaction has removed any of e's records
// or markers before the producer's first marker in it.
func lacksOffsetsBeforeMarker(e entry.Written, producer int64, from Segment) (bool, error) {
	r, markers := SegmentRange{e.Range, from}, e.Transactions.FirstMarkers
	if i := slices.IndexFunc(markers, func(m manifest.Marker) bool { return m.Producer == producer }); i >= 0 {
		r.End = markers[i].Offset
	}
	if e.Kind == manifest.Empty || r.Len() == 0 {
		return r.Len() > 0, nil
	}
	var seen batchCounter
	records, err := seen.scan(r, func() bool { return false })
	return records+seen.markers < r.Len(), err
}

// batchCounter counts the markers of a scan, and watches for one producer's batches.
type batchCounter struct {
	producer int64
	hasData  bool
	markers  int64
	bytes    int64
}

func (c *batchCounter) Data(producer int64, _ int16, _ int64) {
	c.hasData = c.hasData || producer == c.producer
}

func (c *batchCounter) Marker(int64, int64, bool) { c.markers++ }

// scan reads r, or as much of it as it takes to have enough. It returns how many records it has passed.
func (c *batchCounter) scan(r SegmentRange, enough func() bool) (records int64, _ error) {
	const step = 64 << 10
	file, err := r.Segment.File.Open()
	if err != nil {
		return 0, err
	}
	defer file.Close()
	for buffer := make([]byte, step); ; {
		scanner, err := file.Scan(r.First, r.End, c)
		if err != nil {
			return records, err
		}
		for err == nil && !enough() {
			var n int
			n, err = scanner.Read(buffer)
			c.bytes += int64(n)
		}
		summary, stop := scanner.Result()
		records, r.First = records+summary.Records, summary.End
		if !errors.Is(err, io.EOF) {
			return records, err
		}
		if stop != segment.AtCapacity {
			return records, nil
		}
	}
}
