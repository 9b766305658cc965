package segment

import "sync"

// positionInterval is how many bytes of a file share one remembered batch.
const positionInterval = 1 << 20

// Positions remembers some of the batches that searches and scans of one file
// have passed, so that a file without an index is walked only once. Like an
// index it is only a hint, so it may outlive a truncation. The zero value is
// ready, and is safe for concurrent use.
type Positions struct {
	mu      sync.Mutex
	batches map[int64]knownBatch // by interval
}

type knownBatch struct{ position, end int64 }

func (p *Positions) add(b knownBatch) {
	if p == nil || b.position == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.batches == nil {
		p.batches = map[int64]knownBatch{}
	}
	p.batches[b.position/positionInterval] = b
}

// before returns the position of the last known batch that ends at or before offset, or 0.
func (p *Positions) before(offset int64) (position int64) {
	if p == nil {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.batches {
		if b.end <= offset {
			position = max(position, b.position)
		}
	}
	return position
}
