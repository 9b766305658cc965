package status

import (
	"cmp"
	"math"
	"slices"
)

// State sums up a partition in a word or two.
type State string

// The states of a partition.
const (
	// Failing has a problem that stops its uploads.
	Failing State = "failing"
	// AtRisk has used more than half of the time that Kafka's retention allows.
	AtRisk State = "at risk"
	// Hanging has a transaction that does not end, and so holds up readers of committed records.
	Hanging State = "hanging"
	// Incomplete lacks offsets that a backfill from the brokers can still copy.
	Incomplete State = "incomplete"
	// HasGaps lost offsets before they were copied.
	HasGaps State = "gaps"
	// Starting has not had its manifest read.
	Starting State = "starting"
	OK       State = "ok"
)

// States lists the states, worst first.
func States() []State { return []State{Failing, AtRisk, Hanging, Incomplete, HasGaps, Starting, OK} }

// State is the worst that can be said of the partition.
func (p Partition) State() State {
	switch {
	case p.Problem != "":
		return Failing
	case p.margin() <= p.LagSeconds && !p.MarginPaused:
		return AtRisk
	case p.Hanging:
		return Hanging
	case p.FetchableOffsets > 0:
		return Incomplete
	case p.GapOffsets > 0:
		return HasGaps
	case p.ArchiveStart < 0:
		return Starting
	}
	return OK
}

func (p Partition) margin() float64 {
	if p.MarginSeconds == nil {
		return math.Inf(1)
	}
	return *p.MarginSeconds
}

// blockedRank puts blocked offloading before the margin, unless records are in danger.
func (p Partition) blockedRank() int64 {
	if state := p.State(); state == Failing || state == AtRisk {
		return 0
	}
	return p.OffloadBlockedBytes
}

// worstFirst returns a sorted copy, which is never nil.
func worstFirst(partitions []Partition) []Partition {
	states := States()
	sorted := append([]Partition{}, partitions...)
	slices.SortFunc(sorted, func(a, b Partition) int {
		return cmp.Or(
			cmp.Compare(slices.Index(states, a.State()), slices.Index(states, b.State())),
			cmp.Compare(b.blockedRank(), a.blockedRank()),
			cmp.Compare(a.margin(), b.margin()),
			cmp.Compare(b.LagBytes, a.LagBytes),
			cmp.Compare(a.Topic, b.Topic),
			cmp.Compare(a.Partition, b.Partition),
		)
	})
	return sorted
}

// Count is how many partitions are in a state.
type Count struct {
	State      State
	Partitions int
}

// Counts has the states that occur, worst first.
func (r Report) Counts() []Count {
	totals := map[State]int{}
	for _, p := range r.Partitions {
		totals[p.State()]++
	}
	var counts []Count
	for _, state := range States() {
		if totals[state] > 0 {
			counts = append(counts, Count{state, totals[state]})
		}
	}
	return counts
}
