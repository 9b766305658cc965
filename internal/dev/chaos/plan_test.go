package chaos

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASeedDecidesThePlan(t *testing.T) {
	plan := windowed.kinds().plan
	require.True(t, slices.EqualFunc(plan(7, 30, 2), plan(7, 30, 2), slices.Equal))
	require.False(t, slices.EqualFunc(plan(7, 30, 2), plan(8, 30, 2), slices.Equal))
}

func TestAPlanHasEveryKindAndNoConflict(t *testing.T) {
	for _, k := range []faultKinds{windowed.kinds(), offloading.kinds()} {
		kinds := len(k.quick) + len(k.slow)
		for seed := range uint64(20) {
			n := kinds + int(seed)
			rounds, names := k.plan(seed, n, len(k.slow)), map[string]bool{}
			require.Len(t, slices.Concat(rounds...), n)
			require.Less(t, len(rounds), n, "no faults overlap")
			for _, round := range rounds {
				var used resources
				for _, f := range round {
					require.Zero(t, used&f.uses, f.name)
					used, names[f.name] = used|f.uses, true
				}
			}
			require.Len(t, names, kinds)
		}
	}
}

func TestTenSeedsHaveEachSlowKindSeveralTimes(t *testing.T) {
	for m, least := range map[mode]int{windowed: 4, offloading: 3} {
		counts := map[*faultKind]int{}
		for seed := range uint64(10) {
			for _, f := range slices.Concat(m.kinds().plan(1+seed, 22, 2)...) {
				counts[f.faultKind]++
			}
		}
		for _, kind := range m.kinds().slow {
			require.GreaterOrEqual(t, counts[kind], least, "%s: %s", m, kind.name)
		}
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
