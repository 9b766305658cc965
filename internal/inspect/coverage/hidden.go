package coverage

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/layout"
)

// anyName stands for a wildcard in a name that no ACL is meant to spell out.
const anyName = "sediment-permission-probe"

// seekHidden looks for signs that the listing was not whole: Kafka leaves out,
// with no error, the topics that the caller may not describe.
func (s *survey) seekHidden(ctx context.Context) error {
	patterns := s.Patterns
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	asked, listed := map[string]string{}, s.listed()
	for _, topic := range s.catalogued {
		if _, ok := listed[topic.Name]; !ok {
			asked[topic.Name] = topic.Name
		}
	}
	for _, pattern := range patterns {
		asked[sample(pattern)] = pattern
	}
	forbidden, err := s.Brokers.Forbidden(ctx, slices.Collect(maps.Keys(asked)))
	if len(forbidden) > 0 {
		for i, name := range forbidden {
			forbidden[i] = asked[name]
		}
		slices.Sort(forbidden)
		s.doubt("ACLs may hide topics: this user lacks Describe on %s. Grant it, or choose others with --topic.",
			strings.Join(forbidden[:min(len(forbidden), 10)], ", "))
	}
	for _, pattern := range s.Patterns {
		if !slices.ContainsFunc(s.census.Topics, func(t cluster.CensusTopic) bool { return matches(pattern, t.Name) }) {
			s.doubt("The brokers list no topic that matches %s.", pattern)
		}
	}
	return err
}

// seekUnlisted doubts a listing that lacks what the catalog takes to be live,
// while a ZooKeeper cluster may still be learning of its topics.
func (s *survey) seekUnlisted(context.Context) error {
	listed := s.listed()
	for _, topic := range s.catalogued {
		now, ok := listed[topic.Name]
		if ok && now.ID == topic.ID && now.ID != layout.ZeroTopicID && len(now.Leaders) < int(topic.Partitions) {
			s.doubt("The brokers list %d of the %d partitions of %s.", len(now.Leaders), topic.Partitions, topic.Name)
		} else if !ok && s.census.Doubt != "" {
			s.doubt("The brokers do not list %s. Under ZooKeeper they may not know of it yet, since one %s.", topic.Name, s.census.Doubt)
		}
	}
	return nil
}

func (s *survey) listed() map[string]cluster.CensusTopic {
	byName := map[string]cluster.CensusTopic{}
	for _, topic := range s.census.Topics {
		byName[topic.Name] = topic
	}
	return byName
}

// sample returns a name that an ACL allows only if it allows all that the
// pattern matches. ACLs name one topic, a prefix or all.
func sample(pattern string) string {
	if i := strings.IndexAny(pattern, "*?["); i >= 0 {
		return pattern[:i] + anyName
	}
	return pattern
}

func matches(pattern, name string) bool {
	ok, _ := path.Match(pattern, name) // the patterns have been parsed
	return ok
}
