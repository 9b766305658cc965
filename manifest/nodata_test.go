package manifest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
)

func TestAGapIsTrimmedToTheFloorAndCanGrow(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.commit(expire(5), noData(manifest.Gap, 0, 10).add)
	f.commit(noData(manifest.Gap, 8, 20).add)
	require.Equal(t, []manifest.Entry{noData(manifest.Gap, 5, 20).Entry}, f.m.Entries)
}

func TestACutInsideAnEmptyRangeRecallsOpenTransactions(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	abandons := noData(manifest.Empty, 20, 30)
	abandons.Abandoned = []int64{7}
	f.commit(f.upload(0, 10, begins(7, 4), begins(8, 6)).add, noData(manifest.Empty, 10, 20).add, abandons.add)
	f.commit(cut(25))
	require.EqualValues(t, 6, f.m.StableOffset())
	f.commit(cut(15))
	require.EqualValues(t, 4, f.m.StableOffset())
	require.EqualValues(t, 15-4, f.entries(f.m)[1].Unstable)
	require.Empty(t, f.m.Diverged)
}
