package archivebroker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type topicPartition struct {
	topic string
	index int32
}

// fetchPartition is a partition's place in a response.
type fetchPartition struct {
	readKey
	maxBytes int
	readResult
}

// pendingFetch fills one response from what can be had without waiting.
type pendingFetch struct {
	*conn
	// partitions are in the request's order. queue has first those that have waited
	// longest for an answer, so that all advance when not all fit.
	partitions, queue         []*fetchPartition
	bytes, minBytes, maxBytes int
	// more means that waiting would not help: records were left behind.
	more bool
}

func (c *conn) newPendingFetch(req *kmsg.FetchRequest) *pendingFetch {
	f := &pendingFetch{conn: c, minBytes: int(req.MinBytes), maxBytes: min(max(int(req.MaxBytes), 0), maxFetch)}
	wanted := map[topicPartition]readKey{}
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			w := newReadKey(req, topic.Topic, p)
			s := &fetchPartition{readKey: w, maxBytes: int(p.PartitionMaxBytes)}
			f.partitions = append(f.partitions, s)
			if _, again := wanted[w.topicPartition]; !again { // or one request could start any number of reads
				wanted[w.topicPartition], f.queue = w, append(f.queue, s)
			}
		}
	}
	// An answer about a partition's end, such as "out of range", may no longer be true. One about
	// its start stays: beside a busy partition, no fetch waits long enough for another.
	c.cold.Keep(func(w readKey, o *readResult) bool {
		aboutTheEnd := o != nil && len(o.Batches) == 0 && !isArchiveError(o.err) && w.offset >= o.Start
		tooOld := o != nil && len(o.Batches) > 0 && time.Since(o.at) >= coldMaxAge
		return wanted[w.topicPartition] == w && !aboutTheEnd && !tooOld
	})
	c.session.Resume(func(topic string, index int32) (int64, bool) {
		w, named := wanted[topicPartition{topic, index}]
		return w.offset, named
	})
	slices.SortStableFunc(f.queue, func(a, b *fetchPartition) int {
		return cmp.Compare(c.lastServed[a.topicPartition], c.lastServed[b.topicPartition])
	})
	return f
}

func (f *pendingFetch) pollAll(ctx context.Context) {
	for _, s := range f.queue {
		if !s.isFinal() {
			f.poll(ctx, s)
		}
	}
}

func (f *pendingFetch) poll(ctx context.Context, s *fetchPartition) {
	room := f.bytesLeft()
	if f.bytes > 0 && room <= 0 {
		f.more = true
		return
	}
	o, ok := f.cold.Poll(ctx, s.readKey, max(min(s.maxBytes, room), 1))
	if !ok {
		return
	}
	if f.bytes > 0 && len(o.Batches) > room { // only a response's first batch may break the limit
		s.Bounds, s.hasBounds, f.more = o.Bounds, true, true
		return
	}
	f.cold.Forget(s.readKey)
	f.accept(s, o)
}

func (f *pendingFetch) bytesLeft() int {
	if f.unsent.Load() > unsentBudget {
		return min(f.maxBytes, smallFetch) - f.bytes
	}
	return f.maxBytes - f.bytes
}

func (f *pendingFetch) accept(s *fetchPartition, o readResult) {
	s.readResult = o
	if o.hasBounds { // an empty answer counts too, or idle partitions would keep the others from a slow store
		f.serveCount++
		f.lastServed[s.topicPartition] = f.serveCount
	}
	if len(o.Batches) == 0 {
		return
	}
	f.bytes += len(o.Batches)
	f.ownUnsent += int64(len(o.Batches))
	f.unsent.Add(int64(len(o.Batches)))
	f.more = f.more || o.Next < o.Limit(s.committed)
}

// ready does not count a failure, which waits so that its client does not spin.
func (f *pendingFetch) ready() bool {
	if f.bytes > 0 && (f.more || f.bytes >= f.minBytes) {
		return true
	}
	if slices.ContainsFunc(f.queue, func(s *fetchPartition) bool { return s.err != nil && !isArchiveError(s.err) }) {
		return true
	}
	return f.minBytes <= 0 && !slices.ContainsFunc(f.queue, func(s *fetchPartition) bool { return !s.hasBounds })
}
