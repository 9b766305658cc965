package heartbeat

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func TestBeatsAtTheStartOnceAMinuteAndAtTheStop(t *testing.T) {
	simulate(t, []int32{1}, func(t *testing.T, w *world) {
		w.store.Write(keyOf(1), []byte("damaged"))
		agent := w.start(1, "a")
		require.Equal(t, OK, w.state(1))
		w.store.ResetCounts()
		w.wait(10 * time.Minute)
		require.Equal(t, 10, w.store.Count(memstoretest.PutIf))
		require.Equal(t, 40, w.store.Count(), "docs/cost.md gives this")
		agent.stop()
		require.Equal(t, Stopped, w.state(1))
	})
}

func TestTheTimeIsTheStores(t *testing.T) {
	simulate(t, []int32{1}, func(t *testing.T, w *world) {
		storeTime := time.Now().Add(5 * time.Hour).UTC()
		w.store.SetNow(storeTime)
		w.start(1, "a")
		require.Equal(t, storeTime, w.beat(1).Time)
		require.Equal(t, OK, w.state(1))
	})
}

func TestAChangeOfHealthOrRulesIsToldEarlyAndInFewBytes(t *testing.T) {
	simulate(t, []int32{1}, func(t *testing.T, w *world) {
		agent, node := w.start(1, "a"), broker("b")
		agent.set(1, node)
		w.wait(checkPeriod)
		require.Equal(t, "b", w.beat(1).RulesDigest)

		node.Beat.Problems = slices.Repeat([]string{strings.Repeat("€", 1000)}, 4000)
		agent.set(1, node)
		w.wait(checkPeriod)
		require.Equal(t, Failing, w.state(1))
		require.Equal(t, 4000, w.beat(1).ProblemCount)
		require.Less(t, len(w.store.Read(keyOf(1))), 3000)
		require.NotContains(t, w.beat(1).Problems[0], "\ufffd")
	})
}

func TestARequestThatHangsDoesNotMakeAnAgentSilent(t *testing.T) {
	simulate(t, []int32{1}, func(t *testing.T, w *world) {
		agent, hangs := w.start(1, "a"), 2
		w.store.Before(func(ctx context.Context, op memstoretest.Op, _ string) error {
			if op == memstoretest.PutIf && hangs > 0 {
				hangs--
				<-ctx.Done()
			}
			return nil
		})
		for range 200 {
			w.wait(time.Second)
			require.Equal(t, OK, w.state(1))
		}
		require.Equal(t, 1, agent.logged("cannot write the agent's heartbeat"))
	})
}

func TestAStopDoesNotWaitLongForTheStore(t *testing.T) {
	simulate(t, []int32{1}, func(t *testing.T, w *world) {
		agent, began := w.start(1, "a"), time.Now()
		w.store.Before(func(ctx context.Context, _ memstoretest.Op, _ string) error { <-ctx.Done(); return nil })
		agent.stop()
		require.Equal(t, stopTimeout, time.Since(began))
		w.store.Before(nil)
		w.wait(2*time.Minute - stopTimeout)
		require.Equal(t, Silent, w.state(1))
	})
}

func TestASuccessorsHeartbeatStays(t *testing.T) {
	simulate(t, []int32{1}, func(t *testing.T, w *world) {
		old := w.start(1, "old")
		w.wait(25 * time.Second)
		w.start(1, "new")
		for range 12 {
			require.Equal(t, "new", w.beat(1).RulesDigest)
			w.wait(checkPeriod)
		}
		old.stop()
		require.Equal(t, OK, w.state(1))
	})
}

func TestAnAgentSpeaksAgainOnceItsSuccessorHasGone(t *testing.T) {
	simulate(t, []int32{1}, func(t *testing.T, w *world) {
		w.start(1, "old")
		w.start(1, "new").stop()
		w.wait(Interval)
		require.Equal(t, OK, w.state(1))
		require.Equal(t, "old", w.beat(1).RulesDigest)
	})
}

