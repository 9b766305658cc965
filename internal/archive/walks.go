package archive

import (
	"slices"
	"sync"

	"github.com/sediment-kafka/sediment/manifest"
)

const (
	maxWalks            = 1 << 15
	maxWalksPerProducer = 64
)

// walks remembers the runs of entries that do not end a producer's transaction,
// so that each fetch inside a long one need not look through the rest of it.
// The zero value is ready.
type walks struct {
	mu    sync.Mutex
	known map[walkKey][]walk
	// added counts the walks since known was last emptied.
	added int
}

type walkKey struct {
	// prefix is the partition's in the store. Two archives can have a topic of the same name and id.
	prefix   string
	producer int64
	// generation rises with a truncation and with a repair, the only commits that replace entries other than gaps.
	generation int64
	// revision is set for diverged entries, which any commit can sort into other layers.
	revision int64
}

// walk is a run of whole entries, and the revision of a manifest that has them.
type walk struct {
	manifest.Range
	revision int64
}

// resume returns the offset up to which the entries from an offset on are known not to end the transaction.
func (w *walks) resume(key walkKey, revision, offset int64) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	end := offset
	for _, known := range w.known[key] {
		if known.First <= offset && known.revision <= revision {
			end = max(end, known.End)
		}
	}
	return end
}

func (w *walks) add(key walkKey, added walk) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.known == nil || w.added >= maxWalks {
		w.known, w.added = map[walkKey][]walk{}, 0
	}
	known := w.known[key]
	if len(known) == maxWalksPerProducer {
		known = slices.Delete(known, 0, 1)
	}
	w.known[key] = append(known, added)
	w.added++
}
