package mirror

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// ErrNoTopic means that [Options.Match] chose nothing.
var ErrNoTopic = errors.New("the source has no topic that matches")

// topicPair is one incarnation of a topic, and its copy.
type topicPair struct {
	archive *archivePair
	// source is the topic's record there, and target the one that this run has left in the copy.
	source, target manifest.Topic
	predecessor    *topicPair
	// held means that the run has found a hold in the copy that covers the topic.
	held atomic.Bool
	// err is why the copy has no current record.
	err error
	// current has [Result.Current] by partition.
	current map[int32]bool
	// copyingErasures keeps partitions from all copying the same records.
	copyingErasures sync.Mutex
}

// root returns the oldest predecessor. A shard goes by its name, so that one run has all of a partition's history.
func (t *topicPair) root() *topicPair {
	for t.predecessor != nil {
		t = t.predecessor
	}
	return t
}

// topicFinder gathers the chosen topics and their predecessors.
type topicFinder struct {
	run    *run
	found  map[manifest.TopicRef]*topicPair
	depths map[*topicPair]int
	levels [][]*topicPair
}

func (r *run) findTopics(ctx context.Context) ([][]*topicPair, error) {
	f := topicFinder{run: r, found: map[manifest.TopicRef]*topicPair{}, depths: map[*topicPair]int{}}
	for _, a := range slices.Clone(r.archives) {
		topics, unread, err := a.source.Topics(ctx, r.matches)
		if err != nil {
			return nil, err
		}
		r.report.Topics, r.report.Problems = r.report.Topics+len(topics), append(r.report.Problems, unread...)
		for _, t := range topics {
			if _, err := f.add(ctx, a, t, 0); err != nil {
				r.noteProblem(fmt.Errorf("%s: %w", a.source.Ref(t), err))
			}
		}
	}
	return f.levels, nil
}

// noteLostTopics reports the chosen topics that only the copy has. No commit removes a topic's record.
func (r *run) noteLostTopics(ctx context.Context, a *archivePair) error {
	cluster := a.source.Cluster()
	// The copy is listed first, since another run may be adding a new topic to it.
	copied, err := listKeys(ctx, r.options.To, layout.TopicsPrefix(cluster))
	if err != nil {
		return err
	}
	keys, err := listKeys(ctx, r.options.From, layout.TopicsPrefix(cluster))
	if err != nil {
		return err
	}
	for _, key := range without(copied, keys) {
		if name, id, ok := layout.ParseTopicKey(cluster, key); ok && r.matches(name, id) {
			r.noteProblem(fmt.Errorf("the source has lost topic %s (id %s), which the copy keeps; %s",
				name, id, refillAdviceFor(cluster)))
		}
	}
	return nil
}

func (r *run) matches(topic, id string) bool {
	return r.options.Match == nil || r.options.Match(topic, id)
}

// without removes from keys those of others, which are in order.
func without(keys, others []string) []string {
	return slices.DeleteFunc(keys, func(key string) bool {
		_, found := slices.BinarySearch(others, key)
		return found
	})
}

// add puts a topic in the level after its predecessor's. links counts those that have led to it.
func (f *topicFinder) add(ctx context.Context, a *archivePair, source manifest.Topic, links int) (*topicPair, error) {
	if t := f.found[a.source.Ref(source)]; t != nil {
		return t, nil
	}
	if links > manifest.MaxLinks {
		return nil, fmt.Errorf("it is %w: its links form a circle", manifest.ErrDamaged)
	}
	t := &topicPair{archive: a, source: source, current: map[int32]bool{}}
	if ref := source.Predecessor.TopicRef; ref != (manifest.TopicRef{}) {
		var err error
		// An operator may remove a predecessor of which nothing shows any more. A partition that needs it says so.
		t.predecessor, err = f.addRef(ctx, ref, links+1)
		if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, manifest.ErrNoArchive) {
			return nil, err
		}
	}
	if t.predecessor != nil {
		f.depths[t] = f.depths[t.predecessor] + 1
	}
	if f.depths[t] == len(f.levels) {
		f.levels = append(f.levels, nil)
	}
	f.found[a.source.Ref(source)], f.levels[f.depths[t]] = t, append(f.levels[f.depths[t]], t)
	return t, nil
}

func (f *topicFinder) addRef(ctx context.Context, ref manifest.TopicRef, links int) (*topicPair, error) {
	a, err := f.run.archiveNamed(ctx, ref.Cluster)
	if err != nil {
		return nil, err
	}
	source, err := a.source.Topic(ctx, ref.Topic, ref.TopicID)
	if err != nil {
		return nil, err
	}
	return f.add(ctx, a, source, links)
}

