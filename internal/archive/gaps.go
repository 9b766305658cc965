package archive

import (
	"context"

	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Gaps returns a partition's gaps within some offsets. It reads only the pages that have one.
func (r *Reader) Gaps(ctx context.Context, p layout.Partition, within manifest.Range) ([]manifest.Range, error) {
	v, err := r.view(ctx, p, historyRefreshes*r.options.Refresh)
	if err != nil {
		return nil, err
	}
	return withView(ctx, v, func(v view) (gaps []manifest.Range, _ error) {
		for part, err := range v.parts(within.First) {
			if err != nil {
				return nil, err
			}
			own, err := part.partition.Gaps(ctx, part.manifest, within.First)
			if err != nil {
				return nil, err
			}
			shown := within.Intersect(manifest.Range{First: part.Start, End: part.End})
			gaps = append(gaps, offsets.Within(own, shown)...)
		}
		return gaps, nil
	})
}
