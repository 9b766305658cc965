package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/inventory"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// listers is how many partitions are listed at once, to size the work.
	listers = 16
	// foreignShown is how many objects of a foreign folder are named.
	foreignShown = 20
)

// catalog has, by name, each archive that has a record, a topic or a partition's object.
type catalog map[string]inventory.Archive

func (c catalog) has(name string) bool {
	_, found := c[name]
	return found
}

// choose returns the archive that was named, or the only one.
func (c catalog) choose(name string) (string, error) {
	names := slices.Sorted(maps.Keys(c))
	switch {
	case len(names) == 0:
		return "", fmt.Errorf("%w in this store, and nothing to rebuild one from: check the bucket and prefix",
			manifest.ErrNoArchive)
	case name != "" && !c.has(name):
		return "", fmt.Errorf("%w named %q in this store; it has: %s", manifest.ErrNoArchive, name, strings.Join(names, ", "))
	case name == "" && len(names) > 1:
		return "", fmt.Errorf("the store has %w: %s", manifest.ErrWhichArchive, strings.Join(names, ", "))
	}
	return cmp.Or(name, names[0]), nil
}

// defaultArchive chooses among several archives, or returns "". One that has lost its record may be the one that is meant.
func (r *run) defaultArchive(ctx context.Context, c catalog) string {
	if r.Cluster != "" || len(c) < 2 {
		return ""
	}
	if id := r.liveCluster.clusterID; id != "" {
		if own, err := manifest.OpenByClusterID(ctx, r.Store, id); err == nil {
			return own.Cluster()
		}
	}
	for _, a := range c {
		if !a.HasRecord {
			return ""
		}
	}
	if latest, err := manifest.Open(ctx, r.Store, ""); err == nil {
		return latest.Cluster()
	}
	return ""
}

// folder is a partition's folder that has objects.
type folder struct {
	inventory.Folder
	// logs counts its .log objects, and bytes is their size.
	logs, bytes int64
	// encoded means that an object is compressed or encrypted, or is the table of one.
	encoded, encrypted bool
}

func (f *folder) count(object audit.Object) {
	switch {
	case generationOf(object.Name) == 0:
	case object.IsLog():
		f.logs, f.bytes = f.logs+1, f.bytes+object.Size
		f.encoded, f.encrypted = f.encoded || object.Encoding() != "", f.encrypted || isEncrypted(object)
	case strings.HasSuffix(object.Name, layout.BatchesSuffix):
		f.encoded, f.encrypted = true, true
	}
}

