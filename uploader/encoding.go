package uploader

import (
	"context"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/ingest"
)

// Encoding says whether entries are compressed, and to whom they are encrypted. The zero
// value stores Kafka's own files. Any other needs [Options.Format] to be 2.
type Encoding = entry.Encoding

// Recipients is a set of public keys. It can be compared with ==.
type Recipients = keys.Recipients

// ErrEncrypted means that a topic is encrypted, and that its [Encoding] has no recipients.
var ErrEncrypted = ingest.ErrEncrypted

// ParseRecipients checks each text, which is an age public key or an awskms:// URL.
func ParseRecipients(texts ...string) (Recipients, error) { return keys.ParseRecipients(texts...) }

// RequireFormat returns an error unless the archive has at least this format. Call it before
// [Agent.SetRules] with rules that need a newer one than [Options.Format]. It passes while the
// archive is not open yet. Uploads make the same check.
func (a *Agent) RequireFormat(ctx context.Context, format int) error {
	if conn := a.connection.Load(); conn != nil && conn.err == nil {
		return conn.engine.Archive.RequireFormat(ctx, format)
	}
	return nil
}
