package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/access"
	"github.com/sediment-kafka/sediment/manifest"
)

const createdByAnother = "another client has created it during the restore, and it may be taking records at the wrong " +
	"offsets; stop that client, and delete the topic"

// createTopics is the coordinator's last phase. A topic takes no record until it is checked and linked.
func (j *seedJob) createTopics(ctx context.Context) (err error) {
	if err := j.readPlan(ctx); err != nil {
		return err
	}
	var target *manifest.Archive
	if j.plan.Mode != Copy {
		if target, err = j.openTarget(ctx); err == nil {
			err = j.announce(ctx, target, j.plan.names())
		}
	}
	for _, step := range []func(context.Context) error{j.create, j.checkReplicas} {
		if err == nil {
			err = step(ctx)
		}
		if err == nil {
			err = j.noteTargets(ctx)
		}
	}
	if err == nil {
		err = j.settle(ctx, target)
	}
	if err == nil {
		err = j.openTopics(ctx)
	}
	if err != nil {
		return err
	}
	return j.nextPhase(ctx)
}

// create creates the topics that have no id yet, and learns their ids.
func (j *seedJob) create(ctx context.Context) error {
	missing := slices.DeleteFunc(slices.Clone(j.plan.Topics), func(t seedTopic) bool { return t.TargetID != "" || t.Failure != "" })
	refused, err := j.client.createClosed(ctx, missing)
	if err != nil {
		return err
	}
	var names []string
	for _, t := range missing {
		if refused[t.Name] == nil {
			names = append(names, t.Name)
		}
	}
	var cluster clusterView
	err = retry(ctx, func() (err error) {
		cluster, err = j.client.lookUpCluster(ctx, names)
		if err == nil && len(cluster.topics) < len(names) {
			return errors.New("the topics were created, and the brokers do not know them all yet")
		}
		return err
	})
	if err != nil {
		return err
	}
	// Only its being closed tells a topic that an interrupted run has created from someone else's.
	ours, err := j.client.closedTopics(ctx, names)
	if err != nil {
		return err
	}
	for i := range j.plan.Topics {
		switch t := &j.plan.Topics[i]; {
		case refused[t.Name] != nil:
			t.Failure = fmt.Sprint("the target refused to create it: ", refused[t.Name])
		case ours[t.Name]:
			t.TargetID = cluster.topics[t.Name].id
		case cluster.topics[t.Name].id != "":
			t.Failure = createdByAnother
		}
	}
	return nil
}

// noteTargets saves what has become of the topics.
func (j *seedJob) noteTargets(ctx context.Context) error {
	for i, t := range j.topics {
		planned := j.plan.Topics[i]
		t.targetID, t.Absent = planned.TargetID, planned.TargetID == "" || planned.Failure != ""
	}
	return j.savePlanAsIs(ctx)
}

// settle deletes the topics that have failed, which hold no new record, and records the others in the store.
func (j *seedJob) settle(ctx context.Context, target *manifest.Archive) error {
	err := j.eachTopic(ctx, func(ctx context.Context, _ int, t *Topic) (err error) {
		if t.targetID == "" {
			return nil
		}
		if target == nil { // later restores go by this plan, as after one into stopped brokers
			p := t.plan
			p.Done, p.Abandoned = !t.Absent, t.Absent
			err = j.replacePlan(ctx, t.targetID, p)
		}
		if err == nil && t.Absent {
			err = j.client.deleteTopic(ctx, t.Name, t.targetID)
		}
		return err
	})
	if err != nil || target == nil {
		return err
	}
	if err := j.link(ctx, target); err != nil {
		return err
	}
	return j.announce(ctx, target, nil)
}

func (j *seedJob) restored() []*Topic {
	return slices.DeleteFunc(slices.Clone(j.topics), func(t *Topic) bool { return t.Absent })
}

// openTopics commits the groups, and lets producers in. A group that fails is
// no reason to keep its topics closed: conclude tries it again, and reports it.
func (j *seedJob) openTopics(ctx context.Context) error {
	var unread map[string]bool
	if j.Groups {
		var err error
		unread, err = j.client.restoreGroups(ctx, j.archive, j.restored(), false)
		j.plan.Groups = err == nil
	}
	logs := map[*Topic]restoredLog{}
	for _, t := range j.restored() {
		log := restoredLog{Oldest: -1, Archived: t.Linked, Unread: unread[t.Name] || j.Groups && !j.plan.Groups}
		for _, x := range t.plan.Partitions {
			log.Largest = max(log.Largest, x.Bytes)
			if x.Oldest >= 0 && (log.Oldest < 0 || x.Oldest < log.Oldest) {
				log.Oldest = x.Oldest
			}
		}
		logs[t] = log
	}
	if err := j.client.openAll(ctx, logs); err != nil {
		return fmt.Errorf("open the topics to producers: %w", err)
	}
	if j.ACLs { // last, since they can lock this very client out
		notes, err := j.restoreAccess(ctx, false)
		j.result.Notes, j.plan.ACLs = append(j.result.Notes, notes...), err == nil
	}
	return j.savePlanAsIs(ctx)
}

func (j *seedJob) restoreAccess(ctx context.Context, dryRun bool) (notes []string, _ error) {
	saved, err := access.Load(ctx, j.archive)
	if err != nil {
		return nil, fmt.Errorf("--acls: %w", err)
	}
	options := access.Options{Topics: map[string]string{}, SameCluster: j.archive.ClusterID() == j.host.clusterID, DryRun: dryRun}
	for _, t := range j.topics {
		if dryRun || !t.Absent {
			options.Topics[t.Source.Name] = t.Name
		}
	}
	notes, err = access.Restore(ctx, j.client.admin, saved, options)
	if err != nil {
		return notes, fmt.Errorf("--acls: %w", err)
	}
	return notes, nil
}

// conclude tidies this host up after the seeding, and reports its result. It restores the groups
// and the ACLs if they are still wanted: they may have failed, or the first run may not have asked.
func (j *seedJob) conclude(ctx context.Context) error {
	if err := j.readPlan(ctx); err != nil {
		return err
	}
	failures := append(j.plan.refusals(), j.host.clear(), j.records.unmark(ctx, j.state.ID, j.host.node))
	for _, t := range j.plan.Topics {
		if t.Failure != "" {
			failures = append(failures, fmt.Errorf("topic %s was not restored: %s. Run the same command again on each host",
				t.Name, t.Failure))
		}
	}
	if j.Groups && !j.plan.Groups {
		_, err := j.client.restoreGroups(ctx, j.archive, j.restored(), false)
		failures = append(failures, err)
	}
	if j.ACLs && !j.plan.ACLs {
		notes, err := j.restoreAccess(ctx, false)
		j.result.Notes, failures = append(j.result.Notes, notes...), append(failures, err)
	}
	for _, t := range j.topics {
		t.Notes = distinct(t.Notes)
	}
	j.result.Notes = distinct(j.result.Notes)
	return partially(errors.Join(failures...))
}

func partially(err error) error {
	if err == nil {
		return nil
	}
	return PartialError{err}
}
