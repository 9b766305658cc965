package entry_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/layout"
)

func streamOf(t *testing.T, size int) (io.ReaderAt, []byte, *memstoretest.Store) {
	partition, s := newPartition(t)
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	s.Write(partition.Key("object"+layout.LogSuffix), data)
	file, err := entry.Unnamed{Stem: "object", LogSize: int64(size)}.Log(partition, nil).Stream(t.Context())
	require.NoError(t, err)
	t.Cleanup(file.Close)
	return file.Data, data, s
}

func TestAStreamReadsAsAFileDoes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, 4096, 256 << 10, 3<<20 + 17} {
		stream, data, _ := streamOf(t, size)
		for range 200 {
			position, length := random.Int64N(int64(size)+2), 1+random.IntN(1<<random.IntN(20))
			got, want := make([]byte, length), make([]byte, length)
			n, err := stream.ReadAt(got, position)
			wantN, wantErr := bytes.NewReader(data).ReadAt(want, position)
			require.Equal(t, []any{wantN, wantErr}, []any{n, err})
			require.True(t, bytes.Equal(want, got))
		}
	}
}

func TestSmallReadsThatStepBackALittleShareOneRequest(t *testing.T) {
	t.Parallel()
	stream, data, s := streamOf(t, 3<<20)
	buffer := make([]byte, 100)
	for position := 0; position+len(buffer) <= len(data); position += 70 {
		_, err := stream.ReadAt(buffer, int64(position))
		require.NoError(t, err)
	}
	require.Equal(t, 1, s.Count(memstoretest.GetRange))
}
