package entry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/manifest"
)

// LockedError is an encrypted object that cannot be opened now, for want of a key or
// because KMS has failed. It says nothing of whether the object is sound.
type LockedError struct {
	key        string
	recipients []string
	cause      error
}

func (e *LockedError) Error() string {
	if errors.Is(e.cause, ErrNoKey) { // which names the recipients
		return fmt.Sprintf("decrypt %s: %v", e.key, e.cause)
	}
	return fmt.Sprintf("decrypt %s, which is encrypted to %s: %v", e.key, strings.Join(e.recipients, ", "), e.cause)
}

func (e *LockedError) Unwrap() error { return e.cause }

// TryKey returns the names of an encrypted log's recipients, and with them a [*LockedError] if [Log.Salvage] would
// return one. A log whose header is damaged has no recipients, and no key would help. It takes one request.
func (l Log) TryKey(ctx context.Context, recorded manifest.Stored) (recipients []string, err error) {
	o := &OpenLog{Log: l}
	if o.head, err = l.Stored.Read(ctx, 0, min(l.Stored.Size, keys.MaxHeaderSize)); err != nil {
		return nil, err
	}
	damage, err := o.unlockIfSound(ctx, recorded)
	if damage != nil {
		return nil, nil
	}
	return o.header.Recipients, err
}

// unlockIfSound reports damage only where that is certain, and so where no other key would open the object.
func (o *OpenLog) unlockIfSound(ctx context.Context, recorded manifest.Stored) (damage, err error) {
	o.header, damage = keys.ParseHeader(o.head)
	switch {
	case damage != nil:
		return damage, nil
	case o.header.Entry != labelOf(o.partition, o.entry.LogName()):
		return ErrOtherObject, nil
	case recorded.Header.Size > 0 && recorded.Header != manifest.Describe(o.header.Bytes):
		return keys.ErrBadHeader, nil
	}
	o.fileKey, err = o.keyring.Unlock(ctx, o.header)
	switch {
	case err == nil:
		return nil, nil
	case errors.Is(err, keys.ErrBadHeader), slices.ContainsFunc(o.header.Recipients, o.keyring.Opens):
		return keys.ErrBadHeader, nil
	}
	return nil, &LockedError{o.Stored.Key, o.header.Recipients, err}
}

// CopyEncoding returns how to store a copy of some of the batches, so that whoever can read
// the object can read the copy, and nobody else. The header has only the start of a post-quantum
// key, and a KMS key's id or alias without its region. Those are looked up in known.
func (s *Salvaged) CopyEncoding(known keys.Recipients) (Encoding, error) {
	e, names := s.log.entry, s.log.header.Recipients
	if !e.Encrypted() {
		return Encoding{Compress: e.Compressed()}, nil
	}
	var texts, lacking []string
	knownNames, knownTexts := known.Names(), known.List()
	for _, name := range names {
		if i := slices.Index(knownNames, name); i >= 0 {
			// An alias can name a key in each of several regions, so each is used once.
			texts, knownNames[i] = append(texts, knownTexts[i]), ""
		} else if isWholeRecipient(name) {
			texts = append(texts, name)
		} else {
			lacking = append(lacking, name)
		}
	}
	if len(lacking) > 0 {
		return Encoding{}, fmt.Errorf("a copy must be encrypted to the same recipients, and the object does not have "+
			"all of %s; give that in full with --encrypt-to", strings.Join(lacking, ", "))
	}
	recipients, err := keys.ParseRecipients(texts...)
	if err == nil && recipients.IsZero() {
		err = errors.New("its header names no recipients")
	}
	return Encoding{Compress: e.Compressed(), EncryptTo: recipients}, err
}

func isWholeRecipient(name string) bool {
	_, err := keys.ParseRecipients(name)
	return err == nil && (!strings.HasPrefix(name, "awskms://") || strings.HasPrefix(name, "awskms://arn:"))
}
