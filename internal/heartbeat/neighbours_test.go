package heartbeat

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/store"
)

func TestEachFindingIsShownAndLoggedOnce(t *testing.T) {
	simulate(t, brokersUpTo(5), func(t *testing.T, w *world) {
		w.plant(2, "b")
		w.start(3, "b").stop()
		other := w.start(5, "b")
		agent := w.start(1, "a")
		require.Equal(t, []string{"3", "4"}, agent.withoutAgent())
		w.wait(10 * Interval)
		require.Equal(t, []string{"2", "3", "4"}, agent.withoutAgent())
		require.Equal(t, 1, agent.otherRules(), "only running agents count")
		for _, text := range []string{`2,"agent":"silent"`, `3,"agent":"stopped"`, `4,"agent":"missing"`, "other rules"} {
			require.Equal(t, 1, agent.logged(text), text)
		}

		other.set(5, broker("a"))
		fourth := w.start(4, "a")
		w.change(func() { w.live = []int32{1, 4, 5} })
		w.wait(2 * Interval)
		require.Empty(t, agent.withoutAgent())
		require.Zero(t, agent.otherRules())

		fourth.stop()
		w.wait(5 * Interval)
		require.Equal(t, 1, agent.logged(`4,"agent":"stopped"`), "it is a new finding")
	})
}

func TestARestartIsNotLogged(t *testing.T) {
	simulate(t, brokersUpTo(2), func(t *testing.T, w *world) {
		agent := w.start(1, "a")
		for range 3 {
			w.wait(Interval)
			require.Equal(t, []string{"2"}, agent.withoutAgent())
			other := w.start(2, "a")
			w.wait(2 * Interval)
			other.stop()
		}
		require.Zero(t, agent.logged("warn"))
	})
}

func TestEverythingIsSeenAmong500BrokersAtAConstantCost(t *testing.T) {
	simulate(t, brokersUpTo(500), func(t *testing.T, w *world) {
		without := []int32{1, 2, 3, 4, 5, 6, 7, 250, 500}
		var agents []*fakeAgent
		for _, id := range brokersUpTo(500) {
			if !slices.Contains(without, id) {
				agents = append(agents, w.start(id, map[bool]string{true: "b", false: "a"}[id == 77]))
			}
		}
		w.store.ResetCounts()
		w.wait(Interval)
		require.LessOrEqual(t, w.store.Count(), 500*(4+watchedAgents))
		watchers, differing := map[string]int{}, 0
		for _, agent := range agents {
			for _, id := range agent.withoutAgent() {
				watchers[id]++
			}
			differing += min(agent.otherRules(), 1)
		}
		require.Equal(t, map[string]int{"1": 4, "2": 4, "3": 4, "4": 4, "5": 4, "6": 4, "7": 4, "250": 4, "500": 4}, watchers)
		require.Equal(t, 1+watchedAgents, differing)
	})
}

func TestALoneAgentDoesNotReadForEveryBroker(t *testing.T) {
	simulate(t, brokersUpTo(500), func(t *testing.T, w *world) {
		w.store.ResetCounts()
		agent := w.startWith(map[int32]Node{1: broker("a"), 2: broker("a")})
		require.Len(t, agent.withoutAgent(), longestWalk)
		require.Equal(t, 2*2+longestWalk, w.store.Count(memstoretest.Get))
	})
}

func TestAnAgentWithNoDigestNeitherDiffersNorHidesADifference(t *testing.T) {
	simulate(t, brokersUpTo(12), func(t *testing.T, w *world) {
		for _, id := range brokersUpTo(12) {
			w.plant(id, "")
		}
		w.plant(7, "b")
		require.Equal(t, 1, w.start(1, "a").otherRules())
		require.Zero(t, w.start(6, "").otherRules())
	})
}

func TestAnAgentThatCannotTellAccusesNoOne(t *testing.T) {
	for name, fail := range map[string]func(*world){
		"reads":   func(w *world) { w.store.Before(memstoretest.Fail(memstoretest.Get, keyOf(3), store.ErrUnavailable)) },
		"writes":  func(w *world) { w.store.Before(memstoretest.Fail(memstoretest.PutIf, "", store.ErrFull)) },
		"brokers": func(w *world) { w.change(func() { w.brokersDown = errors.New("down") }) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, brokersUpTo(3), func(t *testing.T, w *world) {
				agent := w.start(1, "a")
				require.Equal(t, []string{"2", "3"}, agent.withoutAgent())
				fail(w)
				w.wait(Interval)
				require.Empty(t, agent.withoutAgent())
			})
		})
	}
}
