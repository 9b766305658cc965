package uploader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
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
}

// Keyring has the identities that decrypt.
type Keyring = keys.Keyring

// NewKeyring reads age identity files. The keyring also asks KMS for what was encrypted to a key there.
func NewKeyring(identityFiles ...string) (*Keyring, error) { return keys.NewKeyring(identityFiles...) }

// Backfilled is what a backfill did with one partition's directory, or under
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
}

// backfill is one run of [Backfill].
type backfill struct {
	options  BackfillOptions
	guard    iotimeout.Guard
	holder   *watcher.Holder
	describe topicDescriber    // nil without brokers
	archive  *manifest.Archive // nil in a dry run, if there is none yet
	engine   *ingest.Engine    // nil in a dry run
	// topics has each topic recorded once, by the first of its partitions to need it.
	topics map[layout.Partition]func() (backfillTopic, error)

	mu          sync.Mutex
	done, total int64
}

// Backfill copies what the archive lacks from the log directories, whether or
// not their broker runs. One partition's failure does not stop the others, and
// is in its result. An error means that the whole could not start or go on.
func Backfill(ctx context.Context, o BackfillOptions) ([]Backfilled, error) {
	return (&backfill{options: o}).run(ctx)
}

func (b *backfill) run(ctx context.Context) ([]Backfilled, error) {
	dirs, results, err := b.findDirs()
	if err != nil {
		return nil, err
	}
	replicas, unreadable, err := b.findReplicas(dirs)
	if err != nil {
		return nil, err
	}
	results = append(results, unreadable...)
	clusterID, err := clusterIDOf(dirs)
	if err != nil {
		return nil, err
	}
	if len(b.options.Brokers) > 0 {
		client, err := cluster.New(b.options.Brokers, b.options.ClientOptions...)
		if err != nil {
			return nil, err
		}
		defer client.Close()
		switch id, err := client.ID(ctx, clusterID); {
		case err == nil:
			b.describe, clusterID = client.Topic, id
		case errors.Is(err, cluster.ErrOtherCluster) || ctx.Err() != nil:
			return nil, err
		default:
			b.options.Log.Warn().Err(err).Msg("going on without the brokers; the catalog goes without the topics' configs")
		}
	}
	if err := b.openArchive(ctx, clusterID); err != nil {
		return nil, err
	}
	if b.archive != nil {
		b.options.logStandIn(b.archive)
	}
	b.holder = watcher.NewHolder(b.options.MaxHeldBytes)
	defer b.enforceHeldLimits(ctx)()

	planned := b.eachReplica(ctx, replicas, (*replicaBackfill).estimate)
	if b.options.DryRun {
		return append(results, planned...), ctx.Err()
	}
	for _, result := range planned {
		b.total += result.Bytes
	}
	b.advance(0)
	b.prepareTopics(ctx, replicas)
	return append(results, b.eachReplica(ctx, replicas, (*replicaBackfill).copy)...), ctx.Err()
}

// findDirs returns the log directories, and a result for each path that hangs or may hide some.
func (b *backfill) findDirs() (dirs []*logdir.Dir, unreadable []Backfilled, _ error) {
	var paths []string
	search := logdir.Find(&b.guard, b.options.LogDirs, func(path string) { paths = append(paths, path) })
	slices.Sort(paths)
	dirs, failed := openDirs(&b.guard, slices.Compact(paths))
	if err := b.options.wrongDirs(failed); err != nil {
		return nil, nil, err
	}
	maps.Copy(failed, search.Forbidden)
	maps.Copy(failed, search.Failed)
	if len(dirs) == 0 {
		causes := errors.Join(slices.Collect(maps.Values(failed))...)
		return nil, nil, errors.Join(fmt.Errorf("no log directory matches %q", b.options.LogDirs), causes)
	}
	for _, path := range slices.Sorted(maps.Keys(failed)) {
		if err := failed[path]; search.Failed[path] != nil || errors.Is(err, iotimeout.ErrTimeout) {
			unreadable = append(unreadable, Backfilled{Path: path, Err: err})
		} else {
			b.options.Log.Warn().Err(err).Msg("passed over a match that is no log directory")
		}
	}
	return dirs, unreadable, nil
}

// findReplicas returns the chosen replicas, and a result for each that cannot be identified.
func (b *backfill) findReplicas(dirs []*logdir.Dir) (replicas []*logdir.Replica, unreadable []Backfilled, _ error) {
	for _, dir := range dirs {
		partitions, err := dir.Partitions()
		if errors.Is(err, iotimeout.ErrTimeout) {
			unreadable = append(unreadable, Backfilled{Path: dir.Path, Err: err})
		} else if err != nil {
			return nil, nil, err
		}
		for _, disk := range partitions {
			switch r, err := dir.Identify(disk); {
			case b.options.Match != nil && !b.options.Match(r.ID.Topic, r.ID.TopicID) && !errors.Is(err, iotimeout.ErrTimeout):
			case err != nil:
				unreadable = append(unreadable, Backfilled{Partition: r.ID, Path: disk.Path, Err: err})
			default:
				replicas = append(replicas, r)
			}
		}
	}
	slices.SortStableFunc(replicas, func(a, b *logdir.Replica) int {
		return cmp.Or(cmp.Compare(a.ID.Topic, b.ID.Topic), cmp.Compare(a.ID.TopicID, b.ID.TopicID), cmp.Compare(a.ID.Index, b.ID.Index))
	})
	return replicas, unreadable, nil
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

// enforceHeldLimits watches over held files until the function that it returns is called.
func (b *backfill) enforceHeldLimits(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for sleep(ctx, heldCheckPeriod) {
			enforceLimits(b.holder, b.options.Log)
		}
	})
	return func() { cancel(); watching.Wait() }
}

// eachReplica works on several partitions at once, and on the replicas of one in turn.
func (b *backfill) eachReplica(
	ctx context.Context, replicas []*logdir.Replica, work func(*replicaBackfill, context.Context) error,
) []Backfilled {
	results := make([]Backfilled, len(replicas))
	var workers errgroup.Group
	workers.SetLimit(ingest.MaxUploads)
	for first, r := range replicas {
		if first > 0 && replicas[first-1].ID == r.ID {
			continue
		}
		workers.Go(func() error {
			for i := first; i < len(replicas) && replicas[i].ID == r.ID; i++ {
				one := b.newReplicaBackfill(replicas[i])
				err := ctx.Err()
				if err == nil {
					err = panics.Recover(func() error { return work(one, ctx) })
				}
				one.segments.Close()
				results[i] = one.result
				results[i].Err = errors.Join(one.result.Err, one.refused(), err)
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

func (b *backfill) prepareTopics(ctx context.Context, replicas []*logdir.Replica) {
	observations := map[layout.Partition]topicObservation{}
	for _, r := range replicas {
		o, created := observations[topicOf(r.ID)], r.Created
		if created.IsZero() { // the log is older than topic ids
			if info, err := r.Dir.Stat(r.Disk.Path); err == nil {
				created = info.ModTime()
			}
		}
		o.partitions, o.seen = max(o.partitions, r.ID.Index+1), times.Later(o.seen, created)
		observations[topicOf(r.ID)] = o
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
