package relay

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// metrics have the archive broker's names where they mean the same.
type metrics struct {
	connections               prometheus.Gauge
	refused, waits            prometheus.Counter
	archiveBytes, brokerBytes prometheus.Counter
	errors                    *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Namespace: "sediment", Subsystem: "serve", Name: name, Help: help}
	}
	failures := factory.NewCounterVec(counter("read_errors_total", "Reads of the archive that failed, by cause."),
		[]string{"cause"})
	for _, cause := range wire.Causes() {
		failures.WithLabelValues(cause) // from zero, or an alert would miss the first
	}
	return &metrics{
		connections: factory.NewGauge(prometheus.GaugeOpts(counter("connections", "Open client connections."))),
		refused: factory.NewCounter(counter("refused_connections_total",
			"Connections closed for a limit or a bad request.")),
		waits:        factory.NewCounter(counter("waits_total", "Answers put off because neither tier has the offset yet.")),
		archiveBytes: factory.NewCounter(counter("fetched_bytes_total", "Bytes of record batches served from the archive.")),
		brokerBytes:  factory.NewCounter(counter("relayed_bytes_total", "Bytes of record batches passed on from the brokers.")),
		errors:       failures,
	}
}
