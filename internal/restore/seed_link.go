package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
)

// openTarget returns the target cluster's archive, which it creates if need be.
func (j *seedJob) openTarget(ctx context.Context) (*manifest.Archive, error) {
	claim := manifest.Claim{Cluster: j.plan.Target, ClusterID: j.host.clusterID}
	if _, err := claim.Find(ctx, j.store); errors.Is(err, manifest.ErrNoArchive) {
		// Agents may bring the lost cluster's entropy_bits.
		claim.Format, claim.EntropyBits = manifest.Format2, new(j.archive.LinkTo(manifest.Topic{}, false, time.Time{}).EntropyBits)
	}
	target, err := claim.Open(ctx, j.store)
	if err != nil {
		return nil, fmt.Errorf("open the target cluster's archive: %w", err)
	}
	j.plan.Target = target.Cluster()
	return target, nil
}

// announce notes in the target's archive where its history is, and which topics agents must not record yet.
func (j *seedJob) announce(ctx context.Context, target *manifest.Archive, restoring []string) error {
	if target.Format() < manifest.Format2 {
		j.noteUpgrade(target)
	}
	_, err := target.Update(ctx, func(r *manifest.ArchiveRecord) error {
		s := r.Succeeds()
		earlier := &s.Continues
		if j.plan.Mode == Clone {
			earlier = &s.Clones
		}
		if j.plan.Source != target.Cluster() && !slices.Contains(*earlier, j.plan.Source) {
			*earlier = append(*earlier, j.plan.Source)
		}
		s.Restoring = restoring
		r.Format, r.Succession = max(r.Format, manifest.Format2), &s
		return nil
	})
	return err
}

// link writes the records and manifests of the topics that have been checked. It marks
// one that has failed as purged, so that no agent takes it for the name's newest incarnation.
func (j *seedJob) link(ctx context.Context, target *manifest.Archive) error {
	now, err := j.store.Now(ctx)
	if err != nil {
		return err
	}
	records := map[*Topic]*manifest.Topic{}
	for _, t := range j.topics {
		records[t] = new(manifest.Topic)
	}
	err = j.eachTopic(ctx, func(ctx context.Context, i int, t *Topic) (err error) {
		if t.targetID != "" {
			*records[t], err = target.UpdateTopic(ctx, t.Name, t.targetID, func(record *manifest.Topic) error {
				return j.describeTarget(record, t, j.plan.Topics[i], now)
			})
		}
		return err
	})
	if err != nil {
		return err
	}
	err = j.eachPartition(ctx, func(ctx context.Context, t *Topic, p *Partition) error {
		link := records[t].Adopted(p.Index)
		if link == (manifest.Adopted{}) {
			return nil
		}
		archived := target.Partition(records[t].Partition(p.Index))
		m, err := archived.CreateLinked(ctx, link)
		if err == nil && t.Absent { // it was cancelled after it had been linked
			_, err = archived.Update(ctx, m, func(edit *manifest.Edit) error {
				edit.MarkPurged()
				return nil
			})
		}
		return err
	})
	if err != nil || j.plan.Mode == Clone {
		return err
	}
	return j.nameSuccessors(ctx, target.Cluster())
}

// nameSuccessors first seals again what the cancellation of another cluster's restore has unsealed.
func (j *seedJob) nameSuccessors(ctx context.Context, target string) error {
	err := j.updateSources(ctx, func(*Topic, *manifest.Topic) error { return nil }) // it reads them afresh
	if err == nil {
		err = j.eachPartition(ctx, func(ctx context.Context, t *Topic, p *Partition) (err error) {
			if !t.Absent && !t.Source.Sealed {
				_, err = j.sealPartition(ctx, t, p)
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	return j.updateSources(ctx, func(t *Topic, source *manifest.Topic) error {
		if !t.Absent {
			source.Seal()
			source.Successor = manifest.TopicRef{Cluster: target, Topic: t.Name, TopicID: t.targetID}
		}
		return nil
	})
}

func (j *seedJob) describeTarget(record *manifest.Topic, t *Topic, planned seedTopic, now time.Time) error {
	switch {
	case len(record.Joints) > 0 && t.Absent:
		record.State = manifest.Purged
		return nil
	case record.Partitions > 0 && (t.Absent || len(record.Joints) > 0): // an earlier run has got this far
		return nil
	case record.Partitions > 0:
		return errors.New("an agent of an earlier release has archived it before it could be linked; add --cancel, and begin anew")
	}
	// It must be the name's newest incarnation, whatever the clock of the source's writer said.
	record.Seen, record.Partitions = now.UTC(), int32(len(t.plan.Partitions))
	if !record.Seen.After(t.Source.Seen) {
		record.Seen = t.Source.Seen.Add(time.Millisecond)
	}
	if planned.Failure != "" {
		record.State = manifest.Purged
		return nil
	}
	record.Configs, record.CleanupPolicy = t.Source.Configs, t.Source.CleanupPolicy
	joints := make([]manifest.Joint, len(t.plan.Partitions))
	for i, x := range t.plan.Partitions {
		joints[i] = manifest.Joint{Offset: x.End, Horizon: x.Horizon, Tail: x.First}
	}
	record.SetPredecessor(j.archive.LinkTo(t.Source, j.plan.Mode == Clone, j.plan.Time), joints)
	if j.plan.Mode == Adopt && len(t.Source.Recipients) > 0 {
		record.AddRecipients(t.Source.Recipients...)
		t.note("its source is encrypted, so the agents upload its new records only if they have encrypt_to for it")
	}
	return nil
}
