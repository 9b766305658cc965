//go:build linux

// Command bench measures the sediment binary beside its peers, and prints a
// Markdown table of figures, ratios and targets. docs/performance.md gives each
// row's method. "make bench" builds what it needs and runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// rowTimeout bounds a row, which takes a minute or two unless something is wrong.
const rowTimeout = 10 * time.Minute

func main() {
	var o options
	flag.StringVar(&o.program, "sediment", "bin/sediment", "the `program` to measure")
	flag.StringVar(&o.baseline, "baseline", "", "another sediment `program` to compare it with")
	flag.StringVar(&o.rows, "rows", "", "the `names` of the rows to measure, of: "+namesOf(allRows()))
	flag.IntVar(&o.repeats, "repeats", 3, "how often to make each comparison")
	flag.BoolVar(&o.verbose, "v", false, "print each command and its cost on standard error")
	putTo := flag.String("put", "", "be the bare PUT: only send the files given as arguments to this `URL`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed standard output must not skip the cleaning up
	var err error
	if *putTo != "" {
		err = putFiles(ctx, *putTo, flag.Args())
	} else {
		err = measure(ctx, os.Stdout, o)
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type options struct {
	program, baseline, rows string
	repeats                 int
	verbose                 bool
}

// measure fails if a row could not be measured. A missed target is a result.
func measure(ctx context.Context, out io.Writer, o options) error {
	rows, err := chooseRows(allRows(), o.rows)
	if err != nil {
		return err
	}
	if o.repeats < 1 {
		return errors.New("-repeats must be at least 1")
	}
	began := time.Now()
	r, err := newHarness(ctx, o)
	if err != nil {
		return err
	}
	defer r.close()
	fmt.Fprintf(out, "%s\n\n", r.describe(ctx))
	results := newTable(out)
	var changes baselineTable
	if o.baseline != "" {
		defer changes.print(out) // also for the rows that ended before an interrupt
	}
	var failures []error
	for _, row := range rows {
		reports, err := r.measureRow(ctx, row)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			failures = append(failures, fmt.Errorf("%s: %w", row.name, err))
			results.add(row.name, report{{what: "could not be measured", verdict: failed}})
			changes.unmeasured = append(changes.unmeasured, row.name)
		default:
			results.add(row.name, reports[0])
			changes.add(row.name, reports[0], reports[len(reports)-1])
		}
	}
	fmt.Fprintf(out, "\n%s The run took %s.\n", results.summary(), time.Since(began).Round(time.Second))
	return errors.Join(failures...)
}

func (r *harness) measureRow(ctx context.Context, row row) ([]report, error) {
	ctx, cancel := context.WithTimeout(ctx, rowTimeout)
	defer cancel()
	defer func(began time.Time) { r.trace("row %s took %s", row.name, time.Since(began).Round(time.Second)) }(time.Now())
	defer r.cleanUpTo(len(r.cleanups))
	return row.measure(r, ctx)
}
