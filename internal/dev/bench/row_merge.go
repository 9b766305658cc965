//go:build linux

package main

import (
	"context"
	"fmt"
)

const (
	mergedHours = 90 * 24
	// hourlyRecords make an entry far larger than a request's headers, which count as written too.
	hourlyRecords = 64
	// repackEvery does not divide a day, so that later runs merge again what earlier ones have.
	repackEvery = 16
)

// merging is what repacks made of an archive.
type merging struct {
	// before is the objects ahead of the last repack.
	before, after listing
	// sent is all that the repacks sent to the store.
	sent int64
	last cost
}

func (r *harness) mergeRow(ctx context.Context) (report, error) {
	atOnce, err := r.mergeHours(ctx, mergedHours)
	if err != nil {
		return nil, err
	}
	stepwise, err := r.mergeHours(ctx, repackEvery)
	if err != nil {
		return nil, err
	}
	objects := func(what string, m merging) line {
		after, before := len(m.after), len(atOnce.before)
		l := compare(what, count, float64(after), "unmerged", float64(before)).withTarget("≤ 1/15", 15*after <= before)
		l.ratio = fmt.Sprintf("1/%.1f", float64(before)/float64(after))
		return l
	}
	written := func(m merging) line {
		quotient := float64(m.sent) / float64(m.after.bytes())
		return figure("bytes written for each kept", ratio, quotient).withTarget("≤ 3", quotient <= 3)
	}
	return report{
		objects("objects, 90 days of hourly entries after one `repack`", atOnce), written(atOnce),
		figure("time", seconds, atOnce.last.wall.Seconds()),
		objects(fmt.Sprintf("objects, with a `repack` every %d hours", repackEvery), stepwise), written(stepwise),
	}, nil
}

// mergeHours builds an archive in steps of so many hours, and repacks it after each.
func (r *harness) mergeHours(ctx context.Context, step int) (m merging, _ error) {
	defer r.cleanUpTo(len(r.cleanups))
	a, err := r.newHourlyArchive(mergedHours, hourlyRecords)
	if err != nil {
		return m, err
	}
	network, err := r.newProxy(ctx, a.endpoint, 0)
	if err != nil {
		return m, err
	}
	for left := mergedHours; left > 0; left -= step {
		err = r.addHours(ctx, a, min(step, left))
		if err == nil && left <= step {
			m.before, err = a.list(ctx)
		}
		if err == nil {
			m.last, err = r.run(ctx, r.dir, nil, r.binary, "repack", "--yes", "--store", a.through(network).url())
		}
		if err != nil {
			return m, err
		}
	}
	if _, err := r.consume(ctx, a.log, a.destination); err != nil {
		return m, err
	}
	m.sent = network.sent.Load()
	m.after, err = a.list(ctx)
	return m, err
}
