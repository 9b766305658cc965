package ingest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/manifest"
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
	if err := archive.RequireFormat(ctx, encoding.Format()); err != nil || archive.Format() < manifest.Format2 {
		return err
	}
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
