package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/manifest"
)

// ErrNoTopic means that the options select no topic that can be restored.
var ErrNoTopic = errors.New("no topic to restore")

// choose finds each topic's source. targetID returns "" for a target that does not exist.
func (j *job) choose(ctx context.Context, targetID func(name string) (string, error)) error {
	incarnations, err := j.candidates(ctx)
	if err != nil {
		return err
	}
	sources, err := j.targetNames(incarnations)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Values(sources)) {
		t := &Topic{Name: j.targetName(name)}
		if t.targetID, err = targetID(t.Name); err != nil {
			return err
		}
		t.Absent = t.targetID == ""
		if !t.Absent {
			if t.plan, err = j.loadPlan(ctx, t.targetID); err != nil {
				return err
			}
		}
		if err := j.chooseSource(ctx, t, incarnations[name]); err != nil {
			return err
		}
		j.topics = append(j.topics, t)
	}
	return nil
}

// targetNames returns the name of each target's source.
func (j *job) targetNames(incarnations map[string][]manifest.Topic) (map[string]string, error) {
	sources := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(incarnations)) {
		target := j.targetName(name)
		if other, taken := sources[target]; taken {
			return nil, fmt.Errorf("topics %s and %s would both be restored as %s", other, name, target)
		}
		sources[target] = name
	}
	return sources, nil
}

func (j *job) targetName(source string) string {
	if name, renamed := j.Rename[source]; renamed {
		return name
	}
	return source
}

// candidates returns each name's incarnations, oldest first.
func (j *job) candidates(ctx context.Context) (map[string][]manifest.Topic, error) {
	topics, unread, err := j.archive.Topics(ctx, j.Match)
	if err = errors.Join(append(unread, err)...); err != nil {
		return nil, err
	}
	incarnations := map[string][]manifest.Topic{}
	for _, t := range topics {
		if t.State != manifest.Purged && !cluster.IsReservedTopic(j.targetName(t.Name)) {
			incarnations[t.Name] = append(incarnations[t.Name], t)
		}
	}
	switch {
	case len(topics) == 0:
		return nil, ErrNoTopic
	case len(incarnations) == 0:
		return nil, errors.New("each topic that matches has been purged from the archive, or is one of Kafka's own")
	}
	for _, name := range slices.Sorted(maps.Keys(j.Rename)) {
		if incarnations[name] == nil {
			return nil, fmt.Errorf("--rename names %s, which is not among the topics to restore", name)
		}
	}
	return incarnations, nil
}

// chooseSource passes over the target, which an agent may have put in the catalog already.
func (j *job) chooseSource(ctx context.Context, t *Topic, incarnations []manifest.Topic) error {
	if t.plan.saved {
		i := slices.IndexFunc(incarnations,
			func(s manifest.Topic) bool { return s.ID == t.plan.TopicID && s.Name == t.plan.Topic })
		if i < 0 || !t.plan.matches(j.Options) {
			return fmt.Errorf("topic %s is the target of another restore, of %s; "+
				"ask for the same, or delete the topic to start again", t.Name, t.plan)
		}
		t.Source = incarnations[i]
		return nil
	}
	incarnations = slices.DeleteFunc(incarnations, func(s manifest.Topic) bool { return s.ID == t.targetID })
	if len(incarnations) == 0 {
		return fmt.Errorf("topic %s on the target is the archived topic itself; "+
			"delete it, or restore under another name with --rename", t.Name)
	}
	incarnations, err := j.skipUnfinishedRestores(ctx, t, incarnations)
	if err != nil {
		return err
	}
	t.Source, _ = manifest.ChooseIncarnation(incarnations) // there is one, and none is purged
	if t.Source.State == manifest.Deleted {
		t.note("Kafka had deleted its source by %s", t.Source.DeletedAt.UTC().Format(time.RFC3339))
	}
	if slices.ContainsFunc(t.Source.Joints, func(joint manifest.Joint) bool { return joint.Offset < joint.Horizon }) {
		earlier := t.Source.Predecessor
		t.note("its source was itself restored with --until-time; --cluster %s --topic-id %s restores what that was cut from",
			earlier.Cluster, earlier.TopicID)
	}
	for _, older := range incarnations {
		switch {
		case older.ID == t.Source.ID:
		case older.Sealed && slices.ContainsFunc(incarnations, func(s manifest.Topic) bool { return s.Predecessor.TopicID == older.ID }):
			// It is part of a later one's history.
		default:
			t.note("the archive also has an older topic of this name; --topic-id %s restores that one", older.ID)
		}
	}
	return nil
}

// skipUnfinishedRestores drops the newest incarnations while they are unfinished restores of
// an older one. An agent archives such a target before the user deletes it to start again.
func (j *job) skipUnfinishedRestores(ctx context.Context, t *Topic, incarnations []manifest.Topic) ([]manifest.Topic, error) {
	for len(incarnations) > 1 {
		older, newest := incarnations[:len(incarnations)-1], incarnations[len(incarnations)-1]
		p, err := j.loadPlan(ctx, newest.ID)
		if err != nil && !errors.Is(err, manifest.ErrDamaged) {
			return nil, err
		}
		if err != nil || !slices.ContainsFunc(older, func(s manifest.Topic) bool { return s.ID == p.TopicID }) {
			break
		}
		if p.Method == byFiles && !p.Abandoned || p.Done {
			t.note("its source was itself restored, with %s, and may have less than that topic", p)
			break
		}
		t.note("passed over the newer topic id %s, the target of a restore that did not finish", newest.ID)
		incarnations = older
	}
	return incarnations, nil
}

// prepare puts a hold on the sources, works out the plans that are missing, and tries the keys.
func (j *job) prepare(ctx context.Context, how method) error {
	for _, t := range j.topics {
		if err := j.hold(ctx, t); err != nil {
			return err
		}
	}
	for _, t := range j.topics {
		if err := j.prepareTopic(ctx, t, how); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) prepareTopic(ctx context.Context, t *Topic, how method) error {
	if !t.plan.saved {
		if err := j.makePlan(ctx, t, how); err != nil {
			return err
		}
	}
	if err := j.checkKeys(ctx, t, t.unwritten(how)); err != nil {
		return err
	}
	return j.noteCaveats(ctx, t)
}

func (j *job) hold(ctx context.Context, t *Topic) error {
	written := t.plan.Done ||
		t.plan.Method == byFiles && !slices.ContainsFunc(t.Partitions, func(p Partition) bool { return !p.AlreadyRestored })
	if j.DryRun || t.Source.Hold || written {
		return nil
	}
	held, err := j.archive.UpdateTopic(ctx, t.Source.Name, t.Source.ID, func(s *manifest.Topic) error {
		s.Hold = true
		return nil
	})
	if err != nil {
		return fmt.Errorf("put a hold on topic %s, so that it is not deleted meanwhile: %w", t.Source.Name, err)
	}
	t.Source = held
	return nil
}