// sizeFolders leaves out the folders that have no object at all. Each partition's
// scan lists it again: that listing must follow the read of its manifest, and
// those of a whole archive would not fit in memory.
func sizeFolders(ctx context.Context, s store.Store, found []inventory.Folder) ([]folder, error) {
	folders := make([]folder, len(found))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listers)
	for i, f := range found {
		group.Go(func() error {
			for object, err := range s.List(ctx, f.Prefix()) {
				if err != nil {
					return fmt.Errorf("list %s: %w", f.Prefix(), err)
				}
				folders[i].Folder = f
				folders[i].count(audit.Object{Name: path.Base(object.Key), Size: object.Size})
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(folders, func(f folder) bool { return f.Cluster == "" }), err
}

// mostCommonEntropy returns the entropy bits under which most of the records lie.
func mostCommonEntropy(folders []folder) int {
	bytes, best := map[int]int64{}, layout.DefaultEntropyBits
	for _, f := range folders {
		bytes[f.EntropyBits] += f.bytes + 1
		if bytes[f.EntropyBits] > bytes[best] {
			best = f.EntropyBits
		}
	}
	return best
}

// openArchive opens the archive, and rebuilds its record if need be. It returns the folders of the chosen topics.
func (r *run) openArchive(ctx context.Context, name string, c catalog, result *Result) ([]folder, error) {
	var err error
	r.archive, err = manifest.Open(ctx, r.archiveStore(), name)
	lost := isLost(err) || errors.Is(err, manifest.ErrNoArchive)
	if err != nil && !lost {
		return nil, err
	}
	// The entropy of a lost record is that of all topics, whichever are chosen.
	contents, err := inventory.Walk(ctx, r.Store, name, func(topic string) bool { return lost || r.MatchName(topic) })
	if err != nil {
		return nil, err
	}
	folders, err := sizeFolders(ctx, r.Store, contents.Folders)
	if err == nil {
		err = r.noteForeign(ctx, contents.Foreign, c, result)
	}
	switch {
	case err != nil || r.from == nil:
	case lost:
		err = r.checkCopyOfLost(c[name].Topics, folders)
	default:
		err = r.checkCopy(ctx, c[name].Topics)
	}
	if err == nil && !r.DryRun {
		err = store.Probe(ctx, r.Store, layout.ProbePrefix)
	}
	if err == nil && lost {
		err = r.rebuildArchive(ctx, name, c[name].Topics, folders, result)
	}
	return slices.DeleteFunc(folders, func(f folder) bool { return !r.chosen(f.Partition) }), err
}

func (r *run) rebuildArchive(
	ctx context.Context, name string, topics []layout.Partition, folders []folder, result *Result,
) (err error) {
	claim := manifest.Claim{Cluster: name, EntropyBits: new(mostCommonEntropy(folders))}
	live := func(f folder) bool { return r.liveCluster.topics[f.TopicID].Name == f.Topic }
	if name == r.liveCluster.clusterID || slices.ContainsFunc(folders, live) {
		claim.ClusterID = r.liveCluster.clusterID
	}
	if r.from != nil {
		claim.EntropyBits, claim.ClusterID = &r.from.record.EntropyBits, cmp.Or(r.from.ClusterID(), claim.ClusterID)
		if id := r.liveCluster.clusterID; id != "" && claim.ClusterID != "" && id != claim.ClusterID {
			return notOurCopy("it has the records of Kafka cluster id %s, and the brokers are %s", claim.ClusterID, id)
		}
	}
	if claim.Format, err = r.formatInUse(ctx, claim, topics, folders); err != nil {
		return err
	}
	result.Changed, r.summary.ArchiveHeld = true, true
	if r.from != nil {
		return r.rebuildArchiveFromCopy(ctx, claim, folders, result)
	}
	result.note(Rebuilt, "its record is missing or damaged, and has %d entropy bits by its keys; "+
		"its hold is lost with it, and so is any mark that the cluster was rewound", *claim.EntropyBits)
	if claim.ClusterID == "" {
		result.note(Doubtful, "it belongs to no Kafka cluster until an agent or a backfill next writes to it")
	}
	if r.archive, err = claim.Rebuild(ctx, r.Store, true); err != nil {
		return err
	}
	wasCopy, err := r.hasOnlyCopiedManifests(ctx, folders)
	if err != nil {
		return err
	}
	if wasCopy {
		result.note(Doubtful, "it looks like a copy, and 'sediment copy' refuses it after this repair; "+
			"to go on copying, repair it with --from and its source instead")
	}
	r.archive, err = claim.Rebuild(ctx, r.Store, r.DryRun)
	return err
}

// formatInUse returns the newest format that an object or a record of the archive has.
func (r *run) formatInUse(
	ctx context.Context, claim manifest.Claim, topics []layout.Partition, folders []folder,
) (int, error) {
	if slices.ContainsFunc(folders, func(f folder) bool { return f.encoded }) {
		return manifest.Format2, nil
	}
	archive, err := claim.Rebuild(ctx, r.Store, true)
	if err != nil {
		return 0, err
	}
	formats := make([]int, len(topics)+len(folders))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listers)
	// A record that is lost tells nothing, and one of a newer release fails its own part of the repair.
	unlessUnreadable := func(err error) error {
		if isLost(err) || errors.Is(err, manifest.ErrNewerFormat) {
			return nil
		}
		return err
	}
	for i, t := range topics {
		group.Go(func() error {
			record, err := archive.Topic(ctx, t.Topic, t.TopicID)
			if err == nil {
				formats[i] = record.Format
			}
			return unlessUnreadable(err)
		})
	}
	for i, f := range folders {
		group.Go(func() error {
			if i == 0 || folders[i-1].Topic != f.Topic || folders[i-1].TopicID != f.TopicID {
				if erased, err := erasure.Exist(ctx, r.Store, claim.Cluster, f.Partition); erased || err != nil {
					formats[len(topics)+i] = manifest.Format2
					return err
				}
			}
			m, err := archive.Partition(f.Partition).Rebuilder().Load(ctx)
			if err == nil {
				formats[len(topics)+i] = m.Format
			}
			return unlessUnreadable(err)
		})
	}
	err = group.Wait()
	return slices.Max(append(formats, manifest.Format1)), err
}

// noteForeign names the objects that lie among the archive's and are of none.
func (r *run) noteForeign(ctx context.Context, keys []string, c catalog, result *Result) error {
	for _, key := range keys {
		if !strings.HasSuffix(key, "/") {
			result.note(Foreign, "%s is not an object of Sediment's", key)
			continue
		}
		parent, name := path.Split(strings.TrimSuffix(key, "/"))
		if inventory.IsEntropy(key) || c.has(name) && (parent == "" || inventory.IsEntropy(parent)) {
			continue
		}
		shown := 0
		for object, err := range r.Store.List(ctx, key) {
			if errors.Is(err, store.ErrDenied) || shown == foreignShown {
				result.note(Foreign, "%s has more that is not Sediment's", key)
				break
			}
			if err != nil {
				return fmt.Errorf("list %s: %w", key, err)
			}
			shown++
			result.note(Foreign, "%s is not an object of Sediment's", object.Key)
		}
	}
	return nil
}

func isAbsent(err error) bool { return errors.Is(err, store.ErrNotFound) }
