package uploader

import (
	"context"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
)

// shownGaps is how many of a partition's gaps its status spells out.
const shownGaps = 16

// outline is what the status says of a partition's archive.
type outline struct {
	drawn      bool
	start, end int64
	gaps       [][2]int64
	gapOffsets int64
	// gapCount is the manifest's own, by which a change shows without reading pages.
	gapCount int64
	// firstUpload is when the first entry was copied, or zero if that was in a page at the first drawing.
	firstUpload time.Time
	transaction transactionWatch
}

// draw notes what m has. It reads the pages with gaps only when those may have
// changed, and keeps the old ones if it cannot: no upload depends on them.
func (o *outline) draw(ctx context.Context, place *manifest.Partition, m *manifest.Manifest, force bool) {
	count := m.Totals().Gaps
	if force || !o.drawn || count != o.gapCount || len(o.gaps) > 0 && o.gaps[0][0] < m.Start() {
		gaps, err := place.Gaps(ctx, m, 0)
		if err != nil {
			return
		}
		o.gaps, o.gapOffsets, o.gapCount = nil, 0, count
		for i, gap := range gaps {
			if o.gapOffsets += gap.Len(); i >= len(gaps)-shownGaps {
				o.gaps = append(o.gaps, [2]int64{gap.First, gap.End})
			}
		}
	}
	if len(m.Pages) == 0 && len(m.Entries) > 0 {
		o.firstUpload = m.Entries[0].Uploaded
	}
	o.drawn, o.start, o.end = true, m.Start(), m.End
}
