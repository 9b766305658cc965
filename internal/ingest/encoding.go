package ingest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// ErrEncrypted means that a writer with no recipients has met a topic that is encrypted.
var ErrEncrypted = errors.New("the topic is encrypted")

func checkRecipients(t manifest.Topic, encoding entry.Encoding) error {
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
		return CheckEncoding(ctx, archive, id, encoding)
	}
	p.archived = archive.Partition(id) // the job may have begun before an upgrade
	names := encoding.EncryptTo.Names()
	_, err := archive.UpdateTopic(ctx, id.Topic, id.TopicID, func(t *manifest.Topic) error {
		if t.Partitions == 0 {
			return fmt.Errorf("the record of topic %s, which says whether it is encrypted, is gone; %w",
				id.Topic, manifest.NeedsRepair(archive.Cluster()))
		}
		t.AddRecipients(names...)
		return checkRecipients(*t, encoding)
	})
	return err
}

// CheckEncoding returns [ErrEncrypted] if an encoding would store an encrypted topic in the clear. It only
// reads the topic's record, and passes one that is lost. An archive that seemed to have format 1 may have been upgraded.
func CheckEncoding(ctx context.Context, archive *manifest.Archive, id layout.Partition, encoding entry.Encoding) error {
	t, err := archive.Topic(ctx, id.Topic, id.TopicID)
	if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, manifest.ErrDamaged) {
		return err
	}
	return checkRecipients(t, encoding)
}
