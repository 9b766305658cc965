package chaos

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
)

// parts is a set of the things that a fault takes hold of. Faults that share none can overlap.
type parts uint8

const (
	theBrokers parts = 1 << iota
	theAgents
	theStore
)

// kind is one way to go wrong. Its inject returns once it has undone that.
type kind struct {
	name   string
	takes  parts
	inject func(*trial, context.Context, dice) error
}

var quickKinds = []kind{
	{"move leaders", theBrokers, (*trial).moveLeaders},
	{"move a replica", theBrokers, (*trial).moveReplica},
	{"move a directory", theBrokers, (*trial).moveDirectory},
	{"kill an agent", theAgents, (*trial).killAgent},
	{"wipe a checkpoint", theAgents, (*trial).wipeCheckpoint},
	{"pause an agent past a handover", theAgents | theBrokers, (*trial).pauseAgent},
	{"slow the store", theStore, (*trial).slowStore},
	{"fail the store", theStore, (*trial).failStore},
	{"lose the store's answers", theStore, (*trial).loseAnswers},
	{"land writes late", theStore, (*trial).landLate},
}

var kinds = slices.Concat(quickKinds, []kind{
	{"kill a broker", theBrokers, (*trial).killBroker},
	{"outlast local retention", theStore | theAgents | theBrokers, (*trial).outlastRetention},
})

// fault is a kind, and the seed of its choices.
type fault struct {
	*kind
	seed uint64
}

// plan returns n faults, in rounds whose members run at once. It deals from
// shuffled decks, so that even a short plan has each kind. Every second deck
// leaves out the two kinds that take as long as all the others.
func plan(seed uint64, n int) (rounds [][]fault) {
	d, decks := newDice(seed), [][]kind{kinds, quickKinds}
	for deal := 0; n > 0; deal++ {
		deck := decks[deal%len(decks)]
		var hand []fault
		for _, i := range d.Perm(len(deck))[:min(n, len(deck))] {
			hand = append(hand, fault{&deck[i], d.Uint64()})
		}
		n -= len(hand)
		rounds = append(rounds, overlap(hand)...)
	}
	return rounds
}

// overlap puts each fault into the first round that has room for it.
func overlap(hand []fault) (rounds [][]fault) {
	for _, f := range hand {
		clashes := func(other fault) bool { return other.takes&f.takes != 0 }
		if i := slices.IndexFunc(rounds, func(round []fault) bool { return !slices.ContainsFunc(round, clashes) }); i >= 0 {
			rounds[i] = append(rounds[i], f)
		} else {
			rounds = append(rounds, []fault{f})
		}
	}
	return rounds
}

// dice makes the choices of one goroutine.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func (d dice) heads() bool { return d.IntN(2) == 0 }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least))).Truncate(time.Millisecond)
}

func pick[T any](d dice, from []T) T { return from[d.IntN(len(from))] }
