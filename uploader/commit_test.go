package uploader

import (
	"context"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/quota"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// leaderPass returns a pass of the leader at epoch 1, planned on the manifest as it is now.
func (f *fixture) leaderPass() *pass {
	a, err := manifest.Open(f.Context(), f.store, st.ClusterID)
	require.NoError(f, err)
	e, err := newEngine(f.Context(), a, quota.New(0))
	require.NoError(f, err)
	p := e.newPass(a.Partition(f.id), f.manifest(), zerolog.Nop())
	p.leaderEpoch, p.fenced = 1, true
	return p
}

// A gap has no objects, so nothing but the plan's own checks can refuse it.
func TestACommitIsRefusedWhenItsPlanIsOutOfDate(t *testing.T) {
	for name, meanwhile := range map[string]func(*fixture, *manifest.Edit) error{
		"nothing":         func(*fixture, *manifest.Edit) error { return nil },
		"a later leader":  func(f *fixture, e *manifest.Edit) error { _, _ = e.Expire(f.Context(), 1); return e.Fence(2) },
		"a cut or sweep":  func(_ *fixture, e *manifest.Edit) error { e.RaiseGeneration(); return nil },
		"a different end": func(f *fixture, e *manifest.Edit) error { return addGap(f.Context(), e, 100, 120) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.write(0, 0, 100)
			f.backfill()
			p := f.leaderPass()
			f.edit(func(e *manifest.Edit) error { return meanwhile(f, e) })
			if err := p.skipTo(t.Context(), 200); name == "nothing" {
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
	f.backfill()
	p := f.leaderPass()
	earlier := piece{Range: manifest.Range{First: 100, End: 200}}
	require.NoError(t, p.stillPlanned(f.manifest(), earlier))
	f.expire(150)
	require.ErrorIs(t, p.stillPlanned(f.manifest(), earlier), manifest.ErrStale)
}

func TestAnEarlierLeaderCannotCut(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200)
	f.backfill()
	f.edit(func(e *manifest.Edit) error { e.RaiseGeneration(); return e.Fence(2) })
	require.ErrorIs(t, f.leaderPass().cut(t.Context(), 100), manifest.ErrStale)
	require.Equal(t, "0-100 100-200", f.shape())
}

func TestAnEpochThatCompactionRemovedIsNoDivergence(t *testing.T) {
	for shape, kept := range map[string]st.Batch{"0-100 100-200 200-300": st.Records(90, 100), "0-100 100-300": st.Records(150, 160)} {
		t.Run(shape, func(t *testing.T) {
			f := newFixture(t)
			f.write(0, 0, 100)
			f.write(1, 100, 200)
			f.backfill()
			rebuilt, broker := f.replica(2), newFakeBroker()
			rebuilt.log.Append(0, kept, st.Run(200, 300, 10).InEpoch(2))
			rebuilt.log.Append(300)
			broker.policy, broker.epochEnds[1], broker.epochEnds[0] = "compact", landmark{200, 0}, landmark{200, 0}
			broker.lead(rebuilt, 3, 300)
			rebuilt.start(broker)
			f.awaitShape(shape)
		})
	}
}

func TestAHangingTransactionDoesNotMakeEveryRecordAnEntry(t *testing.T) {
	f := newFixture(t)
	f.log.Append(0, st.Txn(7, 0, 10))
	f.log.Append(10, st.Records(10, 11))
	agent := f.leading(11)
	f.awaitShape("0-10")
	agent.broker.startAt(f, 10)
	f.awaitShape("0-10 10-11")
	f.log.Append(10, st.Records(11, 12))
	agent.broker.lead(f, 0, 12)
	agent.looks()
	require.Equal(t, "0-10 10-11", f.shape())
}

func TestAnOverdueTailAddsNoLookOfItsOwn(t *testing.T) {
	now := time.Now()
	f := newFixture(t)
	f.write(0, 0, 100)
	l := &loop{looks: map[*partition]time.Time{}, rescanAt: now.Add(time.Hour)}
	p := &partition{term: &term{asked: now, waiting: now.Add(-time.Minute)}}
	p.term.position.HighWatermark = 100
	segments := f.segments()
	l.watchTail(p, segments, Rule{MaxUploadInterval: time.Second}, now)
	require.Empty(t, l.looks)
	l.watchTail(p, segments, Rule{MaxUploadInterval: 2 * time.Minute}, now)
	require.Equal(t, now.Add(time.Minute), l.looks[p])
}
