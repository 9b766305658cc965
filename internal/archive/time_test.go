package archive

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// compressed returns a batch as a producer with that codec would have sent it.
func compressed(t *testing.T, b st.Batch, codec kgo.CompressionCodec) st.Raw {
	const headerSize, crcAt, attributesAt = 61, 17, 21
	compressor, err := kgo.DefaultCompressor(codec)
	require.NoError(t, err)
	plain := b.Bytes()
	packed, kind := compressor.Compress(new(bytes.Buffer), plain[headerSize:])
	require.Positive(t, kind)
	data := slices.Concat(plain[:headerSize], packed)
	data[attributesAt+1] |= byte(kind)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[crcAt:], crc32.Checksum(data[attributesAt:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

func TestTimeLookupScansTheRecordsOfEveryCodec(t *testing.T) {
	f := newFixture(t)
	for i, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		f.add(int64(5*i), compressed(t, st.Records(int64(5*i), int64(5*i+5)), codec))
	}
	r := f.reader(ReaderOptions{})
	require.Equal(t, between(0, 20), f.readAll(r, 0, true))
	for offset := range int64(20) {
		found, err := r.OffsetAt(t.Context(), f.id, st.BaseTime+offset*1000-1, true)
		require.NoError(t, err)
		require.Equal(t, Found{offset, st.BaseTime + offset*1000}, found)
	}
}

func TestTimestampsOutOfOrder(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Batch{First: 0, Time: 300}, st.Batch{First: 1, Time: 100})
	f.add(2, st.Batch{First: 2, Time: 200}, st.Batch{First: 3, Time: 900}, st.Batch{First: 4, Time: 400}, st.Batch{First: 5, Time: 900})
	r := f.reader(ReaderOptions{})
	for timestamp, want := range map[int64]Found{100: {0, 300}, 301: {3, 900}, 901: {-1, -1}} {
		found, err := r.OffsetAt(t.Context(), f.id, timestamp, true)
		require.NoError(t, err)
		require.Equal(t, want, found)
	}
	found, err := r.MaxTimestamp(t.Context(), f.id, true)
	require.NoError(t, err)
	require.Equal(t, Found{3, 900}, found)
}

func TestTimeThatMayLieInAGapIsRefused(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Records(0, 2))
	f.add(5, st.Records(6, 9))
	f.hole(manifest.Gap, 9, 12)
	r := f.reader(ReaderOptions{})
	for offset, inGap := range map[int64]bool{1: false, 3: true, 6: true, 7: false, 10: true} {
		_, err := r.OffsetAt(t.Context(), f.id, st.BaseTime+offset*1000, true)
		if inGap {
			require.ErrorIs(t, err, ErrGap, offset)
		} else {
			require.NoError(t, err, offset)
		}
	}
}

func TestTimestampsPastTheYear2262AreExact(t *testing.T) {
	const microseconds = st.BaseTime * 1000
	f := newFixture(t)
	f.add(0, compressed(t, st.Batch{First: 0, End: 3, Time: microseconds}, kgo.ZstdCompression()),
		st.Batch{First: 3, End: 5, Time: 2 * microseconds, LogAppendTime: true})
	r := f.reader(ReaderOptions{})
	found, err := r.OffsetAt(t.Context(), f.id, microseconds+1, true)
	require.NoError(t, err)
	require.Equal(t, Found{1, microseconds + 1000}, found)
	found, err = r.MaxTimestamp(t.Context(), f.id, true)
	require.NoError(t, err)
	require.Equal(t, Found{3, 2*microseconds + 1000}, found)
}

func TestOldCompressedMessageHasItsWrappersLogAppendTime(t *testing.T) {
	wrapper := st.Legacy{Magic: 1, First: 0, End: 3, Gzip: true}.Bytes()
	wrapper[17] |= 0x08
	binary.BigEndian.PutUint32(wrapper[12:], crc32.ChecksumIEEE(wrapper[16:]))
	f := newFixture(t)
	f.add(0, st.Raw(wrapper))
	found, err := f.reader(ReaderOptions{}).OffsetAt(t.Context(), f.id, st.BaseTime+1000, true)
	require.NoError(t, err)
	require.Equal(t, Found{0, st.BaseTime + 2000}, found)
}

func TestALookupInRecordsThatCannotBeDecodedNamesTheDamagedObject(t *testing.T) {
	f := newFixture(t)
	cutShort := st.Compression{Codec: st.Gzip.Codec, Compress: func(data []byte) []byte {
		return st.Gzip.Compress(data[:8])
	}}
	e := f.add(0, st.Expanding(cutShort, 0, 2, 100))
	_, err := f.reader(ReaderOptions{}).OffsetAt(t.Context(), f.id, st.BaseTime+1, false)
	require.ErrorIs(t, err, ErrDamaged)
	require.ErrorContains(t, err, e.Stem)
}
