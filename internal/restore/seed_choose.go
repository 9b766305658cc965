package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// chooseTopics finds the archive and the topics that the request means. It writes nothing.
func (j *seedJob) chooseTopics(ctx context.Context) error {
	j.forgetTopics()
	own, err := manifest.Claim{Cluster: j.Target, ClusterID: j.host.clusterID}.Find(ctx, j.store)
	if errors.Is(err, manifest.ErrNoArchive) || j.Mode == Copy && err != nil && own != nil {
		own = nil // a copy does not write to it, so it may even be rewound
	} else if err != nil {
		return fmt.Errorf("find the target cluster's archive (--to-cluster names it): %w", err)
	}
	source, err := j.chooseArchive(ctx, own)
	if err != nil {
		return err
	}
	j.useSource(source)
	incarnations, err := j.candidates(ctx)
	if err != nil {
		return err
	}
	names, err := j.targetNames(incarnations)
	if err != nil {
		return err
	}
	cluster, err := j.client.lookUpCluster(ctx, slices.Collect(maps.Keys(names)))
	if err != nil {
		return err
	}
	var taken, restored []string
	for _, name := range slices.Sorted(maps.Keys(names)) {
		t := &Topic{Name: name, targetID: cluster.topics[name].id}
		if t.targetID == "" {
			t.Absent, j.topics = true, append(j.topics, t)
			continue
		}
		if done, err := j.isRestored(ctx, own, t, names[name]); err != nil {
			return err
		} else if done {
			restored = append(restored, name)
		} else {
			taken = append(taken, name)
		}
	}
	if err := j.noteExisting(taken, restored); err != nil {
		return err
	}
	if err := j.eachTopic(ctx, func(ctx context.Context, _ int, t *Topic) error {
		return j.chooseSource(ctx, t, incarnations[names[t.Name]])
	}); err != nil {
		return err
	}
	return j.checkSources(ctx, own)
}

func (j *seedJob) useSource(source *manifest.Archive) {
	j.job = newJob(source, j.options)
	j.plans = j
}

// noteExisting refuses targets that exist, but for those that an earlier restore has finished.
func (j *seedJob) noteExisting(taken, restored []string) error {
	const advice = "delete such a topic, restore it under another name with --rename, or leave it out with --exclude"
	switch {
	case len(taken) > 0:
		return fmt.Errorf("the target already has %s, and a restore at the original offsets must create its topics; %s",
			describeTopics(taken), advice)
	case len(j.topics) == 0:
		return fmt.Errorf("an earlier restore, with other flags, has created %s; %s", describeTopics(restored), advice)
	case len(restored) > 0:
		j.result.Notes = append(j.result.Notes, "an earlier restore has created "+describeTopics(restored)+"; left as found")
	}
	return nil
}

func describeTopics(names []string) string {
	const shown = 20
	switch {
	case len(names) == 1:
		return "topic " + names[0]
	case len(names) > shown:
		return fmt.Sprintf("topics %s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return "topics " + strings.Join(names, ", ")
}

// isRestored reports whether an existing target is what a seeding of this kind has made of the named source.
func (j *seedJob) isRestored(ctx context.Context, own *manifest.Archive, t *Topic, source string) (bool, error) {
	if j.Mode == Copy {
		p, err := j.loadPlan(ctx, t.targetID)
		return p.Done && p.Method == byFiles && p.Topic == source, err
	}
	if own == nil {
		return false, nil
	}
	record, err := own.Topic(ctx, t.Name, t.targetID)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return record.Predecessor.Topic == source && record.Predecessor.Clone == (j.Mode == Clone), err
}

// chooseArchive picks between the target cluster's own archive, which may be nil, and the latest of the others.
// The own one exists as soon as an agent has started, so its being there decides nothing.
func (j *seedJob) chooseArchive(ctx context.Context, own *manifest.Archive) (*manifest.Archive, error) {
	if j.Source != "" || own == nil {
		return manifest.Open(ctx, j.store, j.Source)
	}
	all, err := manifest.OpenAll(ctx, j.store)
	if err != nil {
		return nil, err
	}
	others := slices.DeleteFunc(slices.Clone(all), func(a *manifest.Archive) bool { return a.Cluster() == own.Cluster() })
	if len(others) == 0 {
		return own, nil
	}
	other, err := manifest.Latest(others)
	if err != nil {
		return nil, err
	}
	theirs, err := j.restorable(ctx, other)
	if err != nil || len(theirs) == 0 {
		return own, err
	}
	deleted, err := j.deletedTopics(ctx, own, other)
	if err != nil {
		return nil, err
	}
	return j.chooseBetween(own, other, deleted, theirs)
}

// chooseBetween is given the topics that the request could bring back from each archive. The other one has some.
func (j *seedJob) chooseBetween(own, other *manifest.Archive, deleted, theirs []manifest.Topic) (*manifest.Archive, error) {
	// A staging cluster clones its source again. Any other may mean to clone a topic of its own.
	if len(deleted) == 0 || j.Mode == Clone && slices.Contains(own.Succeeds().Clones, other.Cluster()) {
		return other, nil
	}
	// A linked topic has all that its predecessor had. Any other of the same name is a rival.
	for _, t := range deleted {
		if len(t.Joints) == 0 && slices.ContainsFunc(theirs, func(o manifest.Topic) bool { return o.Name == t.Name }) {
			return nil, fmt.Errorf("topic %s is in %w: %s, %s", t.Name, manifest.ErrWhichArchive, own.Cluster(), other.Cluster())
		}
	}
	if !slices.Contains(own.Succeeds().Continues, other.Cluster()) {
		return nil, fmt.Errorf("the topics are in %w: %s, %s", manifest.ErrWhichArchive, own.Cluster(), other.Cluster())
	}
	return own, nil
}

// restorable returns an archive's topics that the request matches.
func (j *seedJob) restorable(ctx context.Context, a *manifest.Archive) ([]manifest.Topic, error) {
	topics, unread, err := a.Topics(ctx, j.options.Match)
	return slices.DeleteFunc(topics, func(t manifest.Topic) bool { return t.State == manifest.Purged }),
		errors.Join(append(unread, err)...)
}

// deletedTopics returns those of the target's own archive that the request could bring back.
func (j *seedJob) deletedTopics(ctx context.Context, own, other *manifest.Archive) (deleted []manifest.Topic, _ error) {
	topics, err := j.restorable(ctx, own)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, t := range topics {
		names = append(names, t.Name)
	}
	cluster, err := j.client.lookUpCluster(ctx, names)
	if err != nil {
		return nil, err
	}
	for _, t := range topics {
		// A live topic counts only under a new name: else it is what an earlier run has made, or is in the way.
		if _, renamed := j.options.Rename[t.Name]; cluster.topics[t.Name].id == t.ID && !renamed {
			continue
		}
		p, err := loadPlan(ctx, other, t.ID)
		if err != nil {
			return nil, err
		}
		if !p.Abandoned {
			deleted = append(deleted, t)
		}
	}
	return deleted, nil
}
