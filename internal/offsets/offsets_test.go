package offsets_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/manifest"
)

func members(ranges ...manifest.Range) (bits uint64) {
	for _, r := range ranges {
		for offset := r.First; offset < r.End; offset++ {
			bits |= 1 << offset
		}
	}
	return bits
}

func TestASetAgreesWithItsOffsetsTakenOneByOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	anyRange := func() manifest.Range {
		first := random.Int64N(30)
		return manifest.Range{First: first, End: first + random.Int64N(12) - 2}
	}
	for range 2000 {
		ranges, asked := []manifest.Range{anyRange(), anyRange(), anyRange(), anyRange()}, anyRange()
		had, set := members(ranges...), offsets.NewSet(ranges)
		require.Equal(t, had, members(set...))
		for i := 1; i < len(set); i++ {
			require.Less(t, set[i-1].End, set[i].First)
		}
		require.Equal(t, members(asked)&^had, members(set.Holes(asked)...))
		require.Equal(t, members(asked)&^had == 0, set.Has(asked))
	}
}
