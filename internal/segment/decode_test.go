package segment_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// decoded is a record in a form that two decoders can share.
type decoded struct {
	segment.Stamp
	Key, Value []byte
	Headers    []kgo.RecordHeader
}

func decodeAll(d *segment.Decoder, b segment.Batch, first, end int64) (all []decoded, _ error) {
	var r segment.Record
	err := d.Records(context.Background(), b, first, end, &r, func() bool {
		kept := r.Clone()
		one := decoded{Stamp: kept.Stamp, Key: kept.Key, Value: kept.Value}
		for name, value := range kept.Headers() {
			one.Headers = append(one.Headers, kgo.RecordHeader{Key: string(name), Value: value})
		}
		all = append(all, one)
		return true
	})
	return all, err
}

func stampsOf(d *segment.Decoder, b segment.Batch, first int64) (all []segment.Stamp, _ error) {
	err := d.Stamps(context.Background(), b, first, func(s segment.Stamp) bool {
		all = append(all, s)
		return true
	})
	return all, err
}

var franzDecompressor = kgo.DefaultDecompressor()

func franzDecode(
	t require.TestingT, p *kmsg.FetchResponseTopicPartition, options kgo.ProcessFetchPartitionOpts,
) (all []decoded, next int64) {
	partition, next := kgo.ProcessFetchPartition(options, p, franzDecompressor, nil)
	require.NoError(t, partition.Err)
	for _, r := range partition.Records {
		stamp := segment.Stamp{Offset: r.Offset, Time: r.Timestamp.UnixMilli()}
		if r.Timestamp.IsZero() {
			stamp.Time = segment.None
		}
		all = append(all, decoded{stamp, r.Key, r.Value, r.Headers})
	}
	return all, next
}

func franzRecords(t require.TestingT, batch []byte) []decoded {
	all, _ := franzDecode(t, &kmsg.FetchResponseTopicPartition{RecordBatches: batch}, kgo.ProcessFetchPartitionOpts{})
	return all
}

// anyField is sometimes larger than a chunk, a block or a workspace's own buffer.
var anyField = rapid.Custom(func(t *rapid.T) []byte {
	switch kind := rapid.IntRange(0, 60).Draw(t, "kind"); {
	case kind < 8:
		return nil
	case kind == 30:
		return bytes.Repeat([]byte("large"), rapid.IntRange(mib/6, mib/2).Draw(t, "repeats"))
	case kind > 54:
		noise := make([]byte, rapid.IntRange(20_000, 70_000).Draw(t, "size"))
		_, _ = rand.NewChaCha8([32]byte{byte(kind)}).Read(noise)
		return noise
	}
	return append([]byte{}, rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")...)
})

// drawBatch returns records from an offset on, with holes, and the offset after them.
func drawBatch(t *rapid.T, offset int64) (_ st.Encoded, end int64) {
	e := st.Encoded{
		Magic:       rapid.SampledFrom([]int8{2, 2, 1, 0}).Draw(t, "format"),
		Compression: st.Compressions[rapid.IntRange(0, len(st.Compressions)-1).Draw(t, "compression")],
	}
	if e.Magic < 2 && e.Compression.Codec == kgo.CodecZstd {
		e.Magic = 2
	}
	e.LogAppendTime = e.Magic == 2 && rapid.Bool().Draw(t, "log append time")
	for range rapid.IntRange(1, 6).Draw(t, "records") {
		offset += rapid.Int64Range(0, 2).Draw(t, "hole")
		r := kgo.Record{
			Offset: offset, Timestamp: time.UnixMilli(rapid.Int64Range(-1, 2*st.BaseTime).Draw(t, "time")),
			Key: anyField.Draw(t, "key"), Value: anyField.Draw(t, "value"),
		}
		for _, name := range rapid.SliceOfN(rapid.String(), 0, 2).Draw(t, "headers") {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: anyField.Draw(t, "header")})
		}
		e.Records, offset = append(e.Records, r), offset+1
	}
	return e, offset
}