func TestABrokerWithNoPartitionsCountsAndAControllerDoesNot(t *testing.T) {
	simulate(t, []int32{1}, func(t *testing.T, w *world) {
		empty := Node{Beat: Beat{Ready: true}}
		agent := w.startWith(map[int32]Node{1: empty, 2: empty, 3: broker(""), 100: empty})
		require.Equal(t, []int32{1, 3}, w.load().Nodes())

		w.change(func() { w.live = []int32{2} })
		w.wait(3 * Interval)
		require.Equal(t, []int32{1, 2, 3}, w.load().Nodes())
		require.Equal(t, OK, w.state(1), "its broker is down, and is still a broker")

		w.change(func() { delete(agent.nodes, 3) })
		w.wait(checkPeriod)
		require.Equal(t, Stopped, w.state(3))
		require.Equal(t, OK, w.state(2))
	})
}

func TestNoHeartbeatComesBackIntoAnEmptiedOrReplacedStore(t *testing.T) {
	simulate(t, []int32{1}, func(t *testing.T, w *world) {
		agent := w.start(1, "a")
		// At the worst moment: the agent has just seen that the archive is there.
		w.store.After(memstoretest.Once(memstoretest.Get, "archive.json", func() error {
			w.store.Remove(w.store.Keys("")...)
			return nil
		}))
		w.wait(3 * Interval)
		require.Equal(t, 1, agent.logged("cannot write the agent's heartbeat"))
		require.Empty(t, w.store.Keys(""))

		w.open()
		w.wait(3 * Interval)
		agent.stop()
		require.Equal(t, []string{layout.ArchiveKey("prod")}, w.store.Keys(""))
	})
}

func TestARewoundMarkIsAProblem(t *testing.T) {
	simulate(t, []int32{1}, func(t *testing.T, w *world) {
		agent := w.start(1, "a")
		w.updateArchive(func(r *manifest.ArchiveRecord) { r.Rewound = "epochs fell" })
		w.wait(3 * Interval)
		require.Equal(t, Failing, w.state(1))
		require.Contains(t, w.beat(1).Problems[0], "epochs fell")

		noticed := broker("a")
		noticed.Beat.Problems = []string{"partition t-0: " + w.beat(1).Problems[0]}
		agent.set(1, noticed)
		w.wait(Interval)
		require.Equal(t, noticed.Beat.Problems, w.beat(1).Problems)
	})
}

func TestOnlyOldHeartbeatsOfFormerBrokersArePruned(t *testing.T) {
	simulate(t, []int32{1, 2}, func(t *testing.T, w *world) {
		w.plant(2, "a")
		w.plant(3, "a")
		w.store.Write(keyOf(4), []byte("damaged"))
		w.store.Write(keyOf(5), []byte(`{"format":2}`))
		agent := w.start(1, "a")
		w.wait(forgetAfter - time.Hour)
		require.Equal(t, []int32{1, 2, 3, 5}, w.load().Nodes())
		w.wait(3 * time.Hour)
		require.Equal(t, []int32{1, 2, 5}, w.load().Nodes())
		require.Equal(t, 2, agent.logged("removed the last heartbeat"))
	})
}

func TestNothingIsPrunedWithoutProof(t *testing.T) {
	for name, obstruct := range map[string]func(w *world, on bool){
		"a hold": func(w *world, on bool) { w.updateArchive(func(r *manifest.ArchiveRecord) { r.Hold = on }) },
		"a rewound mark": func(w *world, on bool) {
			w.updateArchive(func(r *manifest.ArchiveRecord) { r.Rewound = map[bool]string{true: "epochs fell"}[on] })
		},
		"no answer from the brokers": func(w *world, on bool) {
			w.change(func() { w.brokersDown = map[bool]error{true: errors.New("down")}[on] })
		},
		"a failed read": func(w *world, on bool) {
			w.store.Before(map[bool]memstoretest.Hook{true: memstoretest.Fail(memstoretest.Get, keyOf(3), store.ErrDenied)}[on])
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, []int32{1}, func(t *testing.T, w *world) {
				w.plant(3, "a")
				w.wait(2 * forgetAfter)
				obstruct(w, true)
				w.start(1, "a")
				w.wait(2 * prunePeriod)
				require.NotNil(t, w.store.Read(keyOf(3)))
				obstruct(w, false)
				w.wait(2 * prunePeriod)
				require.Nil(t, w.store.Read(keyOf(3)))
			})
		})
	}
}
