package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/manifest"
)

// ErrWhichRecipients means that the archive does not say all of a key to which something must be encrypted.
var ErrWhichRecipients = errors.New("give the recipients with --encrypt-to")

// findEncrypted looks at the entries that are to be searched. It reads pages only where the topic is known to be encrypted.
func (t *target) findEncrypted(ctx context.Context, m *manifest.Manifest) error {
	t.oldest, t.newest = manifest.Entry{}, manifest.Entry{}
	if len(t.topic.Recipients) == 0 && !slices.ContainsFunc(m.Entries, manifest.Entry.Encrypted) {
		return nil
	}
	for e, err := range t.partition.Entries(ctx, m, t.Offsets.First) {
		if err != nil || e.First >= t.Offsets.End {
			return err
		}
		if !e.Encrypted() {
			continue
		}
		t.newest = e
		if !t.oldest.Encrypted() {
			t.oldest = e
		}
	}
	return nil
}

// checkIdentity tries the two ends of each partition, between which a key may have been rotated.
// Any other failure is left to the search, where it stops only its own partition.
func (r *run) checkIdentity(ctx context.Context, chains []chain) error {
	locked := make(chan error, 1)
	forEach(slices.Concat(chains...), func(t *target) {
		for _, e := range []manifest.Entry{t.oldest, t.newest} {
			if !e.Encrypted() || len(locked) > 0 {
				return
			}
			if err := entry.NewLog(t.partition, e, r.Keyring).CheckKey(ctx); errors.Is(err, entry.ErrNoKey) {
				select {
				case locked <- err:
				default:
				}
			}
		}
	})
	close(locked)
	return <-locked
}

// chooseRecipients says to whom each topic's plain entries and its erasure record are encrypted.
func (r *run) chooseRecipients(ctx context.Context, topics []*topic, chains []chain) error {
	var linked keys.Recipients
	for _, t := range topics {
		var err error
		if t.recipients, err = r.recipientsFor(ctx, t, targetsIn(t, chains)); err != nil {
			return fmt.Errorf("%s: %w", t.ref(), err)
		}
		if t.recipients.IsZero() {
			continue
		}
		if err := r.encrypter.Check(ctx, t.recipients); err != nil {
			return err
		}
		linked = cmp.Or(linked, t.recipients)
	}
	for _, source := range slices.Concat(chains...) { // A clone is not encrypted just because its source is.
		if !linked.IsZero() || source.Role != CloneSource || source.topic == nil || len(source.topic.Recipients) == 0 {
			continue
		}
		var err error
		if linked, err = r.recipientsFor(ctx, source.topic, targetsIn(source.topic, chains)); err == nil {
			err = r.encrypter.Check(ctx, linked)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", source.topic.ref(), err)
		}
	}
	for _, t := range topics { // The records have the same digests, so one in the clear would give away the others.
		t.recordRecipients = cmp.Or(t.recipients, linked)
	}
	return nil
}

func (r *run) recipientsFor(ctx context.Context, t *topic, targets []*target) (keys.Recipients, error) {
	if !r.Encoding.EncryptTo.IsZero() {
		return r.Encoding.EncryptTo, nil
	}
	// Any entry that matches may be encrypted to any of these.
	if err := checkWhole(t.Recipients); err != nil {
		return keys.Recipients{}, err
	}
	targets = slices.DeleteFunc(targets, func(t *target) bool { return !t.newest.Encrypted() })
	slices.SortFunc(targets, func(a, b *target) int { return b.newest.Uploaded.Compare(a.newest.Uploaded) })
	for _, target := range targets {
		recipients, err := recipientsOf(ctx, target.partition, target.newest)
		// An entry that is damaged, or has just been replaced, need not stop other partitions.
		if len(t.Recipients) == 0 || !errors.Is(err, manifest.ErrDamaged) && !mayBeRace(err) {
			return recipients, err
		}
	}
	return parseNames(t.Recipients)
}

// encodingOf returns how to store the new copy of an entry: never less compressed or less encrypted than the old.
func (r *run) encodingOf(ctx context.Context, t *target, e manifest.Entry) (encoding entry.Encoding, err error) {
	encoding = entry.Encoding{Compress: r.Encoding.Compress || e.Compressed(), EncryptTo: t.topic.recipients}
	if e.Encrypted() && r.Encoding.EncryptTo.IsZero() {
		encoding.EncryptTo, err = recipientsOf(ctx, t.partition, e)
	}
	return encoding, err
}

func recipientsOf(ctx context.Context, p *manifest.Partition, e manifest.Entry) (keys.Recipients, error) {
	label, err := entry.NewLog(p, e, nil).Label(ctx)
	if err != nil {
		return keys.Recipients{}, err
	}
	if len(label.Recipients) == 0 {
		return keys.Recipients{}, fmt.Errorf("%s names no recipients; %w", p.Key(e.LogName()), ErrWhichRecipients)
	}
	return parseNames(label.Recipients)
}

func parseNames(names []string) (keys.Recipients, error) {
	if err := checkWhole(names); err != nil {
		return keys.Recipients{}, err
	}
	recipients, err := keys.ParseRecipients(names...)
	if err != nil {
		err = fmt.Errorf("%w; %w", err, ErrWhichRecipients)
	}
	return recipients, err
}

// checkWhole refuses the start of a post-quantum key, and a KMS key's id or alias, which has lost its region.
func checkWhole(names []string) error {
	for _, name := range names {
		_, err := keys.ParseRecipients(name)
		if err != nil || strings.HasPrefix(name, "awskms://") && !strings.HasPrefix(name, "awskms://arn:") {
			return fmt.Errorf("it is encrypted to %s, and the archive has only a part of that key; %w", name, ErrWhichRecipients)
		}
	}
	return nil
}

// noteRecipients comes before anything is encrypted to them, as it does in an upload.
func (t *topic) noteRecipients(ctx context.Context, recipients keys.Recipients) error {
	if recipients.IsZero() {
		return nil
	}
	_, err := t.archive.UpdateTopic(ctx, t.Name, t.ID, func(stored *manifest.Topic) error {
		if stored.Partitions == 0 {
			return fmt.Errorf("the record of topic %s is gone; %w", t.Name, manifest.NeedsRepair(t.archive.Cluster()))
		}
		stored.AddRecipients(recipients.Names()...)
		return nil
	})
	return err
}
