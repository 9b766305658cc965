package archive

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSamplesInARowCoverEveryEntry(t *testing.T) {
	const entries, day = 5000, 24 * time.Hour
	first := time.Date(2026, 3, 1, 3, 0, 0, 0, time.UTC)
	for _, share := range []float64{0.01, 0.05, 0.3, 0.5, 1} {
		covered := map[int]bool{}
		for run := range int(math.Ceil(1 / share)) {
			late := time.Duration(run%7) * time.Minute
			sample := NewSample(share, TurnAt(first.Add(time.Duration(run)*day+late), day))
			read := 0
			for i := range entries {
				if sample.contains(fmt.Sprintf("prod/orders/0/%020d", i)) {
					covered[i] = true
					read++
				}
			}
			require.InDelta(t, share, float64(read)/entries, 0.025)
		}
		require.Len(t, covered, entries, "a share of %v", share)
	}
}
