package replacetest_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"regexp"
	"strings"

	"filippo.io/age"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

var token = regexp.MustCompile(`<(key|value|tenant) \d+>`)

// storedTokens returns the keys, values and header values in any byte of
// the store, each with an object that has it. It uses none of Sediment's readers.
func (w *world) storedTokens() map[string]string {
	identity, err := age.ParseX25519Identity(w.secret.Secret)
	require.NoError(w.t, err)
	found := map[string]string{}
	for _, key := range w.store.Keys("") {
		search := func(data []byte) {
			for _, match := range token.FindAll(data, -1) {
				found[string(match)] = key
			}
		}
		data := w.store.Read(key)
		if strings.HasSuffix(key, ".age") {
			plain, err := age.Decrypt(bytes.NewReader(data), identity)
			require.NoError(w.t, err)
			data, err = io.ReadAll(plain)
			require.NoError(w.t, err)
		}
		if strings.Contains(key, ".log.zst") {
			data = w.decompress(data, kgo.CodecZstd)
		}
		if strings.Contains(key, ".log") {
			w.searchBatches(data, search)
		} else {
			search(data)
		}
	}
	return found
}

// searchBatches does not search compressed bytes as they are, where a part of one value can look like another.
func (w *world) searchBatches(log []byte, search func([]byte)) {
	const codecBits, headerSize = 7, 61
	for len(log) > 0 {
		size := 12 + binary.BigEndian.Uint32(log[8:])
		b, magic := log[:size], int(log[16])
		codec, payloadAt := kgo.CompressionCodecType(b[22]&codecBits), headerSize
		if magic < 2 { // a wrapper has no key
			codec, payloadAt = kgo.CompressionCodecType(b[17]&codecBits), 26+8*magic
		}
		if codec != kgo.CodecNone {
			b = append(bytes.Clone(b[:payloadAt]), w.decompress(b[payloadAt:], codec)...)
		}
		search(b)
		log = log[size:]
	}
}

func (w *world) decompress(data []byte, codec kgo.CompressionCodecType) []byte {
	plain, err := kgo.DefaultDecompressor().Decompress(data, codec)
	require.NoError(w.t, err)
	return plain
}
