package mirror_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/dev/replacetest"
	"github.com/sediment-kafka/sediment/internal/mirror"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAKilledRunLeavesNothingOfWhatWasMergedOrHasExpired(t *testing.T) {
	t.Parallel()
	t.Run("expiry", func(t *testing.T) { testKilledRunLeavesNothing(t, false) })
	t.Run("merge", func(t *testing.T) { testKilledRunLeavesNothing(t, true) })
}

func testKilledRunLeavesNothing(t *testing.T, merge bool) {
	for requests, finished := int64(0), false; !finished; requests++ {
		p := newPair(t)
		p.options.ExpiryDelay = new(time.Duration(0))
		p.add(4)
		p.killedAfter(requests)
		p.expire(2)
		if merge {
			p.merge(p.audit(p.source()).History[:2]...)
		}
		finished = p.killedAfter(requests)
		p.copy()
		require.Empty(t, p.audit(p.target()).Unnamed(), "after %d requests", requests)
		require.Equal(t, offsets(2, 8), p.shownInCopy())
	}
}

func TestARunThatLosesToALaterOneDeletesTheErasedRecordsThatItHasUploaded(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.add(1)
	p.copy()
	log := p.add(1)[0]
	unerased := p.from.Read(log)
	p.to.Before(once(memstoretest.PutIf, layout.ManifestName, func() {
		replacetest.Erase(t, p.archive, orders, 2, 3)
		p.noteErasure()
		p.copy()
		p.to.Write(log, unerased) // the earlier run's upload ends only now
	}))
	p.copy()
	require.False(t, p.copyHas(2))
}

func TestARunSparesAnExpiredNameThatTheSourceHasComeToUse(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.options.ExpiryDelay = new(time.Duration(0))
	p.add(1)
	p.copy()
	p.expire(2)
	var log string
	p.to.Before(once(memstoretest.List, p.source().Key(""), func() {
		log = archivetest.Add(t, p.archive, orders, 1, st.Records(1, 4))
		p.to.Write(log, p.from.Read(log)) // by a later run, which has yet to commit
	}))
	p.copy()
	require.NotNil(t, p.to.Read(log))
}

func TestARunSparesWhatABackfillMayAddBelowAHiddenLogStart(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	archivetest.Add(t, p.archive, orders, 4, st.Records(4, 8))
	p.edit(func(e *manifest.Edit) error { return e.HideBelowLogStart(4) })
	p.copy()
	p.add(1)
	earlier := p.source().Key(layout.Stem(2, p.load(p.source()).Generation, 7) + layout.LogSuffix)
	p.to.Write(earlier, []byte("under way"))
	p.copy()
	require.NotNil(t, p.to.Read(earlier))
}

func TestAFollowerListsNothingAndReadsNoOldPage(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.options.ExpiryDelay = new(time.Duration(0))
	p.add(70)
	p.cut(138)
	copier := mirror.New(p.options)
	run := func() {
		report, err := copier.Run(p.ctx)
		require.NoError(t, errors.Join(err, report.Err()))
	}
	run()
	page := p.source().Key(p.load(p.source()).Pages[0].Name)
	var listings, reads atomic.Int64
	p.to.Before(func(_ context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.List && strings.HasPrefix(key, p.source().Key("")) {
			listings.Add(1)
		}
		if key == page {
			reads.Add(1)
		}
		return nil
	})
	p.add(1)
	run()
	require.Zero(t, reads.Load())
	for _, floor := range []int64{2, 4} {
		p.expire(floor)
		run()
	}
	require.Zero(t, listings.Load())
	require.False(t, p.copyHas(3))
}
