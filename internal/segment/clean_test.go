package segment_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// offsetMask drops the records whose offsets, counted round, have their bit set.
type offsetMask uint16

func (offsetMask) Covers(segment.Batch) (bool, error) { return true, nil }

func (m offsetMask) Drops(_ segment.Batch, r *segment.Record) bool { return m>>(r.Offset%16)&1 == 1 }

// describeKept lists a log's batches that end after floor, and those of their records that a mask spares.
func describeKept(ctx context.Context, d *segment.Decoder, log []byte, first, floor int64, mask offsetMask) (lines []string, _ error) {
	var r segment.Record
	for b := range segment.Split(log, first) {
		if b.End <= floor {
			continue
		}
		producer, producerEpoch := b.Producer()
		lines = append(lines, fmt.Sprintln("batch", b.End, b.Epoch(), producer, producerEpoch, b.Transactional))
		if b.IsControl() {
			lines = append(lines, string(b.Bytes))
			continue
		}
		err := d.Records(ctx, b, max(b.First, floor), b.End, &r, func() bool {
			line := fmt.Sprintf("%v %q %q %t %t", r.Stamp, r.Key, r.Value, r.Key == nil, r.Value == nil)
			for name, value := range r.Headers() {
				line += fmt.Sprintf(" %q=%q", name, value)
			}
			if !mask.Drops(b, &r) {
				lines = append(lines, line)
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return lines, nil
}

func FuzzClean(f *testing.F) {
	f.Add(mixed(), uint16(0x5a5a), uint8(0))
	f.Add(mixed(), uint16(0xffff), uint8(13))
	for i, c := range st.Compressions {
		old := st.Expanding(c, 0, 4, 20)
		old.Magic = int8(i % 2)
		f.Add(st.Join(old, st.Expanding(c, 6, 4, 20)), uint16(0x0083), uint8(i))
	}
	decoder := segment.NewDecoder(1 << 20)
	f.Fuzz(func(t *testing.T, data []byte, mask uint16, floor uint8) {
		ctx := t.Context()
		checked, err := scan(fileOf(0, st.Raw(resealed(data))), 0, unbounded)
		if err != nil || checked.Size == 0 {
			return
		}
		cleaner := segment.Cleaner{Decoder: decoder, Filter: offsetMask(mask), Floor: int64(floor)}
		measured, measureErr := cleaner.Measure(ctx, bytes.NewReader(checked.Bytes), checked.First)
		cleaned, err := io.ReadAll(cleaner.Reader(ctx, iotest.HalfReader(bytes.NewReader(checked.Bytes)), checked.First))
		require.Equal(t, fmt.Sprint(measureErr), fmt.Sprint(err))
		if err != nil {
			require.Regexp(t, segment.ErrMalformed.Error()+"|"+segment.ErrTooLarge.Error(), err.Error())
			return
		}
		require.EqualValues(t, measured.Size, len(cleaned))
		require.Equal(t, measured.Changed(), !slices.Equal(checked.Bytes, cleaned))
		if len(cleaned) == 0 {
			require.LessOrEqual(t, checked.End, int64(floor))
			return
		}

		want, err := describeKept(ctx, decoder, checked.Bytes, checked.First, int64(floor), offsetMask(mask))
		require.NoError(t, err)
		got, err := describeKept(ctx, decoder, cleaned, measured.First, 0, 0)
		require.NoError(t, err)
		require.Equal(t, want, got)
		require.Equal(t, cleaned, mustScan(t, fileOf(measured.First, st.Raw(cleaned)), measured.First, unbounded).Bytes)
	})
}
