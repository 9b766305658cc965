package uploader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// configRefresh is how often a topic's configs are compared with the catalog's.
const configRefresh = 10 * time.Minute

// topicObservation is what a writer knows of a topic.
type topicObservation struct {
	partitions int32
	seen       time.Time
	// described is set if the brokers have described this very incarnation.
	described *cluster.Topic
	// policy is set by an agent.
	policy *manifest.Policy
	// live means that a broker has just been seen to lead the topic.
	live bool
}

// write brings the topic's record up to date. It does not replace a record that is
// lost, which may have had a hold or a longer retention.
func (o topicObservation) write(ctx context.Context, engine *ingest.Engine, p layout.Partition) (manifest.Topic, error) {
	return engine.Archive.UpdateTopic(ctx, p.Topic, p.TopicID, func(t *manifest.Topic) error {
		if t.State == manifest.Purged {
			return fmt.Errorf("topic %s with id %s: %w", t.Name, t.ID, manifest.ErrTombstone)
		}
		isNew := t.Partitions == 0
		o.applyTo(t, isNew, engine.Now())
		if isNew {
			return engine.Archive.CheckTopicAbsence(ctx, *t)
		}
		return nil
	})
}

func (o topicObservation) applyTo(t *manifest.Topic, isNew bool, now time.Time) {
	if isNew || o.live && t.Policy == (manifest.Policy{}) && o.policy != nil {
		t.Seen = o.seen.UTC()
	}
	t.Partitions = max(t.Partitions, o.partitions)
	if o.described != nil {
		t.Partitions = max(t.Partitions, o.described.Partitions)
		t.Configs = o.described.Overrides
		retention.SetCleanupPolicy(t, o.described.CleanupPolicy, now)
	}
	if o.live {
		t.State, t.DeletedAt, t.PurgeConfirmed = manifest.Live, time.Time{}, false
	}
	switch {
	case o.policy == nil:
	case isNew:
		t.Policy = *o.policy
	case o.live: // only a leader's agent may shorten a retention
		t.SetPolicy(*o.policy, now)
	}
}

// topicOf returns the key of a partition's topic, which is its partition 0.
func topicOf(p layout.Partition) layout.Partition {
	p.Index = 0
	return p
}

// topicRegistry keeps the catalog's records of the topics that an agent leads up to
// date. It goes to the store only when something has changed. It is safe for concurrent use.
type topicRegistry struct {
	describe topicDescriber
	log      zerolog.Logger

	mu     sync.Mutex
	topics map[layout.Partition]*registeredTopic
}

type registeredTopic struct {
	// writing has a value while one of the topic's partitions does the work for all.
	writing chan struct{}

	// The registry's lock guards these.
	partitions int // that have retained it
	forgotten  int // times
	recorded   recordedTopic
	described  *cluster.Topic
	warned     bool
}

// recordedTopic is what was last written to the catalog, or found not to need writing.
type recordedTopic struct {
	checked     time.Time
	rule        Rule
	observation topicObservation
	// archived means that the catalog has a policy for the topic.
	archived bool
}

func (t recordedTopic) covers(rule Rule, partitions int32, live bool) bool {
	return !t.checked.IsZero() && t.rule == rule && t.observation.partitions >= partitions && (t.observation.live || !live)
}

func (t recordedTopic) stale(rule Rule, partitions int32, live bool, now time.Time) bool {
	return !t.covers(rule, partitions, live) || t.archived && now.Sub(t.checked) > configRefresh
}

// retain must come before any other call for a partition. After the release of its
// last partition, a topic's record is written again when it is next led.
func (r *topicRegistry) retain(p layout.Partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.topics == nil {
		r.topics = map[layout.Partition]*registeredTopic{}
	}
	if r.topics[topicOf(p)] == nil {
		r.topics[topicOf(p)] = &registeredTopic{writing: make(chan struct{}, 1)}
	}
	r.topics[topicOf(p)].partitions++
}

func (r *topicRegistry) release(p layout.Partition) {
	r.update(p, func(t *registeredTopic) {
		t.partitions--
		if t.partitions == 0 {
			delete(r.topics, topicOf(p))
		}
	})
}

func (r *topicRegistry) update(p layout.Partition, change func(*registeredTopic)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(r.topics[topicOf(p)])
}

func (r *topicRegistry) get(p layout.Partition) registeredTopic {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *r.topics[topicOf(p)]
}

func (t *registeredTopic) forget() { t.recorded, t.forgotten = recordedTopic{}, t.forgotten+1 }

