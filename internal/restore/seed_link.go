package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/heartbeat"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// These steps change the source's and the target's archives. A clone changes only the target's.

// checkSources refuses to link what the user is unlikely to mean. own is the target's archive, or nil.
func (j *seedJob) checkSources(ctx context.Context, own *manifest.Archive) error {
	if j.Mode == Copy {
		return nil
	}
	j.plan.Target = cmp.Or(j.Target, j.host.clusterID)
	if own != nil {
		j.plan.Target = own.Cluster()
	}
	if j.Mode == Clone && j.plan.Target == j.archive.Cluster() && j.archive.Format() < manifest.Format2 {
		return fmt.Errorf("archive %q has format %d, and a clone in its own cluster needs format %d; "+
			"run 'sediment upgrade --cluster=%[1]s' once every agent and reader is of this release",
			j.archive.Cluster(), j.archive.Format(), manifest.Format2)
	} else if j.Mode == Clone {
		return nil
	}
	var sources []manifest.Topic
	for _, t := range j.topics {
		sources = append(sources, t.Source)
	}
	if err := j.checkAbandoned(ctx, j.archive, sources); err != nil {
		return err
	}
	return j.eachTopic(ctx, func(ctx context.Context, _ int, t *Topic) error { return j.checkSuccessor(ctx, t) })
}

// checkAbandoned refuses topics that their cluster may still write to.
func (j *seedJob) checkAbandoned(ctx context.Context, a *manifest.Archive, topics []manifest.Topic) error {
	const advice = "--clone restores a live topic, and leaves it alone"
	var live []string
	for _, t := range topics {
		if t.State == manifest.Live {
			live = append(live, t.Name)
		}
	}
	if len(live) == 0 {
		return nil
	}
	if a.ClusterID() == j.host.clusterID { // the brokers know sooner than the catalog
		cluster, err := j.client.lookUpCluster(ctx, live)
		if i := slices.IndexFunc(topics, func(t manifest.Topic) bool { return cluster.topics[t.Name].id == t.ID }); i >= 0 {
			return fmt.Errorf("%s is live, and adopting it would stop its uploads; %s", a.Ref(topics[i]), advice)
		}
		return err
	}
	agents, err := heartbeat.Load(ctx, a)
	for _, node := range agents.Nodes() {
		if agents.State(node).Running() {
			return fmt.Errorf("archive %s has %s as live, and the agent of its broker %d reported %s ago. "+
				"If that cluster is lost, stop its agents; one that was killed counts as running for %s. Otherwise %s",
				a.Cluster(), describeTopics(live), node, agents.Now.Sub(agents.ByNode[node].Beat.Time).Round(time.Second),
				heartbeat.SilentAfter, advice)
		}
	}
	return err
}

// checkSuccessor lets a source be adopted again only if that leaves nothing behind, or the user has said so.
func (j *seedJob) checkSuccessor(ctx context.Context, t *Topic) error {
	ref := t.Source.Successor
	if ref == (manifest.TopicRef{}) {
		return nil
	}
	a, successor, err := j.readSuccessor(ctx, ref)
	if a == nil {
		return err
	}
	// The last of the chain serves this history, and may have offloaded its only other copy.
	lastArchive, last := a, successor
	for links := 0; last.Successor != (manifest.TopicRef{}) && links < manifest.MaxLinks; links++ {
		nextArchive, next, err := j.readSuccessor(ctx, last.Successor)
		if err != nil {
			return err
		} else if nextArchive == nil {
			break
		}
		lastArchive, last = nextArchive, next
	}
	if err := j.checkAbandoned(ctx, lastArchive, []manifest.Topic{last}); err != nil {
		return fmt.Errorf("its source is adopted already: %w", err)
	}
	hasRecords := successor.Sealed // a later topic goes on from it
	for index := int32(0); index < successor.Partitions && !hasRecords; index++ {
		m, err := a.Partition(successor.Partition(index)).Load(ctx)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		hasRecords = err == nil && m.Totals().Records > 0
	}
	if hasRecords && !j.ExactSource {
		return fmt.Errorf("%s goes on from its source, and has later records; restore that one, with --cluster %s --topic %s. "+
			"To do without those records, name the source with --topic-id %s", ref, ref.Cluster, ref.Topic, t.Source.ID)
	}
	t.note("takes its history over from %s, whose retention no longer applies to it", ref)
	return nil
}

// readSuccessor returns no archive for a topic that has been purged or removed.
func (j *seedJob) readSuccessor(ctx context.Context, ref manifest.TopicRef) (*manifest.Archive, manifest.Topic, error) {
	var topic manifest.Topic
	a, err := manifest.Open(ctx, j.store, ref.Cluster)
	if err == nil {
		topic, err = a.Topic(ctx, ref.Topic, ref.TopicID)
	}
	removed := errors.Is(err, manifest.ErrNoArchive) || errors.Is(err, store.ErrNotFound)
	switch {
	case removed && !errors.Is(err, manifest.ErrNeedsRepair), topic.State == manifest.Purged:
		return nil, topic, nil
	case err != nil:
		return nil, topic, err
	}
	return a, topic, nil
}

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
		if err := sleep(ctx, quiet); err != nil {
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
