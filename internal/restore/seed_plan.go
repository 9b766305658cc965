package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// fixPlan is the coordinator's part in planning. It finds what can refuse the restore before it seals anything.
func (j *seedJob) fixPlan(ctx context.Context) error {
	err := j.readPlan(ctx)
	if errors.Is(err, store.ErrNotFound) {
		err = j.draftPlan(ctx)
		if err != nil && ctx.Err() == nil { // the other hosts would wait in vain
			return errors.Join(err, j.updateState(ctx, func(s *seedState) { s.Phase, s.Reason = cancelled, err.Error() }))
		}
		if err == nil { // it tells a cancellation what may be sealed
			err = j.savePlanAsIs(ctx)
		}
	}
	if err != nil {
		return err
	}
	switch j.Mode {
	case Adopt:
		err = j.seal(ctx)
	case Copy:
		err = j.eachTopic(ctx, func(ctx context.Context, _ int, t *Topic) error { return j.hold(ctx, t) })
	case Clone:
	}
	if err == nil {
		err = j.savePlanAsIs(ctx)
	}
	if err == nil {
		err = j.nextPhase(ctx)
	}
	if err == nil && j.Mode == Adopt && j.state.Reason == cancelledByUser { // it may have come before the seal
		return j.unseal(ctx)
	}
	return err
}

// draftPlan works out the plan, and writes nothing.
func (j *seedJob) draftPlan(ctx context.Context) (err error) {
	if j.job == nil {
		if err := j.chooseTopics(ctx); err != nil {
			return err
		}
	}
	j.plan.Format, j.plan.Mode, j.plan.Source = seedFormat, j.Mode, j.archive.Cluster()
	if j.plan.Time, err = j.store.Now(ctx); err != nil {
		return err
	}
	creations, err := j.planCreations(ctx)
	if err != nil {
		return err
	}
	j.plan.Topics = make([]seedTopic, len(j.topics))
	err = j.eachTopic(ctx, func(ctx context.Context, _ int, t *Topic) error {
		t.Linked, t.plan = j.Mode != Copy, j.newPlan(t, byFiles)
		if t.Linked && !strings.Contains(t.Source.CleanupPolicy, "compact") { // the brokers serve a compacted topic's state
			t.plan.Local = new(manifest.Milliseconds(j.Local.Milliseconds()))
		}
		return j.checkLayers(ctx, t)
	})
	if err != nil {
		return err
	}
	j.listPartitions()
	if err := j.eachPartition(ctx, j.planSeed); err != nil {
		return err
	}
	assigner := newAssigner(j.host.brokers, rand.N(len(j.host.brokers)))
	for i, t := range j.topics {
		replicas := int(creations[i].Replicas)
		if replicas < 1 || replicas > len(j.host.brokers) {
			return fmt.Errorf("topic %s is to have %d replicas, and %d brokers are running", t.Name, replicas, len(j.host.brokers))
		}
		j.plan.Topics[i] = seedTopic{Name: t.Name, Configs: creations[i].Configs}
		for range t.plan.Partitions {
			j.plan.Topics[i].Replicas = append(j.plan.Topics[i].Replicas, assigner.next(replicas))
		}
	}
	if creations[0].Replicas == 1 && j.ReplicationFactor == 0 && len(j.host.brokers) > 1 {
		j.result.Notes = append(j.result.Notes,
			"each partition has one replica, which is the cluster's default; --replication-factor sets another number")
	}
	if !j.ACLs {
		return nil
	}
	notes, err := j.restoreAccess(ctx, true)
	if j.options.DryRun {
		j.result.Notes = append(j.result.Notes, notes...)
	}
	return err
}

