package manifest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/inventory"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

var (
	// ErrNoArchive means that the store has no archive of the name that was asked for.
	ErrNoArchive = errors.New("no archive")
	// ErrWhichArchive means that the store has several archives, and none was named.
	ErrWhichArchive = errors.New("several archives; choose one with --cluster")
	// ErrOtherCluster means that the archive belongs to another Kafka cluster.
	ErrOtherCluster = errors.New("the archive belongs to another Kafka cluster")
)

// ArchiveRecord is the catalog's record of an archive.
type ArchiveRecord struct {
	header
	// ID is random. It tells an archive from an earlier one in the same place.
	ID string `json:"id"`
	// ClusterID is Kafka's. It is empty until a writer knows it.
	ClusterID   string `json:"cluster_id"`
	EntropyBits int    `json:"entropy_bits"`
	// Hold stops all deletion.
	Hold bool `json:"hold,omitzero"`
	// Rewound says how the cluster was seen to be behind its own archive. It
	// stops all uploads and deletions.
	Rewound string `json:"rewound,omitzero"`
	// Succession is nil unless a restore has linked a topic of this archive, or is about to.
	Succession *Succession `json:"succession,omitempty"`
	// Copy is nil unless the archive is a copy of another, which no other writer has opened.
	Copy *CopyRecord `json:"copy,omitempty"`
}

func (r *ArchiveRecord) check() error {
	if r.ID == "" || r.EntropyBits < 0 || r.EntropyBits > layout.MaxEntropyBits {
		return fmt.Errorf("id %q with %d entropy bits is not an archive's", r.ID, r.EntropyBits)
	}
	return r.checkLinkable(r.Succession != nil)
}

// CheckRewound returns an error that says what to do, if the archive of this name is marked as rewound.
func (r ArchiveRecord) CheckRewound(name string) error {
	if r.Rewound == "" {
		return nil
	}
	return fmt.Errorf("archive %q is ahead of its cluster (%s). "+
		"The cluster was put back to an earlier state, so nothing more is uploaded to this archive or deleted from it; "+
		"choose a new --cluster for the agents", name, r.Rewound)
}

// Archive is one cluster's archive in a store. It is safe for concurrent use.
type Archive struct {
	store   store.Store
	cluster string
	record  ArchiveRecord
	// format is the record's, as it was last read.
	format atomic.Int64
	// forWriting means that a writer opened it.
	forWriting bool
	// tookOver means that it was a copy until that writer opened it.
	tookOver bool
	// listings bounds the checks of all new topics together. Each takes a
	// connection, and an agent's first start meets many topics at once.
	listings *semaphore.Weighted
}

func newArchive(s store.Store, cluster string, record ArchiveRecord) *Archive {
	a := &Archive{store: s, cluster: cluster, record: record, listings: semaphore.NewWeighted(catalogReaders)}
	a.format.Store(int64(record.Format))
	return a
}

