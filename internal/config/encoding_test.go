package config

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestWaysToGiveRecipients(t *testing.T) {
	a, b, other := keystest.New(t).Public, keystest.New(t).Public, keystest.New(t).Public
	fill := strings.NewReplacer("$A", a, "$B", b, "$UPPER", strings.ToUpper(b), "$OTHER", other).Replace
	for name, test := range map[string]struct{ file, flags, variable string }{
		"a repeated flag":      {file: "encrypt_to: $OTHER", flags: "--encrypt-to=$A --encrypt-to=$B --encrypt-to=$A"},
		"a flag with commas":   {flags: "--encrypt-to=$B,$A,", variable: "$OTHER"},
		"a variable":           {file: "encrypt_to: off", variable: "$A, $B"},
		"lines in a variable":  {variable: "$A\n$B\n"},
		"a list":               {file: "encrypt_to:\n  - $A # the team's\n  - $UPPER"},
		"a list on one line":   {file: "encrypt_to: [$B, $A]"},
		"commas in the file":   {file: "encrypt_to: $A, $B"},
		"a rule":               {file: "encrypt_to: $OTHER\ntopics: [{match: orders, encrypt_to: [$A, $B]}]"},
		"a rule over a flag":   {file: "topics: [{match: orders, encrypt_to: [$A, $B]}]", flags: "--encrypt-to=off"},
		"a rule that has none": {file: "encrypt_to: [$A, $B]\ntopics: [{match: orders, retention: 1d, compression: off}]"},
	} {
		t.Run(name, func(t *testing.T) {
			if test.variable != "" {
				t.Setenv("SEDIMENT_ENCRYPT_TO", fill(test.variable))
			}
			s := load(t, fill(test.file), strings.Fields(fill(test.flags))...)
			require.ElementsMatch(t, []string{a, b}, s.Topic("orders").Encoding.EncryptTo.List())
			require.Equal(t, manifest.Format2, s.Format())
		})
	}
}

func TestARuleTurnsAnEncodingOff(t *testing.T) {
	key := keystest.New(t)
	for rule, want := range map[string]entry.Encoding{
		"encrypt_to: off":    {Compress: true},
		"encrypt_to: false":  {Compress: true},
		"encrypt_to: []":     {Compress: true},
		"compression: OFF":   {EncryptTo: key.Recipients},
		"compression: false": {EncryptTo: key.Recipients},
	} {
		s := load(t, "compression: Zstd\nencrypt_to: "+key.Public+"\ntopics: [{match: public, "+rule+"}]")
		require.Equal(t, want, s.Topic("public").Encoding, rule)
		require.Equal(t, entry.Encoding{Compress: true, EncryptTo: key.Recipients}, s.Topic("orders").Encoding, rule)
	}
}

func TestOnlyAnEncodingInUseNeedsFormat2(t *testing.T) {
	for file, want := range map[string]int{
		"":                                  manifest.Format1,
		"compression: off\nencrypt_to: off": manifest.Format1,
		"topics: [{match: a, upload: false, compression: zstd}]": manifest.Format1,
		"topics: [{match: a, compression: zstd}]":                manifest.Format2,
		"compression: zstd": manifest.Format2,
	} {
		require.Equal(t, want, load(t, file).Format(), file)
	}
}

func TestBadEncodings(t *testing.T) {
	key := keystest.New(t).Public
	for file, want := range map[string]string{
		"compression: gzip":                      `s.yaml:1: compression: "gzip" is not a choice; write one of off, zstd`,
		"encrypt_to:":                            "s.yaml:1: encrypt_to: is empty",
		"encrypt_to: []":                         "s.yaml:1: encrypt_to: is empty",
		"encrypt_to: ' , '":                      "is empty",
		"encrypt_to:\n- " + key + "\n-":          "s.yaml:3: encrypt_to: is empty",
		"topics: [{match: a, encrypt_to: ''}]":   "encrypt_to: is empty",
		"encrypt_to: [" + key + ", off]":         "both off and a recipient",
		"encrypt_to: off, " + key:                "both off and a recipient",
		"encrypt_to: " + key[:len(key)-1]:        "typing error",
		"encrypt_to: /etc/sediment/key.txt":      "a recipient is an age public key",
		"topics: [{match: a, identity_file: b}]": "cannot differ between topics",
	} {
		_, err := tryLoad(t, file)
		require.ErrorContains(t, err, want, file)
	}
}

