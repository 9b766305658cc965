package repair

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/inventory"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// This file opens the copy that a repair refills from, and refuses one that is not this archive's.
// "The copy" is always [Options.From], even where that is the source and the repaired archive is its copy.

// ErrFromItself means that the archive was given as its own copy.
var ErrFromItself = errors.New("--from is the same store as --store; give the store that has the copy")

// archiveCopy is the archive in [Options.From].
type archiveCopy struct {
	*manifest.Archive
	record manifest.ArchiveRecord
	// topics have a record there, and folders are those of all topics.
	topics  []layout.Partition
	folders []inventory.Folder
}

func (r *run) openCopy(ctx context.Context, name string) (err error) {
	if r.From == r.Store {
		return ErrFromItself
	}
	c := &archiveCopy{}
	if c.Archive, err = manifest.Open(ctx, r.From, name); err == nil {
		c.record, err = c.Record(ctx)
	}
	if err != nil {
		return fmt.Errorf("--from has no copy of archive %s that can be read: %w", name, err)
	}
	catalog, err := inventory.Catalog(ctx, r.From, name)
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	contents, err := inventory.Walk(ctx, r.From, name, func(string) bool { return true })
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	c.topics = catalog[name].Topics
	c.folders = slices.DeleteFunc(contents.Folders, func(f inventory.Folder) bool {
		return f.EntropyBits != c.record.EntropyBits
	})
	r.from, r.overlay = c, &overlay{Store: r.Store, from: r.From, lent: map[string]int64{}}
	return nil
}

// archiveStore is the store through which the archive is read and written.
func (r *run) archiveStore() store.Store {
	if r.overlay != nil {
		return r.overlay
	}
	return r.Store
}

// isCopying reports whether the archive is itself a copy that `sediment copy` may still bring up to date.
func (r *run) isCopying() bool { return r.archive.CopyRecord() != nil }

func notOurCopy(format string, args ...any) error {
	return fmt.Errorf("--from is not a copy of this archive: "+format, args...)
}

// checkCopy is for an archive that has its record.
func (r *run) checkCopy(ctx context.Context, topics []layout.Partition) error {
	own, err := r.archive.Record(ctx)
	if err != nil {
		return err
	}
	switch theirs := r.from.record; {
	case own.ClusterID != "" && theirs.ClusterID != "" && own.ClusterID != theirs.ClusterID:
		return notOurCopy("it has the records of Kafka cluster id %s, and this archive those of %s",
			theirs.ClusterID, own.ClusterID)
	case own.EntropyBits != theirs.EntropyBits:
		return notOurCopy("it has %d entropy bits, and this archive has %d", theirs.EntropyBits, own.EntropyBits)
	case own.ID == theirs.ID: // another tool has made the copy, or this is the store under another name
		return r.checkOtherStore(ctx)
	case originOf(own) == originOf(theirs), originOf(own) == theirs.ID, own.ID == originOf(theirs):
		return nil
	case own.IsRebuilt():
		return r.checkCommonTopic(topics)
	}
	// No id tells once an agent has written to a copy. The names of objects are random, so one in common does.
	for _, f := range r.from.folders {
		if shared, err := r.sharesObject(ctx, f.Partition); shared || err != nil {
			return err
		}
	}
	return notOurCopy("it has another archive named %s, with the id %s, and no object in common with this one",
		r.archive.Cluster(), r.from.ID())
}

// originOf returns the id of the archive that a record is a copy of, or else its own.
func originOf(record manifest.ArchiveRecord) string {
	if record.Copy != nil {
		return record.Copy.Of
	}
	return record.ID
}

// checkCopyOfLost is for an archive that has lost its record, and so its id.
func (r *run) checkCopyOfLost(topics []layout.Partition, folders []folder) error {
	if bits := mostCommonEntropy(folders); len(folders) > 0 && bits != r.from.record.EntropyBits {
		return notOurCopy("it has %d entropy bits, and this archive's keys have %d", r.from.record.EntropyBits, bits)
	}
	topics = slices.Clone(topics)
	for _, f := range folders {
		topics = append(topics, layout.Partition{Topic: f.Topic, TopicID: f.TopicID})
	}
	return r.checkCommonTopic(topics)
}

func (r *run) checkCommonTopic(topics []layout.Partition) error {
	isOurs := func(t layout.Partition) bool { return slices.Contains(topics, t) }
	if len(topics) == 0 || slices.ContainsFunc(r.from.topics, isOurs) {
		return nil
	}
	return notOurCopy("it has another archive named %s, which has none of this one's topic ids", r.from.Cluster())
}

// checkOtherStore looks in the copy for an object that it has just written to the archive's store.
func (r *run) checkOtherStore(ctx context.Context) error {
	if r.DryRun {
		return nil
	}
	key := layout.ProbePrefix + rand.Text()
	if err := r.Store.Put(ctx, key, strings.NewReader(""), 0); err != nil {
		return fmt.Errorf("write %s: %w", key, err)
	}
	defer func() { _ = r.Store.Delete(context.WithoutCancel(ctx), key) }() // readers ignore one that stays
	switch _, _, err := r.From.Get(ctx, key); {
	case err == nil:
		return ErrFromItself
	case !isAbsent(err):
		return fmt.Errorf("--from: %w", err)
	}
	return nil
}

// sharesObject reports whether the copy has an object that a partition has too, or that its manifest names.
func (r *run) sharesObject(ctx context.Context, id layout.Partition) (bool, error) {
	partition := r.archive.Partition(id)
	own, err := audit.List(ctx, partition)
	if err != nil {
		return false, err
	}
	named, err := r.newPartitionRepair(nil, partition).load(ctx)
	if err != nil {
		return false, err
	}
	for object, err := range r.From.List(ctx, partition.Key("")) {
		if err != nil {
			return false, fmt.Errorf("--from: list %s: %w", partition.Key(""), err)
		}
		name := path.Base(object.Key)
		if _, listed := own.Objects[name]; listed || named.named[name] != nil {
			return true, nil
		}
	}
	return false, nil
}

// addCopied adds the chosen topics and folders of the copy to the archive's, which may have lost all trace of them.
// An archive that is still being copied to gets none, since those are for `sediment copy` to choose and to bring.
func (r *run) addCopied(ctx context.Context, topics []layout.Partition, folders []folder) ([]layout.Partition, []folder, error) {
	if r.from == nil || r.isCopying() {
		return topics, folders, nil
	}
	chosen := slices.DeleteFunc(slices.Clone(r.from.folders), func(f inventory.Folder) bool { return !r.chosen(f.Partition) })
	copied, err := sizeFolders(ctx, r.From, chosen)
	if err != nil {
		return nil, nil, fmt.Errorf("--from: %w", err)
	}
	at := map[inventory.Folder]int{}
	for i, f := range folders {
		at[f.Folder] = i
	}
	for _, f := range copied {
		i, found := at[f.Folder]
		if !found {
			folders = append(folders, f)
			continue
		}
		folders[i].logs += f.logs // the entries of both are held in memory
		folders[i].encrypted = folders[i].encrypted || f.encrypted
	}
	return slices.Concat(topics, r.from.topics), folders, nil
}
