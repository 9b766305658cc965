package chaos

import (
	"context"
	"slices"
)

// resources is the set of things that a fault needs for itself. Faults that share none can overlap.
type resources uint8

const (
	usesBrokers resources = 1 << iota
	usesAgents
	usesStore
)

// faultKind is one way to go wrong. Its inject returns once it has undone that.
type faultKind struct {
	name   string
	uses   resources
	inject func(*scenario, context.Context, random) error
}

var quickKinds = []*faultKind{
	{"move leaders", usesBrokers, (*scenario).moveLeaders},
	{"move a replica", usesBrokers, (*scenario).moveReplica},
	{"move a directory", usesBrokers, (*scenario).moveDirectory},
	{"kill an agent", usesAgents, (*scenario).killAgent},
	{"kill an agent in a multipart upload", usesAgents, (*scenario).killAgentInMultipartUpload},
	{"wipe a checkpoint", usesAgents, (*scenario).wipeCheckpoint},
	{"pause an agent past a handover", usesAgents | usesBrokers, (*scenario).pauseAgent},
	{"slow the store", usesStore, (*scenario).slowStore},
	{"fail the store", usesStore, (*scenario).failStore},
	{"lose the store's answers", usesStore, (*scenario).loseAnswers},
	{"land writes late", usesStore, (*scenario).landLate},
}

var (
	brokerKill      = &faultKind{"kill a broker", usesBrokers, (*scenario).killBroker}
	uncleanElection = &faultKind{"elect an unclean leader", usesBrokers, (*scenario).electUncleanLeader}
	hungDirectory   = &faultKind{"hang a log directory", usesAgents | usesBrokers, (*scenario).hangDirectory}
)

// slowKinds each take about as long as all the quick ones together.
var slowKinds = []*faultKind{
	brokerKill,
	{"outlast local retention", usesStore | usesAgents | usesBrokers, (*scenario).outlastRetention},
	uncleanElection,
	hungDirectory,
	{"restart an agent in an outage", usesStore | usesAgents | usesBrokers, (*scenario).restartInOutage},
}

// offloadingKinds replace the long outages, in which Kafka now deletes nothing.
var offloadingKinds = faultKinds{
	quick: append(slices.Clone(quickKinds),
		&faultKind{"pause an agent in an offloading round", usesAgents | usesBrokers, (*scenario).pauseOffloading}),
	slow: []*faultKind{
		brokerKill,
		{"outlast local retention", usesStore | usesAgents | usesBrokers, (*scenario).blockOffloadingForLong},
		uncleanElection,
		hungDirectory,
		{"restart an agent in an outage", usesStore | usesAgents | usesBrokers, (*scenario).restartInOffloadingOutage},
		{"kill all agents", usesAgents | usesBrokers, (*scenario).killAllAgents},
	},
}

// faultKinds are those of one mode.
type faultKinds struct{ quick, slow []*faultKind }

func (m mode) kinds() faultKinds {
	if m == offloading {
		return offloadingKinds
	}
	return faultKinds{quickKinds, slowKinds}
}

// fault is a kind, and the seed of its choices.
type fault struct {
	*faultKind
	seed uint64
}

// plan returns n faults, in rounds whose members run at once. It shuffles all
// quick kinds again and again, so that even a short plan has each. Every second
// shuffle also has the next few slow kinds, and the next seed starts with the next few.
func (k faultKinds) plan(seed uint64, n, slowPerShuffle int) (rounds [][]fault) {
	rng, nextSlow := newRandom(seed), int(seed)*slowPerShuffle
	for withSlow := true; n > 0; withSlow = !withSlow {
		kinds := slices.Clone(k.quick)
		for i := 0; withSlow && i < slowPerShuffle; i++ {
			kinds = append(kinds, k.slow[nextSlow%len(k.slow)])
			nextSlow++
		}
		var faults []fault
		for _, i := range rng.Perm(len(kinds))[:min(n, len(kinds))] {
			faults = append(faults, fault{kinds[i], rng.Uint64()})
		}
		n -= len(faults)
		rounds = append(rounds, overlap(faults)...)
	}
	return rounds
}

// overlap puts each fault into the first round that has room for it.
func overlap(faults []fault) (rounds [][]fault) {
	for _, f := range faults {
		conflicts := func(other fault) bool { return other.uses&f.uses != 0 }
		hasRoom := func(round []fault) bool { return !slices.ContainsFunc(round, conflicts) }
		if i := slices.IndexFunc(rounds, hasRoom); i >= 0 {
			rounds[i] = append(rounds[i], f)
		} else {
			rounds = append(rounds, []fault{f})
		}
	}
	return rounds
}