func TestAnEmptyValueDoesNotTurnEncryptionOff(t *testing.T) {
	_, err := tryLoad(t, "", "--encrypt-to=")
	require.ErrorContains(t, err, "--encrypt-to: is empty")
	t.Setenv("SEDIMENT_ENCRYPT_TO", "")
	_, err = tryLoad(t, "")
	require.ErrorContains(t, err, "SEDIMENT_ENCRYPT_TO: is empty")
}

func TestASecretKeyIsRefusedAndNotShown(t *testing.T) {
	secret := keystest.New(t).Secret
	refused := func(where string, err error) {
		t.Helper()
		require.Error(t, err, where)
		require.NotContains(t, strings.ToUpper(err.Error()), secret[16:26], where)
	}
	for _, key := range append(allKeys(), keyConfig) {
		_, err := bind(t, allKeys(), "--"+key.Flag()+"="+secret).Load()
		refused(key.Flag(), err)
		_, err = tryLoad(t, string(key)+": "+strings.ToLower(secret))
		refused(string(key), err)
	}
	for _, file := range []string{
		"KEY", "KEY: 1", "secret: KEY", "store: a\nKEY", "store: a\n  KEY", "store: *KEY", "topics: [{match: KEY}]",
		"topics: [{match: a, KEY}]", "topics: [{match: a, encrypt_to: [KEY]}]", "encrypt_to: |\n  # a comment\n  KEY",
	} {
		_, err := tryLoad(t, strings.ReplaceAll(file, "KEY", secret))
		refused(file, err)
	}
}

func TestIdentityFiles(t *testing.T) {
	a, b := keystest.New(t), keystest.New(t)
	s := load(t, "identity_file: ["+a.File+", "+b.File+"]")
	require.Equal(t, []string{a.File, b.File}, s.IdentityFiles)
	require.True(t, s.ReaderOptions().Keyring.HasIdentities())
	require.False(t, load(t, "identity_file: /missing", "--identity-file=").Keyring.HasIdentities())

	for _, path := range []string{filepath.Join(t.TempDir(), "missing"), write(t, "public", a.Public), write(t, "cut", a.Secret[:70])} {
		_, err := tryLoad(t, "\nidentity_file: "+path)
		require.ErrorContains(t, err, "s.yaml:2: identity_file: ")
		require.ErrorContains(t, err, path)
		require.NotContains(t, err.Error(), a.Secret[16:26])
	}
}

func TestACommandThatTakesNoIdentitiesReadsNone(t *testing.T) {
	file := write(t, "s.yaml", "identity_file: "+filepath.Join(t.TempDir(), "missing"))
	others := slices.DeleteFunc(allKeys(), func(key Key) bool { return key == KeyIdentityFile })
	ignoring := bind(t, allKeys(), "--config", file)
	ignoring.Ignore(KeyIdentityFile)
	for _, b := range []*Binding{bind(t, others, "--config", file), ignoring} {
		s, err := b.Load()
		require.NoError(t, err)
		require.Nil(t, s.Keyring)
	}
}

func TestAnEncodingTakesAThirdOfTheMemory(t *testing.T) {
	for _, c := range []struct {
		compression Compression
		all, store  int64
	}{{CompressionOff, 96 << 20, 96 << 20}, {CompressionZstd, 96 << 20, 64 << 20}, {CompressionZstd, 9 << 20, 8 << 20}} {
		require.Equal(t, c.store, (&Settings{Compression: c.compression, MaxMemory: c.all}).StoreMemory())
	}
}
