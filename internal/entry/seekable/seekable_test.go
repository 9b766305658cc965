package seekable_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	other "github.com/SaveTheRbtz/zstd-seekable-format-go/pkg"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry/seekable"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// logOf returns batches with values of these sizes, and where each ends. All but the first few values are random if noisy.
func logOf(noisy bool, sizes ...int) (log []byte, ends []int64) {
	random := rand.NewChaCha8([32]byte{})
	for i, size := range sizes {
		value := make([]byte, size)
		if noisy && len(log) > 300<<10 {
			_, _ = random.Read(value)
		}
		log = append(log, st.Batch{First: int64(i), Value: value}.Bytes()...)
		ends = append(ends, int64(len(log)))
	}
	return log, ends
}

// compress also checks the limit that the compressor announces, and what it says it has saved.
func compress(t testing.TB, log []byte) []byte {
	scanner, err := segment.File{Data: bytes.NewReader(log), Size: int64(len(log))}.Scan(0, math.MaxInt64, nil)
	require.NoError(t, err)
	c, err := seekable.Sample(scanner, scanner.Limit())
	require.NoError(t, err)
	require.True(t, c.Shrinks())
	saved, limit := 0, c.Limit(scanner.Limit())
	c.OnFrame = func(n int) error { saved += n; return nil }
	object, err := io.ReadAll(c)
	require.NoError(t, err)
	require.LessOrEqual(t, int64(len(object)), limit)
	require.InDelta(t, len(log), len(object)+saved, float64(seekable.MaxSize(int64(len(log)))-int64(len(log))))
	return object
}

func decompress(object []byte) ([]byte, error) {
	table, err := seekable.ReadTable(bytes.NewReader(object), int64(len(object)))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(table.Open(bytes.NewReader(object)), 0, table.Size()))
}

func TestFramesEndWithBatchesAndOtherProgramsReadThem(t *testing.T) {
	t.Parallel()
	const kafkaLimit = 1 << 20
	for name, sizes := range map[string][]int{
		"tiny":                   {500},
		"small batches":          slices.Repeat([]int{1000}, 2500),
		"just over half a frame": append([]int{200_000, 110_000}, slices.Repeat([]int{530_000}, 5)...),
		"at Kafka's limit":       {200_000, 110_000, kafkaLimit - 100, 100, kafkaLimit - 100},
		"huge between small":     {200_000, 110_000, 2_500_000, 5000, 5000, 1_100_000, 10},
		"huge first":             {1_500_000, 100},
	} {
		t.Run(name, func(t *testing.T) {
			log, ends := logOf(true, sizes...)
			object := compress(t, log)
			table, err := seekable.ReadTable(bytes.NewReader(object), int64(len(object)))
			require.NoError(t, err)
			for position := int64(0); position < table.Size(); {
				frame := table.FrameAt(position)
				require.LessOrEqual(t, frame.To-frame.From, int64(seekable.MaxFrameSize))
				if i, atEnd := slices.BinarySearch(ends, frame.To); !atEnd {
					require.Greater(t, sizes[i], kafkaLimit, "a batch that fits a frame is divided at %d", frame.To)
				}
				position = frame.To
			}

			ours, err := decompress(object)
			require.NoError(t, err)
			require.True(t, bytes.Equal(log, ours))
			decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
			require.NoError(t, err)
			defer decoder.Close()
			streamed, err := decoder.DecodeAll(object, nil)
			require.NoError(t, err)
			require.True(t, bytes.Equal(log, streamed))
			second, err := other.NewReader(bytes.NewReader(object), decoder)
			require.NoError(t, err)
			half := make([]byte, len(log)/2)
			_, err = second.ReadAt(half, int64(len(log)/3))
			require.NoError(t, err)
			require.True(t, bytes.Equal(log[len(log)/3:][:len(half)], half))
		})
	}
}

// objectOf returns one frame, and a table that says it expands to size bytes.
func objectOf(frame []byte, size uint32) []byte {
	le := binary.LittleEndian
	object := le.AppendUint32(le.AppendUint32(slices.Clone(frame), 0x184D2A5E), 12+9)
	object = append(le.AppendUint32(le.AppendUint32(object, uint32(len(frame))), size), frame[len(frame)-4:]...)
	return le.AppendUint32(append(le.AppendUint32(object, 1), 1<<7), 0x8F92EAB1)
}

// framesOf returns a frame that states the size of its content, and one that does not.
func framesOf(t testing.TB, content []byte) [][]byte {
	var streamed bytes.Buffer
	encoder, err := zstd.NewWriter(&streamed, zstd.WithWindowSize(1<<17), zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)
	_, err = encoder.Write(content)
	require.NoError(t, err)
	require.NoError(t, encoder.Flush())
	require.NoError(t, encoder.Close())
	return [][]byte{encoder.EncodeAll(content, nil), streamed.Bytes()}
}

func TestAFrameExpandsToItsStatedSizeOrNotAtAll(t *testing.T) {
	t.Parallel()
	const stated = 100_000
	for _, size := range []int{stated - 1, stated, stated + 1, 8 << 20} {
		for _, frame := range framesOf(t, bytes.Repeat([]byte{1}, size)) {
			object := bytes.NewReader(objectOf(frame, stated))
			table, err := seekable.ReadTable(object, object.Size())
			require.NoError(t, err)
			room := make([]byte, 3*stated)
			_, err = table.Open(object).ReadAt(room[:stated], 0)
			require.Equal(t, size == stated, err == nil, "%d: %v", size, err)
			require.NotContains(t, string(room[stated:]), "\x01", "it wrote past its buffer")
		}
	}
	_, err := decompress(objectOf(framesOf(t, make([]byte, seekable.MaxFrameSize+1))[0], seekable.MaxFrameSize+1))
	require.ErrorContains(t, err, "expands to")
}

func FuzzReadTable(f *testing.F) {
	log, _ := logOf(false, 200_000, 200_000)
	f.Add(compress(f, log))
	f.Fuzz(func(t *testing.T, object []byte) {
		table, err := seekable.ReadTable(bytes.NewReader(object), int64(len(object)))
		if err != nil {
			return
		}
		for previous := (seekable.Frame{}); previous.To < table.Size(); {
			frame := table.FrameAt(previous.To)
			require.Equal(t, []int64{previous.To, previous.StoredTo}, []int64{frame.From, frame.StoredFrom})
			require.True(t, frame.To > frame.From && frame.To-frame.From <= seekable.MaxFrameSize)
			require.Less(t, frame.StoredTo, int64(len(object)))
			previous = frame
		}
	})
}

func FuzzDecompress(f *testing.F) {
	for _, frame := range framesOf(f, st.Run(0, 100, 10).Bytes()) {
		f.Add(frame, uint32(len(st.Run(0, 100, 10).Bytes())))
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	require.NoError(f, err)
	f.Cleanup(decoder.Close)
	f.Fuzz(func(t *testing.T, frame []byte, size uint32) {
		if len(frame) < 4 {
			return
		}
		got, err := decompress(objectOf(frame, size))
		if err != nil {
			return
		}
		want, err := decoder.DecodeAll(frame, nil)
		require.NoError(t, err)
		require.Len(t, got, int(size))
		require.True(t, bytes.Equal(want, got))
	})
}
