//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// requestsByOperation is a number of requests for each S3 operation.
type requestsByOperation map[string]float64

// requestsRow takes the difference between a smaller and a larger run, which
// leaves out the requests that a command makes once.
func (r *harness) requestsRow(ctx context.Context) ([]line, error) {
	var runs [5]requestCounts
	for i, files := range []shape{
		segments(1, 1, 128), segments(1, 2, 128), segments(1, 1, 1), segments(1, 129, 1), segments(21, 1, 1),
	} {
		var err error
		runs[i], err = r.countRequests(ctx, files)
		if err != nil {
			return nil, err
		}
	}
	oneLarge, twoLarge, oneSmall, manySmall, wide := runs[0], runs[1], runs[2], runs[3], runs[4]
	const perGiB = 1024 / 128
	return []line{
		twoLarge.write.minus(oneLarge.write).times(perGiB).line("to upload a GiB of 128 MiB segments"),
		manySmall.write.minus(oneSmall.write).times(perGiB).line("of 1 MiB segments"),
		twoLarge.read.minus(oneLarge.read).times(perGiB).line("to read a GiB of 128 MiB segments"),
		manySmall.read.minus(oneSmall.read).times(perGiB).line("of 1 MiB segments"),
		wide.sweep.minus(oneSmall.sweep).times(1.0 / 20).line("to sweep an idle partition"),
	}, nil
}

type requestCounts struct{ write, read, sweep requestsByOperation }

func (r *harness) countRequests(ctx context.Context, files shape) (counts requestCounts, _ error) {
	defer r.cleanUpTo(len(r.cleanups))
	d, err := r.newLogDir(files)
	if err != nil {
		return counts, err
	}
	at := r.newDestination(r.minio)
	command := func(args ...string) func() error {
		return func() error {
			_, err := r.run(ctx, r.dir, nil, append([]string{r.binary, "--store", at.url()}, args...)...)
			return err
		}
	}
	counts.write, err = r.minio.requestsOf(ctx, command("backfill", "--log-dir", d.path))
	if err != nil {
		return counts, err
	}
	counts.sweep, err = r.minio.requestsOf(ctx, command("gc"))
	if err != nil {
		return counts, err
	}
	counts.read, err = r.minio.requestsOf(ctx, func() error {
		_, err := r.consume(ctx, d, at) // It also checks the other two.
		return err
	})
	return counts, err
}

// requestsOf returns the requests that the server answers during work.
func (s *server) requestsOf(ctx context.Context, work func() error) (requestsByOperation, error) {
	before, err := s.requests(ctx)
	if err != nil {
		return nil, err
	}
	if err := work(); err != nil {
		return nil, err
	}
	after, err := s.requests(ctx)
	return after.minus(before), err
}

func (t requestsByOperation) minus(other requestsByOperation) requestsByOperation {
	difference := maps.Clone(t)
	for operation, n := range other {
		difference[operation] -= n
	}
	return difference
}

func (t requestsByOperation) times(factor float64) requestsByOperation {
	product := requestsByOperation{}
	for operation, n := range t {
		product[operation] = n * factor
	}
	return product
}

func (t requestsByOperation) total() (sum float64) {
	for _, n := range t {
		sum += n
	}
	return sum
}

func (t requestsByOperation) line(what string) line {
	var parts []string
	for _, operation := range slices.Sorted(maps.Keys(t)) {
		if t[operation] != 0 {
			parts = append(parts, fmt.Sprintf("%s %.5g", operation, t[operation]))
		}
	}
	return figure(what, count, t.total()).beside(strings.Join(parts, ", "))
}
