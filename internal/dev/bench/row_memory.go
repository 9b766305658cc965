//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	memoryLimit = 128 * mib
	// stallTime outlasts the store's time-out, so that the uploads are also tried again.
	stallTime  = 17 * time.Second
	stallAfter = 32 * mib
)

var stalledCase = fmt.Sprintf("a store that stalls for %.0f s", stallTime.Seconds())

// peakCase is one backfill whose memory is measured.
type peakCase struct {
	what   string
	files  shape
	upload copier
}

func (r *harness) memoryRow(ctx context.Context) ([]line, error) {
	return r.peaksOf(ctx, []peakCase{
		{"peak resident, 16 × 16 MiB", segments(16, 1, 16), r.sediment()},
		{"10× the data", segments(80, 2, 16), r.sediment()},
		{"a 1 GiB segment", segments(1, 1, 1024), r.sediment()},
		{stalledCase, segments(16, 1, 16), r.stalled(r.sediment())},
	})
}

func (r *harness) peaksOf(ctx context.Context, cases []peakCase) (lines []line, _ error) {
	for _, c := range cases {
		run, err := r.backfillOnce(ctx, c.upload, c.files)
		if err != nil {
			return lines, err
		}
		lines = append(lines, peakLine(c.what, run))
	}
	return lines, nil
}

func highestPeak(runs ...cost) float64 {
	return slices.Max(each(runs, func(c cost) float64 { return float64(c.peak) }))
}

func peakLine(what string, runs ...cost) line { return peakLineWithin(memoryLimit, what, runs...) }

// peakLineWithin holds the highest peak of the runs to a limit. A peak of 0 was not seen, and misses it.
func peakLineWithin(limit int64, what string, runs ...cost) line {
	peak := highestPeak(runs...)
	return figure(what, mebibytes, peak/mib).withTarget(fmt.Sprintf("≤ %d MiB", limit/mib), peak > 0 && peak <= float64(limit))
}

func (r *harness) backfillOnce(ctx context.Context, upload copier, files shape) (cost, error) {
	defer r.cleanUpTo(len(r.cleanups))
	d, err := r.newLogDir(files)
	if err != nil {
		return cost{}, err
	}
	return upload(ctx, d, r.newDestination(r.minio))
}

// stalled returns a backfill whose store takes no bytes for a while, once it is under way.
func (r *harness) stalled(backfill copier) copier {
	return func(ctx context.Context, d *logDir, to destination) (cost, error) {
		return r.stallDuring(ctx, backfill, d, to)
	}
}

func (r *harness) stallDuring(ctx context.Context, backfill copier, d *logDir, to destination) (c cost, _ error) {
	l, err := r.newProxy(ctx, to.endpoint, 0)
	if err != nil {
		return c, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for l.sent.Load() < stallAfter {
			if err := sleep(ctx, 5*time.Millisecond); err != nil {
				return err
			}
		}
		return l.stall(ctx, stallTime)
	})
	group.Go(func() (err error) {
		c, err = backfill(ctx, d, to.through(l))
		if err == nil && c.wall < stallTime {
			err = errors.New("the backfill ended before the stall did")
		}
		return err
	})
	err = group.Wait()
	return c, err
}
