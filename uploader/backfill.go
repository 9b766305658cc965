package uploader

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// BackfillOptions describe a backfill.
type BackfillOptions struct {
	Options
	// Match chooses topics by name and id. Nil chooses all, Kafka's own too.
	Match func(topic, topicID string) bool
	// Encoding, if set, gives a topic's.
	Encoding func(topic string) Encoding
	// Keyring opens the records of an encrypted topic's erasures. Without it, the offsets that those cover are not copied.
	Keyring *Keyring
	// IncludeUncommitted copies past the high watermark, to rescue a last copy.
	IncludeUncommitted bool
	// IncludeDeleted also copies what lies on disk below a replica's log start.
	// It never brings back what a trim or retention has removed from the archive.
	IncludeDeleted bool
	// DryRun only plans. Store may then be nil, for one that does not exist yet.
	DryRun bool
	// Progress, if set, is told how many bytes have been read, of how many. Calls do not overlap.
	Progress func(done, total int64)
	// Source is where the logs are read. Nil reads LogDirs.
	Source BackfillSource
}

// BackfillSource is a place to copy logs from, other than log directories. Only this package has such places.
type BackfillSource interface {
	// find lists the logs that [backfill.matches] chooses. It writes nothing, and comes before the archive is opened.
	find(ctx context.Context, b *backfill) (sourceContents, error)
}

// sourceContents is what a source has.
type sourceContents struct {
	// clusterID is "" if the source does not state it.
	clusterID string
	// logs may have several copies of one partition, which are then copied in turn.
	logs []sourceLog
	// unreadable has a result for each part of the source that gives no log.
	unreadable []Backfilled
}

// sourceLog is one copy of one partition's log.
type sourceLog interface {
	// identify returns the partition, and what names this copy in messages.
	identify() (id layout.Partition, path string)
	// created returns a time at which the topic existed. It orders the incarnations of a name.
	created() time.Time
	// estimate counts into p's result what is to be copied, and writes nothing. It is all of a dry run.
	estimate(ctx context.Context, p *partitionBackfill) error
	// copy copies what the archive lacks. Its p is a new one.
	copy(ctx context.Context, p *partitionBackfill) error
}

// Keyring has the identities that decrypt.
type Keyring = keys.Keyring

// NewKeyring reads age identity files. The keyring also asks KMS for what was encrypted to a key there.
func NewKeyring(identityFiles ...string) (*Keyring, error) { return keys.NewKeyring(identityFiles...) }

// Backfilled is what a backfill did with one copy of a partition, or under
// DryRun would do. For a whole log directory that hangs, it has only Path and Err.
type Backfilled struct {
	layout.Partition
	Path string
	// Entries and Bytes were added to the archive. Records is not known in a dry run.
	Entries, Bytes, Records int64
	// Gaps were recorded because the directory does not reach what is archived.
	Gaps []manifest.Range
	// BelowFloor was left out because it was removed from the archive on purpose.
	BelowFloor manifest.Range
	// Uncommitted means that records from offset Committed on were left out.
	Uncommitted bool
	Committed   int64
	// Err says why some or all of the directory was not copied.
	Err error
	// BelowLogStart was left out because Kafka has deleted it. IncludeDeleted copies it.
	BelowLogStart manifest.Range
	// Saved is as in [manifest.Totals]. It is not known in a dry run.
	Saved int64
	// Erased counts the records that were left out because an erasure has removed them. It is not known in a dry run.
	Erased int64
	// Estimated means that a dry run has Entries and Bytes from samples.
	Estimated bool
	// Notes say what else the source has to tell of the partition.
	Notes []string
}

// backfill is one run of [Backfill].
type backfill struct {
	options  BackfillOptions
	describe topicDescriber    // nil without brokers
	archive  *manifest.Archive // nil in a dry run, if there is none yet
	engine   *ingest.Engine    // nil in a dry run
	// topics has each topic recorded once, by the first of its partitions to need it.
	topics map[layout.Partition]func() (backfillTopic, error)
	// cleanups run at the end, last first.
	cleanups []func()

	mu          sync.Mutex
	done, total int64
}

// Backfill copies what the archive lacks from the log directories, whether or
// not their broker runs, or from another source. One partition's failure does not
// stop the others, and is in its result. An error means that the whole could not start or go on.
func Backfill(ctx context.Context, o BackfillOptions) ([]Backfilled, error) {
	if o.Source == nil {
		o.Source = &fromLogDirs{}
	}
	b := &backfill{options: o}
	defer b.cleanUp()
	found, err := o.Source.find(ctx, b)
	if err != nil {
		return nil, err
	}
	if err := b.openArchive(ctx, found.clusterID); err != nil {
		return nil, err
	}
	if b.archive != nil {
		b.options.logStandIn(b.archive)
	}
	slices.SortStableFunc(found.logs, func(x, y sourceLog) int {
		a, b := idOf(x), idOf(y)
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.TopicID, b.TopicID), cmp.Compare(a.Index, b.Index))
	})

	planned := b.eachLog(ctx, found.logs, sourceLog.estimate)
	if o.DryRun {
		return append(found.unreadable, planned...), ctx.Err()
	}
	for _, result := range planned {
		b.total += result.Bytes
	}
	b.advance(0)
	b.prepareTopics(ctx, found.logs)
	return append(found.unreadable, b.eachLog(ctx, found.logs, sourceLog.copy)...), ctx.Err()
}