// copyRecord comes before the topic's partitions. A purge waits for [topicPair.finishPurge].
func (t *topicPair) copyRecord(ctx context.Context) error {
	err := t.updateRecord(ctx, false)
	t.held.Store(t.archive.record.Hold || t.target.Hold)
	if err == nil && (t.target.Successor != manifest.TopicRef{} || t.archive.record.Rewound != "") {
		err = t.readHolds(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", t.archive.source.Ref(t.source), err)
	}
	return t.copyErasures(ctx)
}

func (t *topicPair) updateRecord(ctx context.Context, purged bool) (err error) {
	a, hold := t.archive, holdName(t.source)
	was := slices.Contains(a.record.Copy.InheritedHolds, hold)
	inherited := was
	t.target, err = a.target.UpdateTopic(ctx, t.source.Name, t.source.ID, func(record *manifest.Topic) error {
		old := *record
		*record = mirroredTopic(t.source, old, purged)
		record.Hold, inherited = followHold(t.source.Hold, old.Hold, was)
		if record.Format > a.record.Format {
			return errChanged // the source was upgraded meanwhile
		}
		if reflect.DeepEqual(old, *record) {
			return nil
		}
		_, err := t.loadCopies(ctx, old) // an agent of an earlier release shows only in the manifests
		return err
	})
	if err != nil || inherited == was {
		return err
	}
	// If the run ends before this, the hold counts as the copy's own, and stays.
	return a.updateRecord(ctx, func(record *manifest.ArchiveRecord) { setInherited(record.Copy, hold, inherited) })
}

// mirroredTopic returns what the copy's record is to be. old has no partitions if there is none yet.
func mirroredTopic(source, old manifest.Topic, purged bool) manifest.Topic {
	if old.Partitions == 0 {
		return source
	}
	next := source
	if source.State == manifest.Purged && old.State != manifest.Purged && !purged {
		next = old
		next.State, next.DeletedAt = manifest.Deleted, source.DeletedAt
	}
	// A record that a repair has rebuilt may lack these.
	next.Format, next.Partitions = max(source.Format, old.Format), max(source.Partitions, old.Partitions)
	next.Recipients = slices.Clone(next.Recipients)
	next.AddRecipients(old.Recipients...)
	return next
}

// copyErasures copies the erasure records that the copy lacks. They never change.
func (t *topicPair) copyErasures(ctx context.Context) error {
	a := t.archive
	if a.record.Format < manifest.Format2 || t.target.State == manifest.Purged {
		return nil
	}
	t.copyingErasures.Lock()
	defer t.copyingErasures.Unlock()
	keys, err := listKeys(ctx, a.source.Store(), t.erasuresPrefix())
	if err != nil || len(keys) == 0 {
		return err
	}
	copied, err := listKeys(ctx, a.target.Store(), t.erasuresPrefix())
	if err != nil {
		return err
	}
	return each(ctx, without(keys, copied), a.copyJSON)
}

func (t *topicPair) erasuresPrefix() string {
	return layout.ErasuresPrefix(t.archive.source.Cluster(), t.source.Name, t.source.ID)
}

// finishPurge passes a purge on to the catalog, once each of the copy's partitions is a tombstone.
func (t *topicPair) finishPurge(ctx context.Context) error {
	if t.err != nil || t.source.State != manifest.Purged || t.target.State == manifest.Purged {
		return nil
	}
	target := t.archive.target
	if purged, err := t.loadCopies(ctx, t.target); err != nil || !purged {
		return err
	}
	keys, err := listKeys(ctx, target.Store(), t.erasuresPrefix()) // keys can be guessed from them
	if err == nil && len(keys) > 0 {
		err = target.Store().Delete(ctx, keys...)
	}
	if err != nil {
		return err
	}
	return t.updateRecord(ctx, true)
}

// loadCopies reports whether each of the copy's manifests is a tombstone. It returns [manifest.ErrNotACopy] as [loadCopy] does.
func (t *topicPair) loadCopies(ctx context.Context, topic manifest.Topic) (purged bool, _ error) {
	purged = true
	for index := range topic.Partitions {
		m, err := loadCopy(ctx, t.archive.target.Partition(topic.Partition(index)))
		if err != nil && !errors.Is(err, manifest.ErrDamaged) { // the partition's own job reports that
			return false, err
		}
		purged = purged && err == nil && (m == nil || m.Tombstone)
	}
	return purged, nil
}
