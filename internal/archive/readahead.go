package archive

import (
	"context"
	"time"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// minSequential spares a client that wants one record, and has already asked for more.
	minSequential = 3
	// Any client in order gets up to someAhead blocks read ahead, and a fast one up to maxAhead.
	someAhead, maxAhead = 8, 48
	// minSpans is how many requests share what is read ahead, so that they overlap.
	minSpans = 5
)

// readAhead is told of each answer. The longer a client reads in order, the
// more blocks are loaded before it asks for them.
func (r *Reader) readAhead(p layout.Partition, offset int64, f Fetched, committed bool) {
	s, next := r.sequences.extend(p, offset, f), f.Next
	if s.answers < minSequential {
		return
	}
	r.cache.Go(cache.Key{Name: "ahead " + p.TopicID + p.String()}, func(ctx context.Context) {
		if v, err := r.view(ctx, p, cache.Immutable); err == nil {
			v.prefetch(ctx, next, r.blocksAhead(s), committed)
		}
		r.evictBehind(s)
	})
}

// evictBehind runs in turn with a partition's prefetches, so that a late one cannot
// load the block again. It spares the block before the current one, where a
// repeated fetch may start. While read-ahead is short of room it lets the cache
// fill, since only that pushes out what was read ahead for clients that have left.
func (r *Reader) evictBehind(s sequentialRead) {
	if r.options.ReadOnce && r.cache.CanPrefetch(r.options.CacheBytes/16) {
		r.cache.Evict(s.blocks[2])
	}
}

func (r *Reader) blocksAhead(s sequentialRead) int {
	size := r.blockSize()
	// A client may leave, so it earns its blocks by reading. And what is past its
	// share of the cache, the others would push out before it got there.
	earned := min(4*s.bytes, int64(s.share*float64(r.options.CacheBytes))*3/8) / size
	blocks := max(min(int64(s.answers), someAhead), min(earned, maxAhead))
	// Blocks are paid for in any order, so under a read rate many would reach the client in bursts.
	return int(min(blocks, max(r.downloads.bytesPer(time.Second/2)/size, 2)))
}

// prefetch starts to load n blocks from offset on. Failures are left for the client's own fetch to meet.
func (v view) prefetch(ctx context.Context, offset int64, n int, committed bool) {
	most := min(int64(n/minSpans)*v.reader.blockSize(), maxSpan)
	for _, e := range v.prefetchIndexes(ctx, offset, n, committed) {
		log, err := v.openLog(ctx, e)
		if err != nil {
			return
		}
		n = log.prefetch(offset, n, most)
		if n < 0 {
			return
		}
	}
}

// prefetch starts on n blocks, in spans of about most bytes, and returns how many
// are left for later entries. A span that has begun is filled even past n, or each
// answer would add a request for one block.
func (l *logObject) prefetch(offset int64, n int, most int64) (left int) {
	r := l.reader
	var wanted []block
	for b := range l.blocks(offset) {
		missing := !r.cache.Has(b.key())
		if len(wanted) > 0 && (!missing || b.to-wanted[0].from > most+r.blockSize()/2) {
			if !r.prefetchSpan(wanted) {
				return -1
			}
			wanted = nil
		}
		n--
		if n < 0 && len(wanted) == 0 {
			return -1
		}
		if missing {
			wanted = append(wanted, b)
		}
	}
	if len(wanted) > 0 && !r.prefetchSpan(wanted) {
		return -1
	}
	return n
}

// prefetchIndexes returns the entries that may hold the next n blocks, and starts
// on all their indexes, so that small entries are not read one after another.
func (v view) prefetchIndexes(ctx context.Context, offset int64, n int, committed bool) (entries []manifest.Entry) {
	r := v.reader
	for e, err := range v.entries(ctx, offset) {
		if err != nil || n <= 0 || e.Kind == manifest.Gap && !v.reader.options.SkipGaps {
			break
		}
		if e.Kind != manifest.Data {
			continue
		}
		index := entry.Index(v.partition, e)
		if index.Size > 0 && !cache.Prefetch(r.cache, cache.Key{Name: index.Key}, index.Size, r.indexLoader(index)) {
			break
		}
		if committed && e.Txn.Size > 0 {
			key, load := v.transactionsItem(e)
			cache.Prefetch(r.cache, key, e.Txn.Size, load)
		}
		entries = append(entries, e)
		left := float64(e.End-max(offset, e.First)) / float64(e.Len())
		n -= max(1, int(left*float64(e.Log.Size/v.reader.blockSize())))
	}
	return entries
}
