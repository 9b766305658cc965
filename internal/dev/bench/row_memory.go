//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	memoryLimit = 128 * mib
	// stallTime outlasts the store's time-out, so that the uploads are also tried again.
	stallTime  = 17 * time.Second
	stallAfter = 32 * mib
)

func (r *rig) memoryRow(ctx context.Context) (lines []line, _ error) {
	for _, c := range []struct {
		what   string
		files  shape
		upload copier
	}{
		{"peak resident, 16 × 16 MiB", shape{16, 1, 16}, r.sediment()},
		{"10× the data", shape{80, 2, 16}, r.sediment()},
		{"a 1 GiB segment", shape{1, 1, 1024}, r.sediment()},
		{fmt.Sprintf("a store that stalls for %.0f s", stallTime.Seconds()), shape{16, 1, 16}, r.stalledBackfill},
	} {
		peak, err := r.peakOf(ctx, c.upload, c.files)
		if err != nil {
			return lines, err
		}
		lines = append(lines, line{what: c.what, ours: mebibytes.of(float64(peak) / mib)}.judged("≤ 128 MiB", peak <= memoryLimit))
	}
	return lines, nil
}

func (r *rig) peakOf(ctx context.Context, upload copier, files shape) (int64, error) {
	defer r.undoTo(len(r.undo))
	d, err := r.newLogDir(files)
	if err != nil {
		return 0, err
	}
	c, err := upload(ctx, d, r.newPlace(r.minio))
	if err == nil && c.peak == 0 {
		err = errors.New("/proc did not show the backfill's memory")
	}
	return c.peak, err
}

// stalledBackfill is a backfill whose store takes no bytes for a while, once it is under way.
func (r *rig) stalledBackfill(ctx context.Context, d *logDir, to place) (c cost, _ error) {
	l, err := r.newLink(ctx, to.endpoint, 0)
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
		if c, err = r.sediment()(ctx, d, to.through(l)); err == nil && c.wall < stallTime {
			err = errors.New("the backfill ended before the stall did")
		}
		return err
	})
	err = group.Wait()
	return c, err
}
