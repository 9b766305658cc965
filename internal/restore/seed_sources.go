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
