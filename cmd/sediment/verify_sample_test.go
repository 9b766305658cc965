package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type sampledVerdict struct {
	Topic       string   `json:"topic"`
	Partition   int32    `json:"partition"`
	Entries     int64    `json:"entries"`
	ReadEntries int64    `json:"read_entries"`
	ReadBytes   int64    `json:"read_bytes"`
	Problems    []string `json:"problems"`
}

// Every .log is damaged, so the problems show which entries were really read.
func TestVerifySampleReadsEachEntryInTurn(t *testing.T) {
	dir := recordedArchive(t)
	logs, err := filepath.Glob(filepath.Join(dir, "*/prod/*/*/*/*.log"))
	require.NoError(t, err)
	for _, path := range logs {
		rewrite(t, path, flipAt(-1))
	}
	synctest.Test(t, func(t *testing.T) {
		args := []string{"verify", "--store", dir, "--deep", "--sample", "25%", "--sample-period", "1d"}
		found := map[string]int{}
		for range 4 {
			var entries, bytes int64
			for _, v := range jsonLines[sampledVerdict](t, sediment(t, append(args, "--json")...).stdout) {
				require.Len(t, v.Problems, int(v.ReadEntries))
				entries, bytes = entries+v.ReadEntries, bytes+v.ReadBytes
				for _, problem := range v.Problems {
					found[problem]++
				}
			}
			text := sediment(t, args...)
			require.Contains(t, text.stdout+text.stderr, fmt.Sprintf("%s of them, %s", number(entries), size(bytes)))
			time.Sleep(24 * time.Hour)
		}
		require.Len(t, found, len(logs))
		for problem, times := range found {
			require.Equal(t, 1, times, problem)
		}
	})
}

func TestVerifySampleChecksEverySize(t *testing.T) {
	dir := recordedArchive(t)
	require.Equal(t, "ok: every object is there, at its size, for 19 entries, 212 KiB, in 4 partitions; "+
		"read and checked every byte of 19 of them, 212 KiB.\n",
		sediment(t, "verify", "--store", dir, "--deep", "--sample", "100%").ok(t))
	path := only(t, dir, payments+"00000000000000000112.*.log")
	require.NoError(t, os.Remove(path))
	requireOneProblem(t, dir, path, "is missing", "--deep", "--sample", "0.001%")
}

func TestSampleWithoutAPeriodVaries(t *testing.T) {
	flags, now := sampleFlags{share: "0.05"}, time.Now()
	first, err := flags.sample(true, now)
	require.NoError(t, err)
	for range 10 {
		if next, _ := flags.sample(true, now); next != first {
			return
		}
	}
	t.Fatal("every run reads the same entries")
}

func TestVerifyShardsCheckEachPartitionOnce(t *testing.T) {
	dir := recordedArchive(t)
	verdicts := func(flags ...string) []sampledVerdict {
		return jsonLines[sampledVerdict](t, sediment(t, append([]string{"verify", "--store", dir, "--deep", "--json"}, flags...)...).ok(t))
	}
	for _, shards := range []int{1, 3, 9} { // some of nine are empty, and pass
		var together []sampledVerdict
		for i := range shards {
			together = append(together, verdicts("--shard", fmt.Sprintf("%d/%d", i, shards))...)
		}
		require.ElementsMatch(t, verdicts(), together)
	}
	require.Contains(t, sediment(t, "verify", "--store", dir, "--shard", "1/3").ok(t), " of shard 1/3.\n")
}

func TestVerifyRefusesBadSamplesAndShards(t *testing.T) {
	verify := func(flags ...string) result {
		return sediment(t, append([]string{"verify", "--store", t.TempDir()}, flags...)...)
	}
	for _, share := range []string{"0", "0%", "1", "5", "101%", "-5%", "NaN%", "half", "%"} {
		verify("--deep", "--sample", share).failed(t, exitUsage, "--sample", "such as 5%")
	}
	verify("--deep", "--sample", "").failed(t, exitUsage, "it is empty")
	verify("--sample", "5%").failed(t, exitUsage, "needs --deep")
	verify("--deep", "--sample-period", "1d").failed(t, exitUsage, "needs --sample")
	verify("--deep", "--sample", "5%", "--sample-period", "0").failed(t, exitUsage, "longer than zero")
	verify("--deep", "--sample", "5%", "--sample-period", "daily").failed(t, exitUsage, "not a duration")
	verify("--shard", "3/3").failed(t, exitUsage, "--shard", "count from 0")
	verify("--shard", "").failed(t, exitUsage, "--shard", "write I/N")
	verify("--shard", "0/3", "--shard", "1/3").failed(t, exitUsage, "one shard")
}
