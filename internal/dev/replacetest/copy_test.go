package replacetest_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/mirror"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestACopyGivesEveryAnswerThatItsSourceDoesAndHasNoErasedByte(t *testing.T) {
	secret := keystest.New(t)
	for seed := range (*seeds + 1) / 2 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed+1000, secret)
			views, target := w.views(), memstoretest.New()
			w.copyTo(target, views)
			w.merge(views)
			w.interruptCopy(target)
			w.erase(views)
			w.copyTo(target, views)
		})
	}
}

// interruptCopy ends a run at a random request, and verifies what that leaves.
func (w *world) interruptCopy(target *memstoretest.Store) {
	var left atomic.Int64
	left.Store(w.between(1, 120))
	target.Before(func(context.Context, memstoretest.Op, string) error {
		if left.Add(-1) < 0 {
			return errors.New("killed")
		}
		return nil
	})
	_, _ = mirror.New(mirror.Options{From: w.store, To: target}).Run(w.ctx)
	target.Before(nil)
	archives, err := manifest.OpenAll(w.ctx, target)
	require.NoError(w.t, err)
	for _, a := range archives {
		topics, _, err := a.Topics(w.ctx, func(string, string) bool { return true })
		require.NoError(w.t, err)
		for verdict := range archive.Verify(w.ctx, a, topics, archive.VerifyOptions{Deep: true, Keyring: w.secret.Keyring}) {
			require.Empty(w.t, verdict.Problems)
		}
	}
}

func (w *world) copyTo(target *memstoretest.Store, views []*view) {
	w.interruptCopy(target)
	report, err := mirror.New(mirror.Options{From: w.store, To: target}).Run(w.ctx)
	require.NoError(w.t, errors.Join(err, report.Err()))

	copied := *w
	copied.store, copied.logs = target, nil
	for _, v := range views {
		l := *v.log
		l.world = &copied
		l.archive, err = manifest.Open(w.ctx, target, v.archive.Cluster())
		require.NoError(w.t, err)
		l.partition = l.archive.Partition(v.partition.Partition)
		copied.logs = append(copied.logs, &l)
		inCopy := *v
		inCopy.log = &l
		require.Equal(w.t, v.want, inCopy.ask(), "%s, layer %d", v.archive.Cluster(), v.layer)
	}
	copied.verify()
	inSource := w.storedTokens()
	for token, key := range copied.storedTokens() {
		require.Contains(w.t, inSource, token, "only the copy's %s has it", key)
	}
}
