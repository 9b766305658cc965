// Package repair rebuilds an archive's manifests, pages, indexes, transaction
// records and catalog from its .log objects. It deletes nothing, and commits as
// any writer does, so agents may run beside it.
//
// For each partition it scans the objects (triage.go, scan.go, logfile.go), chooses
// one log among them (epochs.go), builds a history (plan.go, history.go), keeps
// the rest as diverged (orphans.go), and commits that (copy.go, commit.go).
// links.go keeps and rebuilds what a restore has linked and sealed. erased.go keeps
// erased records out, and replaced.go tells a merged or erased copy from its source.
//
// With a copy of the archive (from.go), it first puts back the objects that are lost (putback.go), and then
// borrows other offsets from the copy's entries (borrow.go, lineage.go), but no erased record (from_erased.go).
package repair

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/inventory"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	partitionsAtOnce = 8
	// These bound the memory for buffers and indexes, and for entries. A partition with more entries is repaired alone.
	objectsAtOnce = 8
	entriesAtOnce = 20_000
)

// Options describe a repair.
type Options struct {
	Store store.Store
	// From, if set, has a copy of the archive, or the archive that Store has a copy of. It is only read.
	From store.Store
	// Cluster names the archive. The default is the brokers' own, the store's only one, or the one that continues all others.
	Cluster string
	// MatchName and TopicID, if set, choose the topics.
	MatchName func(topic string) bool
	TopicID   string
	// Brokers, if set, are asked for what the objects cannot tell.
	Brokers *cluster.Client
	// Keyring opens encrypted objects. A partition in which one must be read, and cannot be, is left as it is.
	Keyring *keys.Keyring
	// EncryptTo, if set, returns a topic's recipients. A copy of an encrypted object keeps that one's recipients, and
	// takes from these only what its header lacks. A copy of any other object of an encrypted topic gets these.
	EncryptTo func(topic string) keys.Recipients
	// Quick reads no .log object whose entry is in a manifest with all its objects at their sizes.
	Quick bool
	// HolesAsGaps takes no offsets to be compacted away only because no object has them.
	HolesAsGaps bool
	// DryRun reports what would be done, and writes nothing.
	DryRun bool
	// Report is told of the archive, and of each partition and topic. Calls do not overlap.
	Report func(Result)
	// Progress, if set, is told how many bytes have been read, of how many. Calls do not overlap.
	Progress func(done, total int64)
}

// Summary sums up a repair.
type Summary struct {
	Cluster string
	// Topics and Partitions were looked at.
	Topics, Partitions int
	// Changed and Failed count results.
	Changed, Failed int
	// Locked counts the encrypted objects that could not be opened, and that match their checksums.
	Locked int
	// ArchiveHeld and Held are the holds that the repair has put on, or would.
	ArchiveHeld bool
	Held        []manifest.Topic
}

// run is one call of [Run].
type run struct {
	Options
	archive *manifest.Archive
	// from and overlay are nil without [Options.From].
	from        *archiveCopy
	overlay     *overlay
	liveCluster liveCluster
	readers     *semaphore.Weighted
	encrypter   keys.Encrypter
	decoder     *segment.Decoder
	// started is the later of this machine's time and the store's. Ages count from it.
	started time.Time
	// catalogs are those of all the store's archives.
	catalogs *allCatalogs
	// mayHaveLinks means that a restore may have linked some of the archive's topics.
	mayHaveLinks bool

	mu          sync.Mutex
	summary     Summary
	done, total int64
}

// Run repairs an archive. One partition's failure does not stop the others, and
// is in its result. An error means that the whole could not start or go on.
func Run(ctx context.Context, o Options) (Summary, error) {
	r := &run{Options: o, readers: semaphore.NewWeighted(objectsAtOnce), decoder: segment.NewDecoder(0)}
	if r.MatchName == nil {
		r.MatchName = func(string) bool { return true }
	}
	if r.EncryptTo == nil {
		r.EncryptTo = func(string) keys.Recipients { return keys.Recipients{} }
	}
	topics, err := r.prepare(ctx)
	if err != nil {
		return r.summary, err
	}
	r.advance(0)
	var workers errgroup.Group
	workers.SetLimit(partitionsAtOnce + 1)
	workers.Go(func() error {
		r.finishInOrder(ctx, topics)
		return nil
	})
	entryBudget := semaphore.NewWeighted(entriesAtOnce)
	for _, t := range topics {
		for _, f := range t.folders {
			weight := min(f.logs, entriesAtOnce)
			_ = entryBudget.Acquire(context.WithoutCancel(ctx), weight) // once ctx has ended, each partition fails at once
			workers.Go(func() error {
				defer entryBudget.Release(weight)
				t.results <- r.repairPartition(ctx, t, f.Partition)
				return nil
			})
		}
	}
	_ = workers.Wait() // failures are in the results
	if ctx.Err() == nil {
		if result := r.restoreSuccession(ctx, topics); len(result.Notes) > 0 {
			r.report(ctx, result)
		}
	}
	return r.summary, ctx.Err()
}