func idOf(log sourceLog) layout.Partition {
	id, _ := log.identify()
	return id
}

// atEnd has cleanup run when the backfill ends. It is for a source's find.
func (b *backfill) atEnd(cleanup func()) { b.cleanups = append(b.cleanups, cleanup) }

func (b *backfill) cleanUp() {
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
}

// matches reports whether a topic is chosen.
func (b *backfill) matches(topic, topicID string) bool {
	return b.options.Match == nil || b.options.Match(topic, topicID)
}

// connect returns a client that lasts as long as the backfill, and the cluster's id, which must be
// expectedID unless that is "". From then on, the catalog gets the topics' configs from these brokers.
func (b *backfill) connect(ctx context.Context, expectedID string) (_ *cluster.Client, clusterID string, _ error) {
	client, err := cluster.New(b.options.Brokers, b.options.ClientOptions...)
	if err != nil {
		return nil, "", err
	}
	b.atEnd(client.Close)
	if clusterID, err = client.ID(ctx, expectedID); err == nil {
		b.describe = client.Topic
	}
	return client, clusterID, err
}

func (b *backfill) openArchive(ctx context.Context, clusterID string) error {
	o := &b.options
	claim, err := o.claim(clusterID)
	if err != nil || o.DryRun && o.Store == nil {
		return err
	}
	if o.DryRun {
		b.archive, err = claim.Find(ctx, o.Store)
		if errors.Is(err, manifest.ErrNoArchive) {
			return nil
		}
		return err
	}
	b.archive, err = claim.Open(ctx, o.Store)
	if err == nil {
		b.engine, err = ingest.NewEngine(ctx, b.archive, quota.New(o.UploadRate))
	}
	return err
}

// eachLog works on several partitions at once, and on the copies of one in turn.
func (b *backfill) eachLog(
	ctx context.Context, logs []sourceLog, work func(sourceLog, context.Context, *partitionBackfill) error,
) []Backfilled {
	results := make([]Backfilled, len(logs))
	var workers errgroup.Group
	workers.SetLimit(ingest.MaxUploads)
	for first, log := range logs {
		if first > 0 && idOf(logs[first-1]) == idOf(log) {
			continue
		}
		workers.Go(func() error {
			for i := first; i < len(logs) && idOf(logs[i]) == idOf(log); i++ {
				p := b.newPartitionBackfill(logs[i].identify())
				err := ctx.Err()
				if err == nil {
					err = panics.Recover(func() error { return work(logs[i], ctx, p) })
				}
				results[i] = p.result
				results[i].Err = errors.Join(p.result.Err, p.refused(), err)
			}
			return nil
		})
	}
	_ = workers.Wait() // failures are in the results
	return results
}

func (b *backfill) encoding(topic string) Encoding {
	if b.options.Encoding == nil {
		return Encoding{}
	}
	return b.options.Encoding(topic)
}

func (b *backfill) advance(bytes int64) {
	if b.options.Progress != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.done += bytes
		b.options.Progress(min(b.done, b.total), b.total)
	}
}

// backfillTopic is a [logdir.TopicConfig] that prefers the brokers' word, since the catalog lacks their defaults.
type backfillTopic struct {
	record    manifest.Topic
	described *cluster.Topic
}

func (t backfillTopic) CleanupPolicy(context.Context) string { return t.record.CleanupPolicy }

func (t backfillTopic) DeleteRetention(context.Context) (time.Duration, bool) {
	if t.described != nil {
		return t.described.DeleteRetention, true
	}
	if _, set := t.record.Configs["delete.retention.ms"]; set {
		return t.record.DeleteRetention(), true
	}
	return 0, false
}

func (b *backfill) prepareTopics(ctx context.Context, logs []sourceLog) {
	observations := map[layout.Partition]topicObservation{}
	for _, log := range logs {
		id := idOf(log)
		o := observations[topicOf(id)]
		o.partitions, o.seen = max(o.partitions, id.Index+1), times.Later(o.seen, log.created())
		observations[topicOf(id)] = o
	}
	b.topics = map[layout.Partition]func() (backfillTopic, error){}
	for topic, o := range observations {
		b.topics[topic] = sync.OnceValues(func() (backfillTopic, error) {
			if b.describe != nil {
				described, err := b.describe.incarnation(ctx, topic)
				if err != nil {
					b.options.Log.Warn().Err(err).Msg("the catalog goes without this topic's configs")
				}
				o.described = described
			}
			record, err := o.write(ctx, b.engine, topic)
			return backfillTopic{record, o.described}, err
		})
	}
}
