package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

const (
	fullEntries    = 100 // enough for a page, which a trim must write again
	fullRecordSize = 20_000
)

// archiveOnASmallDisk has an entry for each offset of orders-0, one a day up to yesterday.
func archiveOnASmallDisk(t *testing.T) (disk, dir string) {
	logDir := segmenttest.NewDir(t, segmenttest.ClusterID, 1)
	p := logDir.Partition("orders", 0, segmenttest.TopicID)
	for i := range fullEntries {
		at := daysAgo(fullEntries - i).UnixMilli()
		p.Append(int64(i), segmenttest.Batch{First: int64(i), Time: at, Value: make([]byte, fullRecordSize)})
	}
	p.SetHighWatermark(fullEntries)
	disk = testenv.SmallDisk(t, 8<<20, 500)
	dir = filepath.Join(disk, "archive")
	sediment(t, "backfill", "--log-dir", logDir.Path, "--store", dir, "--cluster", "prod").ok(t)
	return disk, dir
}

func requireEntriesFrom(t *testing.T, dir string, first int) {
	t.Helper()
	left := fullEntries - first
	require.Contains(t, sediment(t, "verify", "--deep", "--store", dir).ok(t), fmt.Sprintf(" of %d entries", left))
	logs, err := filepath.Glob(filepath.Join(dir, "*/prod/orders/*/0/*.log"))
	require.NoError(t, err)
	require.Len(t, logs, left)
}

func TestCommandsMakeRoomOnAFullDisk(t *testing.T) {
	for name, fill := range map[string]func(testing.TB, string){
		"of bytes":  func(tb testing.TB, disk string) { testenv.FillBytes(tb, disk) },
		"of inodes": testenv.FillInodes,
	} {
		t.Run(name, func(t *testing.T) {
			disk, dir := archiveOnASmallDisk(t)
			setPolicy(t, dir, "orders", keepingDays(50))
			onAFullDisk := func(args string) {
				fill(t, disk)
				sediment(t, append(strings.Fields(args), "--store", dir)...).ok(t)
			}
			// Each round loses what it frees, so more rounds than the reserve has slices show that it grows back.
			for first := 1; first <= 20; first++ {
				onAFullDisk(fmt.Sprint("trim --topic orders --yes --before-offset ", first))
			}
			requireEntriesFrom(t, dir, 20)
			onAFullDisk("hold --topic orders")
			onAFullDisk("gc")
			requireEntriesFrom(t, dir, 20)
			onAFullDisk("hold --topic orders --release")
			onAFullDisk("gc")
			requireEntriesFrom(t, dir, 51)
		})
	}
}

// An earlier release kept no reserve.
func TestAFullDiskWithNoReserveSaysWhatToDo(t *testing.T) {
	disk, dir := archiveOnASmallDisk(t)
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "reserved+space")))
	filler := testenv.FillBytes(t, disk)
	trimOrders(t, dir, "--before-offset 30 --yes").failed(t, exitFailed, "the store is full", "free 256 KiB", "run this again")
	requireEntriesFrom(t, dir, 0)

	require.NoError(t, os.Truncate(filler, sizeOf(t, filler)-256<<10))
	trimOrders(t, dir, "--before-offset 30 --yes").ok(t)
	testenv.FillBytes(t, disk)
	trimOrders(t, dir, "--before-offset 40 --yes").ok(t) // by the reserve that the first trim made
	requireEntriesFrom(t, dir, 40)
}
