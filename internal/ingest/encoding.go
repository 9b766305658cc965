package ingest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// ErrEncrypted means that a writer with no recipients has met a topic that is encrypted.
var ErrEncrypted = errors.New("the topic is encrypted")

// CheckEncoding returns an error if records of the topic may not be stored with an encoding.
func CheckEncoding(t manifest.Topic, encoding entry.Encoding) error {
	if len(t.Recipients) == 0 || !encoding.EncryptTo.IsZero() {
		return nil
	}
	return fmt.Errorf("%w, and this writer would store %s in the clear; set encrypt_to for it (so far it has had %s)",
		ErrEncrypted, t.Name, strings.Join(t.Recipients, ", "))
}

// allowEncoding comes before a job's uploads. It reads the topic's record afresh, since any
// other writer may have begun to encrypt, and notes this one's recipients there.
func (p *Partition) allowEncoding(ctx context.Context) error {
	archive, id, encoding := p.engine.Archive, p.job.ID, p.job.Encoding
	if err := archive.RequireFormat(ctx, encoding.Format()); err != nil {
		return err
	}
	if archive.Format() < manifest.Format2 {
		return p.allowClear(ctx)
	}
	p.archived = archive.Partition(id) // the job may have begun before an upgrade
	names := encoding.EncryptTo.Names()
	_, err := archive.UpdateTopic(ctx, id.Topic, id.TopicID, func(t *manifest.Topic) error {
		if t.Partitions == 0 {
			return fmt.Errorf("the record of topic %s, which says whether it is encrypted, is gone; %w",
				id.Topic, manifest.ErrNeedsRepair)
		}
		t.AddRecipients(names...)
		return CheckEncoding(*t, encoding)
	})
	return err
}

// allowClear only reads the topic's record. It is also for an archive that had format 1 when its record was last
// read, which may have been upgraded since. In format 1 a topic's record that is lost does not stop uploads.
func (p *Partition) allowClear(ctx context.Context) error {
	t, err := p.engine.Archive.Topic(ctx, p.job.ID.Topic, p.job.ID.TopicID)
	if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, manifest.ErrDamaged) {
		return err
	}
	return CheckEncoding(t, p.job.Encoding)
}