// drawFetched returns an answer with transactions, which may end inside a batch.
func drawFetched(t *rapid.T) (p *kmsg.FetchResponseTopicPartition, from int64) {
	p, from = new(kmsg.FetchResponseTopicPartition), rapid.Int64Range(0, 8).Draw(t, "from")
	var offset int64
	open := map[int64]int64{}
	for range rapid.IntRange(1, 8).Draw(t, "batches") {
		producer := rapid.Int64Range(0, 2).Draw(t, "producer")
		first, isOpen := open[producer]
		if isOpen && rapid.Bool().Draw(t, "ends") {
			outcome := rapid.SampledFrom([]st.Outcome{st.Abort, st.Commit}).Draw(t, "outcome")
			p.RecordBatches = append(p.RecordBatches, st.Marker(producer, offset, outcome).Bytes()...)
			if outcome == st.Abort && offset >= from {
				p.AbortedTransactions = slices.Insert(p.AbortedTransactions, 0,
					kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: producer, FirstOffset: first})
			}
			delete(open, producer)
			offset++
			continue
		}
		e, end := drawBatch(t, offset)
		if e.Producer = producer; e.Magic == 2 && producer > 0 && !isOpen {
			open[producer] = e.Records[0].Offset
		}
		p.RecordBatches, offset = append(p.RecordBatches, e.Bytes()...), end
	}
	p.RecordBatches = p.RecordBatches[:len(p.RecordBatches)-rapid.IntRange(0, 20).Draw(t, "cut")]
	return p, from
}

func TestAFetchDecodesAsInFranzGo(t *testing.T) {
	t.Parallel()
	d := segment.NewDecoder(0)
	rapid.Check(t, func(t *rapid.T) {
		p, from := drawFetched(t)
		committed := rapid.Bool().Draw(t, "committed")
		options := kgo.ProcessFetchPartitionOpts{Offset: from}
		if committed {
			options.IsolationLevel = kgo.ReadCommitted()
		}
		want, wantNext := franzDecode(t, p, options)

		var got []decoded
		f := segment.NewFetched(p, segment.FetchOptions{Offset: from, ReadCommitted: committed, CheckCRC: true})
		for ; f.Next(); from = f.Batch.End {
			if f.Hidden {
				continue
			}
			records, err := decodeAll(d, f.Batch, from, math.MaxInt64)
			require.NoError(t, err)
			stamps, err := stampsOf(d, f.Batch, from)
			require.NoError(t, err)
			require.True(t, slices.EqualFunc(records, stamps, func(r decoded, s segment.Stamp) bool { return r.Stamp == s }))
			got = append(got, records...)
		}
		require.NoError(t, f.Err)
		require.Equal(t, want, got)
		require.Equal(t, wantNext, from)
	})
}

func TestClippedAndEncodedRecordsDecodeInFranzGo(t *testing.T) {
	t.Parallel()
	d := segment.NewDecoder(0)
	rapid.Check(t, func(t *rapid.T) {
		e, end := drawBatch(t, 0)
		b := batchOf(e)
		first := rapid.Int64Range(0, end-1).Draw(t, "first")
		end = rapid.Int64Range(first+1, end).Draw(t, "end")
		want := slices.DeleteFunc(franzRecords(t, b.Bytes), func(r decoded) bool { return r.Offset < first || r.Offset >= end })
		clipped, err := d.Clip(context.Background(), b, first, end)
		require.NoError(t, err)
		if len(want) == 0 {
			require.Nil(t, clipped.Bytes)
			return
		}
		require.Equal(t, want, franzRecords(t, clipped.Bytes))

		var r segment.Record
		var records []segment.Record
		most := segment.HeaderSize
		require.NoError(t, d.Records(context.Background(), b, first, end, &r, func() bool {
			want[len(records)].Offset = int64(len(records))
			records, most = append(records, r.Clone()), most+r.MaxEncodedSize()
			return true
		}))
		encoded := segment.Encode(kmsg.RecordBatch{}, records, b.Codec())
		require.LessOrEqual(t, len(encoded.Bytes), most)
		require.Equal(t, want, franzRecords(t, encoded.Bytes))
	})
}

// franz-go's times wrap around after the year 2262, and miss a wrapper's log append time.
func TestTimestampsAreThoseOfABroker(t *testing.T) {
	t.Parallel()
	const micros = st.BaseTime * 1000
	records := []kgo.Record{{Offset: 3, Timestamp: time.UnixMilli(micros)}, {Offset: 4, Timestamp: time.UnixMilli(5)}}
	for _, c := range []struct {
		batch st.Encoded
		want  [2]int64
	}{
		{st.Encoded{Magic: 2}, [2]int64{micros, 5}},
		{st.Encoded{Magic: 1}, [2]int64{micros, 5}},
		{st.Encoded{Magic: 1, LogAppendTime: true}, [2]int64{micros, micros}},
		{st.Encoded{Magic: 0}, [2]int64{-1, -1}},
	} {
		c.batch.Records, c.batch.Compression = records, st.Gzip
		got, err := stampsOf(segment.NewDecoder(0), batchOf(c.batch), 0)
		require.NoError(t, err)
		require.Equal(t, []segment.Stamp{{Offset: 3, Time: c.want[0]}, {Offset: 4, Time: c.want[1]}}, got)
	}
}

