package offload

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sediment-kafka/sediment/layout"
)

type metrics struct {
	offloaded, requests prometheus.Counter
}

// newMetrics gives every cause a series from the start, so that a query sees its first increase.
func newMetrics(registerer prometheus.Registerer, blocked func() map[layout.Partition]Blockage) *metrics {
	factory := promauto.With(registerer)
	for _, cause := range causes() {
		gauge := func(name, help string, fold func(sum float64, b Blockage) float64) {
			labels := prometheus.Labels{"cause": string(cause)}
			options := prometheus.GaugeOpts{Namespace: "sediment", Name: name, Help: help, ConstLabels: labels}
			factory.NewGaugeFunc(options, func() (sum float64) {
				for _, b := range blocked() {
					if b.Cause == cause {
						sum = fold(sum, b)
					}
				}
				return sum
			})
		}
		gauge("offload_blocked_bytes", "Bytes that are past their local retention and must stay on the broker, by cause.",
			func(sum float64, b Blockage) float64 { return sum + float64(b.Bytes) })
		gauge("offload_blocked_seconds",
			"The longest that a partition has had such bytes with no move of its log start, by cause.",
			func(most float64, b Blockage) float64 { return max(most, time.Since(b.Since).Seconds()) })
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Namespace: "sediment", Name: name, Help: help})
	}
	return &metrics{
		offloaded: counter("offloaded_bytes_total",
			"Bytes of archived segments that the agent has had the leader delete. Each follower deletes about as much."),
		requests: counter("offload_requests_total", "DeleteRecords requests. Each covers many partitions."),
	}
}
