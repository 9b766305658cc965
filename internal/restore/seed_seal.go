package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/heartbeat"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// seal stops every other writer of the sources, and plans again what has changed before that.
func (j *seedJob) seal(ctx context.Context) error {
	if j.archive.Format() < manifest.Format2 {
		j.noteUpgrade(j.archive)
	}
	if err := errors.Join(j.awaitLastUploads(ctx), j.archive.Upgrade(ctx)); err != nil {
		return err
	}
	if err := j.updateSources(ctx, func(t *Topic, source *manifest.Topic) error {
		if int(source.Partitions) != len(t.plan.Partitions) {
			return errors.New("its source has gained partitions, so an agent is still running; stop that, and add --cancel")
		}
		source.Seal()
		return nil
	}); err != nil {
		return err
	}
	return j.eachPartition(ctx, func(ctx context.Context, t *Topic, p *Partition) error {
		m, err := j.sealPartition(ctx, t, p)
		if x := t.plan.Partitions[p.Index]; err != nil || m.End == x.Horizon && m.Floor <= x.Start {
			return err
		}
		return j.planSeed(ctx, t, p)
	})
}

func (j *seedJob) sealPartition(ctx context.Context, t *Topic, p *Partition) (*manifest.Manifest, error) {
	archived := j.archive.Partition(t.Source.Partition(p.Index))
	m, err := archived.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		m, err = archived.Create(ctx, 0)
	}
	if err != nil {
		return nil, err
	}
	return archived.Update(ctx, m, (*manifest.Edit).Seal)
}

func (j *seedJob) noteUpgrade(a *manifest.Archive) {
	j.result.Notes = append(j.result.Notes,
		fmt.Sprintf("archive %s now has format %d, which earlier releases refuse", a.Cluster(), manifest.Format2))
}

// awaitLastUploads gives a live cluster's agents time to copy what they hold of a topic that has just been deleted.
func (j *seedJob) awaitLastUploads(ctx context.Context) error {
	began := time.Now()
	const quiet, recently = 10 * time.Second, 10 * time.Minute
	justDeleted := slices.DeleteFunc(slices.Clone(j.topics), func(t *Topic) bool {
		return t.Source.Sealed || t.Source.State == manifest.Deleted && j.plan.Time.Sub(t.Source.DeletedAt) > recently
	})
	if j.archive.ClusterID() != j.host.clusterID || len(justDeleted) == 0 {
		return nil
	}
	agents, err := heartbeat.Load(ctx, j.archive)
	if err != nil || !slices.ContainsFunc(agents.Nodes(), func(node int32) bool { return agents.State(node).Running() }) {
		return err
	}
	if j.OnWaiting != nil {
		j.OnWaiting("the agents, to upload the last records of what was deleted")
	}
	for before := int64(-1); ; {
		now, unfinished, err := j.uploadActivity(ctx, justDeleted)
		if err != nil || now == before && !unfinished {
			return err
		}
		if err := times.Sleep(ctx, quiet); err != nil {
			return err
		}
		if unfinished && now == before && time.Since(began) > j.Wait { // a crash has left it
			return nil
		}
		before = now
	}
}

// uploadActivity returns a number that rises with each commit to the topics, and whether an upload has begun.
func (j *seedJob) uploadActivity(ctx context.Context, topics []*Topic) (revisions int64, unfinished bool, _ error) {
	for _, t := range topics {
		for index := range t.Source.Partitions {
			archived := j.archive.Partition(t.Source.Partition(index))
			switch m, err := archived.Load(ctx); {
			case err == nil:
				revisions += m.Revision
			case !errors.Is(err, store.ErrNotFound):
				return 0, false, err
			}
			for _, err := range j.store.Unfinished(ctx, archived.Key("")) {
				unfinished = unfinished || err == nil // the right to list them is optional
			}
		}
	}
	return revisions, unfinished, nil
}

// updateSources changes the record of each topic's source.
func (j *seedJob) updateSources(ctx context.Context, change func(*Topic, *manifest.Topic) error) error {
	return j.eachTopic(ctx, func(ctx context.Context, _ int, t *Topic) error {
		updated, err := j.archive.UpdateTopic(ctx, t.Source.Name, t.Source.ID, func(source *manifest.Topic) error {
			if source.Partitions == 0 || source.State == manifest.Purged {
				return errors.New("its source has been purged from the archive, or has lost its record")
			}
			return change(t, source)
		})
		if err == nil {
			t.Source = updated
		}
		return err
	})
}

// unseal gives back to their own policy the sources that no topic has adopted.
func (j *seedJob) unseal(ctx context.Context) error {
	unadopted := func(source *manifest.Topic) bool { return source.Sealed && source.Successor == manifest.TopicRef{} }
	err := j.eachPartition(ctx, func(ctx context.Context, t *Topic, p *Partition) error {
		if !unadopted(&t.Source) || !t.Absent {
			return nil
		}
		archived := j.archive.Partition(t.Source.Partition(p.Index))
		m, err := archived.Load(ctx)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		_, err = archived.Update(ctx, m, func(edit *manifest.Edit) error {
			edit.Unseal()
			return nil
		})
		return err
	})
	if err != nil {
		return err
	}
	return j.updateSources(ctx, func(t *Topic, source *manifest.Topic) error {
		if unadopted(source) && t.Absent {
			// Its purge may have come due under the seal, and the user has just shown that it is wanted.
			source.Sealed, source.Hold = false, source.Hold || source.State == manifest.Deleted
		}
		return nil
	})
}
