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
	"github.com/sediment-kafka/sediment/manifest"
)

func streamOf(t *testing.T, size int) (*entry.Stream, []byte, *memstoretest.Store) {
	s, data := memstoretest.New(), make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	a, err := manifest.Claim{Cluster: "c"}.Open(t.Context(), s)
	require.NoError(t, err)
	place := a.Partition(layout.Partition{Topic: "t", TopicID: layout.ZeroTopicID})
	s.Write(place.Key("object"), data)
	stream := entry.NewStream(t.Context(), place, "object", int64(size))
	t.Cleanup(stream.Close)
	return stream, data, s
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

func TestAnObjectThatIsShorterThanListedIsAnError(t *testing.T) {
	t.Parallel()
	stream, data, s := streamOf(t, 1000)
	s.Write(s.Keys("")[0], data[:500])
	_, err := stream.ReadAt(make([]byte, 10), 0)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
