package entry_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func encodings(key keystest.Key) map[string]entry.Encoding {
	return map[string]entry.Encoding{
		manifest.Zstd: {Compress: true}, manifest.Age: {EncryptTo: key.Recipients},
		manifest.ZstdAge: {Compress: true, EncryptTo: key.Recipients},
	}
}

func TestAnyPartOfAnEncodedLogReadsBack(t *testing.T) {
	t.Parallel()
	key := keystest.New(t)
	for name, encoding := range encodings(key) {
		for _, records := range []int64{100, 20_000, 300_000} {
			t.Run(fmt.Sprint(name, " ", records), func(t *testing.T) {
				partition, _ := newPartition(t)
				want := st.Run(0, records, 10).Bytes()
				w := entry.Writer{Partition: partition, Encoding: encoding, Encrypter: &keys.Encrypter{}}
				written, err := write(t, w, everything, st.Raw(want))
				require.NoError(t, err)
				require.Equal(t, name, written.Encoding)
				require.Empty(t, entry.Verify(t.Context(), partition, written.Entry, key.Keyring))
				require.Empty(t, entry.VerifyChecksums(t.Context(), partition, written.Entry))

				log := entry.NewLog(partition, written.Entry, key.Keyring)
				whole, err := log.ReadAll(t.Context())
				require.NoError(t, err)
				require.True(t, bytes.Equal(want, whole))
				opened, err := log.Open(t.Context())
				require.NoError(t, err)
				for random, i := rand.New(rand.NewPCG(1, 2)), 0; i < 20; i++ {
					from := random.Int64N(log.Size)
					length := 1 + random.Int64N(min(log.Size-from, 1<<random.IntN(23)))
					got, err := opened.Read(t.Context(), from, length)
					require.NoError(t, err)
					require.True(t, bytes.Equal(want[from:from+length], got))
				}
			})
		}
	}
}
