package retention

import (
	"sync"

	"github.com/sediment-kafka/sediment/layout"
)

// Spared remembers, from one pass to the next, the objects that were not yet
// named. It saves other agents' uploads from being voided, and safety does not
// rest on it. The zero value is ready.
type Spared struct {
	mu   sync.Mutex
	seen map[layout.Partition][]leftover
}

// has reports whether the last sweep of a partition spared something.
func (p *Spared) has(id layout.Partition) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.seen[id]) > 0
}

func (p *Spared) sawBefore(id layout.Partition) func(leftover) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return among(p.seen[id])
}

func among(leftovers []leftover) func(leftover) bool {
	ids := map[string]bool{}
	for _, l := range leftovers {
		ids[l.id()] = true
	}
	return func(l leftover) bool { return ids[l.id()] }
}

func (p *Spared) remember(id layout.Partition, spared []leftover) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seen == nil {
		p.seen = map[layout.Partition][]leftover{}
	}
	if p.seen[id] = spared; len(spared) == 0 {
		delete(p.seen, id)
	}
}
