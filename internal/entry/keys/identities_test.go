package keys

import (
	"bytes"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"filippo.io/age/armor"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func utf16(tb testing.TB, order unicode.Endianness, text string) string {
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(tb, err)
	return encoded
}

func keygenFile(key keyPair) string {
	return "# created: 2026-01-02T03:04:05Z\n# public key: " + key.public + "\n" + key.secret + "\n"
}

func TestIdentityFilesAsPeopleSaveThem(t *testing.T) {
	other := newX25519(t)
	for _, key := range []keyPair{newX25519(t), newPostQuantum(t)} {
		object, _ := encrypt(t, &Encrypter{}, []byte("records"), key.public)
		file := keygenFile(key)
		windows := strings.ReplaceAll(file, "\n", "\r\n")
		for name, text := range map[string]string{
			"as written":         file,
			"no last newline":    key.secret,
			"CRLF":               windows,
			"BOM":                byteOrderMark + key.secret,
			"UTF-16LE":           utf16(t, unicode.LittleEndian, windows),
			"UTF-16BE":           utf16(t, unicode.BigEndian, file),
			"lower case":         strings.ToLower(file),
			"spaces":             "\n  # note\n\t " + key.secret + " \u00a0\n\n",
			"a comment after it": key.secret + " # escrow",
			"a Latin-1 comment":  "# cl\xe9\n" + file,
			"the second of two":  keygenFile(other) + file,
			"joined, with a BOM": byteOrderMark + keygenFile(other) + byteOrderMark + file,
		} {
			t.Run(name, func(t *testing.T) {
				k := keyring(t, text)
				require.Equal(t, "records", decrypt(t, k, object))
				require.True(t, k.Opens(nameOf(key.public)))
			})
		}
	}
}

func withPassphrase(t *testing.T, to io.Writer, text string) {
	recipient, err := age.NewScryptRecipient("passphrase")
	require.NoError(t, err)
	recipient.SetWorkFactor(1)
	w, err := age.Encrypt(to, recipient)
	require.NoError(t, err)
	_, err = io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
}

func TestWrongIdentityFilesAreRefusedWithTheReason(t *testing.T) {
	key := newX25519(t)
	var binary, armored strings.Builder
	withPassphrase(t, &binary, key.secret)
	withPassphrase(t, armor.NewWriter(&armored), key.secret)
	for _, c := range []struct{ text, want string }{
		{"", "it has no key"},
		{"# " + key.secret, "it has no key"},
		{"\n" + key.public, "line 2 is a public key"},
		{"Public key: " + key.public, "is a public key"},
		{"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 ann@host", "SSH"},
		{"-----BEGIN OPENSSH PRIVATE KEY-----\n" + key.secret, "SSH"},
		{binary.String(), "passphrase"},
		{armored.String(), "passphrase"},
		{"AGE-PLUGIN-YUBIKEY-1" + key.secret[16:], "plugin"},
		{key.secret[:70], "cut short"},
		{keygenFile(key) + key.secret + " " + key.secret, "line 4 is an age secret key that is cut short or has a typing"},
		{`key="` + key.secret + `"`, "line 1 is not an age secret key"},
		{key.secret + strings.Repeat("\n", maxIdentityFile), "larger than 1 MiB"},
	} {
		path := save(t, c.text)
		_, err := NewKeyring(path)
		require.ErrorContains(t, err, c.want)
		require.ErrorContains(t, err, path)
		requireNoSecret(t, err, key.secret)
	}
}

func TestAPathThatIsNoFile(t *testing.T) {
	dir := t.TempDir()
	_, err := NewKeyring(dir)
	require.EqualError(t, err, "identity file "+dir+": is a directory")
	missing := filepath.Join(dir, "age-secret-key-1.txt")
	_, err = NewKeyring(missing)
	require.EqualError(t, err, "identity file "+missing+": no such file or directory")
}

func TestASecretGivenAsAPathIsNotQuoted(t *testing.T) {
	for _, key := range []keyPair{newX25519(t), newPostQuantum(t)} {
		for _, path := range []string{
			key.secret, strings.ToLower(key.secret), keygenFile(key), "AGE-PLUGIN-YUBIKEY-1" + key.secret[19:],
			"-----BEGIN OPENSSH PRIVATE KEY-----\n" + key.secret[19:],
		} {
			_, err := NewKeyring(filepath.Join(t.TempDir(), path))
			requireNoSecret(t, err, key.secret)
			require.ErrorContains(t, err, "give the path")
		}
	}
}

func FuzzParseIdentities(f *testing.F) {
	key := newX25519(f)
	f.Add([]byte(keygenFile(key) + newPostQuantum(f).secret))
	f.Add([]byte(utf16(f, unicode.LittleEndian, keygenFile(key))))
	f.Add([]byte(key.public))
	f.Fuzz(func(t *testing.T, file []byte) {
		identities, err := parseIdentities(bytes.NewReader(file))
		require.Equal(t, err == nil, len(identities) > 0)
		if err != nil {
			requirePrintable(t, err.Error())
			require.NotRegexp(t, `[A-Z0-9]{8}`, err.Error(), "it quotes the file")
		}
	})
}
