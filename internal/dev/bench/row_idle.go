//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const (
	// Partitions come in blocks. Each has a record, which in one of ten is
	// archived, and in the rest waits for max_upload_interval.
	idleBlock    = 400
	idleArchived = idleBlock / 10
	idleRules    = `topics: [{match: "archived*", max_upload_interval: 1s}]`
	rescanPeriod = 10 * time.Second
	// settleTime lets the agent reload its rules, save its checkpoint and finish its first expiries.
	settleTime = 4 * time.Second
)

// idleResult is what an agent took to start on some partitions, and then to watch them.
type idleResult struct{ startSeconds, peakMiB, corePercent, requests float64 }

func (r *harness) idleRow(ctx context.Context) ([]report, error) {
	c, err := r.startKafka(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.addIdleBlocks(ctx, c, 1); err != nil {
		return nil, err
	}
	few, err := perBinary(r, func() (idleResult, error) { return r.watchIdle(ctx, c, 1, rescanPeriod) })
	if err != nil {
		return nil, err
	}
	if err := r.addIdleBlocks(ctx, c, 9); err != nil {
		return nil, err
	}
	many, err := perBinary(r, func() (idleResult, error) { return r.watchIdle(ctx, c, 10, 2*rescanPeriod) })
	if err != nil {
		return nil, err
	}
	var reports []report
	for i := range r.binaries {
		reports = append(reports, idleReport(few[i], many[i]))
	}
	return reports, nil
}

func idleReport(few, many idleResult) report {
	requests := figure("store requests in 20 s, 4,000 idle partitions", count, many.requests)
	cpu := figure("CPU, of one core", percent, many.corePercent).beside("with 400: " + percent.of(few.corePercent))
	return report{
		requests.withTarget("≤ 4", many.requests <= 4), // those of one heartbeat
		cpu.withTarget("< 1%", many.corePercent < 1),
		compare("time to start", seconds, many.startSeconds, "with 400", few.startSeconds).atMost(10),
		compare("peak resident", mebibytes, many.peakMiB, "with 400", few.peakMiB).atMost(10),
	}
}

func (r *harness) addIdleBlocks(ctx context.Context, c *testenv.Cluster, blocks int) error {
	var records []*kgo.Record
	for range blocks {
		for kind, partitions := range map[string]int32{"archived": idleArchived, "waiting": idleBlock - idleArchived} {
			name := r.newName(kind)
			if err := c.CreateTopic(ctx, name, partitions, map[string]string{"segment.index.bytes": "4096"}); err != nil {
				return err
			}
			for index := range partitions {
				records = append(records, &kgo.Record{Topic: name, Partition: index, Value: newValue(valueBytes)})
			}
		}
	}
	return c.Client.ProduceSync(ctx, records...).FirstErr()
}

// watchIdle starts a new agent on a new archive, and watches it for a time once it is done.
func (r *harness) watchIdle(ctx context.Context, c *testenv.Cluster, blocks int, window time.Duration) (idle idleResult, _ error) {
	defer r.cleanUpTo(len(r.cleanups))
	rules := filepath.Join(r.dir, "idle.yaml")
	if err := os.WriteFile(rules, []byte(idleRules), 0o600); err != nil {
		return idle, err
	}
	began := time.Now()
	a, err := r.startAgent(ctx, c, r.newDestination(r.minio), "--config", rules)
	if err != nil {
		return idle, err
	}
	err = errors.Join(a.await("partitions_led", blocks*idleBlock), a.await("archived_entries_total", blocks*idleArchived))
	if err != nil {
		return idle, err
	}
	idle.startSeconds = time.Since(began).Seconds()
	// No event announces an append, so that short interval has the agent ask every second.
	if err := os.WriteFile(rules, []byte("topics: []"), 0o600); err != nil {
		return idle, err
	}
	if err := sleep(a.running, settleTime); err != nil {
		return idle, err
	}
	requests, err := r.minio.requestsOf(ctx, func() (err error) {
		idle.corePercent, err = a.corePercent(window)
		return err
	})
	if err != nil {
		return idle, err
	}
	idle.requests, idle.peakMiB = requests.total(), float64(a.peakSoFar())/mib
	if failing, err := a.metric("partitions_failing"); err != nil || failing > 0 {
		return idle, errors.Join(err, fmt.Errorf("the agent is not sound, with %.0f partitions failing:\n%s", failing, a.logTail()))
	}
	return idle, nil
}

// corePercent returns the share of a core that the program uses over the coming window.
func (p *process) corePercent(window time.Duration) (float64, error) {
	before, beforeErr := p.cpuSoFar()
	ended := sleep(p.running, window)
	after, afterErr := p.cpuSoFar()
	return 100 * float64(after-before) / float64(window), errors.Join(ended, beforeErr, afterErr)
}
