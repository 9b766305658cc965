package cache

import (
	"container/list"
	"time"
)

const (
	// smallItem is the most that a manifest of a few entries, or the outline of an index, takes.
	smallItem = 8 << 10
	// unusedAfter is when an item has lost its claim to outlast those of an earlier queue.
	unusedAfter = time.Minute
)

// evictionQueues has the items that may be evicted, most recently used first: blocks,
// other large items, and small ones. They are emptied in that order. In a single queue, one
// round through a wide topic's blocks would push out the metadata that the next round needs.
type evictionQueues [3]list.List

func (q *evictionQueues) of(it *item) *list.List {
	switch {
	case it.block:
		return &q[0]
	case it.size > smallItem:
		return &q[1]
	}
	return &q[2]
}

func (q *evictionQueues) add(it *item) { it.element, it.used = q.of(it).PushFront(it), time.Now() }

func (q *evictionQueues) touch(it *item) {
	it.used = time.Now()
	q.of(it).MoveToFront(it.element)
}

func (q *evictionQueues) remove(it *item) {
	if it.element != nil {
		q.of(it).Remove(it.element)
		it.element = nil
	}
}

// next returns the item to evict, or nil if there is none.
func (q *evictionQueues) next() (victim *item) {
	for i := range q {
		if q[i].Len() == 0 {
			continue
		}
		oldest := q[i].Back().Value.(*item)
		if victim == nil || victim.used.Sub(oldest.used) > unusedAfter {
			victim = oldest
		}
	}
	return victim
}
