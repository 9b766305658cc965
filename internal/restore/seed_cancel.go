package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const cancelledByUser = "it was run with --cancel"

// CancelSeeding ends the cluster's unfinished seeding, if there is one, and removes
// what it has left on this host. Topics that it has opened to producers stay.
func CancelSeeding(ctx context.Context, s store.Store, seeding Seeding, options Options) (Seeded, error) {
	j, err := newSeedJob(ctx, s, seeding, options)
	if err != nil {
		return Seeded{}, err
	}
	defer j.close()
	if err := j.checkHost(ctx); err != nil {
		return Seeded{}, err
	}
	if j.state, _, err = j.records.loadState(ctx); err != nil {
		return Seeded{}, err
	}
	if j.state.ID == "" || j.state.Phase == finished {
		return Seeded{Earlier: true}, j.host.clear()
	}
	if err := j.cancel(ctx); err != nil {
		return Seeded{}, err
	}
	var result Seeded
	if j.job != nil {
		for _, t := range j.topics {
			t.Notes = nil
		}
		result.Source, result.Topics = j.archive, j.topics
	}
	return result, j.host.clear()
}

// cancel can be repeated, so each host may do it.
func (j *seedJob) cancel(ctx context.Context) error {
	end := func(from ...phase) error {
		return j.updateState(ctx, func(s *seedState) {
			if slices.Contains(from, s.Phase) {
				s.Phase, s.Reason = cancelled, cancelledByUser
			}
		})
	}
	// Once topics may exist, the state must say so until they are dealt with.
	if err := end(planning, staging, placing); err != nil || j.state.Phase == finished {
		return err
	}
	err := j.readPlan(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err == nil && j.state.Phase == creating {
		err = j.abandonClosed(ctx)
		if err == nil {
			err = end(creating)
		}
	}
	if err != nil || j.plan.Mode != Adopt {
		return err
	}
	return j.unseal(ctx)
}

// lookUpTargets finds which targets exist, and which of those are closed. It looks
// again where a broker does not know one, since another host may have just deleted it.
func (j *seedJob) lookUpTargets(ctx context.Context) (cluster clusterView, closed map[string]bool, _ error) {
	err := retry(ctx, func() (err error) {
		closed = map[string]bool{}
		cluster, err = j.client.lookUpCluster(ctx, j.plan.names())
		if err != nil {
			return err
		}
		for names := range slices.Chunk(slices.Sorted(maps.Keys(cluster.topics)), topicsPerRequest) {
			for name, described := range j.client.describeConfigs(ctx, names...) {
				if described.err != nil {
					return fmt.Errorf("describe the configs of topic %s: %w", name, described.err)
				}
				closed[name] = described.effective[maxMessageBytes] == closedMessageBytes
			}
		}
		return nil
	})
	return cluster, closed, err
}

// abandonClosed deletes the targets that are still closed, and so hold only what the archive has.
func (j *seedJob) abandonClosed(ctx context.Context) error {
	cluster, closed, err := j.lookUpTargets(ctx)
	if err != nil {
		return err
	}
	for i := range j.plan.Topics {
		t := &j.plan.Topics[i]
		found := cluster.topics[t.Name].id
		if closed[t.Name] && t.TargetID == "" {
			t.TargetID = found
		}
		if t.Failure == "" && (closed[t.Name] || !t.Checked || found != t.TargetID) {
			t.Failure = "it was cancelled"
		}
		if !closed[t.Name] && found == t.TargetID && t.Failure != "" { // someone has opened it, so it may have records
			t.TargetID = ""
		}
	}
	var target *manifest.Archive
	if j.plan.Mode != Copy {
		if target, err = j.openTarget(ctx); err != nil {
			return err
		}
	}
	if err := j.noteTargets(ctx); err != nil {
		return err
	}
	return j.settle(ctx, target)
}
