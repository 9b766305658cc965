package repack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Size is what some entries take in the store, with their indexes.
type Size struct{ Entries, Objects, Bytes int64 }

func sizeOf(entries ...manifest.Entry) (s Size) {
	for _, e := range entries {
		if e.Kind == manifest.Data {
			s.Entries++
		}
		for name, object := range e.Objects() {
			if e.Stored.Stem == "" || name != e.LogName() { // A shared object counts for the entry that it was written for.
				s.Objects, s.Bytes = s.Objects+1, s.Bytes+object.Size
			}
		}
	}
	return s
}

func (s Size) plus(other Size) Size {
	return Size{s.Entries + other.Entries, s.Objects + other.Objects, s.Bytes + other.Bytes}
}

func (s Size) minus(other Size) Size {
	return s.plus(Size{-other.Entries, -other.Objects, -other.Bytes})
}

// checkTopic reads the topic's record afresh, since a hold may have begun, or another writer may have begun to encrypt.
func checkTopic(ctx context.Context, a *manifest.Archive, topic manifest.Topic, encoding entry.Encoding) (manifest.Topic, error) {
	if err := a.RequireFormatFor(ctx, manifest.Format2, "merging"); err != nil {
		return topic, err
	}
	if err := retention.CheckHolds(ctx, a, topic); err != nil {
		return topic, err
	}
	if err := ingest.CheckEncoding(ctx, a, topic.Partition(0), encoding); err != nil {
		return topic, err
	}
	return a.Topic(ctx, topic.Name, topic.ID)
}

// noteRecipients comes before the first write, so that no other writer goes on in the clear.
func noteRecipients(ctx context.Context, a *manifest.Archive, topic manifest.Topic, encoding entry.Encoding) error {
	names := encoding.EncryptTo.Names()
	if !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(topic.Recipients, name) }) {
		return nil
	}
	_, err := a.UpdateTopic(ctx, topic.Name, topic.ID, func(t *manifest.Topic) error {
		if t.Partitions == 0 {
			return fmt.Errorf("the record of topic %s is gone; %w", topic.Name, manifest.NeedsRepair(a.Cluster()))
		}
		t.AddRecipients(names...)
		return nil
	})
	return err
}

// encodingFor neither decompresses nor decrypts.
func encodingFor(wanted entry.Encoding, parts ...manifest.Entry) (entry.Encoding, error) {
	if wanted.EncryptTo.IsZero() && slices.ContainsFunc(parts, manifest.Entry.Encrypted) {
		return wanted, fmt.Errorf("%w at offset %d; set encrypt_to for it", ingest.ErrEncrypted, parts[0].First)
	}
	wanted.Compress = wanted.Compress || slices.ContainsFunc(parts, manifest.Entry.Compressed)
	return wanted, nil
}

// Unreadable is an entry that stays as it is, because it is damaged or lost, or because no key opens it.
type Unreadable struct {
	Entry manifest.Entry
	Err   error
}

// isUnreadable reports whether an error may be the fault of one entry, and so no reason to leave the others.
func isUnreadable(err error) bool {
	return errors.Is(err, manifest.ErrDamaged) || errors.Is(err, entry.ErrNoKey) || errors.Is(err, store.ErrNotFound) ||
		errors.Is(err, segment.ErrTooLarge)
}

// checkCurrent returns [manifest.ErrStale] if an object that was not found may have gone with a later commit than m.
func checkCurrent(ctx context.Context, r *rewrite.Rewriter, m *manifest.Manifest, e manifest.Entry, cause error) error {
	if !errors.Is(cause, store.ErrNotFound) {
		return nil
	}
	later, err := r.Partition.Load(ctx)
	if err != nil || later.Revision == m.Revision {
		return err
	}
	// A busy partition's revision is always new.
	for current, err := range r.Partition.Entries(ctx, later, e.First) {
		if err == nil && current.Stem == e.Stem {
			return nil
		}
		break
	}
	return fmt.Errorf("%w: %w", manifest.ErrStale, cause)
}
