// Package keystest makes age keys for tests.
package keystest

import (
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
)

// Key is one key pair, in each form that a test may need.
type Key struct {
	Public, Secret string
	// File is an identity file.
	File       string
	Recipients keys.Recipients
	Keyring    *keys.Keyring
}

// New returns a new key.
func New(t testing.TB) Key {
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	k := Key{Public: identity.Recipient().String(), Secret: identity.String(), File: filepath.Join(t.TempDir(), "key.txt")}
	require.NoError(t, os.WriteFile(k.File, []byte("# public key: "+k.Public+"\n"+k.Secret+"\n"), 0o600))
	k.Recipients, err = keys.ParseRecipients(k.Public)
	require.NoError(t, err)
	k.Keyring, err = keys.NewKeyring(k.File)
	require.NoError(t, err)
	return k
}
