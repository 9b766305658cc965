package uploader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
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
		if err := o.inheritPolicy(ctx, engine.Archive.Store(), t); err != nil {
			return err
		}
		o.applyTo(t, isNew, engine.Now())
		if isNew {
			if err := engine.Archive.CheckNotRestoring(ctx, t.Name); err != nil {
				return err
			}
			return engine.Archive.CheckTopicAbsence(ctx, *t)
		}
		return nil
	})
}

// inheritPolicy prepares a successor for its first policy. A predecessor's
// record that stays unreadable leaves it with none, which keeps everything for the grace.
func (o topicObservation) inheritPolicy(ctx context.Context, s store.Store, t *manifest.Topic) error {
	link := t.Predecessor
	if !o.live || o.policy == nil || t.Policy != (manifest.Policy{}) || len(t.Joints) == 0 {
		return nil
	}
	var predecessor manifest.Topic
	source, err := manifest.Open(ctx, s, link.Cluster)
	if err == nil {
		predecessor, err = source.Topic(ctx, link.Topic, link.TopicID)
	}
	if errors.Is(err, store.ErrUnavailable) || ctx.Err() != nil {
		return fmt.Errorf("read the policy of %s: %w", link.TopicRef, cmp.Or(err, ctx.Err()))
	}
	if o.described != nil {
		t.CleanupPolicy = o.described.CleanupPolicy // that it becomes known is no change
	}
	t.Seen = o.seen.UTC()
	retention.InheritPolicy(t, predecessor)
	return nil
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

// topicRegistry has the topics that an agent's brokers lead, or have just led. It is safe for concurrent use.
type topicRegistry struct {
	mu     sync.Mutex
	topics map[layout.Partition]*ledTopic
}

// retain returns a partition's topic. After the release of its last partition,
// a topic's record is written again when it is next led.
func (r *topicRegistry) retain(p layout.Partition, describe topicDescriber, log *zerolog.Logger) *ledTopic {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.topics[topicOf(p)]
	if t == nil {
		t = &ledTopic{id: topicOf(p), describe: describe, log: log, writing: make(chan struct{}, 1)}
		t.forget()
		r.topics[t.id] = t
	}
	t.retained++
	return t
}

func (r *topicRegistry) release(t *ledTopic) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t.retained--
	if t.retained == 0 {
		delete(r.topics, t.id)
	}
}

func (r *topicRegistry) forgetAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.topics {
		t.forget()
	}
}

// ledTopic keeps a topic's record in the catalog up to date, and goes to the store only
// when something has changed. It is a [logdir.TopicConfig], and safe for concurrent use.
type ledTopic struct {
	id       layout.Partition
	describe topicDescriber
	log      *zerolog.Logger
	retained int // by how many partitions; the registry's lock guards it
	// writing has a value while one of the topic's partitions does the work for all.
	writing chan struct{}

	recorded  atomic.Pointer[recordedTopic]
	described atomic.Pointer[cluster.Topic] // the brokers' last answer, or nil
	warned    atomic.Bool
	// awaitedRestore means that the log has told of that wait.
	awaitedRestore     atomic.Bool
	warnedOfHeldSource atomic.Bool
	warnedOfFetchable  atomic.Pointer[time.Time]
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

// forget has the record written again.
func (t *ledTopic) forget() { t.recorded.Store(&recordedTopic{}) }

func (t *ledTopic) archived() bool { return t.recorded.Load().archived }

// record returns once the catalog has the topic with the rule's policy. A topic that
// is not uploaded gets no record, and no policy unless an agent archived it before;
// archived says whether it has one. It refuses to upload to a rewound archive.
func (t *ledTopic) record(ctx context.Context, conn *connection, rule Rule, partitions int32, live bool) (archived bool, _ error) {
	if conn.err != nil {
		if rule.Upload && t.described.Load() == nil {
			t.fetchConfig(ctx) // the margin needs it most while the store is down
		}
		return false, conn.err
	}
	if rule.Upload {
		if err := conn.rewound.check(ctx, conn.engine.Archive); err != nil {
			return false, err
		}
	}
	t.writing <- struct{}{}
	defer func() { <-t.writing }()
	before := t.recorded.Load()
	if !before.stale(rule, partitions, live, time.Now()) {
		return before.archived, nil
	}
	next := &recordedTopic{
		checked: time.Now(), rule: rule, archived: before.archived || rule.Upload,
		observation: topicObservation{partitions: partitions, seen: conn.engine.Now(), policy: &rule.Policy, live: live},
	}
	if !next.archived {
		record, err := conn.engine.Archive.Topic(ctx, t.id.Topic, t.id.TopicID)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return false, err
		}
		next.archived = record.Policy != manifest.Policy{}
	}
	if next.archived {
		next.observation.described = t.fetchConfig(ctx)
		if err := next.writeChanges(ctx, conn.engine, t.id, *before); err != nil {
			return false, err
		}
	}
	t.recorded.CompareAndSwap(before, next) // unless it was forgotten meanwhile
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

// fetchConfig asks afresh, since a topic can become compacted at any time. It falls back on
// the brokers' last answer, or nil. Records matter more than configs, so a failure only warns.
func (t *ledTopic) fetchConfig(ctx context.Context) *cluster.Topic {
	described, err := t.describe.incarnation(ctx, t.id)
	if warned := t.warned.Swap(err != nil); err != nil && !warned {
		t.log.Warn().Err(err).Msg("archiving without the topic's configs; the agent needs DescribeConfigs on it")
	}
	if described != nil {
		t.described.Store(described)
	}
	return t.described.Load()
}

func (t *ledTopic) CleanupPolicy(ctx context.Context) string {
	if described := t.fetchConfig(ctx); described != nil {
		return described.CleanupPolicy
	}
	return ""
}

func (t *ledTopic) DeleteRetention(ctx context.Context) (time.Duration, bool) {
	if described := t.fetchConfig(ctx); described != nil {
		return described.DeleteRetention, true
	}
	return 0, false
}
