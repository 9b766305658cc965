package uploader

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/state"
	"github.com/sediment-kafka/sediment/store"
)

// openingFails has the store fail to open until the function that it returns is called.
func (f *fixture) openingFails(err error) (option func(*AgentOptions), end func()) {
	var ended atomic.Bool
	return func(o *AgentOptions) {
		o.Store, o.OpenStore = nil, func(context.Context) (store.Store, error) {
			if !ended.Load() {
				return nil, err
			}
			return f.store, nil
		}
	}, func() { ended.Store(true) }
}

func TestAnAgentHoldsSegmentsBeforeItHasAStore(t *testing.T) {
	for name, test := range map[string]struct {
		err   error
		retry bool
	}{"that is down": {store.ErrUnavailable, false}, "that refuses it, if told to retry": {store.ErrDenied, true}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				f.write(0, 0, 100, 200, 210)
				failing, end := f.openingFails(test.err)
				agent := f.leading(210, failing, func(o *AgentOptions) { o.RetryOpen = test.retry })
				agent.awaitProblem("partition t-0: " + test.err.Error())
				require.False(t, agent.Health().Ready)
				agent.awaitRow("a margin", func(p PartitionStatus) bool { return p.MarginSeconds != nil })

				f.log.Delete(0, 100)
				agent.awaitGauge("margin_seconds", 0)
				end()
				f.awaitShape("0-100 100-200")
				agent.awaitHealthy()
			})
		})
	}
}

func TestAWrongSettingEndsTheStart(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100)
		broker := newFakeBroker()
		broker.lead(f, 0, 100)
		run := func(change ...func(*AgentOptions)) error {
			o := AgentOptions{Options: f.options(), StateDir: f.stateDir(), RescanInterval: time.Second}
			for _, apply := range append(change, tailAfter(time.Hour), withoutFileEvents) {
				apply(&o)
			}
			return NewAgent(o).run(t.Context(), broker)
		}
		require.ErrorIs(t, run(func(o *AgentOptions) { o.LogDirs[0] += "[" }), filepath.ErrBadPattern)
		denied, _ := f.openingFails(store.ErrDenied)
		require.ErrorIs(t, run(denied), store.ErrDenied)
		require.Empty(t, f.descriptors())

		f.start(broker).awaitHealthy()
		require.ErrorIs(t, run(), state.ErrInUse)
	})
}

func TestAnAgentRunsWithoutACheckpointUntilItCanHaveOne(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		require.NoError(t, os.WriteFile(f.stateDir(), nil, 0o600))
		agent := f.leading(110)
		f.awaitShape("0-100")
		agent.awaitProblem("running without a checkpoint")
		require.True(t, agent.Health().Ready)

		require.NoError(t, os.Remove(f.stateDir()))
		agent.awaitHealthy()
		agent.stop()
		require.FileExists(t, filepath.Join(f.stateDir(), "checkpoint.db"))
		f.requireBytes(st.Run(0, 100, 10))
	})
}
