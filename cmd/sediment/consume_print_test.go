package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/sediment-kafka/sediment/internal/consume"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

type recordJSON struct {
	Topic     string       `json:"topic"`
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Timestamp int64        `json:"timestamp"`
	Key       *string      `json:"key"`
	Value     *string      `json:"value"`
	Headers   []headerJSON `json:"headers"`
}

type headerJSON struct {
	Key   string  `json:"key"`
	Value *string `json:"value"`
}

func printBatch(t require.TestingT, p *recordPrinter, decoder *segment.Decoder, b segment.Batch, r *consume.Record) {
	var printErr error
	err := decoder.Records(context.Background(), b, b.First, b.End, &r.Record, func() bool {
		printErr = p.Print(r)
		return printErr == nil
	})
	if err != nil || printErr != nil { // require would allocate
		require.NoError(t, errors.Join(err, printErr))
	}
}

func TestPrintedJSONIsThatOfTheStandardEncoder(t *testing.T) {
	t.Parallel()
	special := rapid.RuneFrom([]rune("\"\\/<>&\b\f\n\r\t\x00\x1f\x7f\u2027\u2028\u2029\ufffd"))
	text := rapid.StringOf(rapid.OneOf(rapid.Rune(), special))
	field := rapid.Custom(func(t *rapid.T) []byte {
		if rapid.IntRange(0, 4).Draw(t, "null") == 0 {
			return nil
		}
		return []byte(strings.Repeat(text.Draw(t, "text"), rapid.SampledFrom([]int{1, 1, 1, 20_000}).Draw(t, "repeats")))
	})
	decoder := segment.NewDecoder(0)
	rapid.Check(t, func(t *rapid.T) {
		encoding := rapid.SampledFrom([]string{"utf8", "base64"}).Draw(t, "encoding")
		shown := func(data []byte) *string {
			switch {
			case data == nil:
				return nil
			case encoding == "base64":
				return new(base64.StdEncoding.EncodeToString(data))
			}
			return new(string(data))
		}
		r := kgo.Record{Offset: 5, Timestamp: time.UnixMilli(7), Key: field.Draw(t, "key"), Value: field.Draw(t, "value")}
		line := recordJSON{"orders", 3, 5, 7, shown(r.Key), shown(r.Value), []headerJSON{}}
		for _, name := range rapid.SliceOfN(text, 0, 3).Draw(t, "headers") {
			value := field.Draw(t, "header")
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: value})
			line.Headers = append(line.Headers, headerJSON{name, shown(value)})
		}
		var want, got bytes.Buffer
		encoder := json.NewEncoder(&want)
		encoder.SetEscapeHTML(false)
		require.NoError(t, encoder.Encode(line))

		p := newRecordPrinter(&got, "json", encoding)
		b := slices.Collect(segment.Split(st.Encoded{Magic: 2, Records: []kgo.Record{r}}.Bytes(), 0))[0]
		printBatch(t, p, decoder, b, &consume.Record{Topic: "orders", Partition: 3})
		require.NoError(t, p.Flush())
		require.Equal(t, want.String(), got.String())
	})
}

func TestPrintingAnUncompressedBatchAllocatesNothing(t *testing.T) { // not parallel: it counts the process's allocations
	b := slices.Collect(segment.Split(st.Batch{End: 16, Value: bytes.Repeat([]byte("x"), 1000)}.Bytes(), 0))[0]
	decoder, r := segment.NewDecoder(0), &consume.Record{Topic: "orders"}
	for _, format := range []string{"value", "json"} {
		for _, encoding := range []string{"utf8", "base64"} {
			p := newRecordPrinter(io.Discard, format, encoding)
			require.Zero(t, testing.AllocsPerRun(100, func() { printBatch(t, p, decoder, b, r) }), "%s %s", format, encoding)
		}
	}
}

func TestJSONRefusesKeysAndHeadersThatAreNotText(t *testing.T) {
	t.Parallel()
	for want, r := range map[string]kgo.Record{
		`header "h" is not UTF-8`: {Headers: []kgo.RecordHeader{{Key: "h"}, {Key: "h", Value: []byte{0xff}}}},
		"the key is not UTF-8":    {Key: []byte{0xff}},
		"the name of header":      {Headers: []kgo.RecordHeader{{Key: "\xff"}}},
	} {
		store := archiveOfBatches(t, 1, st.Encoded{Magic: 2, Records: []kgo.Record{r}})
		got := consumeFrom(t, store, "orders", "--format", "json")
		got.failed(t, exitFailed, want)
		require.Empty(t, got.stdout)
	}
}

func TestAMessageOfFormat0HasNoTimestamp(t *testing.T) {
	t.Parallel()
	store := archiveOfBatches(t, 3, st.Legacy{End: 1}, st.Legacy{First: 1, End: 3, Gzip: true})
	require.Equal(t, 3, strings.Count(consumeFrom(t, store, "orders", "--format", "json").ok(t), `"timestamp":-1,`))
}

func TestConsumeNamesARecordPastTheLimit(t *testing.T) {
	t.Parallel()
	batch := st.Expanding(st.Zstd, 0, 3, 1)
	batch.Records[1].Value = bytes.Repeat([]byte("y"), 2000)
	store := archiveOfBatches(t, 3, batch)
	got := consumeFrom(t, store, "orders", "--max-record-bytes", "1KiB")
	got.failed(t, exitFailed, "orders-0, offset 1: the record at offset 1 is too large to decode: it takes 2004 bytes (2.0 KiB), "+
		"and the limit is 1.0 KiB; raise max_record_bytes (--max-record-bytes)")
	require.Equal(t, "x\n", got.stdout)
	require.Equal(t, "x\n", consumeFrom(t, store, "orders", "--max-record-bytes", "1KiB", "--count", "1").ok(t))
	require.Equal(t, "x\n", consumeFrom(t, store, "orders", "--max-record-bytes", "1KiB", "--offset", "2").ok(t))
	require.Len(t, consumeFrom(t, store, "orders", "--max-record-bytes", "2KiB").ok(t), 2005)
}
