package uploader

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/retention"
)

// worstPartitions is how many partitions have series of their own, so that the
// number of series does not grow with the cluster.
const worstPartitions = 20

// metrics are those that events change. See registerGauges for the others.
type metrics struct {
	entries, bytes, records      prometheus.Counter
	storedBytes                  prometheus.Counter
	gaps, gapOffsets             prometheus.Counter
	damaged, failures, evictions prometheus.Counter
	missingDeletions             prometheus.Counter
	heldFiles                    prometheus.Gauge

	mergedEntries, mergedBytes       prometheus.Counter
	mergeFailures, mergesInterrupted prometheus.Counter

	deletedBytes, storeRequests, storeErrors *prometheus.CounterVec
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
		entries: counter("archived_entries_total", "Entries committed to the archive."),
		bytes:   counter("archived_bytes_total", "Bytes of log committed to the archive, as Kafka had them."),
		storedBytes: counter("archived_stored_bytes_total",
			"Bytes of log committed to the archive, after compression and encryption."),
		records:    counter("archived_records_total", "Records committed to the archive."),
		gaps:       counter("gaps_total", "Gaps recorded: ranges of offsets that were lost before they were copied."),
		gapOffsets: counter("gap_offsets_total", "Offsets in the gaps recorded."),
		damaged:    counter("damaged_segments_total", "Segments in which a damaged batch was found."),
		failures:   counter("sync_failures_total", "Attempts to archive a partition that failed and will be repeated."),
		evictions:  counter("held_evictions_total", "Deleted segments that were let go to keep a limit."),
		missingDeletions: counter("missing_deletions_total",
			"Entries from which compaction may have removed a tombstone that the archive needs."),
		heldFiles: factory.NewGauge(prometheus.GaugeOpts{
			Namespace: "sediment", Name: "held_files", Help: "Segments that the agent holds open.",
		}),

		mergedEntries:     counter("merged_entries_total", "Small entries that were replaced by merged ones."),
		mergedBytes:       counter("merged_bytes_total", "Bytes that the merged entries take in the store."),
		mergeFailures:     counter("merge_failures_total", "Merges that failed, and entries that merging could not read."),
		mergesInterrupted: counter("merges_interrupted_total", "Merges that gave way to an upload or to another writer."),

		deletedBytes:  counters("deleted_bytes_total", "Bytes deleted from the archive, by reason.", "reason"),
		storeRequests: counters("store_requests_total", "Operations asked of the store.", "operation"),
		storeErrors:   counters("store_errors_total", "Operations that the store failed, after their retries.", "operation"),
	}
	// A series that starts at zero lets a query see its first increase.
	for _, reason := range []retention.Reason{retention.Expired, retention.Purged, retention.Orphaned} {
		m.countDeletion(retention.Deletion{Reason: reason})
	}
	factory.NewCounterFunc(prometheus.CounterOpts{
		Namespace: "sediment", Name: "throttled_seconds_total", Help: "Time in which uploads waited for upload_rate.",
	}, func() float64 { return a.merges.uploadsThrottled().Seconds() })
	registerGauges(a, factory)
	if a.options.Metrics != nil {
		a.options.Metrics.MustRegister(newPartitionSeries(a))
	}
	return m
}

func (m *metrics) countDeletion(d retention.Deletion) {
	m.deletedBytes.WithLabelValues(string(d.Reason)).Add(float64(d.Bytes))
}

func (m *metrics) countCommit(c ingest.Commit) {
	m.entries.Add(float64(c.Entries))
	m.bytes.Add(float64(c.Bytes))
	m.storedBytes.Add(float64(c.StoredBytes))
	m.records.Add(float64(c.Records))
	m.missingDeletions.Add(float64(c.MissingDeletions))
	for _, gap := range c.Gaps {
		m.gaps.Inc()
		m.gapOffsets.Add(float64(gap.Len()))
	}
}

