package keys

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var testLabel = Label{Entry: "id/0/stem.log.age", End: 42, Epoch: 7}

type keyPair struct{ public, secret string }

func newX25519(tb testing.TB) keyPair {
	identity, err := age.GenerateX25519Identity()
	require.NoError(tb, err)
	return keyPair{identity.Recipient().String(), identity.String()}
}

func newPostQuantum(tb testing.TB) keyPair {
	identity, err := age.GenerateHybridIdentity()
	require.NoError(tb, err)
	return keyPair{identity.Recipient().String(), identity.String()}
}

func recipients(tb testing.TB, texts ...string) Recipients {
	tb.Helper()
	to, err := ParseRecipients(texts...)
	require.NoError(tb, err)
	return to
}

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "key.txt")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func keyring(t *testing.T, text string) *Keyring {
	t.Helper()
	k, err := NewKeyring(save(t, text))
	require.NoError(t, err)
	return k
}

func encrypt(tb testing.TB, e *Encrypter, plain []byte, to ...string) (object []byte, _ Header) {
	tb.Helper()
	encrypted, headerBytes, err := e.Encrypt(tb.Context(), bytes.NewReader(plain), recipients(tb, to...), testLabel)
	require.NoError(tb, err)
	object, err = io.ReadAll(encrypted)
	require.NoError(tb, err)
	header, err := ParseHeader(object)
	require.NoError(tb, err)
	require.Equal(tb, headerBytes, header.Bytes)
	return object, header
}

func decrypt(t *testing.T, k *Keyring, object []byte) string {
	t.Helper()
	header, err := ParseHeader(object)
	require.NoError(t, err)
	identity, err := k.Unlock(t.Context(), header)
	require.NoError(t, err)
	plain, err := age.Decrypt(bytes.NewReader(object), identity)
	require.NoError(t, err)
	data, err := io.ReadAll(plain)
	require.NoError(t, err)
	return string(data)
}

// requireNoSecret looks for any 8 characters of the key's random part, in either case.
func requireNoSecret(t *testing.T, err error, secret string) {
	t.Helper()
	require.Error(t, err)
	text := bytes.ToUpper([]byte(err.Error()))
	for i := len(secretPrefix + "PQ-1"); i+8 <= len(secret); i++ {
		require.False(t, bytes.Contains(text, []byte(secret[i:i+8])), "an error quotes a secret key")
	}
}

func requirePrintable(t *testing.T, text string) {
	t.Helper()
	require.Regexp(t, `^[ -~]*$`, text)
}
