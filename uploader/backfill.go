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

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

// BackfillOptions describe a backfill.
type BackfillOptions struct {
	Options
	// Match chooses topics by name and id. Nil chooses all, Kafka's own too.
	Match func(topic, topicID string) bool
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

// Backfilled is what a backfill did with one partition's directory, or under
// DryRun would do.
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
}

// backfill is one run of [Backfill].
type backfill struct {
	BackfillOptions
	archive   *manifest.Archive // nil in a dry run, if there is none yet
	engine    *engine
	holder    *watcher.Holder
	logStarts logStarts
	topics    map[layout.Partition]func() (manifest.Topic, error) // by the topic's partition 0
	describe  describer                                           // nil without brokers

	mu          sync.Mutex
	done, total int64
}

// Backfill copies what the archive lacks from the log directories, whether or
// not their broker runs. One partition's failure does not stop the others, and
// is in its result. An error means that the whole could not start or go on.
func Backfill(ctx context.Context, o BackfillOptions) ([]Backfilled, error) {
	b := &backfill{BackfillOptions: o, holder: watcher.NewHolder(o.MaxHeldBytes)}
	dirs, failed := o.openDirs()
	if err := o.namedFailure(failed); err != nil {
		return nil, err
	}
	if len(dirs) == 0 {
		return nil, errors.Join(append([]error{fmt.Errorf("no log directory matches %q", o.LogDirs)}, slices.Collect(maps.Values(failed))...)...)
	}
	for _, err := range failed {
		o.Log.Warn().Err(err).Msg("passed over a match that is no log directory")
	}
	b.logStarts = newLogStarts(dirs)
	replicas, results, err := b.find(dirs)
	if err != nil {
		return nil, err
	}
	describe, closeClient, err := b.open(ctx, dirs)
	if err != nil {
		return nil, err
	}
	defer closeClient()
	defer b.enforceLimits(ctx)()

	planned := eachReplica(ctx, replicas, b.estimate)
	if o.DryRun {
		return append(results, planned...), ctx.Err()
	}
	for _, result := range planned {
		b.total += result.Bytes
	}
	b.advance(0)
	b.prepareTopics(ctx, replicas, describe)
	return append(results, eachReplica(ctx, replicas, b.copy)...), ctx.Err()
}

// find returns the chosen replicas, and a result for each that cannot be identified.
func (b *backfill) find(dirs []watcher.Dir) (replicas []replica, unreadable []Backfilled, _ error) {
	for _, dir := range dirs {
		partitions, err := dir.Partitions()
		if err != nil {
			return nil, nil, err
		}
		for _, disk := range partitions {
			switch r, err := identify(dir, disk); {
			case b.Match != nil && !b.Match(r.id.Topic, r.id.TopicID):
			case err != nil:
				unreadable = append(unreadable, Backfilled{Partition: r.id, Path: disk.Path, Err: err})
			default:
				replicas = append(replicas, r)
			}
		}
	}
	slices.SortStableFunc(replicas, func(a, b replica) int {
		return cmp.Or(cmp.Compare(a.id.Topic, b.id.Topic), cmp.Compare(a.id.TopicID, b.id.TopicID), cmp.Compare(a.id.Index, b.id.Index))
	})
	return replicas, unreadable, nil
}

// open opens the archive, and the way to the brokers if there are any.
func (b *backfill) open(ctx context.Context, dirs []watcher.Dir) (describe describer, closeClient func(), err error) {
	closeClient = func() {}
	clusterID, err := clusterIDOf(dirs)
	if err != nil {
		return nil, nil, err
	}
	if len(b.Brokers) > 0 {
		client, err := cluster.New(b.Brokers, b.ClientOptions...)
		if err != nil {
			return nil, nil, err
		}
		closeClient = client.Close
		switch id, err := client.ID(ctx, clusterID); {
		case err == nil:
			describe, clusterID = client.Topic, id
		case errors.Is(err, cluster.ErrOtherCluster) || ctx.Err() != nil:
			closeClient()
			return nil, nil, err
		default:
			b.Log.Warn().Err(err).Msg("going on without the brokers; the catalog goes without the topics' configs")
		}
	}
	if err := b.openArchive(ctx, clusterID); err != nil {
		closeClient()
		return nil, nil, err
	}
	return describe, closeClient, nil
}

func (b *backfill) openArchive(ctx context.Context, clusterID string) error {
	claim, err := b.claim(clusterID)
	switch {
	case err != nil, b.DryRun && b.Store == nil:
	case b.DryRun:
		if b.archive, err = claim.Find(ctx, b.Store); errors.Is(err, manifest.ErrNoArchive) {
			return nil
		}
	default:
		if b.archive, err = claim.Open(ctx, b.Store); err == nil {
			b.engine, err = newEngine(ctx, b.archive, quota.New(b.UploadRate))
		}
	}
	return err
}

// enforceLimits watches over held files until the function that it returns is called.
func (b *backfill) enforceLimits(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				enforce(b.holder, b.Log)
			}
		}
	})
	return func() { cancel(); watching.Wait() }
}

func enforce(holder *watcher.Holder, log zerolog.Logger) (watcher.Usage, int) {
	usage, evictions := holder.Enforce()
	for _, e := range evictions {
		log.Error().Str("file", e.Path).Int64("bytes", e.Size).Str("reason", e.Reason).
			Msg("let go of a deleted segment; what it had that is not archived will be a gap")
	}
	return usage, len(evictions)
}

// eachReplica works on several partitions at once, and on the replicas of one in turn.
func eachReplica(ctx context.Context, replicas []replica, work func(context.Context, replica, *Backfilled) error) []Backfilled {
	results := make([]Backfilled, len(replicas))
	var workers errgroup.Group
	workers.SetLimit(maxUploads)
	for first, r := range replicas {
		if first > 0 && replicas[first-1].id == r.id {
			continue
		}
		workers.Go(func() error {
			for i := first; i < len(replicas) && replicas[i].id == r.id; i++ {
				result := &results[i]
				*result = Backfilled{Partition: r.id, Path: replicas[i].disk.Path, Err: ctx.Err()}
				if result.Err == nil {
					err := contained(func() error { return work(ctx, replicas[i], result) })
					result.Err = errors.Join(result.Err, err)
				}
			}
			return nil
		})
	}
	_ = workers.Wait() // failures are in the results
	return results
}

func (b *backfill) advance(bytes int64) {
	if b.Progress != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.done += bytes
		b.Progress(min(b.done, b.total), b.total)
	}
}
