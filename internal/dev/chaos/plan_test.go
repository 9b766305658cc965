package chaos

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASeedDecidesThePlan(t *testing.T) {
	require.True(t, slices.EqualFunc(plan(7, 30), plan(7, 30), slices.Equal))
	require.False(t, slices.EqualFunc(plan(7, 30), plan(8, 30), slices.Equal))
}

func TestAPlanHasEveryKindAndNoClash(t *testing.T) {
	for seed := range uint64(20) {
		n := len(kinds) + int(seed)
		rounds, names := plan(seed, n), map[string]bool{}
		require.Len(t, slices.Concat(rounds...), n)
		require.Less(t, len(rounds), n, "no faults overlap")
		for _, round := range rounds {
			var taken parts
			for _, f := range round {
				require.Zero(t, taken&f.takes, f.name)
				taken, names[f.name] = taken|f.takes, true
			}
		}
		require.Len(t, names, len(kinds))
	}
}

func TestSeedsAreNumbersAndRanges(t *testing.T) {
	seeds, err := parseSeeds(" 3,7  10-12\r\n")
	require.NoError(t, err)
	require.Equal(t, []uint64{3, 7, 10, 11, 12}, seeds)
	for _, bad := range []string{"", " , ", "x", "-1", "5-3", "1-", "1 1", "1-3 2"} {
		_, err := parseSeeds(bad)
		require.ErrorContains(t, err, "SEEDS", "%q", bad)
	}
}
