package retention

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Pass says what a pass over the catalog covers. The zero Pass covers all.
type Pass struct {
	// Match chooses topics by name and id.
	Match func(name, id string) bool
	// Confirm ends the wait of a policy that keeps less or that offloading has
	// stopped, and lifts the brake on mass deletion if Match leaves out no topic
	// that awaits purge. It does not end a deleted topic's grace.
	Confirm bool
	// Policy gives a policy to apply to the topics that have one, as far as it keeps more.
	Policy func(topic string) manifest.Policy
	// Choose picks, from all partitions, those to expire and sweep.
	Choose func([]layout.Partition) []layout.Partition
	// Spared, if set, makes sweeps spare what may be another agent's upload
	// under way, until a second pass finds it too.
	Spared *Spared
}

// Outcome is how a pass left the catalog.
type Outcome struct {
	// Topics are the records of those that it chose.
	Topics []manifest.Topic
	// Braked means that purges wait for a confirmation.
	Braked bool
	// Spread means that every record was read, and amended if it had to be.
	Spread bool
	// NextPurge is when the next grace ends, or zero.
	NextPurge time.Time
	// Resumed names the offloaded topics whose retention 'topic' this pass has confirmed.
	Resumed []string
	// Waiting is what shortened retentions will remove.
	Waiting []Deletion
	// Stopped has the joint of each partition whose adopted history stops the retention 'topic'.
	Stopped map[layout.Partition]int64
	// Held has an error for each hold that has kept something, and one if this
	// cluster cannot prove a topic's deletion.
	Held []error
	// Findings are those of the sweeps that had any.
	Findings []Findings
}

type pass struct {
	*Collector
	Pass
	liftBrake bool

	mu      sync.Mutex
	outcome Outcome
	errs    []error
}

// Collect applies the catalog: it finds deleted topics and purges those that
// are due, then expires and sweeps partitions. It goes on past whatever fails,
// and returns all the errors.
func (c *Collector) Collect(ctx context.Context, what Pass) (Outcome, error) {
	// Nothing else reads the archive's record while there is nothing to upload or delete.
	if _, err := c.Archive.Record(ctx); err != nil {
		return Outcome{}, err
	}
	all, unread, err := c.Archive.Topics(ctx, func(_, _ string) bool { return true })
	if err != nil {
		return Outcome{}, err
	}
	p := &pass{Collector: c, Pass: what, errs: unread, outcome: Outcome{Stopped: map[layout.Partition]int64{}}}
	proved := c.Brokers != nil && p.note(c.findDeleted(ctx, all))
	matches := func(t manifest.Topic) bool { return p.Match == nil || p.Match(t.Name, t.ID) }
	// The brake counts topics, so confirming some would release the rest as well.
	p.liftBrake = !slices.ContainsFunc(all, func(t manifest.Topic) bool { return awaitsPurge(t) && !matches(t) })
	var chosen []*manifest.Topic
	p.outcome.Spread = len(unread) == 0
	for i := range all {
		switch {
		case !matches(all[i]):
		case p.note(p.updateRecord(ctx, &all[i])):
			chosen = append(chosen, &all[i])
		default:
			p.outcome.Spread = false
		}
	}
	// A record that cannot be read may be one more that awaits purge.
	unknown := slices.Repeat([]manifest.Topic{{State: manifest.Deleted, Policy: manifest.Policy{Purge: true}}}, len(unread))
	p.outcome.Braked = Braked(slices.Concat(all, unknown))
	var others []manifest.Topic // those that this pass has not just purged
	for _, topic := range chosen {
		before := topic.State
		if proved && awaitsPurge(*topic) && (topic.PurgeConfirmed || !p.outcome.Braked) {
			p.purgeWhenDue(ctx, topic)
		}
		if p.outcome.Topics = append(p.outcome.Topics, *topic); topic.State == before {
			others = append(others, *topic)
		}
	}
	p.applyRetention(ctx, others)
	return p.outcome, errors.Join(p.errs...)
}

// note keeps an error, and reports whether there was none.
func (p *pass) note(err error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	into := &p.errs
	if errors.Is(err, ErrHeld) || errors.Is(err, cluster.ErrNoProof) {
		into = &p.outcome.Held
	}
	if err != nil && !slices.ContainsFunc(*into, func(other error) bool { return other.Error() == err.Error() }) {
		*into = append(*into, err)
	}
	return err == nil
}

// updateRecord applies a confirmation, or a policy that keeps more, to a topic's record.
func (p *pass) updateRecord(ctx context.Context, topic *manifest.Topic) error {
	if p.Policy != nil && topic.State != manifest.Purged && topic.Policy != (manifest.Policy{}) {
		policy := p.Policy(topic.Name)
		if KeepingMore(topic.Policy, policy) != topic.Policy {
			return p.update(ctx, topic, func(t *manifest.Topic) { t.Policy = KeepingMore(t.Policy, policy) })
		}
	}
	waits := len(topic.Earlier) > 0 || awaitsPurge(*topic) || StoppedByOffloading(*topic)
	if !p.Confirm || !waits || topic.Hold || adopted(*topic) {
		return nil
	}
	if _, _, err := p.checkDeletable(ctx, *topic); errors.Is(err, ErrHeld) {
		p.note(err) // a release must not set off what was confirmed under the hold
		return nil
	} else if err != nil {
		return err
	}
	confirmed := topic.Policy
	stopped := StoppedByOffloading(*topic)
	err := p.update(ctx, topic, func(t *manifest.Topic) {
		if t.Policy == confirmed { // one that has come since was not the one confirmed
			t.Earlier, t.PurgeConfirmed = nil, t.PurgeConfirmed || p.liftBrake && awaitsPurge(*t)
			t.Offloaded = t.Offloaded && !StoppedByOffloading(*t)
		}
	})
	if stopped && !topic.Offloaded {
		p.outcome.Resumed = append(p.outcome.Resumed, topic.Name)
	}
	return err
}

func (p *pass) purgeWhenDue(ctx context.Context, topic *manifest.Topic) {
	if purgeDue(*topic, p.localTime()) && !p.note(p.purge(ctx, topic)) {
		return
	}
	if next := &p.outcome.NextPurge; awaitsPurge(*topic) && (next.IsZero() || purgeAt(*topic).Before(*next)) {
		*next = purgeAt(*topic)
	}
}