// forget has a topic's record written again.
func (r *topicRegistry) forget(p layout.Partition) { r.update(p, (*registeredTopic).forget) }

func (r *topicRegistry) forgetAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.topics {
		t.forget()
	}
}

// stale reports whether record has anything to do for a leader.
func (r *topicRegistry) stale(p layout.Partition, rule Rule, partitions int32, now time.Time) bool {
	return r.get(p).recorded.stale(rule, partitions, true, now)
}

func (r *topicRegistry) archived(p layout.Partition) bool { return r.get(p).recorded.archived }

// kafkaRetention returns a topic's own retention, as the brokers last described it.
func (r *topicRegistry) kafkaRetention(p layout.Partition) kafkaRetention {
	return kafkaRetentionOf(r.get(p).described)
}

// record returns once the catalog has the topic with the rule's policy. A topic that
// is not uploaded gets no record, and no policy unless an agent archived it before;
// archived says whether it has one. It refuses to upload to a rewound archive.
func (r *topicRegistry) record(
	ctx context.Context, conn *connection, p layout.Partition, rule Rule, partitions int32, live bool,
) (archived bool, _ error) {
	if conn.err != nil {
		if rule.Upload && r.get(p).described == nil {
			r.config(p).fetch(ctx) // the margin needs it most while the store is down
		}
		return false, conn.err
	}
	if rule.Upload {
		if err := conn.rewound.check(ctx, conn.engine.Archive); err != nil {
			return false, err
		}
	}
	writing := r.get(p).writing
	writing <- struct{}{}
	defer func() { <-writing }()
	before := r.get(p)
	if !before.recorded.stale(rule, partitions, live, time.Now()) {
		return before.recorded.archived, nil
	}
	next := recordedTopic{
		checked: time.Now(), rule: rule, archived: before.recorded.archived || rule.Upload,
		observation: topicObservation{partitions: partitions, seen: conn.engine.Now(), policy: &rule.Policy, live: live},
	}
	if !next.archived {
		record, err := conn.engine.Archive.Topic(ctx, p.Topic, p.TopicID)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return false, err
		}
		next.archived = record.Policy != manifest.Policy{}
	}
	if next.archived {
		next.observation.described = r.config(p).fetch(ctx)
		if err := next.writeChanges(ctx, conn.engine, p, before.recorded); err != nil {
			return false, err
		}
	}
	r.update(p, func(t *registeredTopic) {
		if t.forgotten == before.forgotten {
			t.recorded = next
		}
	})
	return next.archived, nil
}

func (t recordedTopic) writeChanges(ctx context.Context, engine *ingest.Engine, p layout.Partition, before recordedTopic) error {
	o := t.observation
	if before.covers(t.rule, o.partitions, o.live) && sameConfigs(before.observation.described, o.described) {
		return nil
	}
	// Agents whose settings differ would otherwise take turns at every new config.
	if before.archived && before.observation.live && before.rule.Policy == t.rule.Policy {
		o.policy = nil
	}
	_, err := o.write(ctx, engine, p)
	return err
}

func sameConfigs(a, b *cluster.Topic) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.CleanupPolicy == b.CleanupPolicy && maps.Equal(a.Overrides, b.Overrides)
}

// liveConfig is a [logdir.TopicConfig] that asks afresh, since a topic can become compacted at any time.
type liveConfig struct {
	registry *topicRegistry
	id       layout.Partition
}

func (r *topicRegistry) config(p layout.Partition) liveConfig { return liveConfig{r, p} }

// fetch asks the brokers, and falls back on their last answer, or nil.
// Records matter more than configs, so a failure only warns.
func (c liveConfig) fetch(ctx context.Context) *cluster.Topic {
	described, err := c.registry.describe.incarnation(ctx, c.id)
	c.registry.update(c.id, func(t *registeredTopic) {
		if err != nil && !t.warned {
			c.registry.log.Warn().Err(err).Msg("archiving without the topic's configs; the agent needs DescribeConfigs on it")
		}
		t.warned = err != nil
		if described != nil {
			t.described = described
		}
	})
	return c.registry.get(c.id).described
}

func (c liveConfig) CleanupPolicy(ctx context.Context) string {
	if described := c.fetch(ctx); described != nil {
		return described.CleanupPolicy
	}
	return ""
}

func (c liveConfig) DeleteRetention(ctx context.Context) (time.Duration, bool) {
	if described := c.fetch(ctx); described != nil {
		return described.DeleteRetention, true
	}
	return 0, false
}
