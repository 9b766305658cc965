package groups

import (
	"cmp"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

// merge returns a broker's positions, given what it reported at a time. An offset
// counts as deleted only if the coordinator lacks it while the topic exists.
// Kafka drops a deleted topic's offsets, and those are the ones a restore needs.
func merge(saved []Position, reported cluster.Groups, at time.Time) []Position {
	positions := reportedPositions(reported, at)
	isReported := map[positionKey]bool{}
	for _, p := range positions {
		isReported[p.key()] = true
	}
	for _, p := range saved {
		_, coordinated := reported.Commits[p.Group]
		switch {
		case isReported[p.key()]:
			continue
		case !p.current():
		case coordinated && reported.TopicIDs[p.Topic] == p.TopicID:
			p.Offsets, p.Seen = nil, at
		default:
			p.Left = true
		}
		positions = append(positions, p)
	}
	sortPositions(positions)
	return positions
}

func reportedPositions(reported cluster.Groups, at time.Time) (positions []Position) {
	for group, topics := range reported.Commits {
		for topic, commits := range topics {
			p := Position{Group: group, Topic: topic, TopicID: reported.TopicIDs[topic], Seen: at}
			for _, c := range commits {
				p.Offsets = append(p.Offsets, Offset(c))
			}
			slices.SortFunc(p.Offsets, func(a, b Offset) int { return cmp.Compare(a.Partition, b.Partition) })
			if p.TopicID != "" {
				positions = append(positions, p)
			}
		}
	}
	return positions
}

// equalIgnoringTimes reports whether two lists differ in nothing but their times.
func equalIgnoringTimes(a, b []Position) bool {
	return slices.EqualFunc(a, b, func(a, b Position) bool {
		return a.key() == b.key() && a.Left == b.Left && slices.Equal(a.Offsets, b.Offsets)
	})
}

// currentNames returns the groups and topics of the current positions.
func currentNames(positions []Position) (groups, topics []string) {
	for _, p := range positions {
		if p.current() {
			groups, topics = append(groups, p.Group), append(topics, p.Topic)
		}
	}
	return groups, topics
}
