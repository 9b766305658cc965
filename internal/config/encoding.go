package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
)

// Compression is how new entries are compressed.
type Compression string

// The choices of compression.
const (
	CompressionOff  Compression = "off"
	CompressionZstd Compression = "zstd"
)

func declareEncoding(s *Settings) []setting {
	return []setting{
		{
			key: KeyCompression, arg: "off|zstd", defaultText: "off", set: setter(&s.Compression, parseCompression),
			usage: "how to compress new entries",
		},
		{
			key: KeyEncryptTo, arg: "RECIPIENT", list: true, set: s.addRecipients,
			usage: "an age public key or awskms://KEY to encrypt new entries to, or off; may be repeated",
		},
		{
			key: KeyIdentityFile, arg: "FILE", list: true, set: appender(&s.IdentityFiles, parseDirs),
			usage: "a file of age secret keys, with which to read encrypted topics; may be repeated",
		},
	}
}

func parseCompression(text string) (Compression, error) {
	if isOff(text) {
		return CompressionOff, nil
	}
	return oneOf(CompressionOff, CompressionZstd)(text)
}

// errNoRecipients refuses an empty value, since a template's unset variable would otherwise turn encryption off.
var errNoRecipients = errors.New("is empty; give a public key, or write off")

func (s *Settings) addRecipients(text string) (err error) {
	given := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(given) == 0 {
		return errNoRecipients
	}
	if slices.ContainsFunc(given, isOff) {
		s.encryptionOff, given = true, slices.DeleteFunc(given, isOff)
	}
	s.EncryptTo, err = keys.ParseRecipients(slices.Concat(s.EncryptTo.List(), given)...)
	if err == nil && s.encryptionOff && !s.EncryptTo.IsZero() {
		return errors.New("has both off and a recipient; remove one of the two")
	}
	return err
}

// readIdentityFiles gives no keyring to a command that takes no identities, so that an agent cannot ask KMS to decrypt.
func (b *Binding) readIdentityFiles(s *Settings) (err error) {
	if !b.takes(KeyIdentityFile) {
		return nil
	}
	s.Keyring, err = keys.NewKeyring(s.IdentityFiles...)
	if err != nil {
		return fmt.Errorf("%s: %w", s.Origin(KeyIdentityFile), err)
	}
	return nil
}

// Encodings returns that of each rule that uploads, and first that of the topics which no rule matches.
func (s *Settings) Encodings() (all []entry.Encoding) {
	for _, r := range append([]rule{{upload: true}}, s.rules...) {
		if r.upload {
			all = append(all, s.applyRule(r).Encoding)
		}
	}
	return all
}

// Format returns the oldest archive format in which these settings can write.
func (s *Settings) Format() (format int) {
	for _, encoding := range s.Encodings() {
		format = max(format, encoding.Format())
	}
	return format
}

// StoreMemory returns the store's part of MaxMemory. Compression and encryption take a third for their own buffers.
func (s *Settings) StoreMemory() int64 {
	if !slices.ContainsFunc(s.Encodings(), func(e entry.Encoding) bool { return e != entry.Encoding{} }) {
		return s.MaxMemory
	}
	return max(s.MaxMemory*2/3, minMemory)
}
