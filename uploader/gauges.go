package uploader

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sediment-kafka/sediment/internal/status"
)

// worstPartitions is how many partitions have series of their own, so that the
// number of series does not grow with the cluster.
const worstPartitions = 20

// gauges are derived from the agent's snapshot at each scrape, so that lag and
// margin go on moving even if the loop does not.
type gauges struct {
	led, failing, lag, lagBytes, lagSeconds, margin, heldBytes prometheus.GaugeFunc
	hanging, unstable                                          prometheus.GaugeFunc
}

func newGauges(a *Agent) gauges {
	factory := promauto.With(a.options.Metrics)
	gauge := func(name, help string, value func() float64) prometheus.GaugeFunc {
		return factory.NewGaugeFunc(prometheus.GaugeOpts{Namespace: "sediment", Name: name, Help: help}, value)
	}
	fold := func(name, help string, start float64, add func(sum float64, s *standing, now time.Time) float64) prometheus.GaugeFunc {
		return gauge(name, help, func() float64 {
			sum, rows, now := start, a.snapshot.Load().rows, time.Now()
			for i := range rows {
				sum = add(sum, &rows[i].standing, now)
			}
			return sum
		})
	}
	total := func(name, help string, value func(*status.Partition) int64) prometheus.GaugeFunc {
		return gauge(name, help, func() float64 {
			sum, rows := int64(0), a.snapshot.Load().rows
			for i := range rows {
				sum += value(&rows[i].Partition)
			}
			return float64(sum)
		})
	}
	gauge("max_held_bytes", "The limit on held bytes.", func() float64 { return float64(a.options.MaxHeldBytes) })
	factory.NewCounterFunc(prometheus.CounterOpts{Namespace: "sediment", Name: "throttled_seconds_total", Help: "Time in which uploads waited for upload_rate."},
		func() float64 { return a.quota.Throttled().Seconds() })
	if a.options.Metrics != nil {
		a.options.Metrics.MustRegister(newLaggards(a))
	}
	return gauges{
		led:       gauge("partitions_led", "Partitions that this agent archives.", func() float64 { return float64(a.snapshot.Load().led) }),
		failing:   gauge("partitions_failing", "Partitions that cannot be archived now.", func() float64 { return float64(a.snapshot.Load().failing) }),
		heldBytes: gauge("held_bytes", "Disk space of segments that Kafka has deleted and the agent still holds.", func() float64 { return float64(a.heldBytes.Load()) }),
		lag: fold("lag_offsets", "Committed offsets that are not yet archived, over all partitions.", 0,
			func(sum float64, s *standing, _ time.Time) float64 { return sum + float64(s.offsets.Len()) }),
		lagBytes: fold("lag_bytes", "Committed bytes that are not yet archived, over all partitions.", 0,
			func(sum float64, s *standing, _ time.Time) float64 { return sum + float64(s.bytes) }),
		lagSeconds: fold("lag_seconds", "Age of the oldest committed data that is not yet archived.", 0,
			func(most float64, s *standing, now time.Time) float64 { return max(most, s.lagSeconds(now)) }),
		margin: fold("margin_seconds", "Time until Kafka may delete data that is not yet archived; +Inf if none is threatened.", math.Inf(1),
			func(least float64, s *standing, now time.Time) float64 { return min(least, s.marginSeconds(now)) }),
		hanging:  total("partitions_hanging", "Partitions with a transaction that does not end, at which read_committed readers stop.", hangs),
		unstable: total("unstable_offsets", "Archived offsets that open transactions hide from read_committed readers.", unstableOffsets),
	}
}

func hangs(p *status.Partition) int64 {
	if p.Hanging {
		return 1
	}
	return 0
}

func unstableOffsets(p *status.Partition) int64 {
	if p.StableOffset == nil {
		return 0
	}
	return max(p.ArchiveEnd-*p.StableOffset, 0)
}

// laggards collects the series of the worst partitions.
type laggards struct {
	agent                  *Agent
	bytes, seconds, margin *prometheus.Desc
}

func newLaggards(a *Agent) laggards {
	describe := func(name, what string) *prometheus.Desc {
		return prometheus.NewDesc("sediment_partition_"+name, what+" of each of the partitions that are nearest to losing data.", []string{"topic", "partition"}, nil)
	}
	return laggards{a, describe("lag_bytes", "Lag in bytes"), describe("lag_seconds", "Lag in seconds"), describe("margin_seconds", "Margin")}
}

func (l laggards) Describe(out chan<- *prometheus.Desc) {
	out <- l.bytes
	out <- l.seconds
	out <- l.margin
}

func (l laggards) Collect(out chan<- prometheus.Metric) {
	now := time.Now()
	for _, r := range worst(l.agent.snapshot.Load().rows, now) {
		labels := []string{r.Topic, strconv.Itoa(int(r.Partition.Partition))}
		out <- prometheus.MustNewConstMetric(l.bytes, prometheus.GaugeValue, float64(r.standing.bytes), labels...)
		out <- prometheus.MustNewConstMetric(l.seconds, prometheus.GaugeValue, r.standing.lagSeconds(now), labels...)
		out <- prometheus.MustNewConstMetric(l.margin, prometheus.GaugeValue, r.standing.marginSeconds(now), labels...)
	}
}

// worst picks the partitions with the least margin, and then the oldest lag. A
// name comes once, though two brokers or two incarnations of a topic may share it.
func worst(rows []row, now time.Time) (chosen []*row) {
	type ranked struct {
		*row
		margin, lag float64
	}
	all := make([]ranked, len(rows))
	for i := range rows {
		all[i] = ranked{&rows[i], rows[i].standing.marginSeconds(now), rows[i].standing.lagSeconds(now)}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		if order := cmp.Or(cmp.Compare(a.margin, b.margin), cmp.Compare(b.lag, a.lag)); order != 0 {
			return order
		}
		return byName(&a.Partition, &b.Partition)
	})
	for i := 0; i < len(all) && len(chosen) < worstPartitions; i++ {
		if !slices.ContainsFunc(chosen, func(r *row) bool { return byName(&r.Partition, &all[i].Partition) == 0 }) {
			chosen = append(chosen, all[i].row)
		}
	}
	return chosen
}

func byName(a, b *status.Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}
