package manifest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
)

func hide(logStart int64) change {
	return func(edit *manifest.Edit) error { return edit.HideBelowLogStart(logStart) }
}

func reveal(edit *manifest.Edit) error {
	edit.RevealBelowLogStart()
	return nil
}

func TestRevealingLowersTheFloorNoFurtherThanDeletionsRaisedIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before, after []change
		floor         int64
	}{
		"no deletion":            {floor: 0},
		"an earlier trim":        {before: []change{expire(5)}, floor: 5},
		"a trim under the floor": {after: []change{expire(22)}, floor: 22},
		"a trim to the floor":    {after: []change{expire(25)}, floor: 25},
		"a trim past the floor":  {after: []change{expire(27)}, floor: 27},
		"a cut under the floor":  {after: []change{cut(20)}, floor: 20},
		"a purge":                {after: []change{bury}, floor: 30},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 25)
			f.commit(append(c.before, hide(25))...)
			f.commit(f.upload(20, 30).add)
			require.EqualValues(t, 25, f.m.Start())
			f.commit(c.after...)
			f.commit(reveal)
			require.Equal(t, c.floor, f.m.Floor)
		})
	}
}

func TestTheFloorStaysUntilItsBatchIsArchived(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 25)
	f.commit(hide(25), reveal)
	f.commit(f.upload(40, 50).add, reveal)
	require.EqualValues(t, 25, f.m.Floor)
	f.commit(f.upload(20, 40).add, reveal)
	require.EqualValues(t, 20, f.m.Start())
}

func TestALogStartHidesNothingThatIsServed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 20)
	f.commit(f.upload(20, 30).add)
	_, err := f.Update(f.ctx, f.m, hide(25))
	require.ErrorIs(t, err, manifest.ErrStale)
}
