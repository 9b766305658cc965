package coverage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/manifest"
)

// survey gathers the facts.
type survey struct {
	Options
	census cluster.Census
	// archive is nil if the store has none of this cluster.
	archive *manifest.Archive

	partitions []*facts
	// catalogued are the chosen topics that the catalog takes to be live.
	catalogued []manifest.Topic
	doubts     []string
	now        time.Time
}

func (s *survey) doubt(format string, args ...any) {
	s.doubts = append(s.doubts, fmt.Sprintf(format, args...))
}

func (s *survey) list(context.Context) error {
	for _, topic := range s.census.Topics {
		if !s.Match(topic.Name, topic.ID) {
			continue
		}
		if topic.Err != nil || len(topic.Leaders) == 0 {
			s.doubt("The brokers do not list the partitions of %s: %v", topic.Name, cmp.Or(topic.Err, cluster.ErrNotReady))
		}
		rule := s.Rule(topic.Name)
		for index, leader := range topic.Leaders {
			id := cluster.Partition{Topic: topic.Name, TopicID: topic.ID, Index: index}
			s.partitions = append(s.partitions, &facts{Partition: id, leader: leader, rule: rule})
		}
	}
	if len(s.partitions) == 0 {
		s.doubt("The brokers list no topic to check.")
	}
	return nil
}

// readClock takes the later of two clocks, by which records are older.
func (s *survey) readClock(ctx context.Context) error {
	stores, err := s.Store.Now(ctx)
	s.now = slices.MaxFunc([]time.Time{s.Now(), stores}, time.Time.Compare)
	return err
}

func (s *survey) report() Report {
	r := Report{Cluster: cmp.Or(s.Cluster, s.census.ClusterID), Doubts: s.doubts}
	if s.archive != nil {
		r.Cluster = s.archive.Cluster()
	}
	attended, leading := map[int32]bool{}, map[int32]bool{}
	for _, f := range s.partitions {
		attended[f.leader] = attended[f.leader] || f.showsAgent()
		leading[f.leader] = leading[f.leader] || f.rule.Upload
	}
	for _, f := range s.partitions {
		r.Partitions = append(r.Partitions, judge(f, s.Options, attended[f.leader], s.now))
	}
	slices.SortFunc(r.Partitions, worstFirst)
	r.Idle = slices.DeleteFunc(slices.Sorted(slices.Values(s.census.Brokers)), func(id int32) bool { return leading[id] })
	return r
}
