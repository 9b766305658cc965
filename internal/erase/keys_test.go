package erase_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/erasure"
)

var salt = erasure.Salt{1}

func digestsOf(keys ...string) (all []erasure.Digest) {
	for _, key := range keys {
		all = append(all, salt.Key([]byte(key)))
	}
	return all
}

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
	return encoded
}

func TestAKeysFileIsReadAsPeopleSaveIt(t *testing.T) {
	const plain = "zoë\n#1,\"a b\"\n😀\n"
	for name, text := range map[string]string{
		"plain":           plain,
		"no last newline": strings.TrimSpace(plain),
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(plain, "\n", "\r"),
		"blank lines":     "\n" + strings.ReplaceAll(plain, "\n", "\n \t\n\n"),
		"joined files":    "\uFEFF" + strings.ReplaceAll(plain, "\n", "\n\uFEFF"),
		"UTF-16LE":        utf16(unicode.LittleEndian, unicode.UseBOM, strings.ReplaceAll(plain, "\n", "\r\n")),
		"UTF-16BE":        utf16(unicode.BigEndian, unicode.UseBOM, plain),
	} {
		got, err := erase.ReadKeys(iotest.OneByteReader(strings.NewReader(text)), erase.Text, salt)
		require.NoError(t, err, name)
		require.Equal(t, digestsOf("zoë", `#1,"a b"`, "😀"), got, name)
	}
	got, err := erase.ReadKeys(strings.NewReader(" +/8= \r\n-_8\nIGEg\nYQ==\n"), erase.Base64, salt)
	require.NoError(t, err)
	require.Equal(t, digestsOf("\xfb\xff", "\xfb\xff", " a ", "a"), got)
}

func TestALineThatMayNotBeItsKeyIsRefusedAndNotQuoted(t *testing.T) {
	for _, c := range []struct {
		encoding   erase.KeyEncoding
		text, want string
	}{
		{erase.Text, "a\r\n\r\nsecret \r\n", "line 3: it starts or ends with a space"},
		{erase.Text, "\u00a0secret", "line 1: it starts or ends"},
		{erase.Text, "secret\u200b", "line 1: it starts or ends"},
		{erase.Text, "secret\tAnn", "line 1: it has a tab"},
		{erase.Text, "a\nsecret\xeb", "line 2: it is not UTF-8"},
		{erase.Text, "\uFEFFsecret\xeb", "line 1: it is not UTF-8"},
		{erase.Text, utf16(unicode.LittleEndian, unicode.IgnoreBOM, "secret\n"), "line 1: it is not UTF-8"},
		{erase.Text, utf16(unicode.LittleEndian, unicode.UseBOM, "secret")[:13], "line 1: it is not UTF-8"},
		{erase.Text, "a\n" + strings.Repeat("secret", 1<<19), "line 2: it is too long"},
		{erase.Text, "\uFEFF\r\n", "no keys"},
		{erase.Base64, "YQ==\nsecret", "line 2: it is not base64"},
		{erase.Base64, "==", "line 1: it is empty"},
	} {
		_, err := erase.ReadKeys(iotest.HalfReader(strings.NewReader(c.text)), c.encoding, salt)
		require.ErrorContains(t, err, c.want)
		require.NotContains(t, err.Error(), "secret")
	}
	_, err := erase.ReadKeys(io.MultiReader(strings.NewReader("a\nb"), iotest.ErrReader(errBroken)), erase.Text, salt)
	require.ErrorIs(t, err, errBroken)
}

func TestAMillionKeysTakeOnePass(t *testing.T) {
	keys := 1_000_000
	if hasRaceDetector() {
		keys /= 20
	}
	f := newFixture(t)
	f.add(0, fmt.Sprint("0 a ", keys-1, keys))
	var file bytes.Buffer
	for i := range keys {
		fmt.Fprintln(&file, i)
	}
	job := f.job()
	job.DryRun = true
	all, err := erase.ReadKeys(&file, erase.Text, job.Salt())
	require.NoError(t, err)
	report, err := job.Erase(t.Context(), erasure.Keys(job.Salt(), all))
	require.NoError(t, err)
	require.Equal(t, []int64{1, 2}, []int64{report.Total().Entries, report.Total().Matched})
}

func FuzzReadKeys(f *testing.F) {
	for _, seed := range []string{"a\r\nb", "\uFEFFa\n\n", "\xff\xfea\x00\n\x00", "\xfe\xff\xd8", " a\t", "YQ==\r"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, encoding := range []erase.KeyEncoding{erase.Text, erase.Base64} {
			whole, err := erase.ReadKeys(bytes.NewReader(data), encoding, salt)
			piecemeal, piecemealErr := erase.ReadKeys(iotest.OneByteReader(bytes.NewReader(data)), encoding, salt)
			require.Equal(t, whole, piecemeal)
			require.Equal(t, err, piecemealErr)
			require.NotEqual(t, err != nil, len(whole) > 0)
		}
		if len(data) > 0 {
			got, err := erase.ReadKeys(strings.NewReader(base64.StdEncoding.EncodeToString(data)), erase.Base64, salt)
			require.NoError(t, err)
			require.Equal(t, digestsOf(string(data)), got)
		}
	})
}
