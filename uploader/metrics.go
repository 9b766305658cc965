package uploader

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sediment-kafka/sediment/internal/retention"
)

// metrics are those that events change, and the gauges.
type metrics struct {
	gauges
	repairGauges
	entries, bytes, records      prometheus.Counter
	gaps, gapOffsets             prometheus.Counter
	damaged, failures, evictions prometheus.Counter
	missingDeletions             prometheus.Counter

	heldFiles prometheus.Gauge

	deletedBytes, storeRequests, storeErrors *prometheus.CounterVec
}

func (m *metrics) deleted(d retention.Deletion) {
	m.deletedBytes.WithLabelValues(string(d.Reason)).Add(float64(d.Bytes))
}

func newMetrics(a *Agent) *metrics {
	factory := promauto.With(a.options.Metrics)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Namespace: "sediment", Name: name, Help: help})
	}
	counters := func(name, help, label string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: "sediment", Name: name, Help: help}, []string{label})
	}
	m := &metrics{
		gauges: newGauges(a), repairGauges: newRepairGauges(a),

		entries:    counter("archived_entries_total", "Entries committed to the archive."),
		bytes:      counter("archived_bytes_total", "Bytes of log committed to the archive."),
		records:    counter("archived_records_total", "Records committed to the archive."),
		gaps:       counter("gaps_total", "Gaps recorded: ranges of offsets that were lost before they were copied."),
		gapOffsets: counter("gap_offsets_total", "Offsets in the gaps recorded."),
		damaged:    counter("damaged_segments_total", "Segments in which a damaged batch was found."),
		failures:   counter("sync_failures_total", "Attempts to archive a partition that failed and will be repeated."),
		evictions:  counter("held_evictions_total", "Deleted segments that were let go to keep a limit."),
		heldFiles:  factory.NewGauge(prometheus.GaugeOpts{Namespace: "sediment", Name: "held_files", Help: "Segments that the agent holds open."}),

		missingDeletions: counter("missing_deletions_total", "Entries from which compaction may have removed a tombstone that the archive needs."),

		deletedBytes:  counters("deleted_bytes_total", "Bytes deleted from the archive, by reason.", "reason"),
		storeRequests: counters("store_requests_total", "Operations asked of the store.", "operation"),
		storeErrors:   counters("store_errors_total", "Operations that the store failed, after their retries.", "operation"),
	}
	// A series that starts at zero lets a query see its first increase.
	for _, reason := range []retention.Reason{retention.Expired, retention.Purged, retention.Orphaned} {
		m.deleted(retention.Deletion{Reason: reason})
	}
	return m
}
