//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"
)

const (
	quotaMiB    = 20
	quotaWindow = 10 * time.Second
	// overheadBytes is more than all the requests before and after the data add up to.
	overheadBytes = 256 << 10
)

func (r *harness) quotaRow(ctx context.Context) ([]line, error) {
	d, err := r.newLogDir(segments(2, 1, 128))
	if err != nil {
		return nil, err
	}
	at, rate := r.newDestination(r.minio), fmt.Sprintf("%dMiB/s", quotaMiB)
	up, upErr := r.newProxy(ctx, at.endpoint, 0)
	down, downErr := r.newProxy(ctx, at.endpoint, 0)
	if err := errors.Join(upErr, downErr); err != nil {
		return nil, err
	}
	upload, err := quotaLine("`upload_rate`", &up.sent, func() (cost, error) {
		return r.sediment("--upload-rate", rate)(ctx, d, at.through(up))
	})
	if err != nil {
		return nil, err
	}
	read, err := quotaLine("`read_rate`", &down.received, func() (cost, error) {
		return r.consume(ctx, d, at.through(down), "--read-rate", rate)
	})
	if err != nil {
		return []line{upload}, err
	}
	return []line{upload, read}, nil
}

func quotaLine(setting string, bytes *atomic.Int64, work func() (cost, error)) (line, error) {
	done := make(chan error)
	go func() {
		_, err := work()
		done <- err
	}()
	var readings []reading
	for began := time.Now(); ; {
		select {
		case <-time.After(20 * time.Millisecond):
			readings = append(readings, reading{time.Since(began), bytes.Load()})
		case err := <-done:
			if err != nil {
				return line{}, err
			}
			return quotaResult(setting, readings), nil
		}
	}
}

// reading is a byte counter's value at a time.
type reading struct {
	at    time.Duration
	bytes int64
}

func quotaResult(setting string, readings []reading) line {
	l := line{what: setting + ", least and most in any 10 s", theirs: "set: " + mibPerSecond.of(quotaMiB), ours: "done in under 10 s"}
	least, most := rateRange(readings)
	if least <= most {
		l.ours, l.ratio = fmt.Sprintf("%.1f–%.1f MiB/s", least, most), fmt.Sprintf("%.2f–%.2f×", least/quotaMiB, most/quotaMiB)
	}
	return l.withTarget("0.95–1.05×", least <= most && least >= 0.95*quotaMiB && most <= 1.05*quotaMiB)
}

// rateRange returns the extreme rates, in MiB/s, of the windows between the
// last reading before the data and the first after it. With none, least > most.
func rateRange(readings []reading) (least, most float64) {
	least = math.Inf(1)
	for i, from := range readings {
		if i+1 < len(readings) && readings[i+1].bytes < overheadBytes {
			continue
		}
		end := slices.IndexFunc(readings, func(to reading) bool { return to.at >= from.at+quotaWindow })
		if end < 0 || readings[end-1].bytes > readings[len(readings)-1].bytes-overheadBytes {
			break
		}
		rate := float64(readings[end].bytes-from.bytes) / mib / (readings[end].at - from.at).Seconds()
		least, most = min(least, rate), max(most, rate)
	}
	return least, most
}
