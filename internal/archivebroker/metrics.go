package archivebroker

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sediment-kafka/sediment/internal/archivebroker/group"
	"github.com/sediment-kafka/sediment/internal/wire"
)

// metrics have no label that a client chooses, so their number is bounded.
type metrics struct {
	connections      prometheus.Gauge
	refused, bytes   prometheus.Counter
	requests, errors *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer, groups *group.Coordinator) *metrics {
	factory := promauto.With(registry)
	gauge := func(name, help string) prometheus.GaugeOpts {
		return prometheus.GaugeOpts{Namespace: "sediment", Subsystem: "serve", Name: name, Help: help}
	}
	counter := func(name, help string) prometheus.CounterOpts { return prometheus.CounterOpts(gauge(name, help)) }
	factory.NewGaugeFunc(gauge("groups", "Consumer groups that have members."),
		func() float64 { return float64(groups.Active()) })
	failures := factory.NewCounterVec(counter("read_errors_total", "Reads of the archive that failed, by cause."),
		[]string{"cause"})
	for _, cause := range wire.Causes() {
		failures.WithLabelValues(cause) // from zero, or an alert would miss the first
	}
	return &metrics{
		connections: factory.NewGauge(gauge("connections", "Open client connections.")),
		refused: factory.NewCounter(counter("refused_connections_total",
			"Connections closed for a limit, a bad request or a failed sign-in.")),
		bytes:    factory.NewCounter(counter("fetched_bytes_total", "Bytes of record batches in fetch responses.")),
		requests: factory.NewCounterVec(counter("requests_total", "Requests, by type."), []string{"request"}),
		errors:   failures,
	}
}
