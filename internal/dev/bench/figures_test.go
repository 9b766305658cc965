//go:build linux

package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChooseRows(t *testing.T) {
	for list, want := range map[string]string{"": namesOf(allRows()), " Read, backfill\r\n": "backfill, read", "idle idle": "idle"} {
		rows, err := chooseRows(allRows(), list)
		require.NoError(t, err)
		assert.Equal(t, want, namesOf(rows))
	}
	_, err := chooseRows(allRows(), "read,bakfill")
	assert.ErrorContains(t, err, `no row is called "bakfill"; the rows are backfill, http`)
}

func TestTableJudgesTheUnroundedRatio(t *testing.T) {
	var out strings.Builder
	results := newTable(&out)
	results.add("work", []line{
		compare("CPU", cpuPerGiB, 2.001, "peer", 5).atMost(0.4),
		compare("speed", mibPerSecond, 300, "peer", 200).atLeast(1.5),
		compare("speed", mibPerSecond, 300, "other", 600).line,
	})
	assert.Equal(t, []string{
		"| work | CPU | 2.00 s/GiB | peer: 5.00 s/GiB | 0.40× | ≤ 0.4× | **missed** |",
		"|  | speed | 300 MiB/s | peer: 200 MiB/s | 1.50× | ≥ 1.5× | met |",
		"|  | speed | 300 MiB/s | other: 600 MiB/s | 0.50× |  |  |",
		"",
	}, strings.Split(out.String(), "\n")[2:])
	assert.Equal(t, "Targets met: 1 of 2.", results.summary())
}

func TestMedianAndP99(t *testing.T) {
	assert.Equal(t, 2.0, median([]float64{9, 1, 2}))
	assert.Equal(t, 3.0, median([]float64{9, 1, 2, 4}))
	var values []float64
	for n := 200.0; n > 0; n-- {
		values = append(values, n)
	}
	assert.Equal(t, 198.0, p99(values))
}

func TestInterleaveRotates(t *testing.T) {
	turn := 0
	trial := func() (int, error) {
		turn++
		return turn, nil
	}
	turns, err := interleave(3, trial, trial, trial)
	require.NoError(t, err)
	assert.Equal(t, [][]int{{1, 6, 8}, {2, 4, 9}, {3, 5, 7}}, turns)
}

func TestQuotaIsJudgedInEveryWindow(t *testing.T) {
	for name, c := range map[string]struct {
		// mibEachSecond has a quiet start and end, which must not count.
		mibEachSecond []int64
		want          verdict
	}{
		"steady":                      {[]int64{0, 0, 20, 20, 20, 20, 20, 20, 20, 20, 20, 20, 20, 20, 0, 0}, met},
		"a burst at the start":        {[]int64{0, 0, 35, 20, 20, 20, 20, 20, 20, 20, 20, 20, 20, 20, 0, 0}, missed},
		"a pause that is made up for": {[]int64{0, 0, 20, 20, 20, 20, 20, 20, 20, 20, 20, 5, 35, 20, 0, 0}, missed},
		"no limit":                    {[]int64{0, 0, 200, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, missed},
	} {
		readings := []reading{{}}
		for _, rate := range c.mibEachSecond {
			for range 10 {
				last := readings[len(readings)-1]
				readings = append(readings, reading{last.at + time.Second/10, last.bytes + rate*mib/10})
			}
		}
		assert.Equal(t, c.want, quotaResult("rate", readings).verdict, name)
	}
}

func TestProducerIsJudgedAgainstTheNoise(t *testing.T) {
	alone := []phase{{p99: 8}, {p99: 9}, {p99: 10}, {p99: 13}, {p99: 50}}
	assert.Equal(t, met, producerReport([]phase{{p99: 12}}, alone)[0].verdict)
	assert.Equal(t, missed, producerReport([]phase{{p99: 14}}, alone)[0].verdict)
	assert.Equal(t, missed, producerReport([]phase{{p99: 10, behind: 2}}, alone)[2].verdict)
}

func TestEachBinaryIsComparedWithTheSamePeers(t *testing.T) {
	r := &harness{binaries: []string{"new", "old"}}
	var order []string
	run := func(name func() string) []trial[string] {
		return []trial[string]{func() (string, error) {
			order = append(order, name())
			return name(), nil
		}}
	}
	ours, peer := run(func() string { return r.binary }), run(func() string { return "peer" })
	reports, err := compareTrials(r, 2, ours, peer, func(runs [][]string) report { return report{{what: fmt.Sprint(runs)}} })
	require.NoError(t, err)
	assert.Equal(t, []string{"new", "old", "peer", "old", "peer", "new"}, order)
	assert.Equal(t, []report{{{what: "[[new new] [peer peer]]"}}, {{what: "[[old old] [peer peer]]"}}}, reports)
}

func TestBaselineNamesTheRowsThatGotWorse(t *testing.T) {
	var changes baselineTable
	for _, c := range []struct {
		row            string
		unit           unit
		ours, baseline float64
	}{
		{"costlier", cpuPerGiB, 1.11, 1},
		{"within", cpuPerGiB, 1.09, 1},
		{"slower", mibPerSecond, 89, 100},
		{"faster", mibPerSecond, 200, 100},
		{"quiet", count, 0, 0},
		{"noisy", count, 1, 0},
		{"http", cpuPerGiB, 2, 1},
	} {
		changes.add(c.row, report{figure("figure", c.unit, c.ours)}, report{figure("figure", c.unit, c.baseline)})
	}
	var out strings.Builder
	changes.print(&out)
	assert.Contains(t, out.String(), "| http | figure | 2.00 s/GiB | 1.00 s/GiB | 2.00× | **worse** |\n")
	assert.Contains(t, out.String(), "more than 10% worse than the baseline: costlier, slower, noisy.\n")
}