// planCreations drops the topics that the target would refuse, so that the others go on.
func (j *seedJob) planCreations(ctx context.Context) (creations []creation, _ error) {
	all := make([]creation, len(j.topics))
	err := j.eachTopic(ctx, func(ctx context.Context, i int, t *Topic) error {
		all[i], t.Err = j.client.planCreation(ctx, t, j.ReplicationFactor)
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	var accepted []*Topic
	for i, t := range j.topics {
		if t.Err == nil {
			accepted, creations = append(accepted, t), append(creations, all[i])
		} else {
			j.plan.Refused = append(j.plan.Refused, fmt.Sprintf("topic %s is left out: %v", t.Name, t.Err))
		}
	}
	if len(accepted) == 0 {
		return nil, j.topics[0].Err
	}
	j.topics = accepted
	return creations, nil
}

// planSeed plans one partition, and tries the keys of what is to be downloaded.
func (j *seedJob) planSeed(ctx context.Context, t *Topic, p *Partition) error {
	source := t.Source.Partition(p.Index)
	x, bounds, entries, err := j.planPartition(ctx, t.plan, source)
	if err != nil {
		return err
	}
	t.plan.Partitions[p.Index] = x
	for _, note := range caveats(&t.Source, x.Range, bounds, entries) {
		t.note("partition %d %s", p.Index, note)
	}
	if t.Linked {
		gaps, err := j.reader.Gaps(ctx, source, manifest.Range{End: x.First})
		if err != nil {
			return err
		}
		if len(gaps) > 0 {
			t.note("partition %d has gaps in its history, at offsets %s", p.Index, formatRanges(gaps))
		}
	}
	return j.checkEntryKeys(ctx, x, entries)
}

func (j *seedJob) listPartitions() {
	for _, t := range j.topics {
		t.Partitions = make([]Partition, len(t.plan.Partitions))
		for index := range t.Partitions {
			t.Partitions[index].Index = int32(index)
		}
		t.describe()
	}
}

// savePlanAsIs stores all that the coordinator has found out. No other host writes the plan meanwhile.
func (j *seedJob) savePlanAsIs(ctx context.Context) error {
	for i, t := range j.topics {
		j.plan.Topics[i].Plan, j.plan.Topics[i].Notes = t.plan, distinct(t.Notes)
	}
	j.plan.Notes = distinct(j.result.Notes)
	_, err := j.records.updatePlan(ctx, j.state.ID, func(p *seedPlan) error {
		*p = j.plan
		return nil
	})
	return err
}

// distinct drops the notes that a repeated step has made again.
func distinct(notes []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(notes), func(note string) bool {
		repeated := seen[note]
		seen[note] = true
		return repeated
	})
}

// readPlan makes the job's topics those of the stored plan.
func (j *seedJob) readPlan(ctx context.Context) error {
	stored, err := j.records.loadPlan(ctx, j.state.ID)
	if err != nil {
		return err
	}
	if j.job == nil || !slices.Equal(j.plan.names(), stored.names()) {
		if err := j.readSources(ctx, stored); err != nil {
			return err
		}
	}
	j.plan, j.result.Notes = stored, stored.Notes
	for i, t := range j.topics {
		planned := stored.Topics[i]
		t.plan, t.Notes, t.targetID = planned.Plan, planned.Notes, planned.TargetID
		t.Linked, t.Absent = stored.Mode != Copy, planned.TargetID == "" || planned.Failure != ""
	}
	j.listPartitions()
	return nil
}

func (j *seedJob) readSources(ctx context.Context, stored seedPlan) error {
	source, err := manifest.Open(ctx, j.store, stored.Source)
	if err != nil {
		return err
	}
	if j.job != nil {
		j.reader.Close()
	}
	j.useSource(source)
	for _, name := range stored.names() {
		j.topics = append(j.topics, &Topic{Name: name})
	}
	return j.eachTopic(ctx, func(ctx context.Context, i int, t *Topic) (err error) {
		t.Source, err = source.Topic(ctx, stored.Topics[i].Plan.Topic, stored.Topics[i].Plan.TopicID)
		if errors.Is(err, store.ErrNotFound) {
			return fmt.Errorf("the record of its source is gone from archive %s; %w", stored.Source, manifest.NeedsRepair(stored.Source))
		}
		return err
	})
}

// amendPlan implements planKeeper.
func (j *seedJob) amendPlan(ctx context.Context, t *Topic, change func(*plan)) (plan, error) {
	i := slices.Index(j.topics, t)
	stored, err := j.records.updatePlan(ctx, j.state.ID, func(p *seedPlan) error {
		if len(p.Topics) != len(j.topics) {
			return errors.New("the restore's plan was removed from the store while it was in use")
		}
		change(&p.Topics[i].Plan)
		return nil
	})
	if err != nil {
		return plan{}, err
	}
	return stored.Topics[i].Plan, nil
}

// rehearse is a dry run.
func (j *seedJob) rehearse(ctx context.Context) (err error) {
	if j.state, _, err = j.records.loadState(ctx); err != nil {
		return err
	}
	current, err := j.isCurrent(ctx, j.state)
	switch {
	case err != nil:
		return err
	case current && j.state.Phase != planning:
		err = j.readPlan(ctx)
		j.result.Earlier = j.state.Phase == finished
	default:
		j.state = seedState{Phase: planning}
		err = j.draftPlan(ctx)
	}
	if err == nil && j.state.Phase != creating && j.state.Phase != finished {
		err = j.host.assign(j.state.ID, j.ownSeeds())
	}
	if err != nil || j.result.Earlier {
		return err
	}
	j.result.Notes = append(j.result.Notes, "the restore must run on "+j.describeHosts(j.plan.nodes()))
	if j.Groups {
		_, err = j.client.restoreGroups(ctx, j.archive, j.topics, true)
	}
	return partially(errors.Join(append(j.plan.refusals(), err)...))
}

// assigner spreads replicas evenly over brokers, and each partition's over racks.
type assigner struct {
	// brokers take turns by rack.
	brokers []broker
	turn    int
}

func newAssigner(brokers map[int32]broker, turn int) *assigner {
	a := &assigner{turn: turn}
	rank, inRack := map[int32]int{}, map[string]int{}
	for _, node := range slices.Sorted(maps.Keys(brokers)) {
		b := brokers[node]
		rank[node], a.brokers = inRack[b.Rack], append(a.brokers, b)
		inRack[b.Rack]++
	}
	slices.SortFunc(a.brokers, func(x, y broker) int {
		return cmp.Or(cmp.Compare(rank[x.Node], rank[y.Node]), cmp.Compare(x.Rack, y.Rack))
	})
	return a
}

// next returns a partition's replicas, the preferred leader first. The followers
// shift with each lap, so that a broker's partitions fail over to many others.
func (a *assigner) next(replicas int) (nodes []int32) {
	n := len(a.brokers)
	leader, lap := a.turn%n, a.turn/n
	a.turn++
	candidates := []broker{a.brokers[leader]}
	for i := range n - 1 {
		candidates = append(candidates, a.brokers[(leader+1+(lap+i)%(n-1))%n])
	}
	inRack := map[string]int{}
	for len(nodes) < replicas {
		b := slices.MinFunc(candidates, func(x, y broker) int { return cmp.Compare(inRack[x.Rack], inRack[y.Rack]) })
		candidates = slices.DeleteFunc(candidates, func(other broker) bool { return other == b })
		nodes = append(nodes, b.Node)
		inRack[b.Rack]++
	}
	return nodes
}