// finishInOrder reports each topic's partitions once all are done, and then repairs its record.
func (r *run) finishInOrder(ctx context.Context, topics []*topicRepair) {
	for _, t := range topics {
		results := make([]partitionResult, len(t.folders))
		for i := range results {
			results[i] = <-t.results
		}
		slices.SortFunc(results, func(a, b partitionResult) int { return cmp.Compare(a.index, b.index) })
		for _, o := range results {
			r.report(ctx, o.Result)
		}
		if ctx.Err() == nil {
			r.report(ctx, t.finish(ctx, results))
		}
		r.summary.Partitions += len(results)
		if t.held {
			r.summary.Held = append(r.summary.Held, t.record)
		}
	}
}

// prepare repairs the archive's record, and returns the chosen topics in order.
func (r *run) prepare(ctx context.Context) ([]*topicRepair, error) {
	c, err := inventory.Archives(ctx, r.Store, "")
	if err != nil {
		return nil, err
	}
	var result Result
	if r.Brokers != nil {
		if r.liveCluster, err = readLiveCluster(ctx, r.Brokers); err != nil {
			result.note(Doubtful, "going on without the brokers: %v", err)
		}
	}
	r.summary.Cluster, err = catalog(c).choose(cmp.Or(r.Cluster, r.defaultArchive(ctx, c)))
	if len(c) == 0 && r.From != nil {
		err = fmt.Errorf("%w; to fill an empty store from a copy, run 'sediment copy'", err)
	}
	if err == nil && r.From != nil {
		err = r.openCopy(ctx, r.summary.Cluster)
	}
	if err != nil {
		return nil, err
	}
	result.Subject = "archive " + r.summary.Cluster
	if r.started, err = r.Store.Now(ctx); err != nil {
		return nil, fmt.Errorf("read the store's clock: %w", err)
	}
	r.started = slices.MaxFunc([]time.Time{r.started, time.Now()}, time.Time.Compare).UTC().Truncate(time.Millisecond)
	folders, err := r.openArchive(ctx, r.summary.Cluster, c, &result)
	if err != nil {
		return nil, err
	}
	if id := r.archive.ClusterID(); id != "" && r.liveCluster.clusterID != "" && id != r.liveCluster.clusterID {
		return nil, fmt.Errorf("%w: %q was made for cluster id %s, and the brokers are %s",
			manifest.ErrOtherCluster, r.summary.Cluster, id, r.liveCluster.clusterID)
	}
	r.report(ctx, result)
	r.catalogs = &allCatalogs{archives: c, reading: semaphore.NewWeighted(1)}
	r.mayHaveLinks = len(c) > 1 && (r.archive.Format() >= manifest.Format2 || r.summary.ArchiveHeld)
	topics, folders, err := r.addCopied(ctx, c[r.summary.Cluster].Topics, folders)
	if err != nil {
		return nil, err
	}
	return r.readTopics(ctx, topics, folders)
}

func (r *run) chosen(p layout.Partition) bool {
	return r.MatchName(p.Topic) && (r.TopicID == "" || r.TopicID == p.TopicID)
}

// readTopics returns each chosen topic that has a record or a folder.
func (r *run) readTopics(ctx context.Context, recorded []layout.Partition, folders []folder) ([]*topicRepair, error) {
	byID, incarnations := map[layout.Partition]*topicRepair{}, map[string]int{}
	topicOf := func(p layout.Partition) *topicRepair {
		p.Index = 0
		if byID[p] == nil {
			byID[p] = &topicRepair{run: r, record: manifest.Topic{Name: p.Topic, ID: p.TopicID}}
			incarnations[p.Topic]++
		}
		return byID[p]
	}
	for _, p := range recorded {
		if r.chosen(p) {
			topicOf(p)
		}
	}
	for _, f := range folders {
		if home := r.archive.Partition(f.Partition).Key(""); home != f.Prefix() {
			r.report(ctx, Result{Subject: f.String(), Err: fmt.Errorf(
				"%s has other entropy bits than the archive; "+
					"move its .log objects to %s, remove what is left, and repair again",
				f.Prefix(), home)})
			continue
		}
		t := topicOf(f.Partition)
		t.folders, r.total = append(t.folders, f), r.total+f.bytes
	}
	topics := slices.SortedFunc(maps.Values(byID), func(a, b *topicRepair) int {
		return cmp.Or(cmp.Compare(a.record.Name, b.record.Name), cmp.Compare(a.record.ID, b.record.ID))
	})
	r.summary.Topics = len(topics)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listers)
	for _, t := range topics {
		t.shared = incarnations[t.record.Name] > 1
		group.Go(func() error {
			record, err := r.archive.Topic(ctx, t.record.Name, t.record.ID)
			switch {
			case isLost(err):
				t.failure = err
			case err != nil:
				return err
			default:
				t.record = record
			}
			if err := t.readCopiedRecord(ctx); err != nil {
				return err
			}
			err = t.readLinks(ctx)
			t.results = make(chan partitionResult, len(t.folders))
			return err
		})
	}
	return topics, group.Wait()
}

func (r *run) report(ctx context.Context, result Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case result.Err != nil && ctx.Err() != nil:
		return // it was only interrupted
	case result.Err != nil:
		r.summary.Failed++
	case result.Changed:
		r.summary.Changed++
	}
	r.Report(result)
}

func (r *run) advance(bytes int64) {
	if r.Progress != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.done += bytes
		r.Progress(min(r.done, r.total), r.total)
	}
}
