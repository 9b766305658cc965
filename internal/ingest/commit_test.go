package ingest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
)

// A gap has no objects, so nothing but the plan's own checks can refuse it.
func TestACommitIsRefusedWhenItsPlanIsOutOfDate(t *testing.T) {
	for name, meanwhile := range map[string]func(*fixture, *manifest.Edit) error{
		"nothing":               func(*fixture, *manifest.Edit) error { return nil },
		"a later leader":        func(f *fixture, e *manifest.Edit) error { _, _ = e.Expire(f.Context(), 1); return e.Fence(2) },
		"a truncation or sweep": func(_ *fixture, e *manifest.Edit) error { e.RaiseGeneration(); return nil },
		"a different end":       func(f *fixture, e *manifest.Edit) error { return addGap(f.Context(), e, 100, 120) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.write(0, 0, 100)
			f.archive()
			p := f.leaderJob()
			f.edit(func(e *manifest.Edit) error { return meanwhile(f, e) })
			if err := p.recordGapTo(t.Context(), 200); name == "nothing" {
				require.NoError(t, err)
				require.EqualValues(t, 1, f.manifest().LeaderEpoch)
			} else {
				require.ErrorIs(t, err, manifest.ErrStale)
			}
		})
	}
}

func addGap(ctx context.Context, e *manifest.Edit, first, end int64) error {
	_, err := e.Add(ctx, manifest.Entry{Range: manifest.Range{First: first, End: end}, Kind: manifest.Gap}, manifest.Transactions{})
	return err
}

func TestAFillIsRefusedOnceTheFloorHasEnteredIt(t *testing.T) {
	f := newFixture(t)
	f.write(0, 200, 300)
	f.archive()
	p := f.leaderJob()
	earlier := manifest.Range{First: 100, End: 200}
	require.NoError(t, p.checkPlanHolds(f.manifest(), earlier))
	f.expire(150)
	require.ErrorIs(t, p.checkPlanHolds(f.manifest(), earlier), manifest.ErrStale)
}
