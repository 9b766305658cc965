package storageclass

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/layout"
)

func TestTwoPrefixesCoverAnyRunOfOffsets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var names []string
		for offset, step := random.Int64N(1<<random.IntN(60)), int64(1)<<random.IntN(30); len(names) < 24; {
			names = append(names, layout.Stem(offset, 1, 0)+layout.LogSuffix)
			offset += 1 + random.Int64N(step)
		}
		found := prefixes(names)
		for _, name := range names {
			require.True(t, slices.ContainsFunc(found, func(prefix string) bool { return strings.HasPrefix(name, prefix) }), name)
		}
	}
	require.Equal(t, []string{"000000000000000099", "000000000000000100"},
		prefixes([]string{layout.Stem(9990, 1, 0), layout.Stem(10020, 1, 0)}))
}
