package archive

import (
	"context"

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
			for _, gap := range own {
				if gap = gap.Intersect(within).Intersect(manifest.Range{First: part.Start, End: part.End}); gap.Len() > 0 {
					gaps = append(gaps, gap)
				}
			}
		}
		return gaps, nil
	})
}
