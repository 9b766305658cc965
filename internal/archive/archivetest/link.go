package archivetest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// T is what both testing and rapid offer.
type T interface {
	require.TestingT
	Context() context.Context
}

// Restore is what a restore with --adopt or --clone writes to the store.
type Restore struct {
	From, To *manifest.Archive
	// Source and Target name the two topics. Their indexes do not count.
	Source, Target layout.Partition
	Clone          bool
	// Joints are by partition. One that is left out lies at its source's end, and has no tail.
	Joints []manifest.Joint
}

// Open returns the archive of a cluster, which is named by its id as a restore names it.
func Open(t T, s store.Store, clusterID string) *manifest.Archive {
	a, err := manifest.Claim{ClusterID: clusterID, Format: manifest.Format2}.Open(t.Context(), s)
	require.NoError(t, err)
	return a
}

// Link seals the source unless it is cloned, and returns the target's record. [Add] can go on from the joints.
func (r Restore) Link(t T) manifest.Topic {
	ctx := t.Context()
	source, err := r.From.Topic(ctx, r.Source.Topic, r.Source.TopicID)
	require.NoError(t, err)
	if !r.Clone {
		r.seal(t, source)
	}
	joints := slices.Clone(r.Joints)
	for index := int32(len(joints)); index < source.Partitions; index++ {
		m, err := r.From.Partition(source.Partition(index)).Load(ctx)
		require.NoError(t, err)
		joints = append(joints, manifest.Joint{Offset: m.End, Horizon: m.End, Tail: m.End})
	}
	r.noteSuccession(t)
	target, err := r.To.UpdateTopic(ctx, r.Target.Topic, r.Target.TopicID, func(topic *manifest.Topic) error {
		topic.Seen, topic.CleanupPolicy = time.Now(), source.CleanupPolicy
		topic.SetPredecessor(r.From.LinkTo(source, r.Clone, time.Now()), joints)
		topic.AddRecipients(source.Recipients...)
		return nil
	})
	require.NoError(t, err)
	for index := range target.Partitions {
		_, err := r.To.Partition(target.Partition(index)).CreateLinked(ctx, target.Adopted(index))
		require.NoError(t, err)
	}
	if !r.Clone {
		_, err = r.From.UpdateTopic(ctx, source.Name, source.ID, func(topic *manifest.Topic) error {
			topic.Successor = r.To.Ref(target)
			return nil
		})
		require.NoError(t, err)
	}
	return target
}

func (r Restore) seal(t T, source manifest.Topic) {
	ctx := t.Context()
	require.NoError(t, r.From.Upgrade(ctx))
	_, err := r.From.UpdateTopic(ctx, source.Name, source.ID, func(topic *manifest.Topic) error {
		topic.Seal()
		return nil
	})
	require.NoError(t, err)
	for index := range source.Partitions {
		p := r.From.Partition(source.Partition(index))
		m, err := p.Load(ctx)
		if errors.Is(err, store.ErrNotFound) {
			m, err = p.Create(ctx, 0)
		}
		require.NoError(t, err)
		_, err = p.Update(ctx, m, (*manifest.Edit).Seal)
		require.NoError(t, err)
	}
}

func (r Restore) noteSuccession(t T) {
	_, err := r.To.Update(t.Context(), func(record *manifest.ArchiveRecord) error {
		s := record.Succeeds()
		names := &s.Continues
		if r.Clone {
			names = &s.Clones
		}
		if from := r.From.Cluster(); from != r.To.Cluster() && !slices.Contains(*names, from) {
			*names = append(*names, from)
		}
		record.Format, record.Succession = manifest.Format2, &s
		return nil
	})
	require.NoError(t, err)
}
