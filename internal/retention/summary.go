package retention

import (
	"context"

	"github.com/sediment-kafka/sediment/manifest"
)

// AdoptedSummary is what a partition shows of its predecessors. A timestamp is -1 if it is unknown.
type AdoptedSummary struct {
	// Start is where the whole log starts.
	Start          int64
	Bytes          int64
	Oldest, Newest int64
}

// SummarizeAdopted reads the predecessors' manifests, and a page or two of each.
func SummarizeAdopted(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest) (AdoptedSummary, error) {
	h, err := loadHistory(ctx, archived, m)
	if err != nil {
		return AdoptedSummary{}, err
	}
	s := AdoptedSummary{Start: h.start(), Oldest: -1, Newest: -1}
	if s.Bytes, err = h.adoptedBytes(ctx); err != nil {
		return AdoptedSummary{}, err
	}
	for _, part := range h[1:] {
		if part.Shown.Len() > 0 && part.Shown.End == part.Manifest.End {
			s.Newest = max(s.Newest, part.Manifest.Totals().MaxTimestamp)
		}
	}
	for e, err := range h[1:].entries(ctx) {
		s.Oldest = e.FirstTimestamp
		return s, err
	}
	return s, nil
}
