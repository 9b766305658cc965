package groups

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// prunePeriod is the least time between two prunings, which read every broker's record.
const prunePeriod = 24 * time.Hour

// Saver saves the offsets of the groups that some brokers coordinate.
type Saver struct {
	archive  *manifest.Archive
	fetch    func(ctx context.Context, node int32, groups, topics []string) (cluster.Groups, error)
	nodes    func() []int32
	log      zerolog.Logger
	interval time.Duration

	// saved has the records as they are known to be in the store.
	saved   map[int32]record
	pruned  map[int32]time.Time
	failing map[int32]bool
	warned  bool
}

// NewSaver returns a saver for the brokers whose ids nodes returns at the time.
func NewSaver(
	a *manifest.Archive, client *cluster.Client, nodes func() []int32, log zerolog.Logger, interval time.Duration,
) *Saver {
	return &Saver{
		archive: a, nodes: nodes, log: log, interval: interval,
		fetch: func(ctx context.Context, node int32, groups, topics []string) (cluster.Groups, error) {
			return client.Node(a.ClusterID(), node).Groups(ctx, groups, topics)
		},
		saved: map[int32]record{}, pruned: map[int32]time.Time{}, failing: map[int32]bool{},
	}
}

// Run saves at once and then at each interval, until ctx ends. It logs the
// first of a run of failures. With an interval of 0 it does nothing.
func (s *Saver) Run(ctx context.Context) {
	for ticks := time.Tick(s.interval); ticks != nil; {
		for _, node := range s.nodes() {
			err := s.save(ctx, node)
			if err != nil && ctx.Err() == nil && !s.failing[node] {
				s.log.Warn().Err(err).Int32("node", node).Msg("cannot save consumer groups' offsets; trying again")
			}
			s.failing[node] = err != nil
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (s *Saver) save(ctx context.Context, node int32) error {
	r, err := s.record(ctx, node)
	if err != nil {
		return err
	}
	fetchedAt := time.Now()
	groups, topics := currentNames(r.Positions)
	reported, err := s.fetch(ctx, node, groups, topics)
	if err != nil {
		return err
	}
	if reported.Denied && !s.warned {
		s.warned = true
		s.log.Warn().Msg("the agent may not describe every consumer group, " +
			"and saves only the offsets of those that it may; allow Describe on group '*'")
	}
	if equalIgnoringTimes(r.Positions, merge(r.Positions, reported, fetchedAt)) {
		return nil
	}
	return s.write(ctx, node, r, reported, fetchedAt)
}

// record returns the broker's record. A damaged one is of no use, and is written anew.
func (s *Saver) record(ctx context.Context, node int32) (record, error) {
	if r, known := s.saved[node]; known {
		return r, nil
	}
	r, err := read(ctx, s.archive.Store(), layout.GroupsKey(s.archive.Cluster(), node))
	if errors.Is(err, manifest.ErrDamaged) {
		s.log.Warn().Err(err).Msg("replacing the saved offsets of consumer groups")
	} else if err != nil {
		return r, err
	}
	s.saved[node] = r
	return r, nil
}

// write needs r to have been read before the broker was asked. Then a write
// that succeeds never replaces a later answer.
func (s *Saver) write(ctx context.Context, node int32, r record, reported cluster.Groups, fetchedAt time.Time) error {
	archive, err := s.archive.Record(ctx)
	if err != nil || archive.Rewound != "" {
		return err
	}
	now, err := s.archive.Store().Now(ctx)
	if err != nil {
		return err
	}
	key := layout.GroupsKey(s.archive.Cluster(), node)
	r.Seen = now.Add(-time.Since(fetchedAt)).UTC().Round(time.Millisecond)
	if !archive.Hold && time.Since(s.pruned[node]) > prunePeriod {
		s.pruned[node] = time.Now()
		if kept, err := prune(ctx, s.archive, key, r.Positions); err == nil { // else it can wait
			r.Positions = kept
		}
	}
	r.Positions = merge(r.Positions, reported, r.Seen)
	delete(s.saved, node)
	r, err = r.write(ctx, s.archive.Store(), key)
	if err == nil {
		s.saved[node] = r
	}
	return err
}
