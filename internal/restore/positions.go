package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/groups"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// position is where a group stood in a topic, in the source's offsets.
type position struct {
	topic *Topic
	group string
	// seen is when the oldest of the offsets was saved.
	seen    time.Time
	offsets map[int32]groups.Offset
}

// positionLoader reads each archive's saved offsets once.
type positionLoader struct {
	store    store.Store
	archives map[string]*manifest.Archive
	saved    map[manifest.TopicRef][]groups.Position
}

// loadPositions returns the saved positions in the topics' sources, in order of topic and group.
func loadPositions(ctx context.Context, a *manifest.Archive, topics []*Topic) (all []position, _ error) {
	l := positionLoader{a.Store(), map[string]*manifest.Archive{}, map[manifest.TopicRef][]groups.Position{}}
	if err := l.load(ctx, a); err != nil {
		return nil, err
	}
	for _, t := range topics {
		byGroup := map[string]*position{}
		addPositions(byGroup, t, l.saved[a.Ref(t.Source)], nil)
		err := l.addInherited(ctx, byGroup, t)
		if errors.Is(err, store.ErrNotFound) || errors.Is(err, manifest.ErrNoArchive) {
			t.note("groups whose offsets were saved only before an earlier restore are left out: %v", err)
		} else if err != nil {
			return nil, fmt.Errorf("read the groups' offsets in the predecessors of topic %s: %w", t.Source.Name, err)
		}
		if len(byGroup) == 0 {
			t.note("no consumer group's offsets were saved")
		}
		for _, group := range slices.Sorted(maps.Keys(byGroup)) {
			all = append(all, *byGroup[group])
		}
	}
	return all, nil
}

func (l *positionLoader) load(ctx context.Context, a *manifest.Archive) error {
	positions, err := groups.Load(ctx, a)
	if err != nil {
		return err
	}
	l.archives[a.Cluster()] = a
	for _, p := range positions {
		ref := manifest.TopicRef{Cluster: a.Cluster(), Topic: p.Topic, TopicID: p.TopicID}
		l.saved[ref] = append(l.saved[ref], p)
	}
	return nil
}

// addInherited fills in what was saved only in the source's predecessors, as when
// a restored cluster is lost before its agents have saved the groups' offsets.
func (l *positionLoader) addInherited(ctx context.Context, byGroup map[string]*position, t *Topic) error {
	// A predecessor's offsets from a joint on are other records than its successor's.
	limits := slices.Repeat([]int64{math.MaxInt64}, len(t.Source.Joints))
	successor := t.Source
	for links := 0; len(successor.Joints) > 0 && links < manifest.MaxLinks; links++ {
		ref := successor.Predecessor.TopicRef
		limits = limits[:min(len(limits), len(successor.Joints))]
		for index := range limits {
			limits[index] = min(limits[index], successor.Joints[index].Offset)
		}
		a, err := l.open(ctx, ref.Cluster)
		if err != nil {
			return err
		}
		addPositions(byGroup, t, l.saved[ref], limits)
		if successor, err = a.Topic(ctx, ref.Topic, ref.TopicID); err != nil {
			return err
		}
	}
	return nil
}

func (l *positionLoader) open(ctx context.Context, name string) (*manifest.Archive, error) {
	if a := l.archives[name]; a != nil {
		return a, nil
	}
	a, err := manifest.Open(ctx, l.store, name)
	if err != nil {
		return nil, err
	}
	return a, l.load(ctx, a)
}

// addPositions adds the offsets that byGroup lacks. limits, unless nil, has the highest that counts in each partition.
func addPositions(byGroup map[string]*position, t *Topic, saved []groups.Position, limits []int64) {
	for _, s := range saved {
		for _, o := range s.Offsets {
			if limits != nil {
				if int(o.Partition) >= len(limits) {
					continue
				}
				o.Offset = min(o.Offset, limits[o.Partition])
			}
			p := byGroup[s.Group]
			if p == nil {
				p = &position{t, s.Group, s.Seen, map[int32]groups.Offset{}}
				byGroup[s.Group] = p
			}
			if _, has := p.offsets[o.Partition]; has {
				continue
			}
			p.offsets[o.Partition] = o
			if s.Seen.Before(p.seen) {
				p.seen = s.Seen
			}
		}
	}
}
