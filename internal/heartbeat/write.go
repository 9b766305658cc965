package heartbeat

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// These keep a heartbeat to a few kilobytes, however many partitions fail.
const (
	maxProblems     = 5
	maxProblemBytes = 500
)

// brokerState is how far a reporter has come with one of its nodes.
type brokerState int

const (
	// notBroker has shown no partition, and has not been among the live brokers.
	notBroker brokerState = iota
	// unannounced has no heartbeat of this run yet. The first replaces any other.
	unannounced
	// announced has had one. From then on, another running agent's heartbeat is a successor's, and stays.
	announced
)

// storeClock is one reading of the store's time, carried forward.
type storeClock struct{ read, readAt time.Time }

func (c storeClock) now() time.Time {
	return c.read.Add(time.Since(c.readAt)).UTC().Round(time.Millisecond)
}

// writeAll writes the heartbeat of each broker, and a last one for each that is no longer among the nodes.
func (r *Reporter) writeAll(ctx context.Context, archive *manifest.Archive, nodes map[int32]Node) error {
	if len(r.brokers) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	now, err := archive.Store().Now(ctx)
	if err != nil {
		return err
	}
	r.clock = storeClock{now, time.Now()}
	var failures []error
	for _, id := range slices.Sorted(maps.Keys(r.brokers)) {
		if n, present := nodes[id]; present {
			failures = append(failures, r.write(ctx, archive, id, n.Beat))
		} else {
			failures = append(failures, r.writeStopped(ctx, archive, id))
		}
	}
	return errors.Join(failures...)
}

func (r *Reporter) write(ctx context.Context, archive *manifest.Archive, node int32, beat Beat) error {
	stored, err := read(ctx, archive, node)
	if err != nil {
		return err
	}
	if r.brokers[node] == announced && stored.Beat.State(r.clock.now()).Running() && stored.Beat.RunID != r.runID {
		return nil
	}
	// This comes after the read. If the store is emptied later still, the version that was read no longer matches.
	record, err := archive.Record(ctx)
	if err != nil {
		return err
	}
	// An idle agent has not noticed the mark, and yet will archive nothing more.
	if marked := record.CheckRewound(archive.Cluster()); marked != nil && !mentions(beat.Problems, marked) {
		beat.Problems = append([]string{marked.Error()}, beat.Problems...)
	}
	beat.Format, beat.Node, beat.RunID, beat.Time = format, node, r.runID, r.clock.now()
	beat.ProblemCount, beat.Problems = len(beat.Problems), shorten(beat.Problems)
	_, err = codec.Save(ctx, archive.Store(), layout.AgentKey(archive.Cluster(), node), &beat, stored.version)
	if err == nil {
		r.brokers[node] = announced
	}
	return err
}

func mentions(problems []string, err error) bool {
	return slices.ContainsFunc(problems, func(problem string) bool { return strings.Contains(problem, err.Error()) })
}

func shorten(problems []string) (short []string) {
	for _, problem := range problems[:min(len(problems), maxProblems)] {
		if len(problem) > maxProblemBytes {
			problem = strings.ToValidUTF8(problem[:maxProblemBytes], "") + "…"
		}
		short = append(short, problem)
	}
	return short
}

// writeStopped changes only a heartbeat of this run, so it neither creates a key nor replaces a successor's.
func (r *Reporter) writeStopped(ctx context.Context, archive *manifest.Archive, node int32) error {
	stored, err := read(ctx, archive, node)
	if err == nil && stored.Beat != nil && stored.Beat.RunID == r.runID {
		stored.Beat.Stopped, stored.Beat.Ready, stored.Beat.Time = true, false, r.clock.now()
		_, err = codec.Save(ctx, archive.Store(), layout.AgentKey(archive.Cluster(), node), stored.Beat, stored.version)
	}
	if err == nil {
		delete(r.brokers, node)
	}
	return err
}

// stopAll may fail: the agent then shows as silent.
func (r *Reporter) stopAll(ctx context.Context, archive *manifest.Archive) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	for node := range r.brokers {
		if err := r.writeStopped(ctx, archive, node); err != nil {
			r.log.Info().Err(err).Int32("broker", node).Msg("cannot record that the agent stops; it will show as silent")
		}
	}
}
