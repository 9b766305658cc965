package uploader

import (
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// repairNeeds counts what the agent has found lost or stranded in the archive.
type repairNeeds struct {
	// needed counts partitions, and the catalog as one.
	needed        int
	kept, missing int
}

// add counts one partition, or the catalog. failures are any that it has besides its findings.
func (n *repairNeeds) add(findings retention.Findings, failures ...error) {
	n.kept += len(findings.Kept)
	n.missing += len(findings.Missing)
	needsRepair := func(err error) bool { return errors.Is(err, manifest.ErrNeedsRepair) }
	if findings.Err() != nil || slices.ContainsFunc(failures, needsRepair) {
		n.needed++
	}
}

type repairGauges struct{ repairsNeeded, keptObjects, missingObjects prometheus.GaugeFunc }

func newRepairGauges(a *Agent) repairGauges {
	gauge := func(name, help string, value func(repairNeeds) int) prometheus.GaugeFunc {
		return promauto.With(a.options.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Namespace: "sediment", Name: name, Help: help},
			func() float64 { return float64(value(a.snapshot.Load().repairs)) })
	}
	return repairGauges{
		gauge("repairs_needed", "Partitions whose archive has lost objects or metadata; the catalog counts as one.",
			func(n repairNeeds) int { return n.needed }),
		gauge("kept_objects", "Log objects that no manifest names, and that a sweep kept because the archive lacks their records.",
			func(n repairNeeds) int { return n.kept }),
		gauge("missing_objects", "Objects that a manifest names, and that a sweep found gone or of another size.",
			func(n repairNeeds) int { return n.missing }),
	}
}

// noteFindings takes in what a pass found in the partitions that it visited. It
// leaves those of live topics to their leaders' agents.
func (j *janitor) noteFindings(outcome retention.Outcome, visited []layout.Partition) {
	live, found := map[layout.Partition]bool{}, map[layout.Partition]retention.Findings{}
	for _, topic := range outcome.Topics {
		live[topic.Partition(0)] = topic.State == manifest.Live
	}
	for _, findings := range outcome.Findings {
		found[findings.Partition] = findings
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, p := range visited {
		earlier := j.leaderless[p]
		delete(j.leaderless, p)
		if live[topicOf(p)] {
			continue
		}
		findings := found[p].After(earlier)
		findings.Log(j.options.Log.With().Stringer("partition", p).Str("topic_id", p.TopicID).Logger(), earlier)
		if !findings.IsEmpty() {
			j.leaderless[p] = findings
		}
	}
}

// countRepairs adds what the janitor has found.
func (j *janitor) countRepairs(n *repairNeeds) {
	j.mu.Lock()
	defer j.mu.Unlock()
	n.add(retention.Findings{}, j.problem)
	for _, findings := range j.leaderless {
		n.add(findings)
	}
}