// See KAFKA-3160.
func TestLz4OfFormat0HasAWrongHeaderChecksum(t *testing.T) {
	t.Parallel()
	e := st.Expanding(st.Lz4, 0, 2, 100)
	e.Magic, e.Compression.Compress = 0, func(data []byte) []byte {
		frame := st.Lz4.Compress(data)
		frame[6]++
		return frame
	}
	records, err := decodeAll(segment.NewDecoder(0), batchOf(e), 0, 2)
	require.NoError(t, err)
	require.Len(t, records, 2)
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// heldBy returns the most that was live while f ran. Allocations would say less: under
// the race detector, pools drop what they are given at random, such as snappy's tables.
func heldBy(f func()) (most int64) {
	live := func() int64 {
		runtime.GC()
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	before, done := live(), make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	for {
		most = max(most, live()-before)
		select {
		case <-done:
			return most
		default:
		}
	}
}

// The tests that count allocations are not parallel.
func TestMemoryDoesNotGrowWithABatch(t *testing.T) {
	const records, valueBytes = 160, 256 << 10
	for _, c := range []st.Compression{st.Gzip, st.Xerial, st.Lz4, st.Zstd} {
		for magic := range int8(3) {
			e := st.Expanding(c, 1, records, valueBytes)
			e.Magic = magic
			b, d, r, seen := batchOf(e), segment.NewDecoder(0), new(segment.Record), 0
			require.Less(t, allocatedBy(func() {
				require.NoError(t, d.Stamps(t.Context(), b, 0, func(segment.Stamp) bool { seen++; return true }))
				require.NoError(t, d.Records(t.Context(), b, 0, b.End, r, func() bool { seen++; return true }))
			}), uint64(6*mib), "%s, format %d", c.Name, magic)
			require.Equal(t, 2*records, seen)
		}
	}
}

func TestALargeBatchIsClippedAsAStream(t *testing.T) {
	const records, valueBytes = 96, mib
	for _, c := range []st.Compression{st.Gzip, st.Xerial, st.Lz4, st.Zstd} {
		b := batchOf(st.Expanding(c, 0, records, valueBytes))
		var clipped segment.Batch
		var err error
		held := heldBy(func() { clipped, err = segment.NewDecoder(0).Clip(t.Context(), b, 1, records-1) })
		require.NoError(t, err)
		require.Less(t, held, int64(64*mib), c.Name)
		require.Equal(t, c.Codec, clipped.Codec())
		got := franzRecords(t, clipped.Bytes)
		require.Len(t, got, records-2)
		require.Equal(t, decoded{
			Stamp: segment.Stamp{Offset: records - 2, Time: st.BaseTime + 1000*(records-2)},
			Value: bytes.Repeat([]byte("x"), valueBytes),
		}, got[records-3])
	}
}

func TestARecordPastTheLimitIsRefusedAndCanBePassed(t *testing.T) {
	t.Parallel()
	for _, c := range st.Compressions {
		e := st.Expanding(c, 10, 3, 10)
		e.Records[1].Value = make([]byte, 2*mib)
		b, d := batchOf(e), segment.NewDecoder(mib)
		records, err := decodeAll(d, b, 0, b.End)
		require.Len(t, records, 1)
		require.ErrorIs(t, err, segment.ErrTooLarge)
		require.NotErrorIs(t, err, segment.ErrMalformed)
		require.EqualError(t, err, "the record at offset 11 is too large to decode: it takes 2097158 bytes (2.0 MiB), "+
			"and the limit is 1.0 MiB; raise max_record_bytes (--max-record-bytes)")
		_, err = d.Clip(t.Context(), b, 11, 12)
		require.ErrorIs(t, err, segment.ErrTooLarge)

		for _, first := range []int64{10, 12} {
			records, err = decodeAll(d, b, first, first+1)
			require.NoError(t, err)
			require.Len(t, records, 1)
		}
		stamps, err := stampsOf(d, b, 0)
		require.NoError(t, err)
		require.Len(t, stamps, 3)
	}
}

// One workspace decodes them all. In a bubble, a wait for what the last batch left behind fails at once.
func TestABatchDecodesWhateverCameBeforeIt(t *testing.T) {
	t.Parallel()
	for _, c := range st.Compressions {
		large, small := batchOf(st.Expanding(c, 0, 6, mib/2)), batchOf(st.Expanding(c, 0, 6, 10))
		synctest.Test(t, func(t *testing.T) {
			d := segment.NewDecoder(0)
			for _, end := range []int64{1, 6, 1, 6} {
				for _, b := range []segment.Batch{large, large, small} {
					records, err := decodeAll(d, b, 0, end)
					require.NoError(t, err, c.Name)
					require.Len(t, records, int(end), c.Name)
				}
			}
		})
	}
}

func TestAClipThatOutgrowsTheLimitIsRefusedAndNotCutShort(t *testing.T) {
	t.Parallel()
	// The producer's window reaches from one record to the next, and ours does not.
	noise := make([]byte, 3*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	encoder, err := zstd.NewWriter(nil, zstd.WithWindowSize(8*mib), zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)
	compress := func(data []byte) []byte { return encoder.EncodeAll(data, nil) }
	e := st.Expanding(st.Compression{Codec: kgo.CodecZstd, Compress: compress}, 0, 16, 0)
	for i := range e.Records {
		e.Records[i].Value = noise
	}
	b := batchOf(e)
	_, err = segment.NewDecoder(4*mib).Clip(t.Context(), b, 1, b.End)
	require.ErrorIs(t, err, segment.ErrTooLarge)
	require.ErrorContains(t, err, "a copy of the batch at offset 0")
}

func TestAWindowCountsOnlyAsFarAsItIsFilled(t *testing.T) {
	small := batchOf(st.Expanding(st.ZstdWindow(128*mib), 0, 3, 1000))
	require.Less(t, allocatedBy(func() {
		stamps, err := stampsOf(segment.NewDecoder(0), small, 0)
		require.NoError(t, err)
		require.Len(t, stamps, 3)
	}), uint64(mib))

	for _, c := range []st.Compression{st.ZstdWindow(128 * mib), st.RawSnappy} {
		b := batchOf(st.Expanding(c, 7, 40, mib))
		require.Less(t, allocatedBy(func() {
			_, err := stampsOf(segment.NewDecoder(mib), b, 0)
			require.ErrorIs(t, err, segment.ErrTooLarge)
			require.ErrorContains(t, err, "the compression window of the batch at offset 7")
		}), uint64(mib))
		stamps, err := stampsOf(segment.NewDecoder(0), b, 0)
		require.NoError(t, err)
		require.Len(t, stamps, 40)
	}
}

func TestFalseCountsAndLengthsAreMalformedAndCostNothing(t *testing.T) {
	varints := func(values ...int64) (encoded []byte) {
		for _, v := range values {
			encoded = binary.AppendVarint(encoded, v)
		}
		return encoded
	}
	holding := func(codec kgo.CompressionCodecType, data []byte) st.Piece {
		return st.Expanding(st.Compression{Codec: codec, Compress: func([]byte) []byte { return data }}, 0, 1, 0)
	}
	old := st.Expanding(st.Gzip, 5, 1, 0)
	old.Magic = 1
	wrapping := func(inner st.Piece) st.Piece {
		e := old
		e.Compression.Compress = func([]byte) []byte { return st.Gzip.Compress(inner.Bytes()) }
		return e
	}
	zstdClaim := append([]byte("\x28\xb5\x2f\xfd\xa0"), 0, 0, 0, 0x7f, 9, 0, 0, 'x')
	for name, piece := range map[string]st.Piece{
		"records":       patched(st.Records(0, 2), 57, math.MaxInt32),
		"headers":       holding(kgo.CodecNone, varints(10, 0, 0, 0, -1, -1, math.MaxInt32)),
		"record length": holding(kgo.CodecGzip, st.Gzip.Compress(varints(math.MaxInt32, 0, 0, 0, -1, -1, 0))),
		"short record":  holding(kgo.CodecNone, varints(1, 0, 0, 0, -1, -1, 0)),
		"snappy block":  holding(kgo.CodecSnappy, binary.AppendUvarint(nil, math.MaxInt32)),
		"zstd content":  holding(kgo.CodecZstd, zstdClaim),
		"codec":         holding(5, []byte("x")),
		"two wrappers":  wrapping(old),
		"inner offset":  wrapping(st.Legacy{Magic: 1, First: 6, End: 7}),
	} {
		b := batchOf(piece)
		require.Less(t, allocatedBy(func() {
			_, err := decodeAll(segment.NewDecoder(0), b, 0, math.MaxInt64)
			require.ErrorIs(t, err, segment.ErrMalformed, name)
		}), uint64(mib), name)
	}
}

func TestAFetchedBatchIsChecked(t *testing.T) {
	t.Parallel()
	p := &kmsg.FetchResponseTopicPartition{RecordBatches: st.Join(st.Records(0, 2), st.Flip(st.Records(2, 4)))}
	f := segment.NewFetched(p, segment.FetchOptions{CheckCRC: true})
	require.True(t, f.Next())
	require.False(t, f.Next())
	require.ErrorContains(t, f.Err, "checksum")
}

func TestCallersWaitForTheBudgetWithTheirContext(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		batch  segment.Batch
		atOnce int
	}{
		"ordinary batches": {batchOf(st.Expanding(st.Gzip, 0, 2, 100)), 8},
		"large blocks":     {batchOf(st.Expanding(st.RawSnappy, 0, 24, mib/2)), 2},
		"large records":    {batchOf(st.Expanding(st.Lz4, 0, 1, 2*mib)), 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			const callers = 20
			d, started, results := segment.NewDecoder(0), make(chan struct{}, callers), make(chan error, callers)
			ctx, cancel := context.WithCancel(t.Context())
			finish := make(chan struct{})
			for range callers {
				go func() {
					results <- d.Records(ctx, c.batch, 0, 1, new(segment.Record), func() bool {
						started <- struct{}{}
						<-finish
						return true
					})
				}()
			}
			synctest.Wait()
			require.Len(t, started, c.atOnce, name)
			cancel()
			for range callers - c.atOnce {
				require.ErrorIs(t, <-results, context.Canceled)
			}
			close(finish)
			for range c.atOnce {
				require.NoError(t, <-results)
			}
			require.NoError(t, d.Stamps(ctx, c.batch, 0, func(segment.Stamp) bool { return true }), "no wait is needed")
		})
	}
}

func TestAContextEndsALongDecode(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	b := batchOf(st.Expanding(st.Zstd, 0, 20, mib))
	require.ErrorIs(t, segment.NewDecoder(0).Stamps(ctx, b, 0, func(segment.Stamp) bool { return true }), context.Canceled)
}

func FuzzDecoder(f *testing.F) {
	for _, c := range st.Compressions {
		for magic := range int8(3) {
			e := st.Expanding(c, 2, 3, 40)
			e.Magic, e.Records[1].Headers = magic, []kgo.RecordHeader{{Key: "k", Value: []byte("v")}}
			f.Add(st.Join(e, st.Marker(1, 5, st.Abort)))
		}
	}
	d := segment.NewDecoder(mib)
	f.Fuzz(func(t *testing.T, data []byte) {
		p := &kmsg.FetchResponseTopicPartition{RecordBatches: data}
		for fetched := segment.NewFetched(p, segment.FetchOptions{ReadCommitted: true}); fetched.Next(); {
			b := fetched.Batch
			stamps, stampsErr := stampsOf(d, b, b.First)
			records, err := decodeAll(d, b, b.First, b.End)
			for _, err := range []error{stampsErr, err} {
				require.True(t, err == nil || errors.Is(err, segment.ErrMalformed) != errors.Is(err, segment.ErrTooLarge), err)
			}
			require.LessOrEqual(t, len(records), len(stamps))
			if err != nil || len(records) == 0 || b.End-b.First > math.MaxInt32 {
				continue
			}
			clipped, err := d.Clip(t.Context(), b, b.First, b.End)
			require.NoError(t, err)
			again, err := decodeAll(segment.NewDecoder(0), clipped, b.First, b.End)
			require.NoError(t, err)
			require.Len(t, again, len(records))
		}
	})
}

func BenchmarkRecords(b *testing.B) {
	for _, c := range st.Compressions {
		e := st.Expanding(c, 0, 16, 0)
		for i := range e.Records {
			for len(e.Records[i].Value) < 1000 {
				e.Records[i].Value = fmt.Appendf(slices.Clip(e.Records[i].Value), `{"id":%d}`, rand.IntN(1000))
			}
		}
		batch, d, r := batchOf(e), segment.NewDecoder(0), new(segment.Record)
		b.Run(c.Name, func(b *testing.B) {
			b.SetBytes(16 * 1000)
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, d.Records(b.Context(), batch, 0, 16, r, func() bool { return true }))
			}
		})
		b.Run(c.Name+" in franz-go", func(b *testing.B) {
			b.SetBytes(16 * 1000)
			p := &kmsg.FetchResponseTopicPartition{RecordBatches: batch.Bytes}
			for b.Loop() {
				kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{DisableCRCValidation: true}, p, franzDecompressor, nil)
			}
		})
	}
}
