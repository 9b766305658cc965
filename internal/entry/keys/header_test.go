package keys

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// stanza takes a body of less than one line.
func stanza(line, body string) string {
	return "-> " + line + "\n" + base64.RawStdEncoding.EncodeToString([]byte(body)) + "\n"
}

func headerOf(stanzas ...string) []byte {
	return []byte("age-encryption.org/v1\n" + strings.Join(stanzas, "") +
		"--- " + strings.Repeat("A", 43) + "\n" + strings.Repeat("n", nonceSize))
}

var plainLabel = stanza("sediment e 1 0", "age1x")

func TestAHeaderShowsItsLabelWithNoKey(t *testing.T) {
	key := newX25519(t)
	object, header := encrypt(t, &Encrypter{}, []byte("records"), key.public)
	require.Equal(t, Label{testLabel.Entry, 42, 7, []string{key.public}, false}, header.Label)
	for size := range len(header.Bytes) {
		_, err := ParseHeader(object[:size])
		require.Error(t, err, size)
	}
}

func TestAHeaderMayGainStanzasAndArguments(t *testing.T) {
	header, err := ParseHeader(headerOf(stanza("later a", "b"), stanza("sediment e 1 -1 later", "a b"),
		stanza(kmsStanza+" "+testARN+" later", "blob")))
	require.NoError(t, err)
	require.Equal(t, Label{"e", 1, -1, []string{"a", "b"}, false}, header.Label)
	require.Equal(t, []wrappedIdentity{{kmsKey{testARN, "eu-west-1"}, []byte("blob")}}, header.wrapped)
}

func TestWrongHeadersAreRefusedAndNotQuoted(t *testing.T) {
	withKey := func(name string) []byte { return headerOf(plainLabel, stanza(kmsStanza+" "+name, "blob")) }
	inRegion := func(region string) []byte { return withKey(strings.Replace(testARN, "eu-west-1", region, 1)) }
	for name, data := range map[string][]byte{
		"not age":                  []byte("QUOTED\n"),
		"no label":                 headerOf(stanza("X25519 QUOTED", "")),
		"two labels":               headerOf(plainLabel, plainLabel),
		"a short label":            headerOf(stanza("sediment e 1", "")),
		"an end that is no number": headerOf(stanza("sediment e QUOTED 0", "")),
		"a negative end":           headerOf(stanza("sediment e -1 0", "")),
		"a large epoch":            headerOf(stanza("sediment e 1 2147483648", "")),
		"an escape in the entry":   headerOf(stanza("sediment \x1b[2J 1 0", "")),
		"an escape in a name":      headerOf(stanza("sediment e 1 0", "\x1b[2J")),
		"a C1 control in a name":   headerOf(stanza("sediment e 1 0", "\x9b2J")),
		"a newline in a name":      headerOf(stanza("sediment e 1 0", "a\nb")),
		"too long":                 headerOf(plainLabel, stanza("x "+strings.Repeat("y", MaxHeaderSize), "")),
		"no KMS key":               headerOf(plainLabel, stanza(kmsStanza, "blob")),
		"nothing wrapped":          headerOf(plainLabel, stanza(kmsStanza+" "+testARN, "")),
		"a KMS alias":              withKey("alias/QUOTED"),
		"an option after the ARN":  withKey(testARN + "?region=us-east-1"),
		"a host as the region":     inRegion("QUOTED.example"),
		"a service as the region":  inRegion("s3-us-west-2"),
		"too many KMS keys":        headerOf(plainLabel, strings.Repeat(stanza(kmsStanza+" "+testARN, "b"), MaxRecipients+1)),
	} {
		header, err := ParseHeader(data)
		require.Error(t, err, name)
		require.Zero(t, header, name)
		require.NotContains(t, err.Error(), "QUOTED", name)
		requirePrintable(t, err.Error())
	}
}

func TestAWriterWritesNoHeaderThatReadersRefuse(t *testing.T) {
	to := recipients(t, newX25519(t).public)
	for _, label := range []Label{{}, {Entry: "a b"}, {Entry: "e", End: -1}, {Entry: strings.Repeat("e", MaxHeaderSize)}} {
		_, _, err := new(Encrypter).Encrypt(t.Context(), strings.NewReader(""), to, label)
		require.Error(t, err)
	}
	require.ErrorContains(t, new(Encrypter).Check(t.Context(), Recipients{}), "no recipients")
}

func TestNoChangedHeaderUnlocks(t *testing.T) {
	key := newX25519(t)
	k := keyring(t, key.secret)
	_, sound := encrypt(t, &Encrypter{}, nil, key.public)
	for i := range len(sound.Bytes) - nonceSize {
		data := slices.Clone(sound.Bytes)
		data[i] ^= 1
		header, err := ParseHeader(data)
		if err == nil {
			_, err = k.Unlock(t.Context(), header)
		}
		require.Error(t, err, "byte %d", i)
	}
	header, err := ParseHeader(bytes.Replace(sound.Bytes, []byte(" 42 7\n"), []byte(" 41 7\n"), 1))
	require.NoError(t, err)
	_, err = k.Unlock(t.Context(), header)
	require.ErrorIs(t, err, ErrBadHeader)
}

func FuzzParseHeader(f *testing.F) {
	object, _ := encrypt(f, &Encrypter{}, []byte("records"), newX25519(f).public)
	f.Add(object)
	f.Add(headerOf(plainLabel, stanza(kmsStanza+" "+testARN, "blob")))
	f.Fuzz(func(t *testing.T, data []byte) {
		header, err := ParseHeader(data)
		if err != nil {
			requirePrintable(t, err.Error())
			return
		}
		again, err := ParseHeader(header.Bytes)
		require.NoError(t, err)
		require.Equal(t, header, again)
		require.Regexp(t, `\n--- \S{43}\n$`, string(header.Bytes[:len(header.Bytes)-nonceSize]))
		for _, w := range header.wrapped {
			require.Regexp(t, `^[a-z-]+-[0-9]+$`, w.key.region)
			requirePrintable(t, w.key.id)
		}
		_, err = (*Keyring)(nil).Unlock(t.Context(), header) // asks nobody
		require.ErrorIs(t, err, ErrNoKey)
		requirePrintable(t, header.Entry+err.Error())
	})
}
