package archivebroker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
)

type topicPartition struct {
	topic string
	index int32
}

// want is what a fetch asks of one partition.
type want struct {
	topicPartition
	offset    int64
	committed bool
}

type outcome struct {
	archive.Fetched
	// bounded says that Bounds is set.
	bounded bool
	err     error
}

func (o outcome) Err() error { return o.err }

func (o outcome) Clone() outcome {
	o.Batches = slices.Clone(o.Batches)
	return o
}

func (o outcome) settled() bool { return len(o.Batches) > 0 || o.err != nil }

// slot is a partition's place in a response.
type slot struct {
	want
	maxBytes int
	outcome
}

// gathering fills one response from what can be had without waiting.
type gathering struct {
	*conn
	// slots are in the request's order. queue has first those that have waited
	// longest for records, so that all advance when not all fit.
	slots, queue              []*slot
	bytes, minBytes, maxBytes int
	// more means that waiting would not help: records were left behind.
	more bool
}

func (c *conn) newGathering(req *kmsg.FetchRequest) *gathering {
	f := &gathering{conn: c, minBytes: int(req.MinBytes), maxBytes: min(max(int(req.MaxBytes), 0), maxFetch)}
	wanted := map[topicPartition]want{}
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			w := want{topicPartition{topic.Topic, p.Partition}, p.FetchOffset, req.IsolationLevel == readCommitted}
			s := &slot{want: w, maxBytes: int(p.PartitionMaxBytes)}
			f.slots = append(f.slots, s)
			if _, again := wanted[w.topicPartition]; !again { // or one request could start any number of reads
				wanted[w.topicPartition], f.queue = w, append(f.queue, s)
			}
		}
	}
	// An answer about a partition's end, such as "out of range", may no longer be true. One about
	// its start stays: beside a busy partition, no fetch waits long enough for another.
	c.cold.Keep(func(w want, o *outcome) bool {
		aboutTheEnd := o != nil && len(o.Batches) == 0 && !failed(o.err) && w.offset >= o.Start
		return wanted[w.topicPartition] == w && !aboutTheEnd
	})
	slices.SortStableFunc(f.queue, func(a, b *slot) int {
		return cmp.Compare(c.served[a.topicPartition], c.served[b.topicPartition])
	})
	return f
}

func (f *gathering) gather(ctx context.Context) {
	for _, s := range f.queue {
		if !s.settled() {
			f.fill(ctx, s)
		}
	}
}

func (f *gathering) fill(ctx context.Context, s *slot) {
	room := f.room()
	if f.bytes > 0 && room <= 0 {
		f.more = true
		return
	}
	o, ok := f.cold.Poll(ctx, s.want, max(min(s.maxBytes, room), 1))
	if !ok {
		return
	}
	if f.bytes > 0 && len(o.Batches) > room { // only a response's first batch may break the limit
		s.Bounds, s.bounded, f.more = o.Bounds, true, true
		return
	}
	f.cold.Forget(s.want)
	f.accept(s, o)
}

func (f *gathering) room() int {
	if f.unsent.Load() > unsentBudget {
		return min(f.maxBytes, smallFetch) - f.bytes
	}
	return f.maxBytes - f.bytes
}

func (f *gathering) accept(s *slot, o outcome) {
	if s.outcome = o; len(o.Batches) == 0 {
		return
	}
	f.bytes += len(o.Batches)
	f.held += int64(len(o.Batches))
	f.unsent.Add(int64(len(o.Batches)))
	f.more = f.more || o.Next < o.Limit(s.committed)
	f.turn++
	f.served[s.topicPartition] = f.turn
}

// ready does not count a failure, which waits so that its client does not spin.
func (f *gathering) ready() bool {
	if f.bytes > 0 && (f.more || f.bytes >= f.minBytes) {
		return true
	}
	if slices.ContainsFunc(f.queue, func(s *slot) bool { return s.err != nil && !failed(s.err) }) {
		return true
	}
	return f.minBytes <= 0 && !slices.ContainsFunc(f.queue, func(s *slot) bool { return !s.bounded })
}

func (r *Broker) read(ctx context.Context, w want, maxBytes int) outcome {
	partition, err := r.locate(ctx, w.topic, w.index)
	if err != nil {
		return outcome{err: err}
	}
	fetched, err := r.reader.Fetch(ctx, partition, w.offset, maxBytes, w.committed)
	if err != nil {
		return outcome{Fetched: archive.Fetched{Bounds: fetched.Bounds}, bounded: errors.Is(err, archive.ErrOutOfRange), err: err}
	}
	return outcome{Fetched: fetched, bounded: true}
}
