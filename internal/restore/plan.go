package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/versioned"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const planFormat = 1

type method string

const (
	byFiles     method = "files"
	byProducing method = "produce"
)

// plan fixes what goes into one target topic. The archive may grow, and the
// clock moves, but replicas and resumed runs must get the same records.
type plan struct {
	Format   int    `json:"format"`
	Method   method `json:"method"`
	Topic    string `json:"topic"`
	TopicID  string `json:"topic_id"`
	From     Time   `json:"from,omitzero"`
	Until    Time   `json:"until,omitzero"`
	Diverged int    `json:"diverged,omitzero"`
	// ProducerID is shared by all runs that produce, so that brokers refuse a record twice.
	ProducerID    int64 `json:"producer_id,omitzero"`
	ProducerEpoch int16 `json:"producer_epoch,omitzero"`
	Done          bool  `json:"done,omitzero"`
	// Abandoned means that the target failed its check, and was deleted.
	Abandoned bool `json:"abandoned,omitzero"`
	// Local is set if only a tail of this length is restored.
	Local      *manifest.Milliseconds `json:"local_ms,omitempty"`
	Partitions []partitionPlan        `json:"partitions"`
	// Relaxed has the target's configs that are changed while it is produced to,
	// with the override that each gets back, or "" for none.
	Relaxed map[string]string `json:"relaxed,omitempty"`

	// saved means that it is in the catalog.
	saved bool
}

var planCodec = versioned.Codec[plan]{
	Format: planFormat, Check: (*plan).check, Remedy: errors.New("delete the target topic to start again"),
}

func (p *plan) check() error {
	if p.Method != byFiles && p.Method != byProducing {
		return fmt.Errorf("unknown method %q", p.Method)
	}
	return nil
}

// partitionPlan is the offsets to restore of one partition.
type partitionPlan struct {
	manifest.Range
	// Start is where the archive started, and Oldest the earliest timestamp to restore, or one before it.
	Start  int64 `json:"start,omitzero"`
	Oldest int64 `json:"oldest,omitzero"`
	// Horizon is where the archive ended. No later marker counts.
	Horizon int64            `json:"horizon"`
	Bytes   int64            `json:"bytes"`
	Gaps    []manifest.Range `json:"gaps,omitempty"`
	Damaged []manifest.Range `json:"damaged,omitempty"`
	// Erased counts the records that erasures had taken out of the entries from First on.
	Erased int64 `json:"erased,omitzero"`
}

func (x partitionPlan) skipped() (skipped []manifest.Range) {
	for _, r := range slices.Concat(x.Gaps, x.Damaged) {
		r = r.Intersect(x.Range)
		if r.Len() > 0 {
			skipped = append(skipped, r)
		}
	}
	slices.SortFunc(skipped, func(a, b manifest.Range) int { return cmp.Compare(a.First, b.First) })
	return skipped
}

func within(ranges []manifest.Range, offset int64) bool {
	return slices.ContainsFunc(ranges, func(r manifest.Range) bool { return r.First <= offset && offset < r.End })
}

// matches lets a later run leave the times out.
func (p plan) matches(o Options) bool {
	same := func(planned, asked Time) bool {
		return asked.Text == "" || asked.Text == planned.Text || planned.Text != "" && asked.Timestamp == planned.Timestamp
	}
	return same(p.From, o.From) && same(p.Until, o.Until) && p.Diverged == o.Reader.Diverged
}

func (p plan) String() string {
	text := fmt.Sprintf("--topic %s --topic-id %s", p.Topic, p.TopicID)
	if p.From.Text != "" {
		text += " --from-time " + p.From.Text
	}
	if p.Until.Text != "" {
		text += " --until-time " + p.Until.Text
	}
	if p.Diverged > 0 {
		text += fmt.Sprint(" --diverged=", p.Diverged)
	}
	return text
}

func (j *job) planKey(targetID string) string {
	return layout.RestoreKey(j.archive.Cluster(), targetID)
}

// loadPlan returns the zero plan where there is none.
func (j *job) loadPlan(ctx context.Context, targetID string) (plan, error) {
	return loadPlan(ctx, j.archive, targetID)
}

func loadPlan(ctx context.Context, source *manifest.Archive, targetID string) (plan, error) {
	p, _, err := planCodec.Load(ctx, source.Store(), layout.RestoreKey(source.Cluster(), targetID))
	if errors.Is(err, store.ErrNotFound) {
		return plan{}, nil
	}
	p.saved = err == nil
	return p, err
}

// savePlan stores a new plan, or adopts that of a run which came first.
func (j *job) savePlan(ctx context.Context, t *Topic) error {
	if t.plan.saved {
		return nil
	}
	mine := t.plan
	_, err := planCodec.Save(ctx, j.archive.Store(), j.planKey(t.targetID), &mine, store.Absent)
	t.plan.saved = err == nil
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	winner, err := j.loadPlan(ctx, t.targetID)
	if err != nil {
		return err
	}
	if winner.TopicID != mine.TopicID || winner.Method != mine.Method || !winner.matches(j.Options) ||
		len(winner.Partitions) < len(mine.Partitions) {
		return fmt.Errorf("another restore into topic %s has just begun, of %s", t.Name, winner)
	}
	t.plan = winner
	return nil
}

// replacePlan stores the plan of a target that only this run can know of.
func (j *job) replacePlan(ctx context.Context, targetID string, p plan) error {
	_, err := planCodec.Update(ctx, j.archive.Store(), j.planKey(targetID), func(stored *plan) error {
		*stored = p
		return nil
	})
	return err
}

// planKeeper has the stored plans of a job's topics.
type planKeeper interface {
	// amendPlan returns the plan as it is stored afterwards. change may run several times.
	amendPlan(ctx context.Context, t *Topic, change func(*plan)) (plan, error)
}

// amendPlan implements planKeeper for the plans that go by their target's id.
func (j *job) amendPlan(ctx context.Context, t *Topic, change func(*plan)) (plan, error) {
	return planCodec.Update(ctx, j.archive.Store(), j.planKey(t.targetID), func(p *plan) error {
		if p.Format == 0 || len(p.Partitions) != len(t.plan.Partitions) {
			return fmt.Errorf("the plan for topic %s was removed from the catalog while it was in use", t.Name)
		}
		change(p)
		return nil
	})
}

func (j *job) updatePlan(ctx context.Context, t *Topic, change func(*plan)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, err := j.plans.amendPlan(ctx, t, change)
	if err != nil {
		return err
	}
	p.saved = true
	t.plan = p
	return nil
}

// currentPlan is safe while partitions are worked on.
func (t *Topic) currentPlan() plan {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.plan
}
