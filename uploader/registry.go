package uploader

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// configRefresh is how often a topic's configs are compared with the catalog's.
const configRefresh = 10 * time.Minute

// registry keeps the catalog's records of the topics that an agent leads up to
// date. It goes to the store only when something has changed.
type registry struct {
	engine   *engine
	describe describer
	log      zerolog.Logger
	mark     rewindMark

	mu     sync.Mutex
	topics map[layout.Partition]*registration
}

type registration struct {
	writing sync.Mutex // one of the topic's partitions does the work for all

	// The registry's lock guards these.
	checked   time.Time
	rule      Rule
	written   sighting
	archived  bool
	described *cluster.Topic
	warned    bool
}

func newRegistry(e *engine, describe describer, log zerolog.Logger) *registry {
	return &registry{engine: e, describe: describe, log: log, mark: rewindMark{read: time.Now()}, topics: map[layout.Partition]*registration{}}
}

func (r *registry) lookUp(p layout.Partition) *registration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.topics[topicOf(p)] == nil {
		r.topics[topicOf(p)] = &registration{}
	}
	return r.topics[topicOf(p)]
}

// stale reports whether ensure has anything to do.
func (r *registry) stale(p layout.Partition, rule Rule, partitions int32, now time.Time) bool {
	topic := r.lookUp(p)
	r.mu.Lock()
	defer r.mu.Unlock()
	return !topic.covers(rule, partitions) || topic.archived && now.Sub(topic.checked) > configRefresh
}

func (t *registration) covers(rule Rule, partitions int32) bool {
	return !t.checked.IsZero() && t.rule == rule && t.written.partitions >= partitions
}

// ensure returns once the catalog has the topic with the rule's policy. A topic
// that is not uploaded gets no record, and no policy unless an agent archived it
// before; archived says whether it has one. It refuses to upload to a rewound archive.
func (r *registry) ensure(ctx context.Context, p layout.Partition, rule Rule, partitions int32, live bool) (archived bool, err error) {
	if rule.Upload {
		if err := r.mark.check(ctx, r.engine.archive); err != nil {
			return false, err
		}
	}
	topic := r.lookUp(p)
	topic.writing.Lock()
	defer topic.writing.Unlock()
	if archived = topic.archived; !r.stale(p, rule, partitions, time.Now()) {
		return archived, nil
	}
	if archived = archived || rule.Upload; !archived {
		record, err := r.engine.archive.Topic(ctx, p.Topic, p.TopicID)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return false, err
		}
		archived = record.Policy != manifest.Policy{}
	}
	next := sighting{partitions: partitions, seen: r.engine.stamp(), policy: &rule.Policy, live: live}
	if archived {
		next.described = r.configs(ctx, p)
		if err := r.write(ctx, p, topic, rule, next); err != nil {
			return false, err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	topic.rule, topic.written, topic.archived, topic.checked = rule, next, archived, time.Now()
	return archived, nil
}

func (r *registry) write(ctx context.Context, p layout.Partition, topic *registration, rule Rule, s sighting) error {
	if topic.covers(rule, s.partitions) && sameConfigs(topic.written.described, s.described) {
		return nil
	}
	// Agents whose settings differ would otherwise take turns at every new config.
	if topic.archived && topic.rule.Policy == rule.Policy {
		s.policy = nil
	}
	_, err := r.engine.record(ctx, p, s)
	return err
}

func sameConfigs(a, b *cluster.Topic) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.CleanupPolicy == b.CleanupPolicy && maps.Equal(a.Overrides, b.Overrides)
}

// configs asks the brokers, and falls back on their last answer, or nil.
// Records matter more than configs, so a failure only warns.
func (r *registry) configs(ctx context.Context, p layout.Partition) *cluster.Topic {
	described, err := r.describe.incarnation(ctx, p)
	topic := r.lookUp(p)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && !topic.warned {
		r.log.Warn().Err(err).Msg("archiving without the topic's configs; the agent needs DescribeConfigs on it")
	}
	if topic.warned = err != nil; described != nil {
		topic.described = described
	}
	return topic.described
}

// cleanupPolicy asks afresh, since a topic can become compacted at any time.
func (r *registry) cleanupPolicy(ctx context.Context, p layout.Partition) string {
	if described := r.configs(ctx, p); described != nil {
		return described.CleanupPolicy
	}
	return ""
}

// markerLife returns the topic's delete.retention.ms, or 0 if that is unknown.
func (r *registry) markerLife(ctx context.Context, p layout.Partition) time.Duration {
	if described := r.configs(ctx, p); described != nil {
		return described.DeleteRetention
	}
	return 0
}

// archived reports whether the catalog is known to have a policy for the topic.
func (r *registry) archived(p layout.Partition) bool {
	topic := r.lookUp(p)
	r.mu.Lock()
	defer r.mu.Unlock()
	return topic.archived
}

// forget has a topic's record written again.
func (r *registry) forget(p layout.Partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.topics, topicOf(p))
}

// keep forgets all topics but these. Their records are written again when they are next led.
func (r *registry) keep(topics map[layout.Partition]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.topics, func(topic layout.Partition, _ *registration) bool { return !topics[topic] })
}
