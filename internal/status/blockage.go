package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"
)

// Blocked spells how much of the partition cannot be offloaded, and the cause.
func (p Partition) Blocked() string {
	return size(p.OffloadBlockedBytes) + " (" + p.OffloadBlocked + ")"
}

// Blockage sums up the partitions whose offloading one cause blocks.
type Blockage struct {
	Bytes      int64
	Partitions int
	// Largest is the one with the most bytes blocked.
	Largest Partition
}

// Blockages has the causes that occur, that with the most bytes first.
func (r Report) Blockages() []Blockage {
	byCause := map[string]Blockage{}
	for _, p := range r.Partitions {
		if p.OffloadBlocked == "" {
			continue
		}
		b := byCause[p.OffloadBlocked]
		if b.Partitions == 0 || p.OffloadBlockedBytes > b.Largest.OffloadBlockedBytes {
			b.Largest = p
		}
		b.Bytes += p.OffloadBlockedBytes
		b.Partitions++
		byCause[p.OffloadBlocked] = b
	}
	return slices.SortedFunc(maps.Values(byCause), func(a, b Blockage) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Largest.OffloadBlocked, b.Largest.OffloadBlocked))
	})
}

func (b Blockage) String() string {
	p := b.Largest
	return fmt.Sprintf("%s in %s (%s). %s-%d: %s",
		size(b.Bytes), english.Plural(b.Partitions, "partition", ""), p.OffloadBlocked, p.Topic, p.Partition, p.OffloadReason)
}
