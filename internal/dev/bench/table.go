//go:build linux

package main

import (
	"fmt"
	"io"
)

type verdict string

const (
	met    verdict = "met"
	missed verdict = "**missed**"
	failed verdict = "**failed**"
)

// line is one figure. One without a target has no verdict.
type line struct {
	what, ours, theirs, ratio, target string
	verdict                           verdict
	// value is ours as a number. A line without a unit is not compared with the baseline.
	value float64
	unit  unit
}

// report is the lines of one row, for one binary.
type report = []line

func figure(what string, u unit, value float64) line {
	return line{what: what, ours: u.of(value), value: value, unit: u}
}

// beside returns the line with what stands next to the figure.
func (l line) beside(theirs string) line {
	l.theirs = theirs
	return l
}

// unit is a format for one float64.
type unit string

const (
	cpuPerGiB    unit = "%.2f s/GiB"
	mibPerSecond unit = "%.0f MiB/s"
	mebibytes    unit = "%.0f MiB"
	seconds      unit = "%.2f s"
	milliseconds unit = "%.2f ms"
	percent      unit = "%.2f%%"
	ratio        unit = "%.3f"
	count        unit = "%.5g"
)

func (u unit) of(value float64) string { return fmt.Sprintf(string(u), value) }

// withTarget returns the line with a target, and whether that holds.
func (l line) withTarget(target string, holds bool) line {
	l.target, l.verdict = target, missed
	if holds {
		l.verdict = met
	}
	return l
}

// comparison is Sediment's figure beside another.
type comparison struct {
	line
	quotient float64
}

func compare(what string, u unit, ours float64, other string, theirs float64) comparison {
	l := figure(what, u, ours).beside(other + ": " + u.of(theirs))
	l.ratio = fmt.Sprintf("%.2f×", ours/theirs)
	return comparison{l, ours / theirs}
}

func (c comparison) atMost(limit float64) line {
	return c.withTarget(fmt.Sprintf("≤ %g×", limit), c.quotient <= limit)
}

func (c comparison) atLeast(limit float64) line {
	return c.withTarget(fmt.Sprintf("≥ %g×", limit), c.quotient >= limit)
}

// table prints Markdown as the rows end.
type table struct {
	out      io.Writer
	verdicts map[verdict]int
}

func newTable(out io.Writer) *table {
	fmt.Fprint(out, "| Row | Figure | Sediment | Beside | Ratio | Target | Result |\n| --- | --- | --- | --- | --- | --- | --- |\n")
	return &table{out: out, verdicts: map[verdict]int{}}
}

func (t *table) add(row string, lines []line) {
	for _, l := range lines {
		fmt.Fprintf(t.out, "| %s | %s | %s | %s | %s | %s | %s |\n", row, l.what, l.ours, l.theirs, l.ratio, l.target, l.verdict)
		t.verdicts[l.verdict]++
		row = ""
	}
}

func (t *table) summary() string {
	text := fmt.Sprintf("Targets met: %d of %d.", t.verdicts[met], t.verdicts[met]+t.verdicts[missed])
	if n := t.verdicts[failed]; n > 0 {
		text += fmt.Sprintf(" Rows that could not be measured: %d.", n)
	}
	return text
}
