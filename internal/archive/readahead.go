package archive

import (
	"context"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/manifest"
)

// maxBlocksAhead bounds the requests for one partition whose entries are tiny.
const maxBlocksAhead = 48

// readAhead is told of each fetch. It pins a partition's next blocks, as far as that partition's part of the
// window reaches. With many partitions that is none, and they overlap their requests with each other instead.
func (s *Session) readAhead(q request) {
	if _, size, _ := s.nextAhead(q); size == 0 {
		return
	}
	// Failures are left for the client's own fetch to meet.
	s.reader.cache.Go(s.jobKey(q.partition), func(ctx context.Context) {
		v, err := s.reader.view(ctx, q.partition, cache.Immutable)
		for more := err == nil; more; {
			more = s.pinAhead(ctx, v, q)
		}
	})
}

// nextAhead returns where a partition's next block starts, its size, and the room for it and later ones.
// The size is 0 if the partition has enough.
func (s *Session) nextAhead(q request) (after logPosition, size, room int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.cursors[keyOf(q.partition)]
	if c == nil || c.partition != q.partition || c.state != reading || s.cramped ||
		len(c.blocks) == 0 || len(c.blocks) >= maxBlocksAhead {
		return after, 0, 0
	}
	w := s.window()
	room = min(w.ahead/int64(s.count[reading])-c.pinnedBytes(), w.ahead-s.pinnedBytes())
	if room < w.blockSize {
		return after, 0, 0
	}
	return c.planned, w.blockSize, room
}

// pinAhead reports whether it has pinned a block.
func (s *Session) pinAhead(ctx context.Context, v view, q request) bool {
	after, size, room := s.nextAhead(q)
	if size == 0 {
		return false
	}
	from := after
	if from.position >= from.log.object.Size {
		from = logPosition{log: v.nextLog(ctx, after.log.entry.End, size, room, q.committed)}
	}
	if from.log == nil {
		return false
	}
	plan, err := from.log.planBlock(ctx, from.position, from.log.entry.First, size)
	if err != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.cursors[keyOf(q.partition)]
	if c == nil || c.planned != after || len(c.blocks) == 0 {
		return false
	}
	pin := cache.TryPinBlock(s.reader.cache, plan.key, plan)
	return pin != nil && s.addBlock(c, after, block{pin, from.log})
}

// nextLog returns the first log from offset on that a client can read, or nil. It starts on the indexes
// and transactions of the logs within so many bytes, so that small entries are not read one after another.
func (v view) nextLog(ctx context.Context, offset, blockSize, within int64, committed bool) (first *logObject) {
	v, err := v.at(offset)
	if err != nil || offset >= v.Limit(committed) {
		return nil
	}
	entries := 0
	for e, err := range v.entries(ctx, offset) {
		if err != nil || e.First >= v.End || e.Kind == manifest.Gap && !v.reader.options.SkipGaps {
			break
		}
		if e.Kind != manifest.Data {
			continue
		}
		log := v.openLog(e)
		log.prefetchIndex()
		if !log.isOneBlock(blockSize) {
			log.prefetchOpened()
		}
		if committed && e.Txn.Size > 0 {
			key, load := v.transactionsItem(e)
			cache.Prefetch(v.reader.cache, key, load)
		}
		if first == nil {
			first = log
		}
		within, entries = within-e.Log.Size, entries+1
		if within <= 0 || entries == maxBlocksAhead {
			break
		}
	}
	return first
}
