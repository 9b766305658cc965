package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
)

// privateWord is in every key, value and header that writePrivate fills.
const privateWord = "private-"

// writePrivate turns a record into one line of text that zstd can shrink. Four of
// the word in a row give the same base64 somewhere, however they are aligned.
func writePrivate(r *kgo.Record) {
	text := func(random []byte) string { return strings.Repeat(privateWord, 4) + hex.EncodeToString(random) }
	r.Key = []byte(text(r.Value[:4]))
	r.Headers = []kgo.RecordHeader{{Key: text(nil), Value: []byte(text(r.Value[4:8]))}}
	r.Value = []byte(strings.Repeat(text(r.Value[8:56]), 7))
}

var zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

// revealsRecords looks for privateWord as it is, in base64, in hex, and in whatever looks like a zstd frame.
func revealsRecords(t *testing.T, data []byte) bool {
	t.Helper()
	word := []byte(privateWord + privateWord[:1]) // a whole number of base64's groups
	for _, form := range []string{privateWord, base64.StdEncoding.EncodeToString(word), hex.EncodeToString(word)} {
		if bytes.Contains(data, []byte(form)) {
			return true
		}
	}
	start := bytes.Index(data, zstdMagic)
	if start < 0 {
		return false
	}
	frames, err := zstd.NewReader(bytes.NewReader(data[start:]), zstd.WithDecoderConcurrency(1))
	require.NoError(t, err)
	defer frames.Close()
	expanded, _ := io.ReadAll(frames) // what comes before an error counts too
	return revealsRecords(t, expanded) || revealsRecords(t, data[start+1:])
}

// requireNothingRevealed searches every object of the store, and its name.
func (r *rig) requireNothingRevealed(secrets ...keystest.Key) {
	r.t.Helper()
	source, searched := r.bucket.Open(r.t), 0
	for object, err := range source.List(r.t.Context(), "") {
		require.NoError(r.t, err)
		data, _, err := source.Get(r.t.Context(), object.Key)
		require.NoError(r.t, err)
		requireDiscreet(r.t, object.Key, object.Key+string(data), secrets...)
		searched++
	}
	require.Positive(r.t, searched)
}

// requireDiscreet requires that a text has no part of a record, and none of the secret keys.
func requireDiscreet(t *testing.T, name, text string, secrets ...keystest.Key) {
	t.Helper()
	require.False(t, revealsRecords(t, []byte(text)), "%s has part of a record", name)
	for _, key := range secrets {
		secret := strings.TrimPrefix(key.Secret, "AGE-SECRET-KEY-1")
		require.False(t, strings.Contains(strings.ToUpper(text), secret), "%s has a secret key", name)
	}
}

func identityFlags(secrets ...keystest.Key) (flags []string) {
	for _, key := range secrets {
		flags = append(flags, "--identity-file", key.File)
	}
	return flags
}

// suffix returns the end of an entry's key, such as ".log" or ".log.zst.age".
func (l line) suffix() string { return l.Key[strings.LastIndex(l.Key, ".log"):] }

// suffixes returns those that the partition's entries have, sorted and each once.
func (p *partition) suffixes() (found []string) {
	for _, entry := range p.entries() {
		if entry.Kind == "data" {
			found = append(found, entry.suffix())
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// encodingRule returns the part of a topic's rule that gives entries a suffix.
func encodingRule(suffix string, recipient keystest.Key) string {
	compression, encryptTo := "off", "off"
	if strings.Contains(suffix, ".zst") {
		compression = "zstd"
	}
	if strings.HasSuffix(suffix, ".age") {
		encryptTo = recipient.Public
	}
	return fmt.Sprintf("compression: %s, encrypt_to: %s", compression, encryptTo)
}
