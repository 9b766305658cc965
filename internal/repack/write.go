package repack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// parallelEntries is how many entries of one partition a command works on at once.
const parallelEntries = 4

// forEach calls do for each index below n, and stops at the first error.
func forEach(ctx context.Context, n, parallel int, do func(ctx context.Context, i int) error) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(parallel)
	for i := range n {
		workers.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return panics.Recover(func() error { return do(ctx, i) })
		})
	}
	return workers.Wait()
}

// commit commits those of the replacements that are not zero or, after an error in writing them, deletes them.
func commit(
	ctx context.Context, r *rewrite.Rewriter, m *manifest.Manifest, written []rewrite.Replacement, writeErr error,
) (_ *manifest.Manifest, change Change, _ error) {
	written = slices.DeleteFunc(written, func(w rewrite.Replacement) bool { return w.Old == nil })
	if writeErr != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second) // also after an interruption
		defer cancel()
		r.Discard(ctx, written...)
		return m, change, writeErr
	}
	next, err := r.Commit(ctx, m, written...)
	if err != nil {
		return m, change, err
	}
	for _, w := range written {
		change.Add(Change{sizeOf(w.Old...), sizeOf(w.New)})
	}
	return next, change, nil
}

// staleIfOvertaken marks the errors that another writer's commit can cause.
func staleIfOvertaken(ctx context.Context, p *manifest.Partition, m *manifest.Manifest, err error) error {
	overtaken := errors.Is(err, store.ErrAborted) || errors.Is(err, manifest.ErrTombstone)
	if errors.Is(err, store.ErrNotFound) {
		later, loadErr := p.Load(ctx)
		overtaken = loadErr == nil && later.Revision != m.Revision
	}
	if overtaken && !errors.Is(err, manifest.ErrStale) {
		return fmt.Errorf("%w: %w", manifest.ErrStale, err)
	}
	return err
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

func allowWriting(ctx context.Context, a *manifest.Archive, topic manifest.Topic, encoding entry.Encoding) error {
	topic, err := checkTopic(ctx, a, topic, encoding)
	if err != nil {
		return err
	}
	return noteRecipients(ctx, a, topic, encoding)
}
