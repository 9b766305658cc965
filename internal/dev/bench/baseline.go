//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
)

// tolerance is how much worse than the baseline a figure may be.
const tolerance = 0.1

// exemptRow has no target, since plain HTTP is not tuned.
const exemptRow = "http"

// trial is one run of some work.
type trial[T any] = func() (T, error)

// withBinary returns a trial that runs binary as Sediment.
func withBinary[T any](r *harness, binary string, run trial[T]) trial[T] {
	return func() (T, error) {
		r.binary = binary
		defer func() { r.binary = r.binaries[0] }()
		return run()
	}
}

// perBinary runs work once for each binary.
func perBinary[T any](r *harness, work trial[T]) (results []T, _ error) {
	for _, binary := range r.binaries {
		result, err := withBinary(r, binary, work)()
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}

// oncePerBinary is for a row that has no repeats to interleave.
func oncePerBinary(measure func(*harness, context.Context) (report, error)) func(*harness, context.Context) ([]report, error) {
	return func(r *harness, ctx context.Context) ([]report, error) {
		return perBinary(r, func() (report, error) {
			defer r.cleanUpTo(len(r.cleanups))
			return measure(r, ctx)
		})
	}
}

// withoutBaseline is for a row whose work an earlier release cannot do.
func withoutBaseline(measure func(*harness, context.Context) (report, error)) func(*harness, context.Context) ([]report, error) {
	return func(r *harness, ctx context.Context) ([]report, error) {
		lines, err := measure(r, ctx)
		for i := range lines {
			lines[i].unit = ""
		}
		return []report{lines}, err
	}
}

// compareTrials interleaves the trials of ours, under each binary, with those of the
// peers. For each binary, summarize gets the results of ours and then of the peers.
func compareTrials[T any](r *harness, rounds int, ours, peers []trial[T], summarize func([][]T) report) ([]report, error) {
	var trials []trial[T]
	for _, binary := range r.binaries {
		for _, run := range ours {
			trials = append(trials, withBinary(r, binary, run))
		}
	}
	results, err := interleave(rounds, slices.Concat(trials, peers)...)
	if err != nil {
		return nil, err
	}
	var reports []report
	for own := range slices.Chunk(results[:len(trials)], len(ours)) {
		reports = append(reports, summarize(slices.Concat(own, results[len(trials):])))
	}
	return reports, nil
}

// baselineTable compares each figure with the baseline's.
type baselineTable struct {
	body              strings.Builder
	worse, unmeasured []string
}

func (t *baselineTable) add(row string, ours, baseline report) {
	label := row
	for i, l := range ours {
		// A figure that stands beside several peers is compared once.
		if l.unit == "" || i > 0 && l.value == ours[i-1].value && strings.HasPrefix(ours[i-1].what, l.what) {
			continue
		}
		ratio, result := 1.0, ""
		if l.value != baseline[i].value { // which may both be 0
			ratio = l.value / baseline[i].value
		}
		if l.unit.isWorse(ratio) {
			result = "**worse**"
			if row != exemptRow && !slices.Contains(t.worse, row) {
				t.worse = append(t.worse, row)
			}
		}
		fmt.Fprintf(&t.body, "| %s | %s | %s | %s | %.2f× | %s |\n", label, l.what, l.ours, baseline[i].ours, ratio, result)
		label = ""
	}
}

func (u unit) isWorse(ratio float64) bool {
	if u == mibPerSecond {
		return ratio < 1-tolerance
	}
	return ratio > 1+tolerance
}

func (t *baselineTable) print(out io.Writer) {
	fmt.Fprint(out, "\n| Row | Figure | Sediment | Baseline | Ratio | Result |\n| --- | --- | --- | --- | --- | --- |\n")
	worse := "none"
	if len(t.worse) > 0 {
		worse = strings.Join(t.worse, ", ")
	}
	fmt.Fprintf(out, "%s\nRows other than %s that are more than %g%% worse than the baseline: %s.\n",
		&t.body, exemptRow, 100*tolerance, worse)
	if len(t.unmeasured) > 0 {
		fmt.Fprintf(out, "Rows that could not be compared: %s.\n", strings.Join(t.unmeasured, ", "))
	}
}
