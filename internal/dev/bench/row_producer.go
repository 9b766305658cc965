//go:build linux

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const (
	producerPhase = 3 * time.Second
	// phaseWarmUp is left out of each phase. It has a new topic's and a new agent's first requests.
	phaseWarmUp = time.Second
	// warmUpPhases are the phases after which the broker's JVM has stopped getting faster.
	warmUpPhases       = 6
	producerSegmentMiB = 8
)

// phase is a producer's p99 in milliseconds, and the rolled segments that the archive lacked at its end.
type phase struct{ p99, behind float64 }

func (r *harness) producerRow(ctx context.Context) ([]report, error) {
	// A real store has other cores than the broker's, so this one yields to all.
	minio, err := r.startMinIO(ctx, testenv.MinIOOptions{TLS: &r.identity, Nice: true})
	if err != nil {
		return nil, err
	}
	c, err := r.startKafka(ctx)
	if err != nil {
		return nil, err
	}
	alone := func() (phase, error) { return r.producePhase(ctx, c, nil) }
	watched := func() (phase, error) { return r.producePhase(ctx, c, minio) }
	if _, err := interleave(warmUpPhases, watched); err != nil {
		return nil, err
	}
	return compareTrials(r, 2*r.repeats, []trial[phase]{watched}, []trial[phase]{alone}, func(runs [][]phase) report {
		return producerReport(runs[0], runs[1])
	})
}

func producerReport(with, without []phase) []line {
	latency := func(p phase) float64 { return p.p99 }
	ours, theirs := each(with, latency), each(without, latency)
	span := func(ms []float64) string { return fmt.Sprintf("%.2f–%.2f ms", slices.Min(ms), slices.Max(ms)) }
	c := compare("a producer's p99 at 10 MB/s", milliseconds, median(ours), "no agent", median(theirs))
	usual := slices.Sorted(slices.Values(theirs))[max(len(theirs)-2, 0)] // one hiccup excuses nothing
	behind := slices.Max(each(with, func(p phase) float64 { return p.behind }))
	return []line{
		c.withTarget("≤ 1.05×, or in the noise", c.quotient <= 1.05 || median(ours) <= usual),
		{what: "the noise: least and most p99", ours: span(ours), theirs: "no agent: " + span(theirs)},
		line{what: "segments that the agent was behind", ours: fmt.Sprint(behind)}.withTarget("≤ 1", behind <= 1),
	}
}

// producePhase produces to a new topic, which an agent archives if there is a store.
func (r *harness) producePhase(ctx context.Context, c *testenv.Cluster, s *server) (p phase, _ error) {
	defer r.cleanUpTo(len(r.cleanups))
	name, err := r.newTopic(ctx, c, 1, producerSegmentMiB)
	if err != nil {
		return p, err
	}
	client, err := r.newClient(c.Brokers[0].Address, kgo.ProducerLinger(0))
	if err != nil {
		return p, err
	}
	var a *agent
	if s != nil {
		a, err = r.startAgent(ctx, c, r.newDestination(s))
		if err != nil {
			return p, err
		}
		if err := a.await("partitions_led", 1); err != nil {
			return p, err
		}
	}
	took, err := produceSteadily(ctx, client, name, phaseWarmUp+producerPhase)
	if err != nil {
		return p, err
	}
	p.p99 = p99(took[phaseWarmUp*steadyRate/time.Second:])
	if a == nil {
		return p, nil
	}
	logs, _ := filepath.Glob(filepath.Join(c.Brokers[0].PartitionDir(name, 0), "*.log"))
	if len(logs) < 2 {
		return p, fmt.Errorf("%s has not rolled", name)
	}
	archived, err := a.metric("archived_entries_total")
	p.behind = float64(len(logs)-1) - archived
	if err != nil {
		return p, err
	}
	return p, a.await("archived_entries_total", len(logs)-1)
}
