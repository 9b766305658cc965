package relay

import (
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/layout"
)

// sharedStates is what connections share, so that a client that reconnects does not
// start over. It has at most one state for each partition that a broker has named.
type sharedStates struct {
	mu         sync.Mutex
	partitions map[layout.Partition]*sharedState
}

type sharedState struct {
	// asked is the last epoch query, and end its answer.
	asked epochQuery
	end   epochEnd
	// Readers have been waiting at archiveEnd since waitingSince.
	archiveEnd   int64
	waitingSince time.Time
	// storeFailed is when the store last failed a read.
	storeFailed time.Time
}

func (n *sharedStates) with(p layout.Partition, do func(*sharedState)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.partitions == nil {
		n.partitions = map[layout.Partition]*sharedState{}
	}
	if n.partitions[p] == nil {
		n.partitions[p] = &sharedState{}
	}
	do(n.partitions[p])
}

func (n *sharedStates) epochEnd(p layout.Partition, asked epochQuery) (end epochEnd, known bool) {
	n.with(p, func(n *sharedState) { end, known = n.end, n.asked == asked })
	return end, known
}

func (n *sharedStates) setEpochEnd(p layout.Partition, asked epochQuery, end epochEnd) {
	n.with(p, func(n *sharedState) { n.asked, n.end = asked, end })
}

// waited returns how long readers have found the archive to end here, short of the broker.
func (n *sharedStates) waited(p layout.Partition, end int64) (waited time.Duration) {
	n.with(p, func(n *sharedState) {
		if n.waitingSince.IsZero() || n.archiveEnd != end {
			n.archiveEnd, n.waitingSince = end, time.Now()
		}
		waited = time.Since(n.waitingSince)
	})
	return waited
}

func (n *sharedStates) setFailed(p layout.Partition) {
	n.with(p, func(n *sharedState) { n.storeFailed = time.Now() })
}

// failing reports whether the store failed so lately that the broker is the better bet.
func (n *sharedStates) failing(p layout.Partition) (failing bool) {
	const retryAfter = 30 * time.Second
	n.with(p, func(n *sharedState) { failing = time.Since(n.storeFailed) < retryAfter })
	return failing
}
