package keys

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"filippo.io/age"
)

// Encrypter encrypts objects. The zero value is ready, and is safe for concurrent use.
type Encrypter struct {
	kms kmsWriter
}

// Encrypt returns plain as an age file, and that file's header. It reads nothing of plain yet.
func (e *Encrypter) Encrypt(ctx context.Context, plain io.Reader, to Recipients, label Label) (io.Reader, []byte, error) {
	return e.EncryptForCheck(ctx, plain, to, label, nil)
}

// EncryptForCheck is Encrypt, and makes an empty keyring open this one file. With
// that, a writer who has only public keys can read back what it has written.
func (e *Encrypter) EncryptForCheck(
	ctx context.Context, plain io.Reader, to Recipients, label Label, opener *Keyring,
) (io.Reader, []byte, error) {
	label.Recipients = to.Names()
	all := recipientList{extra: []*age.Stanza{label.stanza()}, opener: opener}
	for _, text := range to.List() {
		if err := e.add(ctx, &all, text, slices.ContainsFunc(to.List(), isPostQuantum)); err != nil {
			return nil, nil, fmt.Errorf("encrypt to %s: %w", nameOf(text), err)
		}
	}
	encrypted, err := age.EncryptReader(plain, all)
	if err != nil {
		return nil, nil, fmt.Errorf("encrypt: %w", err)
	}
	var header bytes.Buffer
	text, err := age.ExtractHeader(io.TeeReader(encrypted, &header))
	size := len(text) + nonceSize
	if err == nil {
		_, err = io.CopyN(&header, encrypted, int64(size-header.Len()))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("encrypt: %w", err)
	}
	if _, err := ParseHeader(header.Bytes()); err != nil {
		return nil, nil, fmt.Errorf("encrypt: readers would refuse this header of %d bytes: %w", size, err)
	}
	return io.MultiReader(bytes.NewReader(header.Bytes()), encrypted), header.Bytes()[:size], nil
}

// Check returns an error unless objects can be encrypted to the recipients now. It asks KMS as an upload would.
func (e *Encrypter) Check(ctx context.Context, to Recipients) error {
	_, _, err := e.Encrypt(ctx, strings.NewReader(""), to, Label{Entry: "check"})
	return err
}

func (e *Encrypter) add(ctx context.Context, all *recipientList, text string, postQuantum bool) error {
	if isPublicKey(text) {
		recipient, err := parsePublicKey(text)
		all.recipients = append(all.recipients, recipient)
		return err
	}
	wrapped, err := e.kms.recipient(ctx, text, postQuantum)
	all.recipients, all.extra = append(all.recipients, wrapped.public), append(all.extra, wrapped.stanza)
	return err
}

// recipientList is several recipients, and stanzas that hold no file key. [ParseRecipients] has checked that they mix.
type recipientList struct {
	recipients []age.Recipient
	extra      []*age.Stanza
	// opener, if set, is given the file key.
	opener *Keyring
}

func (l recipientList) Wrap(fileKey []byte) (all []*age.Stanza, _ error) {
	for _, recipient := range l.recipients {
		stanzas, err := recipient.Wrap(fileKey)
		if err != nil {
			return nil, err
		}
		all = append(all, stanzas...)
	}
	if len(all) == 0 {
		return nil, errors.New("there are no recipients")
	}
	if l.opener != nil {
		l.opener.identities.Store(&[]age.Identity{age.NewInjectedFileKeyIdentity(bytes.Clone(fileKey))})
	}
	return append(all, l.extra...), nil
}
