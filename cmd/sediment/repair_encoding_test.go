package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// inEachEncoding archives offsets 0 to 99, with each encoding in turn.
func (s tenSegments) inEachEncoding(key keystest.Key) {
	for first := int64(0); first < 100; first += 10 {
		s.log.Delete(first)
		s.log.Append(first, st.Batch{First: first, End: first + 10, Value: make([]byte, 100)}) // which shrinks
	}
	s.archiveUpTo(20)
	s.run("upgrade", "--yes").ok(s.T)
	for i, flags := range [][]string{
		{"--compression", "zstd"}, {"--encrypt-to", key.Public}, {"--compression", "zstd", "--encrypt-to", key.Public},
	} {
		s.log.SetHighWatermark([]int64{40, 70, 100}[i])
		s.backfill(flags...).ok(s.T)
	}
}

func TestEncodedLogObjectsAloneGiveTheArchiveBackToWhoeverHasTheKey(t *testing.T) {
	s, key := newTenSegments(t), keystest.New(t)
	s.inEachEncoding(key)
	read := func() string { return s.run("consume", "--topic", "orders", "--identity-file", key.File).ok(t) }
	before := read()
	require.Equal(t, 100, strings.Count(before, "\n"))
	require.Contains(t, s.run("repair").ok(t), "No key opens 6 encrypted objects")

	suffixes := map[string]bool{}
	for _, path := range filesOf(t, s.store) {
		if _, suffix, isLog := strings.Cut(filepath.Base(path), ".log"); isLog {
			suffixes[suffix] = true
		} else {
			require.NoError(t, os.Remove(path))
		}
	}
	require.Len(t, suffixes, 4)
	logs := filesOf(t, s.store)
	folder := filepath.Dir(logs[0])
	s.run("repair", "--yes").failed(t, exitFailed, ".log.age", key.Public, "--identity-file")
	require.Equal(t, logs, filesOf(t, folder))

	s.run("repair", "--yes", "--identity-file", key.File).ok(t)
	s.run("hold", "--release").ok(t)
	s.run("hold", "--release", "--topic", "orders").ok(t)
	repaired := filesOf(t, folder)
	s.run("gc").ok(t)
	require.Equal(t, repaired, filesOf(t, folder))
	s.run("verify", "--deep", "--identity-file", key.File).ok(t)
	require.Equal(t, before, read())

	s.log.Append(100, st.Records(100, 110))
	s.log.SetHighWatermark(110)
	s.backfill().failed(t, exitFailed, "in the clear")
}

func TestRepairCopiesAPlainObjectOfAnEncryptedTopicOnlyToRecipients(t *testing.T) {
	s, key := newTenSegments(t), keystest.New(t)
	s.inEachEncoding(key)
	rewrite(t, only(t, s.store, "*/*/orders/*/0/00000000000000000010.*.log"), func(data []byte) []byte { return append(data, 0) })
	s.run("repair", "--yes").failed(t, exitFailed, "--encrypt-to")
	s.run("repair", "--yes", "--encrypt-to", key.Public).ok(t)
	only(t, s.store, "*/*/orders/*/0/00000000000000000010.*.log.age")
	require.NotContains(t, s.run("verify", "--deep", "--identity-file", key.File).ok(t), "gap")
}

func TestADamagedEncryptedObjectGoesWhenItIsTrimmed(t *testing.T) {
	s, key := newTenSegments(t), keystest.New(t)
	s.inEachEncoding(key)
	path := only(t, s.store, "*/*/orders/*/0/00000000000000000080.*.log.zst.age")
	rewrite(t, path, func(data []byte) []byte { return data[:len(data)-1] })
	s.run("repair", "--yes").failed(t, exitFailed, filepath.Base(path), key.Public)
	require.Contains(t, s.run("repair", "--yes", "--identity-file", key.File).ok(t), filepath.Base(path))
	require.Contains(t, s.run("verify", "--deep", "--identity-file", key.File).ok(t), "has gaps at offsets [80, 90)")

	s.backfill("--encrypt-to", key.Public).ok(t)
	s.run("hold", "--topic", "orders", "--release").ok(t)
	s.run("gc").ok(t)
	require.FileExists(t, path)
	s.run("trim", "--topic", "orders", "--all", "--diverged", "--yes").ok(t)
	require.NoFileExists(t, path)
}