// Open opens an archive for reading. With no cluster name, it opens
// the store's only one, or the one that continues all the others.
func Open(ctx context.Context, s store.Store, cluster string) (*Archive, error) {
	if cluster != "" {
		a, err := open(ctx, s, cluster)
		if !errors.Is(err, store.ErrNotFound) {
			return a, err
		}
	}
	names, err := archiveNames(ctx, s)
	if err == nil && (cluster != "" || len(names) == 0) {
		if lost := checkNoLostArchive(ctx, s, cluster); errors.Is(lost, ErrNeedsRepair) {
			return nil, fmt.Errorf("%w can be opened: %w", ErrNoArchive, lost)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0:
		return nil, fmt.Errorf("%w in this store: check the bucket and prefix", ErrNoArchive)
	case cluster != "":
		return nil, fmt.Errorf("%w named %q in this store; it has: %s", ErrNoArchive, cluster, strings.Join(names, ", "))
	case len(names) > 1:
		archives, err := openEach(ctx, s, names)
		if err != nil {
			return nil, fmt.Errorf("the store has %w: %s (%w)", ErrWhichArchive, strings.Join(names, ", "), err)
		}
		return Latest(archives)
	}
	return open(ctx, s, names[0])
}

func open(ctx context.Context, s store.Store, cluster string) (*Archive, error) {
	if err := layout.CheckCluster(cluster); err != nil {
		return nil, err
	}
	record, _, err := inArchive(archiveCodec, cluster).Load(ctx, s, layout.ArchiveKey(cluster))
	if err != nil {
		return nil, err
	}
	return newArchive(s, cluster, record), nil
}

// OpenByClusterID opens, for reading, the archive of the Kafka cluster with this
// id, whatever its name. A record that cannot be read may be the right one, so it is an error.
func OpenByClusterID(ctx context.Context, s store.Store, clusterID string) (*Archive, error) {
	names, err := archiveNames(ctx, s)
	if err != nil {
		return nil, err
	}
	var found *Archive
	var matching, unbound []string
	for _, name := range names {
		a, err := open(ctx, s, name)
		if err != nil {
			return nil, fmt.Errorf("look for this cluster's archive (--cluster would name it): %w", err)
		}
		if a.ClusterID() == clusterID {
			found, matching = a, append(matching, name)
		} else if a.ClusterID() == "" && a.record.IsRebuilt() {
			unbound = append(unbound, name)
		}
	}
	switch {
	case len(matching) == 1:
		return found, nil
	case len(matching) > 1:
		return nil, fmt.Errorf("cluster id %s has %w: %s", clusterID, ErrWhichArchive, strings.Join(matching, ", "))
	case len(unbound) > 0:
		return nil, fmt.Errorf("archive %q was repaired, and no longer says which Kafka cluster it is for; "+
			"name it, or a new archive, with --cluster", unbound[0])
	}
	return nil, ErrNoArchive
}

// archiveNames returns, in order, the names of the archives that have a record.
func archiveNames(ctx context.Context, s store.Store) ([]string, error) {
	archives, err := inventory.Catalog(ctx, s, "")
	maps.DeleteFunc(archives, func(_ string, a inventory.Archive) bool { return !a.HasRecord })
	return slices.Sorted(maps.Keys(archives)), err
}

// Cluster returns the archive's name.
func (a *Archive) Cluster() string { return a.cluster }

// ID returns the archive's random id.
func (a *Archive) ID() string { return a.record.ID }

// ClusterID returns the id of the Kafka cluster, or "" if no writer had known it.
func (a *Archive) ClusterID() string { return a.record.ClusterID }

// Store returns the store that has the archive.
func (a *Archive) Store() store.Store { return a.store }

// Partition returns a partition of the archive, whether or not it is archived.
func (a *Archive) Partition(p layout.Partition) *Partition {
	return &Partition{p, a.store, a.cluster, layout.Dir(a.cluster, a.record.EntropyBits, p), defaultPaging, a.Format()}
}

// Record reads the archive's record as it is now.
func (a *Archive) Record(ctx context.Context) (ArchiveRecord, error) {
	return a.Update(ctx, func(*ArchiveRecord) error { return nil })
}

// Update changes the archive's record. change may run several times.
func (a *Archive) Update(ctx context.Context, change func(*ArchiveRecord) error) (ArchiveRecord, error) {
	codec, key := inArchive(archiveCodec, a.cluster), layout.ArchiveKey(a.cluster)
	record, err := codec.Update(ctx, a.store, key, func(r *ArchiveRecord) error {
		switch {
		case r.ID == "":
			return fmt.Errorf("%w: %s was removed or replaced while it was in use; if its topics are still there, %w",
				ErrNoArchive, key, NeedsRepair(a.cluster))
		case r.ID != a.record.ID && !r.wasRebuiltFrom(a.record):
			return fmt.Errorf("%w: %s was removed or replaced while it was in use", ErrNoArchive, key)
		case a.forWriting && r.ClusterID == "":
			r.ClusterID = a.record.ClusterID // a rebuilt record lacks it
		}
		return change(r)
	})
	if err == nil {
		a.format.Store(int64(record.Format))
	}
	return record, err
}

// wasRebuiltFrom reports whether r was rebuilt for the archive that earlier described.
func (r ArchiveRecord) wasRebuiltFrom(earlier ArchiveRecord) bool {
	sameCluster := r.ClusterID == "" || earlier.ClusterID == "" || r.ClusterID == earlier.ClusterID
	return r.IsRebuilt() && r.EntropyBits == earlier.EntropyBits && sameCluster
}

// newArchiveRecord returns the record of an archive that does not exist yet.
func (c Claim) newArchiveRecord() ArchiveRecord {
	return ArchiveRecord{
		header: header{max(c.Format, Format1)}, ID: rand.Text(), ClusterID: c.ClusterID,
		EntropyBits: *cmp.Or(c.EntropyBits, new(layout.DefaultEntropyBits)),
	}
}
