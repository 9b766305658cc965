package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// Claim says which archive a writer means. It needs a Cluster or a ClusterID.
type Claim struct {
	// Cluster names the archive. The default is the archive that belongs to
	// ClusterID, and for a new archive ClusterID itself. An archive that a restore
	// has made for ClusterID stands in for the one that it was restored from, and for a new one.
	Cluster string
	// ClusterID is Kafka's id of the cluster, if the writer knows it.
	ClusterID string
	// EntropyBits, if set, is what the archive must have.
	EntropyBits *int
	// Format, if set, is the oldest that the archive may have. A new archive gets it.
	Format int
}

// Find returns the archive that the claim means, and writes nothing. The error
// is [ErrNoArchive] if it does not exist yet, and [ErrNeedsRepair] if it may
// exist and have lost its record.
func (c Claim) Find(ctx context.Context, s store.Store) (*Archive, error) {
	a, err := open(ctx, s, cmp.Or(c.Cluster, c.ClusterID))
	if errors.Is(err, store.ErrNotFound) && c.Cluster == "" {
		a, err = OpenByClusterID(ctx, s, c.ClusterID)
	} else if errors.Is(err, store.ErrNotFound) {
		err = ErrNoArchive
	}
	if errors.Is(err, ErrNoArchive) {
		err = cmp.Or(checkNoLostArchive(ctx, s, c.Cluster), err)
	}
	// An archive that has no cluster id, after a backfill or a repair, may be the lost cluster's too.
	if taken := err == nil && a.ClusterID() != c.ClusterID; taken || errors.Is(err, ErrNoArchive) {
		restored, findErr := c.findRestored(ctx, s, taken)
		if restored != nil || findErr != nil {
			a, err = restored, findErr
		}
	}
	if err != nil {
		return nil, err
	}
	return a, c.check(a.cluster, a.record)
}

// Open proves that the store's conditional writes work, and then opens the
// archive for writing. It creates the archive if need be. A copy stops being one.
func (c Claim) Open(ctx context.Context, s store.Store) (*Archive, error) {
	a, err := c.Find(ctx, s)
	isNew := errors.Is(err, ErrNoArchive)
	if isNew {
		a, err = newArchive(s, cmp.Or(c.Cluster, c.ClusterID), ArchiveRecord{}), nil
	}
	if err != nil {
		return nil, err
	}
	if err := store.Probe(ctx, s, layout.ProbePrefix); err != nil {
		return nil, err
	}
	a.forWriting, a.tookOver = true, a.record.Copy != nil
	a.record, err = archiveCodec.Update(ctx, s, layout.ArchiveKey(a.cluster), func(r *ArchiveRecord) error {
		if r.ID == "" && !isNew {
			return fmt.Errorf("%s was removed while it was being opened; %w", layout.ArchiveKey(a.cluster), NeedsRepair(a.cluster))
		}
		if r.ID == "" {
			*r = c.newArchiveRecord()
		}
		r.ClusterID, r.Copy = cmp.Or(r.ClusterID, c.ClusterID), nil
		return c.check(a.cluster, *r)
	})
	if err != nil {
		return nil, err
	}
	a.format.Store(int64(a.record.Format))
	return a, nil
}

// TookOver reports whether the archive was a copy until [Claim.Open] returned it.
func (a *Archive) TookOver() bool { return a.tookOver }

func (c Claim) isOtherCluster(r ArchiveRecord) bool {
	return c.ClusterID != "" && r.ClusterID != "" && c.ClusterID != r.ClusterID
}

func (c Claim) check(name string, r ArchiveRecord) error {
	switch {
	case c.isOtherCluster(r):
		return fmt.Errorf("%w: %q was made for cluster id %s, and this is cluster id %s; choose another --cluster or store",
			ErrOtherCluster, name, r.ClusterID, c.ClusterID)
	case c.EntropyBits != nil && *c.EntropyBits != r.EntropyBits:
		return fmt.Errorf("archive %q has %d entropy bits, which cannot change to %d; leave the setting out",
			name, r.EntropyBits, *c.EntropyBits)
	}
	return cmp.Or(r.CheckRewound(name), r.checkFormat(name, c.Format))
}
