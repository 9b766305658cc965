package keys

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/require"
)

func TestTheChunkArithmeticIsAges(t *testing.T) {
	key := newX25519(t)
	identity, err := age.ParseX25519Identity(key.secret)
	require.NoError(t, err)
	for _, size := range []int64{0, 1, ChunkSize - 1, ChunkSize, ChunkSize + 1, 2 * ChunkSize, 2*ChunkSize + 17} {
		object, header := encrypt(t, &Encrypter{}, make([]byte, size), key.public)
		headerSize, objectSize := int64(len(header.Bytes)), int64(len(object))
		require.Equal(t, objectSize, EncryptedSize(headerSize, size), size)

		// Age reads the byte at a position unless the damage is in its chunk, or in the last, which it checks first.
		readable := func(position, damaged int64) bool {
			changed := slices.Clone(object)
			changed[damaged] ^= 1
			plain, _, err := age.DecryptReaderAt(bytes.NewReader(changed), objectSize, identity)
			if err == nil {
				_, err = io.ReadFull(io.NewSectionReader(plain, position, 1), []byte{0})
			}
			return err == nil
		}
		for _, position := range []int64{0, ChunkSize - 1, ChunkSize, 2*ChunkSize - 1, size - 1} {
			if position < 0 || position >= size {
				continue
			}
			from, to := ChunkAt(headerSize, position)
			require.Equal(t, from, LastChunks(headerSize, objectSize, size-position))
			require.False(t, readable(position, from))
			require.False(t, readable(position, min(to, objectSize)-1))
			require.True(t, from == headerSize || readable(position, from-1))
			require.True(t, to >= LastChunks(headerSize, objectSize, 1) || readable(position, to))
		}
		require.Equal(t, headerSize, LastChunks(headerSize, objectSize, size+1000))
	}
}
