package main

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// spyWriter calls seen with each thing that the demo prints.
type spyWriter struct {
	text strings.Builder
	seen func(string)
}

func (w *spyWriter) Write(p []byte) (int, error) {
	w.seen(string(p))
	return w.text.Write(p)
}

func TestDemo(t *testing.T) {
	binary := testenv.StaticProgram(t)

	// run interrupts the demo when it prints stopAt, and requires that it leaves no file.
	run := func(t *testing.T, script func(context.Context, *demo) error, stopAt string) (string, error) {
		temporary := t.TempDir()
		t.Setenv("TMPDIR", temporary)
		t.Setenv("SEDIMENT_CONFIG", "the user's own, which must not be read")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		out := &spyWriter{seen: func(text string) {
			if stopAt != "" && strings.Contains(text, stopAt) {
				cancel()
			}
		}}
		failure := runDemo(ctx, out, binary, script)
		left, err := os.ReadDir(temporary)
		require.NoError(t, err)
		require.Empty(t, left)
		return out.text.String(), failure
	}

	t.Run("recorded", func(t *testing.T) {
		text, err := run(t, recorded, "")
		require.NoError(t, err, text)
		require.Contains(t, text, "All 4 partitions are there")
		require.Contains(t, text, "All 1,200 records")
	})
	t.Run("live", func(t *testing.T) {
		testenv.NeedKafka(t)
		text, err := run(t, live, "")
		t.Log(text)
		require.NoError(t, err)
		require.Regexp(t, `The archive has the offsets \[0, 9\d{3}\), and the broker \[9\d{3}, 10000\)`, text)
		require.Regexp(t, `has 9\.\d MiB on its disk(?s:.*)is down to [\d.]+ KiB`, text)
		require.Regexp(t, `only the newest \d{1,3}\.`, text)
		require.Contains(t, text, "All 10,000 records")
	})
	t.Run("interrupted", func(t *testing.T) {
		testenv.NeedKafka(t)
		text, err := run(t, live, "Watch the agent")
		require.ErrorContains(t, err, "wait until the agent has offloaded", text)
	})
}

func TestALogStartPastTheArchiveFailsTheDemo(t *testing.T) {
	require.NoError(t, progress{archiveEnd: 100, logStart: 100}.check())
	require.ErrorContains(t, progress{archiveEnd: 100, logStart: 101}.check(), "the archive ends at 100")
}

func TestCheckRecordsCanFail(t *testing.T) {
	var records []consumed
	for offset := range int64(recordCount) {
		records = append(records, consumed{offset, string(value(offset))})
	}
	require.NoError(t, checkRecords(records, 0, recordCount))
	require.ErrorContains(t, checkRecords(records[1:], 0, recordCount), "9999 records")
	records[7].Value = string(value(8))
	require.ErrorContains(t, checkRecords(records, 0, recordCount), "record 7")
}