// registerGauges adds those that are derived from the snapshots at each scrape, so
// that lag and margin go on moving even if a worker does not.
func registerGauges(a *Agent, factory promauto.Factory) {
	gauge := func(name, help string, value func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Namespace: "sediment", Name: name, Help: help}, value)
	}
	overSnapshots := func(name, help string, value func(*snapshot) int) {
		gauge(name, help, func() (sum float64) {
			for _, s := range a.snapshots() {
				sum += float64(value(s))
			}
			return sum
		})
	}
	overRows := func(name, help string, start float64, fold func(sum float64, r *statusRow, now time.Time) float64) {
		gauge(name, help, func() float64 {
			sum, now := start, time.Now()
			for r := range a.rows() {
				sum = fold(sum, r, now)
			}
			return sum
		})
	}
	total := func(name, help string, value func(*statusRow) int64) {
		overRows(name, help, 0, func(sum float64, r *statusRow, _ time.Time) float64 { return sum + float64(value(r)) })
	}

	overSnapshots("partitions_led", "Partitions that this agent archives.", func(s *snapshot) int { return s.led })
	overSnapshots("partitions_failing", "Partitions that cannot be archived now.", func(s *snapshot) int { return len(s.problems) })
	gauge("max_held_bytes", "The limit on held bytes.", func() float64 { return float64(a.options.MaxHeldBytes) })
	gauge("held_bytes", "Disk space of segments that Kafka has deleted and the agent still holds.",
		func() float64 { return float64(a.held.deletedBytes.Load()) })
	total("lag_offsets", "Committed offsets that are not yet archived, over all partitions.",
		func(r *statusRow) int64 { return r.lag.offsets.Len() })
	total("lag_bytes", "Committed bytes that are not yet archived, over all partitions.",
		func(r *statusRow) int64 { return r.lag.bytes })
	overRows("lag_seconds", "Age of the oldest committed data that is not yet archived.", 0,
		func(most float64, r *statusRow, now time.Time) float64 { return max(most, r.lag.seconds(now)) })
	overRows("margin_seconds", "Time until Kafka may delete data that is not yet archived; +Inf if none is threatened.", math.Inf(1),
		func(least float64, r *statusRow, now time.Time) float64 { return min(least, r.lag.marginSeconds(now)) })
	total("partitions_hanging", "Partitions with a transaction that does not end, at which read_committed readers stop.", hangs)
	total("fetchable_offsets", "Offsets that the archive lacks and the brokers still serve, which only a backfill can copy.",
		func(r *statusRow) int64 { return r.FetchableOffsets })
	total("unstable_offsets", "Archived offsets that open transactions hide from read_committed readers.", unstableOffsets)
	gauge("repairs_needed", "Partitions whose archive has lost objects or metadata; the catalog counts as one.",
		func() float64 { return float64(a.repairNeeds().needed) })
	gauge("kept_objects", "Log objects that no manifest names, and that a sweep kept because the archive lacks their records.",
		func() float64 { return float64(a.repairNeeds().kept) })
	gauge("missing_objects", "Objects that a manifest names, and that a sweep found gone or of another size.",
		func() float64 { return float64(a.repairNeeds().missing) })
}

func hangs(r *statusRow) int64 {
	if r.Hanging {
		return 1
	}
	return 0
}

func unstableOffsets(r *statusRow) int64 {
	if r.StableOffset == nil {
		return 0
	}
	return max(r.ArchiveEnd-*r.StableOffset, 0)
}

// partitionSeries collects the series of the worst partitions.
type partitionSeries struct {
	agent                  *Agent
	bytes, seconds, margin *prometheus.Desc
}

func newPartitionSeries(a *Agent) partitionSeries {
	describe := func(name, what string) *prometheus.Desc {
		help := what + " of each of the partitions that are nearest to losing data."
		return prometheus.NewDesc("sediment_partition_"+name, help, []string{"topic", "partition"}, nil)
	}
	return partitionSeries{
		a, describe("lag_bytes", "Lag in bytes"), describe("lag_seconds", "Lag in seconds"), describe("margin_seconds", "Margin"),
	}
}

func (s partitionSeries) Describe(out chan<- *prometheus.Desc) {
	out <- s.bytes
	out <- s.seconds
	out <- s.margin
}

func (s partitionSeries) Collect(out chan<- prometheus.Metric) {
	for _, r := range worst(s.agent.rows(), time.Now()) {
		labels := []string{r.Topic, strconv.Itoa(int(r.Partition.Partition))}
		out <- prometheus.MustNewConstMetric(s.bytes, prometheus.GaugeValue, float64(r.lag.bytes), labels...)
		out <- prometheus.MustNewConstMetric(s.seconds, prometheus.GaugeValue, r.lagSeconds, labels...)
		out <- prometheus.MustNewConstMetric(s.margin, prometheus.GaugeValue, r.marginSeconds, labels...)
	}
}

// rankedRow is a row with its margin and lag at one moment.
type rankedRow struct {
	*statusRow
	marginSeconds, lagSeconds float64
}

func compareNames(a, b rankedRow) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition.Partition, b.Partition.Partition))
}

// compareRisk puts the least margin first, and then the oldest lag.
func compareRisk(a, b rankedRow) int {
	return cmp.Or(cmp.Compare(a.marginSeconds, b.marginSeconds), cmp.Compare(b.lagSeconds, a.lagSeconds), compareNames(a, b))
}

// worst picks the partitions that are most at risk. A name comes once, though
// two brokers or two incarnations of a topic may share it.
func worst(rows iter.Seq[*statusRow], now time.Time) (chosen []rankedRow) {
	for row := range rows {
		next := rankedRow{row, row.lag.marginSeconds(now), row.lag.seconds(now)}
		at, _ := slices.BinarySearchFunc(chosen, next, compareRisk)
		sameName := func(r rankedRow) bool { return compareNames(r, next) == 0 }
		if at < worstPartitions && !slices.ContainsFunc(chosen[:at], sameName) {
			chosen = slices.Insert(slices.DeleteFunc(chosen, sameName), at, next)
			chosen = chosen[:min(len(chosen), worstPartitions)]
		}
	}
	return chosen
}
