package kerberos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
)

func save(t testing.TB, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func keytabOf(t testing.TB, name, realm string, kind int32) string {
	keys := keytab.New()
	require.NoError(t, keys.AddEntry(name, realm, "password", time.Now(), 1, kind))
	data, err := keys.Marshal()
	require.NoError(t, err)
	return string(data)
}

func TestMistakesInTheFilesAreFoundAtOnce(t *testing.T) {
	const conf = "[libdefaults]\ndns_lookup_kdc = false\n[realms]\nA.TEST = {\nkdc = 127.0.0.1:1\n}"
	dir, good := t.TempDir(), keytabOf(t, "ann", "A.TEST", aesTypes[0])
	for _, c := range []struct{ conf, keytab, principal, want string }{
		{conf, good, "bob@A.TEST", "has no key for bob@A.TEST, only for ann@A.TEST"},
		{conf, good, "ann", "has no default_realm"},
		{conf, "", "ann@A.TEST", "is empty, damaged or not a keytab"},
		{conf, good[:len(good)-9], "ann@A.TEST", "is empty, damaged or not a keytab"},
		{conf, strings.Repeat("x", maxFileSize+1), "ann@A.TEST", "larger than 1 MiB"},
		{conf, keytabOf(t, "ann", "A.TEST", 23), "ann@A.TEST", "has no AES key"},
		{conf, keytabOf(t, "ann", "B.TEST", aesTypes[0]), "ann@B.TEST", "names no kdc for the realm B.TEST"},
		{conf + "\nkdc", good, "ann@A.TEST", "krb5.conf:7: a line of krb5.conf must be"},
		{"include " + filepath.Join(dir, "krb5.conf"), good, "ann@A.TEST", "include itself"},
		{"includedir " + filepath.Join(dir, "lost"), good, "ann@A.TEST", "lost: no such file"},
	} {
		login := Login{Principal: c.principal, Keytab: save(t, dir, "keytab", c.keytab), Config: save(t, dir, "krb5.conf", c.conf)}
		_, err := New(login, zerolog.Nop())
		require.ErrorContains(t, err, c.want)
		require.NotContains(t, fmt.Sprint(err), good[len(good)-30:len(good)-10], "the key")
	}
	_, err := New(Login{Config: filepath.Join(dir, "lost.conf")}, zerolog.Nop())
	require.ErrorContains(t, err, "lost.conf: no such file or directory; set KRB5_CONFIG")
}

func FuzzKeytab(f *testing.F) {
	f.Add([]byte(keytabOf(f, "ann", "A.TEST", aesTypes[0])))
	f.Fuzz(func(t *testing.T, data []byte) {
		if keys, types, err := parseKeytab(data, "ann@A.TEST"); err == nil {
			require.Len(t, keys.Entries, len(types))
			require.Subset(t, aesTypes, types)
		}
	})
}
