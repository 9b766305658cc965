package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func TestLsShowsEncodingsWithNoKey(t *testing.T) {
	e := newEncrypted(t)
	recipients := []string{e.old.Public, e.current.Public}
	sizes := []int64{sizeOf(t, e.object("00")), sizeOf(t, e.object("10")), sizeOf(t, e.object("20"))}
	stored := sizes[0] + sizes[1] + sizes[2]

	partition := jsonLines[lsPartitionJSON](t, e.run("ls --json").ok(t))[0]
	require.InDelta(t, 3*sizes[0], partition.Bytes, 100)
	require.Equal(t, stored, partition.StoredBytes)
	require.Equal(t, "zst.age", partition.NewestEncoding)
	require.Equal(t, recipients, partition.EncryptedTo)
	table := e.run("ls").ok(t)
	require.Regexp(t, "ENCRYPTED TO\norders .* "+strings.Join(recipients, ", ")+"\n", table)
	require.Regexp(t, "SIZE +STORED .* NEWEST ENCODING +GAPS\n.* "+size(3*sizes[0])+" +"+size(stored)+" .* zst.age ", table)

	entries := jsonLines[lsEntryJSON](t, e.run("ls --entries --json").ok(t))
	require.Len(t, entries, 3)
	require.Empty(t, entries[0].TopicEncryptedTo)
	table = e.run("ls --entries").ok(t)
	require.Contains(t, table, strings.Join(recipients, ", "))
	require.Regexp(t, "SIZE +STORED +ENCODING .*\n.* plain ", table)
	for i, encoding := range map[int]string{1: "age", 2: "zst.age"} {
		require.Equal(t, encoding, entries[i].Encoding)
		require.Equal(t, sizes[i], entries[i].StoredBytes)
		require.Equal(t, recipients, entries[i].TopicEncryptedTo)
		require.Regexp(t, size(sizes[0])+" +"+size(sizes[i])+" +"+encoding+" .*"+entries[i].Key, table)
	}
}

func TestLsOfPlainEntriesSaysNothingOfEncodings(t *testing.T) {
	dir := archiveWithAGap(t)
	sediment(t, "upgrade", "--store", dir, "--yes").ok(t)
	for _, flags := range []string{"", "--json", "--entries", "--entries --json"} {
		output := sediment(t, strings.Fields("ls --store "+dir+" "+flags)...).ok(t)
		require.Contains(t, output, "orders")
		require.NotRegexp(t, "(?i)stored|encoding|encrypted|plain", output)
	}
}

func TestBackfillSaysHowItStores(t *testing.T) {
	dir, key := st.NewDir(t, st.ClusterID, 1), keystest.New(t)
	p := dir.Partition("orders", 0, st.TopicID)
	p.Append(0, compressible(0, 10))
	p.SetHighWatermark(10)
	e := encrypted{t: t, store: t.TempDir()}
	backfill := "backfill --cluster prod --compression zstd --encrypt-to " + key.Public + " --log-dir " + dir.Path
	how := "orders: compressed with zstd where that saves space, and encrypted to " + key.Public + "\n"

	planned := e.run(backfill + " --dry-run").ok(t)
	require.Contains(t, planned, how)
	require.NotRegexp(t, "(?i)stored", planned)
	done := e.run(backfill).ok(t)
	stored := size(sizeOf(t, e.object("00")))
	require.Contains(t, done, how)
	require.Regexp(t, `(?s)SIZE +STORED\norders-0 +1 +10 KiB +`+stored+`\n.*10 KiB \(stored as `+stored+`\)`, done)

	plain := sediment(t, "backfill", "--log-dir", dir.Path, "--store", t.TempDir()).ok(t)
	require.Regexp(t, `^PARTITION +ENTRIES +SIZE\norders-0 +1 +10 KiB\nCopied 10 records in 1 entry, 10 KiB, from`, plain)
}
