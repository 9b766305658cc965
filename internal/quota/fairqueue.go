package quota

import (
	"maps"
	"slices"
	"sort"
)

type request struct {
	key          string
	start, bytes int64
	granted      chan struct{}
}

// fairQueue is start-time fair queueing. Each key lays its requests end to end on a
// line of bytes, and the one that starts first goes first. A key that was idle
// joins at the virtual time, so it has saved nothing up.
type fairQueue struct {
	waiting     []*request // by start
	ends        map[string]int64
	virtualTime int64
	pruneAt     int
}

func (q *fairQueue) first() *request {
	if len(q.waiting) == 0 {
		return nil
	}
	return q.waiting[0]
}

func (q *fairQueue) add(key string, bytes int64) *request {
	if len(q.ends) >= q.pruneAt {
		q.prune()
	}
	r := &request{key: key, start: max(q.virtualTime, q.ends[key]), bytes: bytes, granted: make(chan struct{})}
	q.ends[key] = r.start + bytes
	q.insert(r)
	return r
}

func (q *fairQueue) insert(r *request) {
	at := sort.Search(len(q.waiting), func(i int) bool { return q.waiting[i].start > r.start })
	q.waiting = slices.Insert(q.waiting, at, r)
}

func (q *fairQueue) grant() {
	r := q.waiting[0]
	q.waiting = slices.Delete(q.waiting, 0, 1)
	q.virtualTime = max(q.virtualTime, r.start)
	close(r.granted)
}

// withdraw removes a request that still waits, and does not charge its key.
func (q *fairQueue) withdraw(r *request) {
	at := slices.Index(q.waiting, r)
	if at < 0 {
		return
	}
	behind := slices.Clone(q.waiting[at+1:])
	q.waiting = q.waiting[:at]
	q.ends[r.key] -= r.bytes
	for _, other := range behind {
		if other.key == r.key {
			other.start -= r.bytes
		}
		q.insert(other)
	}
}

// prune forgets the keys that owe nothing, and all when none competes.
func (q *fairQueue) prune() {
	if len(q.waiting) == 0 {
		q.ends = map[string]int64{}
	}
	maps.DeleteFunc(q.ends, func(_ string, end int64) bool { return end <= q.virtualTime })
	q.pruneAt = 2*len(q.ends) + 64
}
